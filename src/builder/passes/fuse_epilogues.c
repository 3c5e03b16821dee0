// Gives each convolution and matmul the maps that follow it, element for element. It takes the
// longest run of them from which only the last tensor is read elsewhere, and moves to that run's
// end.
//
//     a = conv(x);  b = a + bias;  c = sigmoid(b);  y = b * c  ->  y = conv(x) with one epilogue
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    LONGEST_CHAIN = 48
};

typedef struct Fusion {
    const NodeList *readers;
    const int *positions;
    bool *is_taken; // by position
} Fusion;

// Link 0 is the product. Each link's value is in terms of the accumulator.
typedef struct EpilogueChain {
    int count;
    Node *links[LONGEST_CHAIN];
    const Expr *values[LONGEST_CHAIN];
    Shape shape;
    const Expr *own_result; // the load of link 0 that is in place
    bool reads_out_of_place;
} EpilogueChain;

static int position_of(const Fusion *fusion, const Node *node) {
    return fusion->positions[node->outputs[0]->id];
}

// The first node outside the chain that reads one of its first `link_count` results.
static Node *first_outside_reader(const Fusion *fusion, const EpilogueChain *chain,
                                  int link_count) {
    int end = position_of(fusion, chain->links[chain->count - 1]);
    Node *first = NULL;
    for (int i = 0; i < link_count; i++) {
        const NodeList *readers = &fusion->readers[chain->links[i]->outputs[0]->id];
        for (int k = 0; k < readers->count; k++) {
            int position = position_of(fusion, readers->items[k]);
            if (position > end && (!first || position < position_of(fusion, first))) {
                first = readers->items[k];
            }
        }
    }
    return first;
}

static const Expr *read_from_chain(const Expr *part, void *user) {
    EpilogueChain *chain = user;
    for (int i = 0; i < chain->count && part->op == OP_LOAD; i++) {
        if (part->tensor == chain->links[i]->outputs[0]) {
            chain->reads_out_of_place |=
                part != (i == 0 ? chain->own_result : load_in_place(part->tensor));
            return chain->values[i];
        }
    }
    return part;
}

static Node product_through(const EpilogueChain *chain, int link) {
    Node product = *chain->links[0];
    product.outputs[0] = chain->links[link]->outputs[0];
    product.values[0] = chain->values[link];
    return product;
}

// Whether a product after `position` gives this tensor, or gives what element-wise maps make it of.
static bool follows_later_product(const Fusion *fusion, const Tensor *tensor, int position,
                                  int depth) {
    const Node *producer = tensor->producer;
    if (!producer || tensor->is_constant || position_of(fusion, producer) <= position ||
        fusion->readers[tensor->id].count > 1) {
        return false;
    }
    if (producer->left || depth == 0 || !is_pointwise_result(tensor)) {
        return producer->left != NULL;
    }
    ExprList loads = node_loads(producer);
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (load == load_in_place(load->tensor) &&
            shape_equal(&load->tensor->shape, &tensor->shape) &&
            follows_later_product(fusion, load->tensor, position, depth - 1)) {
            return true;
        }
    }
    return false;
}

// A convolution that waits for a later one keeps what it reads alive meanwhile. Where that is much
// more than its result, the later one should take the map that joins them.
static bool should_not_wait(const Fusion *fusion, const EpilogueChain *chain, const Node *next) {
    enum {
        DEEPEST_SEARCH = 3
    };
    const Node product = product_through(chain, chain->count - 1);
    int position = position_of(fusion, chain->links[chain->count - 1]);
    double held = 0;
    TensorList inputs = node_inputs(&product);
    for (int i = 0; i < inputs.count; i++) {
        const NodeList *readers = &fusion->readers[inputs.items[i]->id];
        bool dies = !inputs.items[i]->is_constant && readers->count > 0 &&
                    position_of(fusion, readers->items[readers->count - 1]) <= position;
        held += dies ? typical_elements(inputs.items[i]) : 0;
    }
    inputs = held >= 2 * typical_elements(product.outputs[0]) ? node_inputs(next) : (TensorList){0};
    for (int i = 0; i < inputs.count; i++) {
        if (shape_equal(&inputs.items[i]->shape, &product.outputs[0]->shape) &&
            follows_later_product(fusion, inputs.items[i], position, DEEPEST_SEARCH)) {
            return true;
        }
    }
    return false;
}

