// Keeps in FP32 the weights of which a whole channel is below float16's normal range, if that
// channel can matter. Weight decay leaves such channels in most trained networks, and between two
// ordinary layers they are dead. So there must be a sign: the channel multiplies *loud* values,
// which come from an input or a large factor; or its result is *magnified*, by a large factor or by
// being an output. The loud or faint activations beside such weights stay FP32 too.
#include "base/element.h"
#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/magnitudes.h"
#include "builder/ir/node.h"
#include "builder/passes/flow.h"
#include "builder/passes/passes.h"

#include <math.h>

static const double LARGE_FACTOR = 1024;
// Of the largest weight. No unit of measurement makes up for a channel that has decayed this far.
static const double DEAD_SHARE = 0x1p-64;

typedef struct Signs {
    Table *faintest; // by tensor and axis, since an unrolled loop reads its weights in each step
    // By tensor id.
    bool *is_loud;
    bool *is_magnified;
    bool *is_scaled; // by a large factor in its own node
    bool *is_kept_loud;
    bool *is_kept_faint;
} Signs;

// The largest magnitude in the faintest channel along an axis that is not dead.
static double faintest_channel(const Signs *signs, Tensor *weights, int axis) {
    int key[] = {weights->id, axis};
    double *faintest = table_find(signs->faintest, key, sizeof key);
    if (!faintest) {
        faintest = WORK_NEW(weights->graph->work, double, 1);
        table_put(signs->faintest, key, sizeof key, faintest);
        *faintest = INFINITY;
        double dead = DEAD_SHARE * constant_magnitude(weights);
        const float *largest = largest_along(weights, axis, &(bool){0});
        for (int64_t i = 0; i < weights->shape.dims[axis]->max; i++) {
            *faintest = largest[i] > dead ? fmin(*faintest, largest[i]) : *faintest;
        }
    }
    return *faintest;
}

// Along those axes of the load's tensor that follow `axes` of its domain.
static bool has_channel_below(const Signs *signs, const Expr *load, uint32_t axes, double limit) {
    // Reading a literal is far quicker than evaluating a view of it.
    while (load->tensor && is_view_recipe(load->tensor) &&
           load->tensor->producer->values[0]->tensor) {
        load = inline_load(load);
    }
    for (int axis = 0; load->tensor && axis < load->tensor->shape.rank; axis++) {
        if (load->arguments[1 + axis]->axes & axes &&
            faintest_channel(signs, load->tensor, axis) < limit) {
            return true;
        }
    }
    return false;
}

// ---- Signs ----

static bool is_weight(const Expr *value) {
    return value->tensor && value->tensor->is_constant && value->type == VALUE_FLOAT;
}

static bool is_large(const Expr *factor) {
    return expr_is_constant(factor)
               ? fabs(factor->value.real) >= LARGE_FACTOR
               : is_weight(factor) && constant_magnitude(factor->tensor) >= LARGE_FACTOR;
}

static bool is_small(const Signs *signs, const Expr *divisor) {
    return expr_is_constant(divisor)
               ? fabs(divisor->value.real) <= 1 / LARGE_FACTOR
               : is_weight(divisor) && has_channel_below(signs, divisor, ~0U, 1 / LARGE_FACTOR);
}

static bool has_large_factor(const Signs *signs, const Expr *value) {
    ExprList parts = {0};
    expr_collect(value, &parts);
    bool is_found = false;
    for (int i = 0; i < parts.count && !is_found; i++) {
        const Expr *part = parts.items[i];
        const Expr *const *arguments = part->arguments;
        is_found = part->op == OP_DIVIDE ? is_small(signs, arguments[1])
                                         : part->op == OP_MULTIPLY && part->type != VALUE_INTEGER &&
                                               (is_large(arguments[0]) || is_large(arguments[1]));
    }
    return is_found;
}

// A size is lost in a sum with other activations, and in a normalisation.
static bool keeps_size(const Expr *part, int argument) {
    if (part->argument_count == 2) {
        return value_is_constant(part->arguments[1 - argument]);
    }
    return !is_bounded(part->op);
}

