#include "builder/ir/node.h"

#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/opaque_call.h"
#include "builder/ir/views.h"

#include <math.h>

static Graph *graph_of(const Node *node) {
    return node->outputs[0]->graph;
}

const Expr *node_index(const Node *node, int axis) {
    return expr_index(axis, node->extents[axis]);
}

Window node_window(const Node *node, int axis) {
    Window window = node->windows[axis];
    return (Window){window.begin ? window.begin : expr_integer(graph_of(node), 0),
                    window.extent ? window.extent : node->extents[axis]};
}

bool node_takes_windows(const Node *node) {
    if (node->repeat || node->outputs[0]->is_frozen) {
        return false;
    }
    return node->kind == NODE_CONV || node->kind == NODE_MATMUL || node->kind == NODE_GROUP ||
           (node->kind == NODE_MAP && !node->fetches_rows);
}

const Repeat *node_repeat_below(const Node *node, const Repeat *outer) {
    const Repeat *repeat = node->repeat;
    while (repeat && repeat->outer != outer) {
        repeat = repeat->outer;
    }
    return repeat;
}

bool node_shrinks(const Node *node) {
    const Shape *shape = &node->outputs[0]->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (node->reduced >> axis & 1 && !expr_is(shape->dims[axis], 1)) {
            return false;
        }
    }
    return node->reduced != 0;
}

ExprList node_loads(const Node *node) {
    ExprList loads = {0};
    if (node->group) {
        for (int i = 0; i < node->group->reads.count; i++) {
            expr_collect_loads(node->group->reads.items[i], &loads);
        }
        return loads;
    }
    if (node->opaque) {
        opaque_collect_loads(node->opaque, &loads);
    }
    if (node->left) {
        expr_collect_loads(node->left, &loads);
        expr_collect_loads(node->right, &loads);
    }
    for (int i = 0; i < node->output_count; i++) {
        expr_collect_loads(node->values[i], &loads);
    }
    return loads;
}

TensorList node_inputs(const Node *node) {
    ExprList loads = node_loads(node);
    TensorList inputs = {0};
    for (int i = 0; i < loads.count; i++) {
        bool is_new = true;
        for (int k = 0; k < inputs.count; k++) {
            is_new &= inputs.items[k] != loads.items[i]->tensor;
        }
        if (is_new) {
            LIST_PUSH(graph_of(node)->work, inputs, loads.items[i]->tensor);
        }
    }
    return inputs;
}

const Expr *node_store_offset(const Node *node, int output) {
    const Tensor *tensor = node->outputs[output];
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        bool is_single = expr_is(tensor->shape.dims[axis], 1);
        indices[axis] = is_single ? expr_integer(tensor->graph, 0) : node_index(node, axis);
    }
    return tensor_offset(tensor, indices);
}

// Several samples from where data says outweigh one store, if their own order makes each of them a
// contiguous run. Returns false otherwise.
static bool order_by_samples(const Node *map, int *order) {
    enum {
        FEWEST_SAMPLES = 4,
        SHORTEST_RUN = 8
    };
    ExprList loads = node_loads(map);
    const Expr *largest = loads.count > FEWEST_SAMPLES ? largest_load(map) : NULL;
    int samples = 0;
    for (int i = 0; largest && i < loads.count; i++) {
        samples += loads.items[i]->tensor == largest->tensor;
    }
    const Expr *read = samples >= FEWEST_SAMPLES ? apply_layouts(largest) : NULL;
    if (!read || read->op != OP_READ || !(read->arguments[1]->contents & HAS_LOAD) ||
        map->axis_count == 0) {
        return false;
    }
    order_by_strides(read->arguments[1], map->extents, map->axis_count, order);
    int inner = order[map->axis_count - 1];
    const Expr *rest = NULL;
    const Expr *stride = NULL;
    return map->extents[inner]->max >= SHORTEST_RUN &&
           expr_split_linear(read->arguments[1], inner, &rest, &stride) && expr_is(stride, 1);
}

