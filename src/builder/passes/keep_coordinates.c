// Keeps out of float16 the values whose absolute error counts, however large they are: angles, the
// corners of boxes that are intersected, and whatever is rounded to an index or a size. It walks
// back from those uses as far as the results of layers, which have only float16's digits anyway.
//
//     h = layer(x);  d = layer(h);  box = anchor + d;  nms(box)  ->  d and box stay FP32, h does
//     not
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/flow.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    FEWEST_FEATURES = 8 // a layer with fewer outputs predicts an offset or a box
};

// ---- The uses ----

static bool needs_exact_arguments(const Expr *part) {
    Operation op = part->op;
    return op == OP_SIN || op == OP_COS || op == OP_TAN || op == OP_REMAINDER || op == OP_FLOOR ||
           op == OP_CEIL || op == OP_ROUND || (op == OP_CONVERT && part->type == VALUE_INTEGER);
}

static bool is_choice(const Expr *value, Operation op) {
    value = computation_of(value);
    return value->op == op && !expr_is_constant(value->arguments[1]);
}

// The length that two intervals share, in NonMaxSuppression or in an IoU that is written out.
static bool is_overlap(const Expr *part) {
    return part->op == OP_SUBTRACT && is_choice(part->arguments[0], OP_MIN) &&
           is_choice(part->arguments[1], OP_MAX);
}

static bool carries_digits(const Expr *part, int argument) {
    (void)argument;
    return !is_bounded(part->op) && !operation_rounds_to_16_bits(part->op);
}

// The rounding of a quantiser or of pixels is far coarser than float16's.
static bool *find_future_bytes(Graph *graph) {
    const NodeList *readers = find_readers(graph);
    bool *ends_as_bytes = new_marks(graph);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Tensor *result = graph->nodes.items[i]->outputs[0];
        const NodeList *own = &readers[result->id];
        bool is_only_moved = own->count > 0;
        for (int k = 0; k < own->count; k++) {
            const Node *reader = own->items[k];
            const Tensor *next = reader->outputs[0];
            is_only_moved &= ends_as_bytes[next->id] && node_loads(reader).count == 1;
        }
        ends_as_bytes[result->id] = type_is_byte(result->type) || is_only_moved;
    }
    return ends_as_bytes;
}

static ExprList exact_values(const Node *node) {
    if (picks_indices(node)) {
        return node_loads(node);
    }
    ExprList parts = {0};
    ExprList exact = {0};
    expr_collect(node->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        if (as_quantizer(parts.items[i], &(Quantizer){0})) {
            return (ExprList){0};
        }
        bool is_use = needs_exact_arguments(parts.items[i]) || is_overlap(parts.items[i]);
        for (int k = 0; is_use && k < parts.items[i]->argument_count; k++) {
            LIST_PUSH(parts.items[i]->graph->work, exact, parts.items[i]->arguments[k]);
        }
    }
    return exact;
}

// ---- The trunk ----

static bool carries_features(const Expr *part, int argument) {
    (void)argument;
    return !needs_exact_arguments(part);
}

// Coordinates are a small slice of a layer's result, and steer the sampling of many channels.
static bool is_about_as_large(const Tensor *from, const Tensor *to, const bool *user) {
    (void)user;
    return 2 * typical_elements(to) >= typical_elements(from);
}

static bool is_passed_on(const Tensor *result, const Tensor *source, const bool *user) {
    return is_about_as_large(result, source, user) ||
           (result->producer && value_is_view(result->producer->values[0]));
}

// The features on their way from one layer to another, such as a residual stream. They stay halved
// even if an activation takes their sine.
static bool *find_trunk(Graph *graph) {
    bool *is_from_layer = new_marks(graph);
    bool *reaches_layer = new_marks(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (!is_layer(node)) {
            continue;
        }
        // A matmul may have its weights on either side.
        bool has_left_weights = node->kind == NODE_MATMUL && value_is_constant(node->left);
        const Expr *channels = node->extents[node_channel_axis(node) - has_left_weights];
        is_from_layer[node->outputs[0]->id] = channels->max >= FEWEST_FEATURES;
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            reaches_layer[inputs.items[k]->id] |= is_operand_of(node, inputs.items[k]);
        }
    }
    Flow flow = find_flow(graph, carries_features);
    spread_marks(&flow, flow.results, is_from_layer, is_about_as_large, NULL);
    spread_marks(&flow, flow.sources, reaches_layer, is_passed_on, NULL);
    for (int id = 0; id < graph->tensor_count; id++) {
        is_from_layer[id] &= reaches_layer[id];
    }
    return is_from_layer;
}

static bool is_off_trunk(const Tensor *from, const Tensor *to, const bool *is_trunk) {
    (void)from;
    return !is_trunk[to->id];
}

// ---- The walk ----

// `is_used` says that the node itself needs its product exactly.
static void keep_operands(const Node *node, const bool *is_kept, bool is_used) {
    Tensor *result = tensor_storage(node->outputs[0]);
    bool is_on_the_way = is_used || is_kept[result->id];
    TensorList inputs = node_inputs(node);
    for (int k = 0; k < inputs.count; k++) {
        Tensor *input = inputs.items[k];
        bool is_factor = is_on_the_way && is_operand_of(node, input) && !is_layer(node);
        input->keeps_fp32 |= is_kept[input->id] && (input->is_constant || is_factor);
    }
}

void keep_coordinates(Graph *graph) {
    const bool *ends_as_bytes = find_future_bytes(graph);
    const bool *is_trunk = NULL;
    bool *is_kept = new_marks(graph);
    bool *is_use = new_marks(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        int id = node->outputs[0]->id;
        ExprList exact = ends_as_bytes[id] ? (ExprList){0} : exact_values(node);
        for (int k = 0; k < exact.count; k++) {
            TensorList sources = node_sources(node, exact.items[k], carries_digits);
            for (int s = 0; s < sources.count; s++) {
                is_trunk = is_trunk ? is_trunk : find_trunk(graph);
                is_kept[sources.items[s]->id] = !is_trunk[sources.items[s]->id];
                is_use[id] = true;
            }
        }
    }
    if (!is_trunk) {
        return;
    }
    Flow flow = find_flow(graph, carries_digits);
    spread_marks(&flow, flow.sources, is_kept, is_off_trunk, is_trunk);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        node->outputs[0]->is_coordinate = is_kept[node->outputs[0]->id];
        keep_operands(node, is_kept, is_use[node->outputs[0]->id]);
    }
}
