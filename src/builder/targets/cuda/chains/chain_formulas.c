#include "builder/targets/cuda/chains/chain_formulas.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/chains/chain_weights.h"
#include "builder/targets/cuda/products/epilogue.h"
#include "builder/targets/cuda/source/overflow.h"

#include <math.h>

void turn_to(Kernel *kernel, const Node *conv) {
    kernel->overflow_slot =
        conv->outputs[0] == kernel->node->outputs[0] ? kernel->overflow_slot : NULL;
    kernel->node = conv;
}

// ---- The input ----

static void emit_gather(Kernel *kernel, const ChainForm *form) {
    Graph *graph = kernel->lowering->graph;
    const Expr *first = expr_times(chain_input_chunk(form), HALF_CHUNK);
    ExprList lanes = {0};
    for (int lane = 0; lane < HALF_CHUNK; lane++) {
        LIST_PUSH(graph->work, lanes, chain_input(form, expr_plus(first, lane)));
    }
    Scope *body =
        open_spot_function(kernel, "void gather_chunk(Spot spot, int chunk, float *lanes)");
    bind_axis(body, AXIS_TERM, "chunk");
    const char *const *names = emit_values(body, &lanes);
    for (int lane = 0; lane < HALF_CHUNK; lane++) {
        emit_line(body, "lanes[%d] = %s;", lane, names[lane]);
    }
    if (graph->half_type == THIMBLE_FLOAT16 && form->first->outputs[0]->type != THIMBLE_FLOAT16) {
        emit_overflow_check(body, &lanes, names);
    }
    close_scope(body);
}

void emit_input(Kernel *kernel, const ChainForm *form) {
    Chunks chunks;
    if (cut_chain_input(form, &chunks)) {
        Scope *body = open_spot_function(kernel, "Chunk input_chunk(Spot spot, int chunk)");
        bind_axis(body, AXIS_TERM, "chunk");
        emit_chunk_return(body, kernel, &chunks, expr_integer(kernel->lowering->graph, 1));
        close_scope(body);
    } else {
        emit_gather(kernel, form);
    }
}

static void emit_inside(Kernel *kernel, const ChainForm *form) {
    Scope *body = open_spot_function(kernel, "bool is_inside(Spot spot)");
    emit_line(body, "return %s;", emit_value(body, is_inside_patches(form)));
    close_scope(body);
    const Convolution *conv = &form->filter->conv;
    for (int i = 0; i < 2; i++) {
        const Expr *start =
            expr_times(node_window(form->last, CHAIN_AXIS_Y + i).begin, conv->strides[i]);
        kernel_define_size(kernel, i == 0 ? "first_inside_row" : "first_inside_pixel",
                           expr_subtract(conv->pads_before[i], start));
    }
}

// ---- Epilogues ----

const Expr *take_bias(Node *conv) {
    Graph *graph = conv->left->graph;
    const Expr *sum = expr_accumulator(graph, VALUE_FLOAT);
    ExprList parts = {0};
    expr_collect(conv->values[0], &parts);
    const Expr *user = only_user(&parts, sum);
    const Expr *bias =
        user && user->op == OP_ADD ? user->arguments[user->arguments[0] == sum] : sum;
    if (bias->contents & HAS_ACCUMULATOR || bias->axes & ~(1U << 1) || !value_is_constant(bias)) {
        return expr_number(graph, VALUE_FLOAT, 0);
    }
    conv->values[0] = expr_replace(conv->values[0], user, sum);
    return bias;
}

// A value as write_clamped of kernels/chain_block.cuh takes it.
typedef struct Clamped {
    const Expr *core;
    bool is_clamped;
    int most;
} Clamped;

static Clamped find_clamp(const Expr *value) {
    enum {
        LARGEST_EXACT = 256 // whole numbers up to it are bfloat16s too
    };
    Clamped clamp = {value};
    while (clamp.core->op == OP_MIN || clamp.core->op == OP_MAX) {
        bool is_first = expr_is_constant(clamp.core->arguments[0]);
        const Expr *limit = clamp.core->arguments[!is_first];
        double most = expr_is_constant(limit) ? limit->value.real : -1;
        if (clamp.core->op == OP_MAX && most == 0) {
            clamp.is_clamped = true;
        } else if (clamp.core->op == OP_MIN && clamp.most == 0 && most >= 1 &&
                   most <= LARGEST_EXACT && most == floor(most)) {
            clamp.most = (int)most;
        } else {
            break;
        }
        clamp.core = clamp.core->arguments[is_first];
    }
    return clamp.is_clamped ? clamp : (Clamped){value};
}

static ExprList inner_values(Scope *body, const ChainForm *form, const InnerEpilogue *inner,
                             const Expr *core) {
    Graph *graph = core->graph;
    bind_axis(body, AXIS_COLUMN, "vector");
    const Expr *vector =
        expr_index(AXIS_COLUMN, expr_integer(graph, inner->channels / inner->lanes));
    ExprList values = {0};
    for (int lane = 0; lane < inner->lanes; lane++) {
        const Expr *channel = expr_plus(expr_times(vector, inner->lanes), lane);
        const Expr *indices[MAX_RANK];
        inner->find_indices(form, channel, indices);
        const Expr *sum = expr_placeholder(graph, VALUE_FLOAT, lane);
        bind_value(body, sum, work_format(graph->work, "sums[%d]", lane));
        const Expr *value = expr_replace(core, expr_accumulator(graph, VALUE_FLOAT), sum);
        value = expr_guard(expr_substitute(value, indices, CHAIN_RANK),
                           expr_less(channel, inner->conv->extents[1]));
        LIST_PUSH(graph->work, values, apply_layouts(value));
    }
    return values;
}