void node_loop_order(const Node *node, int *order) {
    if (node->kind == NODE_MAP && order_by_samples(node, order)) {
        return;
    }
    // A reduction is ruled by what it reads, and anything else by what it writes.
    const Expr *largest = node->kind == NODE_MAP && node_shrinks(node) ? largest_load(node) : NULL;
    const Expr *offset = largest ? apply_layouts(largest) : NULL;
    offset = offset && offset->op == OP_READ ? offset->arguments[1] : node_store_offset(node, 0);
    order_by_strides(offset, node->extents, node->axis_count, order);
}

const Expr *largest_load(const Node *node) {
    ExprList loads = node_loads(node);
    const Expr *largest = NULL;
    double most = 0;
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        double stored =
            (double)expr_typical(shape_element_count(load->graph, &load->tensor->shape));
        double reached = (double)expr_typical(node_extent_product(node, load->axes));
        double size = fmin(stored, reached);
        // The model's own layout is forced on inputs and constants, so others win a tie.
        size *= load->tensor->input_index >= 0 || load->tensor->is_constant ? 0.9 : 1;
        if (size > most) {
            most = size;
            largest = load;
        }
    }
    return largest;
}

void node_add_origins(Node *node, const Node *from) {
    Work *work = graph_of(node)->work;
    NameList joined = {0};
    // A long chain of views folds into one node, which then names only the nearest of them.
    int excess = from->origins.count + node->origins.count - MAX_NODE_ORIGINS;
    for (int i = excess > 0 ? excess : 0; i < from->origins.count; i++) {
        bool is_new = true;
        for (int k = 0; k < node->origins.count; k++) {
            is_new &= node->origins.items[k] != from->origins.items[i];
        }
        if (is_new) {
            LIST_PUSH(work, joined, from->origins.items[i]);
        }
    }
    for (int i = 0; i < node->origins.count; i++) {
        LIST_PUSH(work, joined, node->origins.items[i]);
    }
    node->origins = joined;
}

const Expr *node_extent_product(const Node *node, uint32_t axes) {
    const Expr *product = expr_integer(graph_of(node), 1);
    for (int axis = 0; axis < node->axis_count; axis++) {
        product = axes >> axis & 1 ? expr_multiply(product, node->extents[axis]) : product;
    }
    return product;
}

void node_rewrite(Node *node, ExprRewriter rewriter, void *user) {
    Group *group = node->group;
    for (int i = 0; group && i < group->members.count; i++) {
        node_rewrite(group->members.items[i], rewriter, user);
    }
    for (int i = 0; group && i < group->reads.count; i++) {
        group->reads.items[i] = expr_rewrite(group->reads.items[i], rewriter, user);
    }
    if (node->left) {
        node->left = expr_rewrite(node->left, rewriter, user);
        node->right = expr_rewrite(node->right, rewriter, user);
    }
    for (int i = 0; i < node->output_count; i++) {
        node->values[i] = expr_rewrite(node->values[i], rewriter, user);
    }
}

const Expr *inline_load(const Expr *load) {
    const Node *producer = load->tensor->producer;
    int output = 0;
    while (producer->outputs[output] != load->tensor) {
        output++;
    }
    const Expr *value =
        expr_substitute(producer->values[output], load->arguments + 1, load->argument_count - 1);
    return expr_guard(value, load->arguments[0]);
}

// ---- Reductions ----

const Expr *reduction_start(const Expr *reduction) {
    static const double STARTS[OPERATION_COUNT] = {
        [OP_REDUCE_PRODUCT] = 1, [OP_REDUCE_MIN] = INFINITY, [OP_REDUCE_MAX] = -INFINITY};
    return expr_number(reduction->graph, reduction->type, STARTS[reduction->op]);
}

static const Expr *term_number(const Node *node, const Expr *term, int64_t number) {
    const Expr *indices[MAX_AXES] = {0};
    for (int axis = node->axis_count - 1; axis >= 0; axis--) {
        if (node->reduced >> axis & 1) {
            indices[axis] = expr_integer(term->graph, number % node->extents[axis]->max);
            number /= node->extents[axis]->max;
        }
    }
    return expr_substitute(term, indices, node->axis_count);
}

