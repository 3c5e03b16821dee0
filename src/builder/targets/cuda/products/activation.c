#include "builder/targets/cuda/products/activation.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/epilogue.h"

enum {
    MOST_COEFFICIENTS = 5,
    IMAGE_AND_CHANNEL = 3 // as bits of the input's axes
};

static bool reads_only_coefficients(const Expr *function) {
    ExprList coefficients = invariant_parts(function);
    for (int i = coefficients.count - 1; i >= 0; i--) {
        function = expr_replace(function, coefficients.items[i],
                                expr_placeholder(function->graph, VALUE_FLOAT, 1 + i));
    }
    return coefficients.count <= MOST_COEFFICIENTS && !function->axes &&
           !(function->contents & HAS_LOAD);
}

const Expr *take_activation(Node *node) {
    const Expr *left = node->left;
    if (node->kind != NODE_CONV || node->conv.groups != 1 || left->type != VALUE_FLOAT ||
        !expr_is_multiple(node->conv.input.dims[1], HALF_CHUNK)) {
        return NULL;
    }
    ExprList loads = {0};
    expr_collect_loads(left, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (load != left && load->op == OP_LOAD && load->axes & ~IMAGE_AND_CHANNEL &&
            expr_is(load->arguments[0], 1) && load->tensor->stored_type == left->graph->half_type) {
            const Expr *function =
                expr_replace(left, load, expr_accumulator(left->graph, VALUE_FLOAT));
            if (function->axes & ~IMAGE_AND_CHANNEL || !reads_only_coefficients(function)) {
                return NULL;
            }
            node->left = load;
            return function;
        }
    }
    return NULL;
}

// scale * accumulator + shift; a NULL shift is 0.
typedef struct Affine {
    const Expr *scale;
    const Expr *shift;
} Affine;

static bool as_affine(const Expr *x, Affine *form) {
    if (x->op == OP_ACCUMULATOR) {
        *form = (Affine){expr_number(x->graph, VALUE_FLOAT, 1)};
        return true;
    }
    bool commutes = x->op == OP_ADD || x->op == OP_MULTIPLY;
    if (!commutes && x->op != OP_SUBTRACT) {
        return false;
    }
    int side = commutes && x->arguments[1]->contents & HAS_ACCUMULATOR;
    const Expr *other = x->arguments[1 - side];
    if (other->contents & HAS_ACCUMULATOR || !as_affine(x->arguments[side], form)) {
        return false;
    }
    if (x->op == OP_MULTIPLY) {
        form->scale = expr_multiply(form->scale, other);
        form->shift = form->shift ? expr_multiply(form->shift, other) : NULL;
    } else {
        const Expr *shift = form->shift ? form->shift : expr_number(x->graph, VALUE_FLOAT, 0);
        form->shift = expr_binary(x->op, shift, other);
    }
    return true;
}

// A normalisation becomes one multiply-add. What that changes is far below the last bit of a half.
static const Expr *fold_affine(const Expr *part, void *user) {
    (void)user;
    Affine form;
    if (part->op == OP_ACCUMULATOR || !as_affine(part, &form)) {
        return part;
    }
    const Expr *scaled = expr_multiply(expr_accumulator(part->graph, VALUE_FLOAT), form.scale);
    return form.shift ? expr_add(scaled, form.shift) : scaled;
}

int activation_cost(const Gemm *gemm) {
    enum {
        FIXED_COST = 10, // to find, unpack, pack and check it
        SLOW_COST = 8
    };
    ExprList parts = {0};
    int cost = gemm->activation ? FIXED_COST : 0;
    if (gemm->activation) {
        expr_collect(expr_rewrite(gemm->activation, fold_affine, NULL), &parts);
    }
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        bool is_quick = part->op == OP_ADD || part->op == OP_SUBTRACT || part->op == OP_MULTIPLY ||
                        part->op == OP_MIN || part->op == OP_MAX || part->op == OP_SELECT ||
                        part->op == OP_LESS;
        if (part->contents & HAS_ACCUMULATOR && part->op != OP_ACCUMULATOR) {
            cost += is_quick ? 1 : SLOW_COST;
        }
    }
    return cost;
}

