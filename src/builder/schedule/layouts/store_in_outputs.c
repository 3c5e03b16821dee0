// Lets the steps whose results an output only joins, reshapes and activates store them straight
// into it. A detector's heads then write their scores once, and no map has to transpose them.
//
//     a = conv(x);  y = concat(b, sigmoid(reshape(a)))  ->  y[:4] = b;  y[4:] = sigmoid(conv(x))
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/layouts/layouts.h"

enum {
    MOST_NESTED_CUTS = 12
};

typedef struct Storer {
    const NodeList *readers;
    bool *is_shared; // by tensor id: several parts of a map read it
    NodeList maps;   // the parts that are left to compute, the last first
} Storer;

// Where a concatenation turns from one part to the next.
typedef struct Cut {
    int axis;
    const Expr *place; // NULL for no cut
    bool holds_before; // what its condition is on the first side
} Cut;

static Cut as_cut(const Expr *condition) {
    if (condition->op != OP_LESS || condition->arguments[0]->type != VALUE_INTEGER ||
        condition->contents & HAS_LOAD || __builtin_popcount(condition->axes) != 1) {
        return (Cut){0};
    }
    int axis = __builtin_ctz(condition->axes);
    const Expr *difference = expr_subtract(condition->arguments[0], condition->arguments[1]);
    const Expr *rest = NULL;
    const Expr *stride = NULL;
    if (!expr_split_linear(difference, axis, &rest, &stride)) {
        return (Cut){0};
    }
    if (expr_is(stride, 1)) {
        return (Cut){axis, expr_times(rest, -1), true};
    }
    return expr_is(stride, -1) ? (Cut){axis, expr_plus(rest, 1), false} : (Cut){0};
}

static Cut outermost_cut(const Node *map) {
    ExprList parts = {0};
    expr_collect(map->values[0], &parts);
    for (int i = parts.count - 1; i >= 0; i--) {
        Cut cut = parts.items[i]->op == OP_SELECT ? as_cut(parts.items[i]->arguments[0]) : (Cut){0};
        if (cut.place && cut.place->min >= 0 &&
            expr_subtract(map->extents[cut.axis], cut.place)->min >= 0) {
            return cut;
        }
    }
    return (Cut){0};
}

typedef struct CutSide {
    Cut cut;
    bool is_first;
} CutSide;

static const Expr *decide_cut(const Expr *part, void *user) {
    const CutSide *side = user;
    Cut cut = as_cut(part);
    bool is_same = cut.place == side->cut.place && cut.axis == side->cut.axis;
    return is_same ? expr_integer(part->graph, cut.holds_before == side->is_first) : part;
}

static Node *part_of(const Node *map, CutSide side) {
    Tensor *whole = map->outputs[0];
    int axis = side.cut.axis;
    const Expr *begin = side.is_first ? expr_integer(whole->graph, 0) : side.cut.place;
    Shape shape = whole->shape;
    shape.dims[axis] = side.is_first ? side.cut.place : expr_subtract(shape.dims[axis], begin);
    Tensor *slice = graph_tensor_like(whole, &shape);
    store_as_slice(slice, (Slice){whole, axis, begin});

    const Expr *indices[MAX_RANK] = {0};
    indices[axis] = expr_add(expr_index(axis, shape.dims[axis]), begin);
    const Expr *value = expr_rewrite(map->values[0], decide_cut, &side);
    Node *part = graph_map_node(slice, expr_substitute(value, indices, shape.rank));
    part->origins = map->origins;
    return part;
}

// Where the map puts each element of the tensor behind `load`, over that tensor's own indices.
// Returns false unless it takes each of them once, as a reshape or a transposition does.
static bool invert_view(const Node *map, const Expr *load, const Expr **indices) {
    Graph *graph = load->graph;
    const Shape *shape = &load->tensor->shape;
    const Expr *own[MAX_RANK];
    shape_indices(shape, own);
    const Expr *position = flatten_indices(graph, own, shape->dims, shape->rank);
    const Expr *rest =
        expr_recombine(flatten_indices(graph, load->arguments + 1, shape->dims, shape->rank));
    const Expr *strides[MAX_RANK] = {0};
    for (int axis = 0; axis < map->axis_count; axis++) {
        indices[axis] = expr_is(map->extents[axis], 1) ? expr_integer(graph, 0) : NULL;
        if (!expr_split_linear(rest, axis, &rest, &strides[axis])) {
            return false;
        }
    }
    const Expr *covered = expr_integer(graph, 1);
    for (int turn = 0; turn < map->axis_count; turn++) {
        for (int axis = 0; axis < map->axis_count; axis++) {
            if (!indices[axis] && strides[axis] == covered) {
                indices[axis] =
                    expr_modulo(expr_floor_divide(position, covered), map->extents[axis]);
                covered = expr_multiply(covered, map->extents[axis]);
            }
        }
    }
    return expr_is(rest, 0) && covered == shape_element_count(graph, shape) &&
           covered == node_extent_product(map, ~0U);
}