// As a chain and not a tree, so that each product and sum is one fused multiply-add.
static const Expr *join_terms(const Node *node, Operation op, const Expr *term, int64_t count) {
    const Expr *total = term_number(node, term, 0);
    for (int64_t number = 1; number < count; number++) {
        total = expr_binary(op, total, term_number(node, term, number));
    }
    return total;
}

static const Expr *unroll_reduction(const Expr *part, void *user) {
    const Node *node = user;
    if (!operation_is_reduction(part->op)) {
        return part;
    }
    const Expr *term = part->arguments[0];
    int64_t count = node_extent_product(node, node->reduced)->max;
    bool is_variance = part->op == OP_REDUCE_VARIANCE;
    if (count == 0) {
        return is_variance ? expr_number(part->graph, part->type, NAN) : reduction_start(part);
    }
    const Expr *total = join_terms(node, reduction_step(part->op), term, count);
    if (!is_variance) {
        return total;
    }
    const Expr *divisor = expr_number(part->graph, part->type, (double)count);
    const Expr *distance = expr_subtract(term, expr_divide(total, divisor));
    return expr_divide(join_terms(node, OP_ADD, expr_multiply(distance, distance), count), divisor);
}

const Expr *node_unroll(const Node *node, const Expr *value) {
    return value->contents & HAS_REDUCTION ? expr_rewrite(value, unroll_reduction, (void *)node)
                                           : value;
}

// ---- Products ----

int node_channel_axis(const Node *product) {
    return product->kind == NODE_CONV ? 1 : product->axis_count - 2;
}

Node node_as_product(const Node *node) {
    Node product = *node;
    if (node->kind != NODE_CONV) {
        return product;
    }
    const Convolution *conv = &node->conv;
    int rank = conv->input.rank;
    for (int axis = 2; axis < rank; axis++) {
        product.extents[product.axis_count++] = conv->weights.dims[axis];
    }
    product.extents[product.axis_count++] = conv->weights.dims[1];
    product.reduced = (1U << product.axis_count) - (1U << rank);

    Graph *graph = graph_of(node);
    const Expr *output_channel = node_index(&product, 1);
    const Expr *channel = node_index(&product, product.axis_count - 1);
    const Expr *group_outputs = expr_integer(graph, conv->weights.dims[0]->max / conv->groups);
    const Expr *group_start =
        expr_multiply(expr_floor_divide(output_channel, group_outputs), conv->weights.dims[1]);
    const Expr *input_indices[MAX_RANK] = {node_index(&product, 0), expr_add(group_start, channel)};
    const Expr *weight_indices[MAX_RANK] = {output_channel, channel};
    const Expr *is_inside = expr_integer(graph, 1);
    for (int axis = 2; axis < rank; axis++) {
        const Expr *tap = node_index(&product, rank + axis - 2);
        const Expr *start = expr_times(node_index(&product, axis), conv->strides[axis - 2]);
        const Expr *reach = expr_add(start, expr_times(tap, conv->dilations[axis - 2]));
        input_indices[axis] = expr_subtract(reach, conv->pads_before[axis - 2]);
        weight_indices[axis] = tap;
        is_inside = expr_and(is_inside, expr_in_range(input_indices[axis], conv->input.dims[axis]));
    }
    product.left = expr_guard(expr_substitute(node->left, input_indices, rank), is_inside);
    product.right = expr_substitute(node->right, weight_indices, rank);
    return product;
}

Node node_as_map(const Node *node) {
    Node map = node_as_product(node);
    if (map.kind == NODE_MAP) {
        return map;
    }
    const Expr *sum = expr_reduce(OP_REDUCE_SUM, expr_multiply(map.left, map.right));
    map.values[0] = expr_replace(map.values[0], expr_accumulator(sum->graph, sum->type), sum);
    map.kind = NODE_MAP;
    map.left = NULL;
    map.right = NULL;
    return map;
}
