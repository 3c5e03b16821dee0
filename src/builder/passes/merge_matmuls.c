// Joins matmuls that multiply one tensor by different weights, such as the queries, keys and values
// of attention. The result has all their columns, and their readers each read a part of it.
//
//     q = x * A + a;  k = x * B + b  ->  qk = x * [A B] + [a b]
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

enum {
    MOST_MERGED = 4,
    COLUMN_ALIGNMENT = 8, // so that each part can still be read in vectors
    // A product this large fills a GPU anyway, and merging would only keep its parts alive longer.
    MOST_ELEMENTS = 1 << 20
};

typedef struct Siblings {
    int count;
    Node *nodes[MOST_MERGED];
    int64_t starts[MOST_MERGED + 1]; // of each one's columns
    Tensor *merged;
} Siblings;

static int column_axis(const Node *node) {
    return node->axis_count - 2;
}

static ExprList epilogue_loads(const Node *node) {
    ExprList loads = {0};
    expr_collect_loads(node->values[0], &loads);
    return loads;
}

// The epilogue with its loads replaced, in order, by `replacements` or else by placeholders.
static const Expr *epilogue_with(const Node *node, const Expr *const *replacements) {
    ExprList loads = epilogue_loads(node);
    const Expr *value = node->values[0];
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        value = expr_replace(value, load,
                             replacements ? replacements[i]
                                          : expr_placeholder(load->graph, load->type, i + 1));
    }
    return value;
}

static bool is_mergeable(const Node *node) {
    if (node->kind != NODE_MATMUL || node->left->type != VALUE_FLOAT) {
        return false;
    }
    const Tensor *output = node->outputs[0];
    uint32_t columns = 1U << column_axis(node);
    const Expr *width = node->extents[column_axis(node)];
    ExprList loads = epilogue_loads(node);
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (!value_is_constant(load) || load->axes != columns || load->type != VALUE_FLOAT) {
            return false;
        }
    }
    return output->producer == node && output->output_index < 0 && !output->keeps_fp32 &&
           typical_elements(output) <= MOST_ELEMENTS && expr_is_constant(width) &&
           expr_is_multiple(width, COLUMN_ALIGNMENT) && value_is_constant(node->right) &&
           node->right->axes == (columns | node->reduced) && epilogue_with(node, NULL)->axes == 0;
}

static bool are_alike(const Node *a, const Node *b) {
    if (a->axis_count != b->axis_count || a->left != b->left ||
        a->outputs[0]->type != b->outputs[0]->type ||
        weight_storage_type(a->right) != weight_storage_type(b->right) ||
        epilogue_with(a, NULL) != epilogue_with(b, NULL)) {
        return false;
    }
    for (int axis = 0; axis < a->axis_count; axis++) {
        if (axis != column_axis(a) && a->extents[axis] != b->extents[axis]) {
            return false;
        }
    }
    return true;
}

// A load, over the merged node's domain, of a constant that has each sibling's `parts` side by
// side.
static const Expr *side_by_side(const Siblings *siblings, const Node *merged,
                                const Expr *const *parts) {
    Graph *graph = merged->left->graph;
    int columns = column_axis(merged);
    int rank = parts[0]->axes & merged->reduced ? 2 : 1;
    Tensor *pieces[MOST_MERGED];
    for (int i = 0; i < siblings->count; i++) {
        const Node *node = siblings->nodes[i];
        Shape shape = {rank, {node->extents[columns], node->extents[columns + 1]}};
        const Expr *indices[MAX_AXES] = {0};
        shape_indices(&shape, indices + columns);
        pieces[i] = graph_map(graph, THIMBLE_FLOAT32, &shape,
                              expr_substitute(parts[i], indices, node->axis_count));
    }
    const Expr *indices[] = {node_index(merged, columns), node_index(merged, columns + 1)};
    return expr_load(view_concat(pieces, siblings->count, 0), indices);
}

static Node merge(const Siblings *siblings) {
    const Node *first = siblings->nodes[0];
    Graph *graph = first->left->graph;
    Node merged = *first;
    Shape shape = first->outputs[0]->shape;
    shape.dims[column_axis(first)] = expr_integer(graph, siblings->starts[siblings->count]);
    merged.extents[column_axis(first)] = shape.dims[column_axis(first)];
    merged.outputs[0] = graph_tensor(graph, first->outputs[0]->type, &shape);
    merged.outputs[0]->name = first->outputs[0]->name;

    const Expr *parts[MOST_MERGED];
    int load_count = epilogue_loads(first).count;
    const Expr **joined = WORK_NEW(graph->work, const Expr *, (size_t)load_count + 1);
    for (int k = 0; k < load_count; k++) {
        for (int i = 0; i < siblings->count; i++) {
            parts[i] = epilogue_loads(siblings->nodes[i]).items[k];
        }
        joined[k] = side_by_side(siblings, &merged, parts);
    }
    merged.values[0] = epilogue_with(first, joined);
    for (int i = 0; i < siblings->count; i++) {
        parts[i] = siblings->nodes[i]->right;
        node_add_origins(&merged, siblings->nodes[i]);
    }
    merged.right = side_by_side(siblings, &merged, parts);
    return merged;
}

static const Expr *read_part(const Expr *part, void *user) {
    const Siblings *siblings = user;
    for (int i = 0; i < siblings->count && part->op == OP_LOAD; i++) {
        if (part->tensor == siblings->nodes[i]->outputs[0]) {
            int rank = part->tensor->shape.rank;
            const Expr *indices[MAX_RANK];
            for (int axis = 0; axis < rank; axis++) {
                indices[axis] = expr_plus(part->arguments[1 + axis],
                                          axis == rank - 1 ? siblings->starts[i] : 0);
            }
            return expr_load_if(siblings->merged, indices, part->arguments[0]);
        }
    }
    return part;
}

static Siblings find_siblings(const Graph *graph, int position) {
    Siblings siblings = {0};
    for (int i = position; i < graph->nodes.count && siblings.count < MOST_MERGED; i++) {
        Node *node = graph->nodes.items[i];
        if (node->left == graph->nodes.items[position]->left && is_mergeable(node) &&
            are_alike(graph->nodes.items[position], node)) {
            siblings.starts[siblings.count + 1] =
                siblings.starts[siblings.count] + node->extents[column_axis(node)]->max;
            siblings.nodes[siblings.count++] = node;
        }
    }
    return siblings;
}

void merge_matmuls(Graph *graph, const Target *target) {
    for (int i = 0; i < graph->nodes.count && target->device == THIMBLE_DEVICE_CUDA; i++) {
        Node *first = graph->nodes.items[i];
        Siblings siblings = is_mergeable(first) ? find_siblings(graph, i) : (Siblings){0};
        if (siblings.count < 2) {
            continue;
        }
        Node merged = merge(&siblings);
        siblings.merged = merged.outputs[0];
        for (int later = i + 1; later < graph->nodes.count; later++) {
            node_rewrite(graph->nodes.items[later], read_part, &siblings);
        }
        for (int k = 0; k < siblings.count; k++) {
            siblings.nodes[k]->outputs[0]->producer = NULL;
        }
        *first = merged;
        siblings.merged->producer = first;
    }
}