// NULL unless it reads just one thing that is not constant.
static const Expr *only_activation(const Node *map) {
    ExprList loads = node_loads(map);
    const Expr *found = NULL;
    for (int i = 0; i < loads.count; i++) {
        if (!loads.items[i]->tensor->is_constant) {
            if (found) {
                return NULL;
            }
            found = loads.items[i];
        }
    }
    return found && expr_is(found->arguments[0], 1) ? found : NULL;
}

static int innermost_axis(const Tensor *tensor) {
    int place = tensor->shape.rank - 1;
    while (place > 0 && expr_is(tensor->shape.dims[tensor->order[place]], 1)) {
        place--;
    }
    return tensor->order[place];
}

// A GEMM stores its tile in any order, but other kernels read in the order in which they store.
static bool can_store_as(const Node *producer, const Tensor *part) {
    bool is_gemm = producer->kind == NODE_MATMUL ||
                   (producer->kind == NODE_CONV && producer->conv.groups == 1);
    return is_gemm || innermost_axis(part) == innermost_axis(producer->outputs[0]);
}

static bool can_give_up(const Storer *storer, const Tensor *result) {
    const Node *producer = result->producer;
    return producer && !producer->opaque && !producer->repeat && producer->output_count == 1 &&
           result->shape.rank > 0 && !result->is_frozen && !result->slice &&
           !leaves_engine(result) && storer->readers[result->id].count == 1 &&
           !storer->is_shared[result->id];
}

// Moves the map into the step before it, if it can.
static bool hand_back(const Storer *storer, const Node *map) {
    const Expr *load = only_activation(map);
    const Expr **indices = WORK_NEW(map->values[0]->graph->work, const Expr *, MAX_RANK);
    if (!load || !can_give_up(storer, load->tensor) || !invert_view(map, load, indices)) {
        return false;
    }
    Node *producer = load->tensor->producer;
    const Shape *shape = &load->tensor->shape;
    Tensor *part = graph_tensor_like(map->outputs[0], shape);
    store_as_slice(part, (Slice){map->outputs[0], .indices = indices});
    const Expr *own[MAX_RANK];
    shape_indices(shape, own);
    order_by_strides(tensor_offset(part, own), shape->dims, shape->rank, part->order);

    const Expr *result = expr_placeholder(part->graph, load->type, 1);
    const Expr *value =
        expr_substitute(expr_replace(map->values[0], load, result), indices, map->axis_count);
    Node fused = *producer;
    fused.outputs[0] = part;
    fused.values[0] = expr_replace(value, result, producer->values[0]);
    if (!can_store_as(producer, part) || !is_within_fusion_limits(&fused)) {
        return false;
    }
    fused.origins = map->origins;
    node_add_origins(&fused, producer);
    *producer = fused;
    part->producer = producer;
    return true;
}

// Returns whether any part of the map was handed back. If none was, it stays whole.
static bool hand_back_parts(Storer *storer, Node *map, int depth) {
    // A layer that is only reshaped for the caller keeps its own shape, which its kernels go by.
    if (map->outputs[0]->slice && hand_back(storer, map)) {
        return true;
    }
    int earlier = storer->maps.count;
    Cut cut = depth < MOST_NESTED_CUTS ? outermost_cut(map) : (Cut){0};
    if (cut.place) {
        Node *first = part_of(map, (CutSide){cut, true});
        Node *second = part_of(map, (CutSide){cut, false});
        TensorList inputs = node_inputs(first);
        for (int i = 0; i < inputs.count; i++) {
            if (!inputs.items[i]->is_constant) {
                storer->is_shared[inputs.items[i]->id] |=
                    value_reads(second->values[0], inputs.items[i]);
            }
        }
        bool has_gained = hand_back_parts(storer, second, depth + 1);
        if (hand_back_parts(storer, first, depth + 1) || has_gained) {
            return true;
        }
    }
    storer->maps.count = earlier;
    LIST_PUSH(map->values[0]->graph->work, storer->maps, map);
    return false;
}

static bool only_fills_an_output(const Storer *storer, const Node *node) {
    const Tensor *output = tensor_storage(node->outputs[0]);
    return output->output_index >= 0 && storer->readers[output->id].count == 0 &&
           is_pointwise_result(node->outputs[0]) && !node->repeat &&
           !((node->values[0]->contents | node_extent_product(node, ~0U)->contents) &
             HAS_REPEAT_INDEX);
}

void store_in_outputs(Graph *graph) {
    Storer storer = {.readers = find_readers(graph),
                     .is_shared = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count)};
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        Node *node = graph->nodes.items[i];
        if (only_fills_an_output(&storer, node)) {
            hand_back_parts(&storer, node, 0);
        } else {
            LIST_PUSH(graph->work, storer.maps, node);
        }
    }
    graph->nodes.count = 0;
    for (int i = storer.maps.count - 1; i >= 0; i--) {
        LIST_PUSH(graph->work, graph->nodes, storer.maps.items[i]);
    }
}