void emit_inner(Kernel *kernel, const ChainForm *form, const InnerEpilogue *inner) {
    Graph *graph = kernel->lowering->graph;
    const Node *conv = inner->conv;
    const Clamped clamp = find_clamp(conv->values[0]);
    bool is_checked = graph->half_type == THIMBLE_FLOAT16 &&
                      conv->outputs[0]->type != THIMBLE_FLOAT16 &&
                      may_overflow_half(conv->values[0]);
    Scope *body = open_spot_function(
        kernel, work_format(graph->work,
                            "void finish_%s(Spot spot, int vector, const float *sums, "
                            "ShortFloat *place, float &largest)",
                            inner->name));
    const ExprList values = inner_values(body, form, inner, clamp.core);
    const char *const *names = emit_values(body, &values);
    Text arguments = {graph->work};
    for (int lane = 0; lane < inner->lanes; lane++) {
        text_append(&arguments, ", %s", names[lane]);
        if (is_checked) {
            emit_line(body, "largest = fmaxf(largest, %s(%s));", clamp.is_clamped ? "" : "fabsf",
                      names[lane]);
        }
    }
    emit_line(body, "%s(place%s);",
              clamp.is_clamped ? work_format(graph->work, "write_clamped<%d>", clamp.most)
                               : "write_at",
              text_string(&arguments));
    close_scope(body);

    turn_to(kernel, conv);
    body = open_function(kernel,
                         work_format(graph->work, "void check_%s(float largest)", inner->name));
    if (is_checked) {
        emit_line(body, "check_halves(%s, largest);", kernel_overflow_slot(kernel));
    }
    close_scope(body);
}

static void emit_result_place(Kernel *kernel, const ChainForm *form) {
    static const char *const VECTORS[] = {
        [1] = "ShortFloat", [2] = "unsigned", [4] = "uint2", [8] = "uint4"};
    Graph *graph = kernel->lowering->graph;
    Tensor *result = form->last->outputs[0];
    int64_t channels = form->last->extents[1]->max;
    int lanes = lanes_dividing(channels);
    const Expr *vector = expr_index(AXIS_COLUMN, expr_integer(graph, channels / lanes));
    const Expr *indices[MAX_RANK];
    result_indices(form, expr_times(vector, lanes), indices);
    kernel_define_type(kernel, "Stored", VECTORS[lanes]);
    Scope *body = open_spot_function(kernel, "Stored *result_at(Spot spot, int vector)");
    bind_axis(body, AXIS_COLUMN, "vector");
    const char *offset = emit_value(body, tensor_offset(result, indices));
    emit_line(body, "return (Stored *)(%s + %s);", kernel_tensor(kernel, result), offset);
    close_scope(body);
}

void emit_last(Kernel *kernel, const Node *last, const Outlet *outlet) {
    Gemm gemm = {.product = node_as_product(last), .column_axis = 1, .group_axis = -1};
    gemm.batch = axis_group(&gemm.product, 1U << 0, NULL);
    gemm.rows = axis_group(&gemm.product, 1U << CHAIN_AXIS_Y, NULL);
    gemm.pixels = axis_group(&gemm.product, 1U << CHAIN_AXIS_X, NULL);
    gemm.columns = (AxisGroup){.node = &gemm.product, .count = 1, .axes = {1}, .lanes = 1};
    kernel_define(kernel, "RUN", outlet->most_lanes);
    emit_epilogue(kernel, &gemm, outlet);
}

void emit_chain_formulas(Kernel *kernel, const ChainForm *form, const ChainTiling *tile) {
    Work *work = kernel->code.work;
    int64_t channels = (int64_t)tile->slices * tile->slice;
    Node *filter = WORK_NEW(work, Node, 1);
    *filter = *form->filter;
    ExprList biases = {0};
    LIST_PUSH(work, biases, take_bias(filter));

    turn_to(kernel, form->first);
    emit_input(kernel, form);
    if (form->expand) {
        Node *expand = WORK_NEW(work, Node, 1);
        *expand = *form->expand;
        LIST_PUSH(work, biases, take_bias(expand));
        emit_inside(kernel, form);
        emit_inner(kernel, form, &(InnerEpilogue){"expand", expand, patch_indices, 2, channels});
    }
    int lanes = tile->filters_by_mma ? 2 : 4;
    emit_inner(kernel, form, &(InnerEpilogue){"filter", filter, result_indices, lanes, channels});
    if (form->tail) {
        int64_t projected = tiles_in(form->project->extents[1]->max, HALF_CHUNK) * HALF_CHUNK;
        emit_inner(kernel, form,
                   &(InnerEpilogue){"project", form->project, result_indices, 2, projected});
    }
    turn_to(kernel, form->last);
    emit_chain_weights(kernel, form, tile, &biases);
    if (form->project) {
        int span = form->tail ? tile->tail_span : tile->project.span;
        emit_last(
            kernel, form->last,
            &(Outlet){.tile_n = span * tile->project.warps_n, .most_lanes = longest_run(span)});
    } else {
        emit_result_place(kernel, form);
    }
}
