#include "builder/ir/control.h"

#include "builder/ir/layout.h"
#include "builder/ir/views.h"

enum {
    DEEPEST_NESTING = 16
};

static const Repeat *open_repeat(Graph *graph, const Expr *count, bool is_open_ended) {
    int depth = 0;
    for (const Repeat *outer = graph->repeat; outer; outer = outer->outer) {
        depth++;
    }
    if (depth == DEEPEST_NESTING) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "loops and branches nest more than %d deep",
                   DEEPEST_NESTING);
    }
    Repeat *repeat = (Repeat *)graph_repeat(graph, count);
    graph->repeat = repeat;
    settle_round_bound(repeat, is_open_ended);
    return repeat;
}

const Repeat *graph_open_repeat(Graph *graph, const Expr *count) {
    return open_repeat(graph, count, false);
}

const Repeat *graph_open_unbounded_repeat(Graph *graph, const Expr *count) {
    return open_repeat(graph, count, true);
}

void graph_close_repeat(Graph *graph) {
    graph->repeat = graph->repeat->outer;
}

static thimble_type exact_storage(thimble_type type) {
    return value_type_of(type) == VALUE_FLOAT ? THIMBLE_FLOAT32 : type;
}

Node *graph_frozen_map(Graph *graph, thimble_type type, const Shape *shape, const Expr *value) {
    Tensor *output = graph_tensor(graph, type, shape);
    output->is_frozen = true;
    output->stored_type = exact_storage(type);
    Node *map = graph_map_node(output, value);
    LIST_PUSH(graph->work, graph->nodes, map);
    return map;
}

// ---- Variables ----

Tensor *variable_create(Graph *graph, thimble_type type, const Shape *shape) {
    Tensor *variable = graph_tensor(graph, type, shape);
    variable->is_frozen = true;
    variable->lasts_one_round = false;
    variable->stored_type = exact_storage(type);
    return variable;
}

Tensor *variable_from(Tensor *initial) {
    Tensor *variable = variable_create(initial->graph, initial->type, &initial->shape);
    variable_write(variable, initial);
    return variable;
}

Tensor *variable_view(Tensor *variable, const Shape *shape) {
    Graph *graph = variable->graph;
    const Expr *first[MAX_RANK];
    for (int axis = 0; axis < variable->shape.rank; axis++) {
        first[axis] = expr_integer(graph, 0);
    }
    Node *map = graph_frozen_map(graph, variable->type, shape, expr_load(variable, first));
    store_as_slice(map->outputs[0], (Slice){variable});
    return map->outputs[0];
}

bool node_is_variable_view(const Node *node) {
    const Slice *slice = node->outputs[0]->slice;
    return slice && !slice->begin && node->values[0]->tensor == slice->whole;
}

Tensor *variable_read_as(Tensor *variable, const Shape *shape) {
    Tensor *held = shape_equal(shape, &variable->shape) ? variable : variable_view(variable, shape);
    return graph_frozen_map(held->graph, held->type, shape, load_in_place(held))->outputs[0];
}

Tensor *variable_read(Tensor *variable) {
    return variable_read_as(variable, &variable->shape);
}

static void write_from(Tensor *variable, const Expr *row, const Shape *shape, const Expr *value) {
    Tensor *part = graph_frozen_map(variable->graph, variable->type, shape, value)->outputs[0];
    store_as_slice(part, (Slice){variable, 0, row});
}

void variable_write(Tensor *variable, Tensor *value) {
    write_from(variable, NULL, &value->shape, load_in_place(value));
}

void variable_write_rows(Tensor *variable, const Expr *first, Tensor *value) {
    write_from(variable, first, &value->shape, load_in_place(value));
}

void variable_write_row(Tensor *variable, const Expr *row, Tensor *value) {
    Shape shape = variable->shape;
    shape.dims[0] = expr_integer(variable->graph, 1);
    const Expr *indices[MAX_RANK + 1];
    shape_indices(&shape, indices);
    write_from(variable, row, &shape, expr_load(value, indices + 1));
}
