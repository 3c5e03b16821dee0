// One launch for a group of ir/projection.h, where the kernels that take whole sums will run it.
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/projection.h"
#include "builder/plan/target.h"
#include "builder/targets/cpu/lower.h"
#include "builder/targets/cpu/weights.h"

// ---- Recognising a normalisation, however the model spells it ----

// (input - its mean, if it centers) / sqrt(the mean square of that + epsilon) * scale + bias
typedef struct NormParts {
    const Expr *length;
    const Expr *centered;
    const Expr *input;
    const Expr *radicand;
    const Expr *epsilon;
    const Expr *scale;
    const Expr *bias; // or NULL
} NormParts;

// Returns false at a factor that a normalisation does not have.
static bool take_factors(const Expr *x, bool is_divisor, NormParts *parts) {
    if (value_is_constant(x) && !(x->contents & HAS_REDUCTION)) {
        parts->scale = expr_binary(is_divisor ? OP_DIVIDE : OP_MULTIPLY, parts->scale, x);
        return true;
    }
    if (x->op == OP_MULTIPLY || x->op == OP_DIVIDE) {
        return take_factors(x->arguments[0], is_divisor, parts) &&
               take_factors(x->arguments[1], is_divisor != (x->op == OP_DIVIDE), parts);
    }
    bool is_root =
        is_divisor ? x->op == OP_SQRT : x->op == OP_POWER && expr_is(x->arguments[1], -0.5);
    const Expr **part = is_root ? &parts->radicand : &parts->centered;
    bool is_new = !*part && (is_root || !is_divisor);
    *part = is_root ? x->arguments[0] : x;
    return is_new;
}

static bool is_mean(const Expr *x, const Expr *term, const Expr *length) {
    const Expr *sum = expr_reduce(OP_REDUCE_SUM, term);
    const Expr *count = expr_convert(length, VALUE_FLOAT);
    return x == expr_divide(sum, count) ||
           x == expr_multiply(sum, expr_divide(expr_number(x->graph, VALUE_FLOAT, 1), count));
}

static bool as_norm(const Node *norm, NormParts *parts) {
    const Expr *value = norm->values[0];
    int axis = norm->axis_count - 1;
    *parts = (NormParts){norm->extents[axis], .scale = expr_number(value->graph, VALUE_FLOAT, 1)};
    if (value->op == OP_ADD && value_is_constant(value->arguments[1])) {
        parts->bias = value->arguments[1];
        value = value->arguments[0];
    }
    if (value->type != VALUE_FLOAT || !take_factors(value, false, parts) || !parts->centered ||
        !parts->radicand || parts->radicand->op != OP_ADD ||
        (parts->scale->axes | (parts->bias ? parts->bias->axes : 0)) & ~(1U << axis)) {
        return false;
    }
    const Expr *centered = parts->centered;
    const Expr *power = parts->radicand->arguments[0];
    bool centers = centered->op == OP_SUBTRACT;
    parts->input = centers ? centered->arguments[0] : centered;
    parts->epsilon = parts->radicand->arguments[1];
    return parts->input->tensor && !parts->input->tensor->is_constant &&
           expr_is_constant(parts->epsilon) &&
           (!centers || is_mean(centered->arguments[1], parts->input, parts->length)) &&
           (is_mean(power, expr_multiply(centered, centered), parts->length) ||
            (centers && power == expr_reduce(OP_REDUCE_VARIANCE, parts->input)));
}

// ---- Choosing ----

// What decides how a matmul's input is prepared: 0 for floats, or less if it has no such kernel.
static int input_form(const Node *matmul, bool *takes_any_rows) {
    Filter filter = matmul_filter(matmul);
    if (!filter.value || !product_has_kernel(matmul) || filter.meets_bytes ||
        filter.shape.dims[1]->max > CPU_PATCH_BYTES / (int64_t)sizeof(float)) {
        return -1;
    }
    QuantizedWeights weights;
    if (as_quantized_weights(matmul, &weights)) {
        *takes_any_rows = rounds_input(weights.matrix);
        return 2 * weights.matrix->bits + *takes_any_rows;
    }
    int64_t columns = filter.shape.dims[0]->max;
    return columns >= CPU_PANEL && columns * filter.shape.dims[1]->max >= CPU_FEWEST_GEMV_WEIGHTS
               ? 0
               : -1;
}

static const Expr *rows_of(const Projection *projection) {
    const Node *matmul = projection->matmuls[0];
    return node_extent_product(matmul, (1U << node_channel_axis(matmul)) - 1);
}

static bool suits(const Projection *projection, int64_t rows) {
    bool takes_any_rows = false;
    int form = input_form(projection->matmuls[0], &takes_any_rows);
    return form >= 0 && (takes_any_rows || rows <= CPU_MOST_FLOAT_ROWS) &&
           input_form(projection->matmuls[projection->count - 1], &takes_any_rows) == form &&
           (!projection->norm || as_norm(projection->norm, &(NormParts){0}));
}

bool cpu_projection_fits(const Node *group) {
    Projection projection = projection_of(group);
    return suits(&projection, expr_typical(rows_of(&projection)));
}

// ---- Encoding ----

static uint32_t encode_vector(Encoder *encoder, const Node *norm, const Expr *value) {
    if (!value) {
        return CPU_NONE;
    }
    const Expr *length = norm->extents[norm->axis_count - 1];
    const Expr *indices[MAX_AXES] = {0};
    indices[norm->axis_count - 1] = expr_index(0, length);
    Tensor *vector = pack_constant(encoder->graph, &(Shape){1, {length}},
                                   expr_substitute(value, indices, MAX_AXES), THIMBLE_FLOAT32);
    return encode_operand(encoder, plan_buffer(encoder->plan, vector));
}

void cpu_lower_projection(Target *target, PlanBuilder *plan, const Node *group) {
    Projection projection = projection_of(group);
    if (!suits(&projection, plan_bound(plan, rows_of(&projection)))) {
        for (int i = 0; i < group->group->members.count; i++) {
            target->lower(target, plan, group->group->members.items[i]);
        }
        return;
    }
    Graph *graph = group->outputs[0]->graph;
    const Expr *left = projection.matmuls[0]->left;
    NormParts norm = {.epsilon = expr_number(graph, VALUE_FLOAT, 0)};
    if (projection.norm && as_norm(projection.norm, &norm)) {
        left = expr_substitute(norm.input, left->arguments + 1, left->argument_count - 1);
    }
    Encoder encoder = encoder_begin(graph, plan, CPU_LAUNCH_PROJECTION);
    CpuProjectionHeader header = {.product_count = (uint32_t)projection.count,
                                  .centers = norm.centered != norm.input};
    header.norm_scale = encode_vector(&encoder, projection.norm, norm.scale);
    header.norm_bias = encode_vector(&encoder, projection.norm, norm.bias);
    header.epsilon = plan_size(plan, norm.epsilon);
    encode_words(&encoder, &header, sizeof header);

    Node matmuls[CPU_MOST_PROJECTED];
    for (int i = 0; i < projection.count; i++) {
        matmuls[i] = *projection.matmuls[i];
        matmuls[i].left = left;
    }
    const char *kernel = encode_matmuls(&encoder, matmuls, projection.count);
    encoder_finish(&encoder, work_format(graph->work, "%s%s%s", projection.norm ? "norm + " : "",
                                         projection.count > 1 ? "gated " : "", kernel));
}
