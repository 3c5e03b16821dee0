// Joins convolutions of one input and one geometry, as a detector's heads and the branches of an
// Inception block are, so that the input is read once. It runs once chains are formed and sizes in
// memory are known: the parts then live and die together, which must not raise the peak.
#include "builder/ir/conv_chain.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/passes/channel_affine.h"
#include "builder/passes/siblings.h"
#include "builder/passes/usage.h"
#include "builder/plan/in_place.h"
#include "builder/schedule/launches/launches.h"
#include "builder/schedule/survey.h"

enum {
    CHANNEL_ALIGNMENT = 16, // so that each part can still be read in vectors, of bytes too
    WIDEST_TILE = 128
};

typedef struct ConvMerger {
    const NodeList *readers;
    const TensorSpan *spans;
    int64_t *live_bytes; // by position
    int64_t peak;
    bool *is_overwritten; // by tensor id, which as a part of a larger tensor it could not be
} ConvMerger;

// What follows the epilogue's scale and bias, with the sum in their place.
static const Expr *activation_of(const Node *conv) {
    const Expr *sum = expr_accumulator(conv->left->graph, VALUE_FLOAT);
    return expr_replace(conv->values[0], find_channel_affine(conv).part, sum);
}

static bool is_mergeable(const ConvMerger *merger, const Node *node) {
    const Tensor *output = node->outputs[0];
    if (node->kind != NODE_CONV || node->conv.groups != 1 || node->conv.is_exact ||
        !may_have_siblings(node, CHANNEL_ALIGNMENT) || output->slice || output->is_frozen ||
        output->is_coordinate || output->may_be_huge || merger->is_overwritten[output->id]) {
        return false;
    }
    // The joined weights would not know that they have to keep their digits.
    bool keeps_digits = output->graph->precision == THIMBLE_PRECISION_FP16 &&
                        weight_storage_type(node->right) == THIMBLE_FLOAT32;
    const Expr *activation = activation_of(node);
    return !keeps_digits && merger->readers[output->id].count > 0 && activation->axes == 0 &&
           !(activation->contents & HAS_LOAD);
}

static bool have_one_geometry(const Convolution *a, const Convolution *b) {
    bool is_same = shape_equal(&a->input, &b->input);
    for (int i = 0; is_same && i < a->input.rank - 2; i++) {
        is_same = a->weights.dims[2 + i] == b->weights.dims[2 + i] &&
                  a->strides[i] == b->strides[i] && a->dilations[i] == b->dilations[i] &&
                  a->pads_before[i] == b->pads_before[i];
    }
    return is_same;
}

// A kernel packs bytes quickly only where one quantiser gives them all.
static bool are_alike(const Node *a, const Node *b) {
    return are_siblings(a, b) && have_one_geometry(&a->conv, &b->conv) &&
           a->outputs[0]->stored_type == b->outputs[0]->stored_type &&
           (a->values[0]->type == VALUE_FLOAT || activation_of(a) == activation_of(b));
}

// Adds, or with a sign of -1 takes back, the bytes of results that are live for longer. Returns the
// most that are then live.
static int64_t lengthen_lives(const ConvMerger *merger, const Siblings *siblings, int sign) {
    int first = merger->spans[siblings->nodes[0]->outputs[0]->id].first_writer;
    int last = first;
    for (int i = 0; i < siblings->count; i++) {
        int reader = merger->spans[siblings->nodes[i]->outputs[0]->id].last_reader;
        last = reader > last ? reader : last;
    }
    int64_t most = 0;
    for (int position = first; position <= last; position++) {
        for (int i = 0; i < siblings->count; i++) {
            const TensorSpan *span = &merger->spans[siblings->nodes[i]->outputs[0]->id];
            bool was_live = position >= span->first_writer && position <= span->last_reader;
            merger->live_bytes[position] += was_live ? 0 : sign * span->bytes;
        }
        most = merger->live_bytes[position] > most ? merger->live_bytes[position] : most;
    }
    return most;
}

// With taps the arithmetic counts, and channels that spill over into another tile would add to it.
static bool fills_its_tiles(const Siblings *siblings) {
    int64_t channels = siblings->starts[siblings->count];
    return conv_is_pointwise(siblings->nodes[0]) || channels <= WIDEST_TILE ||
           channels % WIDEST_TILE == 0;
}

static Siblings find_siblings(const ConvMerger *merger, Node *first, const NodeList *candidates) {
    Siblings siblings = {0};
    add_sibling(&siblings, first);
    bool is_later = false;
    for (int i = 0; i < candidates->count && siblings.count < MOST_SIBLINGS; i++) {
        Node *node = candidates->items[i];
        if (is_later && is_mergeable(merger, node) && are_alike(first, node)) {
            add_sibling(&siblings, node);
            bool fits = lengthen_lives(merger, &siblings, 1) <= merger->peak;
            lengthen_lives(merger, &siblings, -1);
            siblings.count -= !fits || !fills_its_tiles(&siblings);
        }
        is_later |= node == first;
    }
    return siblings;
}

static Node merge(const Siblings *siblings) {
    Node merged = siblings_as_one(siblings);
    join_affine_parts(siblings, &merged);
    Graph *graph = merged.left->graph;
    const Expr *activation = activation_of(siblings->nodes[siblings->count - 1]);
    for (int i = siblings->count - 2; i >= 0; i--) {
        const Expr *is_before =
            expr_less(node_index(&merged, 1), expr_integer(graph, siblings->starts[i + 1]));
        activation = expr_select(is_before, activation_of(siblings->nodes[i]), activation);
    }
    merged.values[0] =
        expr_replace(activation, expr_accumulator(graph, VALUE_FLOAT), merged.values[0]);
    return merged;
}

void merge_convs(Graph *graph) {
    if (!order_follows_tensors(graph)) {
        return;
    }
    ConvMerger merger = {find_readers(graph), find_spans(graph, &graph->nodes)};
    merger.live_bytes = live_bytes_at_nodes(graph, &merger.peak);
    merger.is_overwritten = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    Tensor *const *overwritten = find_overwritten_inputs(graph);
    for (int id = 0; id < graph->tensor_count; id++) {
        if (overwritten[id]) {
            merger.is_overwritten[overwritten[id]->id] = true;
        }
    }
    const Tensor **inputs = left_tensors(graph);
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *first = graph->nodes.items[i];
        if (inputs[i] && !first->outputs[0]->producer) {
            continue;
        }
        graph->nodes.items[kept++] = first;
        if (inputs[i] && is_mergeable(&merger, first)) {
            const Siblings siblings = find_siblings(&merger, first, &merger.readers[inputs[i]->id]);
            if (siblings.count > 1) {
                lengthen_lives(&merger, &siblings, 1);
                const Node merged = merge(&siblings);
                replace_siblings(&siblings, &merged, merger.readers);
            }
        }
    }
    graph->nodes.count = kept;
}
