// The rules aim at a graph with no more launches than the float one: a tensor is quantised by the
// node that computes it, and what joins or pools such tensors works on their bytes.
#include "builder/passes/quantize/candidates.h"

#include "builder/ir/node.h"
#include "builder/passes/decoding.h"
#include "builder/passes/quantize/signs.h"
#include "builder/passes/usage.h"

enum {
    FEWEST_BYTE_CHANNELS = 8, // a picture's three would waste most of each vector
    MOST_FIRST_LAYER_WEIGHTS = 1 << 14
};

static bool has_few_channels(const Node *product) {
    return product->kind == NODE_CONV && product->conv.input.dims[1]->max < FEWEST_BYTE_CHANNELS;
}

bool takes_byte_weights(const Node *node) {
    const Tensor *weights = node->right ? node->right->tensor : NULL;
    if (!weights || !weights->is_constant || weights->keeps_fp32 || weights->stays_float ||
        node->right->type != VALUE_FLOAT || node->right->contents & HAS_SYMBOL) {
        return false;
    }
    // A first layer's errors reach everything, and its weights are usually few.
    return !has_few_channels(node) || typical_elements(weights) > MOST_FIRST_LAYER_WEIGHTS;
}

static bool takes_byte_input(const Node *node) {
    return takes_byte_weights(node) && !has_few_channels(node) && !node->repeat &&
           node->left->tensor && !node->left->tensor->is_constant;
}

typedef struct CandidateSearch {
    Graph *graph;
    const NodeList *readers;
    // By tensor id.
    bool *is_wanted; // as bytes
    bool *is_moved;
    int *parents; // of a forest in which each tree is a group
} CandidateSearch;

static int root_of(const CandidateSearch *search, int id) {
    while (search->parents[id] != id) {
        search->parents[id] = search->parents[search->parents[id]];
        id = search->parents[id];
    }
    return id;
}

static bool can_move_bytes(const Node *node) {
    if (!only_picks_elements(node) || node->repeat || leaves_engine(node->outputs[0])) {
        return false;
    }
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->is_constant) {
            return false;
        }
    }
    return true;
}

// A convolution's result that only a residual add or a pooling reads can decide the peak of memory.
static bool is_only_added_or_pooled(const Node *node, const NodeList *readers) {
    if (node->kind != NODE_CONV || readers->count != 1 || leaves_engine(node->outputs[0])) {
        return false;
    }
    const Node *reader = readers->items[0];
    if (!reader->left) {
        return node_shrinks(reader);
    }
    return takes_byte_weights(reader) && !is_operand_of(reader, node->outputs[0]);
}

// From the products backwards: what they want as bytes, views and pooling want of their inputs.
static void spread_wishes(const CandidateSearch *search) {
    for (int i = search->graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = search->graph->nodes.items[i];
        int id = node->outputs[0]->id;
        if (takes_byte_input(node)) {
            search->is_wanted[node->left->tensor->id] = true;
        }
        search->is_wanted[id] |=
            takes_byte_weights(node) && is_only_added_or_pooled(node, &search->readers[id]);
        if (!search->is_wanted[id] || !can_move_bytes(node)) {
            continue;
        }
        search->is_moved[id] = true;
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            search->is_wanted[inputs.items[k]->id] = true;
            search->parents[root_of(search, inputs.items[k]->id)] = root_of(search, id);
        }
    }
}

static bool multiplies_as_bytes(const Node *reader, const Tensor *tensor) {
    return takes_byte_input(reader) && reader->left->tensor == tensor;
}

// A map can store floats too, at no extra launch, for readers such as a residual stream.
static bool keeps_floats(const CandidateSearch *search, const Tensor *source) {
    if (!source->producer || leaves_engine(source)) {
        return true;
    }
    const NodeList *readers = &search->readers[source->id];
    for (int i = 0; i < readers->count && source->producer->kind == NODE_MAP; i++) {
        const Node *reader = readers->items[i];
        bool takes_bytes =
            multiplies_as_bytes(reader, source) && !value_reads(reader->values[0], source);
        if (!takes_bytes && !search->is_moved[reader->outputs[0]->id]) {
            return true;
        }
    }
    return false;
}

static bool must_stay_float(const CandidateSearch *search, const Tensor *tensor,
                            bool has_float_copy) {
    if (tensor->keeps_fp32 || tensor->stays_float || tensor->is_frozen ||
        (tensor->producer && tensor->producer->repeat)) {
        return true;
    }
    // A product of floats would need a launch that dequantises its operand.
    const NodeList *readers = &search->readers[tensor->id];
    for (int i = 0; i < readers->count && !has_float_copy; i++) {
        const Node *reader = readers->items[i];
        if (is_operand_of(reader, tensor) && !multiplies_as_bytes(reader, tensor)) {
            return true;
        }
    }
    return false;
}

static void add_member(const CandidateSearch *search, ByteGroup *group, Tensor *tensor) {
    Work *work = search->graph->work;
    if (search->is_moved[tensor->id]) {
        LIST_PUSH(work, group->moved, tensor);
    } else {
        LIST_PUSH(work, group->sources, tensor);
    }
    const NodeList *readers = &search->readers[tensor->id];
    for (int i = 0; i < readers->count; i++) {
        if (multiplies_as_bytes(readers->items[i], tensor)) {
            LIST_PUSH(work, group->products, readers->items[i]);
        }
    }
}

ByteCandidates find_candidates(Graph *graph) {
    Work *work = graph->work;
    size_t count = (size_t)graph->tensor_count;
    CandidateSearch search = {.graph = graph,
                              .readers = find_readers(graph),
                              .is_wanted = WORK_NEW(work, bool, count),
                              .is_moved = WORK_NEW(work, bool, count),
                              .parents = WORK_NEW(work, int, count)};
    for (int id = 0; id < graph->tensor_count; id++) {
        search.parents[id] = id;
    }
    spread_wishes(&search);

    ByteCandidates found = {.group_of = WORK_NEW(work, ByteGroup *, count),
                            .is_moved = search.is_moved,
                            .keeps_floats = WORK_NEW(work, bool, count)};
    bool *is_ruled_out = WORK_NEW(work, bool, count); // by root
    TensorList tensors = activations_of(graph);
    for (int i = 0; i < tensors.count; i++) {
        const Tensor *tensor = tensors.items[i];
        int id = tensor->id;
        if (search.is_wanted[id]) {
            found.keeps_floats[id] = !search.is_moved[id] && keeps_floats(&search, tensor);
            is_ruled_out[root_of(&search, id)] |=
                must_stay_float(&search, tensor, found.keeps_floats[id]);
        }
    }

    const bool *is_unsigned = find_unsigned(graph);
    ByteGroup **by_root = WORK_NEW(work, ByteGroup *, count);
    for (int i = 0; i < tensors.count; i++) {
        Tensor *tensor = tensors.items[i];
        int root = root_of(&search, tensor->id);
        if (!search.is_wanted[tensor->id] || is_ruled_out[root]) {
            continue;
        }
        if (!by_root[root]) {
            by_root[root] = WORK_NEW(work, ByteGroup, 1);
            LIST_PUSH(work, found.groups, by_root[root]);
        }
        found.group_of[tensor->id] = by_root[root];
        by_root[root]->is_signed |= !is_unsigned[tensor->id];
        add_member(&search, by_root[root], tensor);
    }
    return found;
}
