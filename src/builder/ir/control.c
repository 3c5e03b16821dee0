#include "builder/ir/control.h"

#include "builder/ir/layout.h"
#include "builder/ir/views.h"

enum {
    DEEPEST_NESTING = 16
};

const Repeat *graph_open_repeat(Graph *graph, const Expr *count) {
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
    settle_round_bound(repeat);
    return repeat;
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

static Tensor *read_part(Tensor *variable, const Shape *shape) {
    const Expr *indices[MAX_RANK];
    shape_indices(shape, indices);
    return graph_frozen_map(variable->graph, variable->type, shape, expr_load(variable, indices))
        ->outputs[0];
}

Tensor *variable_read(Tensor *variable) {
    return read_part(variable, &variable->shape);
}

Tensor *variable_read_rows(Tensor *variable, const Expr *rows) {
    Shape shape = variable->shape;
    shape.dims[0] = rows;
    return read_part(variable, &shape);
}

static void write_from(Tensor *variable, const Expr *row, const Shape *shape, const Expr *value) {
    Tensor *part = graph_frozen_map(variable->graph, variable->type, shape, value)->outputs[0];
    store_as_slice(part, (Slice){variable, 0, row});
}

void variable_write(Tensor *variable, Tensor *value) {
    write_from(variable, expr_integer(variable->graph, 0), &value->shape, load_in_place(value));
}

void variable_write_row(Tensor *variable, const Expr *row, Tensor *value) {
    Shape shape = variable->shape;
    shape.dims[0] = expr_integer(variable->graph, 1);
    const Expr *indices[MAX_RANK + 1];
    shape_indices(&shape, indices);
    write_from(variable, row, &shape, expr_load(value, indices + 1));
}