static const Expr *at_lane(const Expr *value, const Expr *image, const Expr *chunk, int lane) {
    const Expr *indices[] = {image, expr_plus(expr_times(chunk, HALF_CHUNK), lane)};
    return apply_layouts(expr_substitute(value, indices, COUNT_OF(indices)));
}

static void emit_coefficients(Kernel *kernel, const ExprList *coefficients, const Expr *image,
                              const Expr *chunk) {
    ExprList values = {0};
    for (int i = 0; i < coefficients->count * HALF_CHUNK; i++) {
        LIST_PUSH(kernel->code.work, values,
                  at_lane(coefficients->items[i / HALF_CHUNK], image, chunk, i % HALF_CHUNK));
    }
    kernel_define(kernel, "COEFFICIENTS", values.count);
    Scope *body =
        open_function(kernel, "void read_coefficients(int row, int chunk, float *coefficients)");
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_TERM, "chunk");
    emit_array(body, "coefficients", &values);
    close_scope(body);
}

static void emit_function(Kernel *kernel, const Expr *function, const ExprList *coefficients) {
    Graph *graph = function->graph;
    Work *work = graph->work;
    Scope *body = open_function(
        kernel, "uint4 activate(uint4 words, const float *coefficients, bool is_input)");
    ExprList values = {0};
    for (int lane = 0; lane < HALF_CHUNK; lane++) {
        const Expr *value = function;
        for (int i = coefficients->count - 1; i >= 0; i--) {
            int place = i * HALF_CHUNK + lane;
            const Expr *coefficient = expr_placeholder(graph, VALUE_FLOAT, HALF_CHUNK + place);
            bind_value(body, coefficient, work_format(work, "coefficients[%d]", place));
            value = expr_replace(value, coefficients->items[i], coefficient);
        }
        const Expr *element = expr_placeholder(graph, VALUE_FLOAT, lane);
        bind_value(body, element, work_format(work, "short_float_in(words, %d)", lane));
        LIST_PUSH(work, values, expr_replace(value, expr_accumulator(graph, VALUE_FLOAT), element));
    }
    const char *const *names = emit_values(body, &values);
    Text pairs = {work};
    for (int lane = 0; lane < HALF_CHUNK; lane += 2) {
        text_append(&pairs, "%spair_of(ShortFloat(), %s, %s)", lane ? ", " : "", names[lane],
                    names[lane + 1]);
    }
    emit_line(body, "const uint4 result = make_uint4(%s);", text_string(&pairs));
    if (graph->half_type == THIMBLE_FLOAT16 && kernel->node->outputs[0]->type != THIMBLE_FLOAT16) {
        Scope *rare = open_block(body, "if (is_input && !are_finite_halves(result))");
        emit_overflow_check(rare, &values, names);
        close_scope(rare);
    }
    emit_line(body, "return result;");
    close_scope(body);
}

void emit_activation(Kernel *kernel, const Gemm *gemm, const AxisGroup *rows) {
    const Expr *function = gemm->activation;
    kernel_define(kernel, "IS_ACTIVATED", function != NULL);
    if (!function) {
        return;
    }
    kernel_also_computes(kernel, function);
    if (kernel->is_approximate) {
        function = expr_rewrite(function, fold_affine, NULL);
    }
    ExprList coefficients = invariant_parts(function);
    const Expr *indices[MAX_AXES];
    start_indices(&gemm->product, indices);
    move_indices(rows, expr_index(AXIS_ROW, group_size(rows)), NULL, indices);
    // Kernels step a little past the end of the depth.
    const Expr *step = expr_index(AXIS_TERM, expr_integer(function->graph, INT32_MAX));
    const Expr *chunks = expr_floor_divide(group_last_extent(&gemm->depth),
                                           expr_integer(function->graph, HALF_CHUNK));
    emit_coefficients(kernel, &coefficients, indices[0], expr_modulo(step, chunks));
    emit_function(kernel, function, &coefficients);
}