static void find_signs(const Flow *flow, const Signs *signs) {
    Graph *graph = flow->graph;
    TensorList activations = activations_of(graph);
    for (int i = 0; i < activations.count; i++) {
        const Tensor *tensor = activations.items[i];
        signs->is_loud[tensor->id] = tensor->input_index >= 0 || tensor->keeps_fp32;
        signs->is_magnified[tensor->id] = tensor->output_index >= 0;
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        int id = node->outputs[0]->id;
        signs->is_scaled[id] = has_large_factor(signs, node->values[0]);
        if (signs->is_scaled[id] ||
            (node->left && (is_large(node->left) || is_large(node->right)))) {
            signs->is_loud[id] = true;
            TensorList inputs = node_inputs(node);
            for (int k = 0; k < inputs.count; k++) {
                signs->is_magnified[inputs.items[k]->id] = true;
            }
        }
    }
    spread_marks(flow, flow->results, signs->is_loud, NULL, NULL);
    spread_marks(flow, flow->sources, signs->is_magnified, NULL, NULL);
}

// ---- Weights ----

// The axes of a node's operands or values along which its weights meet other channels.
typedef struct ChannelAxes {
    uint32_t of_input;
    uint32_t of_result;
} ChannelAxes;

static ChannelAxes channel_axes(const Node *product) {
    if (product->kind == NODE_MATMUL) {
        return (ChannelAxes){product->reduced, ~product->reduced};
    }
    // A group's filters read only its own channels.
    return (ChannelAxes){product->conv.groups > 1 ? 3U : 2U, 1U};
}

// `weights` meets `others` on its way into the node's value, where it shows as `term`.
static void judge(const Signs *signs, const Node *node, const Expr *weights, const Expr *term,
                  const Expr *others, ChannelAxes axes) {
    if (!is_weight(weights) || weights->tensor->type == THIMBLE_FLOAT16) {
        return;
    }
    ExprList loads = {0};
    expr_collect_loads(others, &loads);
    for (int i = 0; i < loads.count; i++) {
        int id = loads.items[i]->tensor->id;
        if (signs->is_loud[id] && loads.items[i]->type != VALUE_INTEGER &&
            has_channel_below(signs, weights, axes.of_input, FLOAT16_LEAST_NORMAL)) {
            weights->tensor->keeps_fp32 = true;
            signs->is_kept_loud[id] = true;
        }
    }

    int result = node->outputs[0]->id;
    bool shows = signs->is_scaled[result];
    ExprList sources = value_sources(node->values[0], keeps_size);
    for (int i = 0; i < sources.count; i++) {
        shows |= sources.items[i] == term && signs->is_magnified[result];
    }
    if (shows && has_channel_below(signs, weights, axes.of_result, FLOAT16_LEAST_NORMAL)) {
        weights->tensor->keeps_fp32 = true;
        signs->is_kept_faint[result] = signs->is_magnified[result];
    }
}

static void judge_node(const Signs *signs, const Node *node) {
    const Expr *value = node->values[0];
    if (node->left) {
        const Expr *sum = expr_accumulator(value->graph, VALUE_FLOAT);
        judge(signs, node, node->right, sum, node->left, channel_axes(node));
        judge(signs, node, node->left, sum, node->right, channel_axes(node));
    }
    // Tables that are looked up, and factors for each element.
    ExprList parts = {0};
    expr_collect(value, &parts);
    const ChannelAxes all = {~0U, ~0U};
    judge(signs, node, value, value, value, all);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        for (int k = 0; k < 2 && (part->op == OP_MULTIPLY || part->op == OP_DIVIDE); k++) {
            const Expr *other = part->arguments[1 - k];
            ExprList sources = value_sources(other, keeps_size);
            const Expr *term = sources.count > 0 ? sources.items[0] : part->arguments[k];
            judge(signs, node, part->arguments[k], term, other, all);
        }
    }
}

static bool is_among(const Tensor *from, const Tensor *to, const bool *marks) {
    (void)from;
    return marks[to->id] && !to->is_constant;
}

void keep_faint_weights(Graph *graph) {
    const Signs signs = {&(Table){graph->work}, new_marks(graph), new_marks(graph),
                         new_marks(graph),      new_marks(graph), new_marks(graph)};
    Flow flow = find_flow(graph, keeps_size);
    find_signs(&flow, &signs);
    for (int i = 0; i < graph->nodes.count; i++) {
        judge_node(&signs, graph->nodes.items[i]);
    }
    spread_marks(&flow, flow.sources, signs.is_kept_loud, is_among, signs.is_loud);
    spread_marks(&flow, flow.results, signs.is_kept_faint, is_among, signs.is_magnified);
    TensorList activations = activations_of(graph);
    for (int i = 0; i < activations.count; i++) {
        Tensor *tensor = activations.items[i];
        tensor->keeps_fp32 |= signs.is_kept_loud[tensor->id] || signs.is_kept_faint[tensor->id];
    }
}