static bool extend(const Fusion *fusion, EpilogueChain *chain) {
    Node *next = first_outside_reader(fusion, chain, chain->count);
    if (!next || chain->count == LONGEST_CHAIN || fusion->is_taken[position_of(fusion, next)] ||
        next->kind != NODE_MAP || next->reduced || next->outputs[0]->is_frozen ||
        next->repeat != chain->links[0]->repeat ||
        !shape_equal(&next->outputs[0]->shape, &chain->shape) ||
        (chain->links[0]->kind == NODE_CONV && should_not_wait(fusion, chain, next))) {
        return false;
    }
    chain->values[chain->count] = expr_rewrite(next->values[0], read_from_chain, chain);
    chain->links[chain->count++] = next;
    Node product = product_through(chain, chain->count - 1);
    return !chain->reads_out_of_place && is_within_fusion_limits(&product);
}

// Returns the node that has taken the product's place.
static Node *fuse_after(const Fusion *fusion, Node *product, const Shape *shape,
                        const Expr *own_result) {
    EpilogueChain chain = {1, {product}, {product->values[0]}, *shape, own_result};
    int last = 0;
    while (extend(fusion, &chain)) {
        if (!first_outside_reader(fusion, &chain, chain.count - 1)) {
            last = chain.count - 1;
        }
    }
    Node fused = product_through(&chain, last);
    fused.origins = chain.links[last]->origins;
    for (int i = last; i >= 0; i--) {
        node_add_origins(&fused, chain.links[i]);
        fusion->is_taken[position_of(fusion, chain.links[i])] = true;
    }
    *chain.links[last] = fused;
    return chain.links[last];
}

// Matmuls of one input may be merged later, if their rows stay alike.
static bool is_lone_layer(const Fusion *fusion, const Node *product) {
    const Expr *left = product->left;
    return product->kind == NODE_MATMUL && value_is_constant(product->right) &&
           left->op == OP_LOAD && fusion->readers[left->tensor->id].count == 1;
}

// A Gemm takes only matrices, so a model flattens its rows before it and divides them again after.
// A copy with the divided rows can take the maps that follow.
static void fuse_through_reshape(const Fusion *fusion, const Node *product) {
    Tensor *result = product->outputs[0];
    const NodeList *readers = &fusion->readers[result->id];
    if (result->shape.rank != 2 || !is_lone_layer(fusion, product) || readers->count == 0 ||
        readers->items[0]->kind != NODE_MAP || value_is_view(readers->items[0]->values[0])) {
        return;
    }
    Graph *graph = result->graph;
    Shape shape = readers->items[0]->outputs[0]->shape;
    int row_axes = shape.rank - 1;
    if (row_axes < 2 || shape.dims[row_axes] != result->shape.dims[1] ||
        expr_product(graph, shape.dims, row_axes) != result->shape.dims[0]) {
        return;
    }
    const Expr *own[MAX_RANK];
    shape_indices(&shape, own);
    const Expr *old[] = {flatten_indices(graph, own, shape.dims, row_axes), own[row_axes],
                         expr_index(shape.rank, product->extents[2])};
    Node divided = *product;
    divided.axis_count = shape.rank + 1;
    divided.reduced = 1U << shape.rank;
    for (int axis = 0; axis <= shape.rank; axis++) {
        divided.extents[axis] = axis < shape.rank ? shape.dims[axis] : product->extents[2];
    }
    divided.left = expr_substitute(product->left, old, COUNT_OF(old));
    divided.right = expr_substitute(product->right, old, COUNT_OF(old));
    divided.values[0] = expr_substitute(product->values[0], old, COUNT_OF(old));
    fuse_after(fusion, &divided, &shape, expr_load(result, old));
}

void fuse_epilogues(Graph *graph, const Target *target) {
    (void)target;
    Fusion fusion = {.readers = find_readers(graph),
                     .positions = find_positions(graph),
                     .is_taken = WORK_NEW(graph->work, bool, (size_t)graph->nodes.count)};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->left && !fusion.is_taken[i]) {
            Tensor *result = node->outputs[0];
            fuse_through_reshape(&fusion,
                                 fuse_after(&fusion, node, &result->shape, load_in_place(result)));
        }
    }
}
