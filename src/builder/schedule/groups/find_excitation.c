// Finds the middle of a squeeze-and-excite block: a pooling that leaves a vector for each image,
// and two small layers on that.
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/groups/groups.h"

// Returns NULL unless all its axes but the first have a fixed size, and at most one is above 1.
static const Expr *vector_length(const Tensor *tensor) {
    const Expr *length = expr_integer(tensor->graph, 1);
    for (int axis = 1; axis < tensor->shape.rank; axis++) {
        const Expr *extent = tensor->shape.dims[axis];
        if (!expr_is_constant(extent) || (!expr_is(length, 1) && !expr_is(extent, 1))) {
            return NULL;
        }
        length = expr_multiply(length, extent);
    }
    return tensor->shape.rank > 1 && length->max > 0 ? length : NULL;
}

// Whether it multiplies each image's vector in `input`, as it is, by constant weights.
static bool is_layer_on(const Node *node, Tensor *input) {
    if ((node->kind != NODE_CONV && node->kind != NODE_MATMUL) ||
        !vector_length(node->outputs[0])) {
        return false;
    }
    const Node product = node_as_product(node);
    const Expr *left = product.left;
    const Expr *length = vector_length(input);
    uint32_t columns = 1U << node_channel_axis(node);
    if (left->op != OP_LOAD || left->tensor != input || left->type != VALUE_FLOAT ||
        !expr_is(left->arguments[0], 1) || !value_is_constant(product.right) ||
        product.right->axes & ~(product.reduced | columns) || value_reads(node->values[0], input) ||
        node->extents[0] != input->shape.dims[0] ||
        node_extent_product(&product, product.reduced) != length ||
        vector_length(node->outputs[0]) != node_extent_product(node, columns)) {
        return false;
    }
    const Expr *element =
        flatten_indices(input->graph, left->arguments + 1, input->shape.dims, input->shape.rank);
    return element == expr_add(expr_multiply(node_index(&product, 0), length),
                               node_index(&product, product.axis_count - 1));
}

bool find_excitation(Node *first, const NodeList *readers, FoundGroup *found) {
    if (first->kind != NODE_MAP || !node_shrinks(first) || first->reduced & 1 ||
        !vector_length(first->outputs[0])) {
        return false;
    }
    Work *work = first->outputs[0]->graph->work;
    LIST_PUSH(work, found->replaced, first);
    int reduced = __builtin_popcount(first->reduced);
    Node *node = first;
    while (found->replaced.count < EXCITATION_MEMBERS) {
        const NodeList *next = &readers[node->outputs[0]->id];
        if (next->count != 1 || !may_be_inner_member(node) ||
            next->items[0]->repeat != node->repeat ||
            !is_layer_on(next->items[0], node->outputs[0])) {
            return false;
        }
        node = next->items[0];
        reduced += __builtin_popcount(node_as_product(node).reduced);
        LIST_PUSH(work, found->replaced, node);
    }
    if (node->outputs[0]->shape.rank + reduced > MAX_AXES) {
        return false;
    }
    found->node = group_node(GROUP_EXCITATION, found->replaced, 0);
    return true;
}
