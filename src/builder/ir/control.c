#include "builder/ir/control.h"

#include "builder/ir/branches.h"
#include "builder/ir/layout.h"
#include "builder/ir/views.h"

enum {
    DEEPEST_NESTING = 16,
    TYPICAL_READ_SIZE = 256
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
    graph->repeat = graph_repeat(graph, count);
    return graph->repeat;
}

void graph_close_repeat(Graph *graph) {
    graph->repeat = graph->repeat->outer;
}

static thimble_type exact_storage(thimble_type type) {
    return value_type_of(type) == VALUE_FLOAT ? THIMBLE_FLOAT32 : type;
}

static Node *add_frozen_map(Graph *graph, thimble_type type, const Shape *shape,
                            const Expr *value) {
    Tensor *output = graph_tensor(graph, type, shape);
    output->is_frozen = true;
    output->stored_type = exact_storage(type);
    Node *map = graph_map_node(output, value);
    LIST_PUSH(graph->work, graph->nodes, map);
    return map;
}

// ---- Sizes ----

// A size is set even if its branch is not taken, to 0, so that none is ever stale.
void graph_read_again(const Expr *flag, const Expr *value) {
    Graph *graph = value->graph;
    const Repeat *repeat = graph->repeat;
    value = expr_guard(value, branches_taken(graph, repeat));
    graph->repeat = innermost_loop(repeat);
    add_frozen_map(graph, THIMBLE_INT64, &(Shape){0}, value)->sets_symbol = flag;
    graph->repeat = repeat;
}

static const Expr *read_symbol(const Expr *value, const Expr *bound) {
    Graph *graph = value->graph;
    bound = expr_max(expr_over_all_rounds(bound), expr_integer(graph, 0));
    int64_t typical = expr_typical(bound);
    Symbol symbol = {.name = graph->origin ? graph->origin : "size",
                     .is_repeat_index = true,
                     .max = bound->max > 1 ? bound->max : 1,
                     .typical = typical < TYPICAL_READ_SIZE ? typical : TYPICAL_READ_SIZE,
                     .bound = bound};
    const Expr *size = graph_add_symbol(graph, symbol);
    graph_read_again(size, value);
    return size;
}

const Expr *graph_read_size(const Expr *value, const Expr *bound) {
    if (bound->max == 0) {
        return bound;
    }
    return expr_is_size(value) ? value : read_symbol(value, bound);
}

Tensor *graph_leading_rows(Tensor *tensor, Tensor *count) {
    Shape shape = tensor->shape;
    shape.dims[0] = graph_read_size(load_in_place(count), shape.dims[0]);
    const Expr *indices[MAX_RANK];
    shape_indices(&shape, indices);
    return graph_map(tensor->graph, tensor->type, &shape, expr_load(tensor, indices));
}

const Expr *graph_read_flag(const Expr *value) {
    return read_symbol(value, expr_integer(value->graph, 1));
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
    return add_frozen_map(variable->graph, variable->type, shape, expr_load(variable, indices))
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
    Tensor *part = add_frozen_map(variable->graph, variable->type, shape, value)->outputs[0];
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
