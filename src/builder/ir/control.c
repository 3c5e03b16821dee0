#include "builder/ir/control.h"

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

void graph_read_again(const Expr *flag, const Expr *value) {
    add_frozen_map(value->graph, THIMBLE_INT64, &(Shape){0}, value)->sets_symbol = flag;
}

static const Expr *read_symbol(const Expr *value, const Expr *bound) {
    Graph *graph = value->graph;
    bound = expr_over_all_rounds(bound);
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

// ---- States ----

Tensor *state_create(Graph *graph, thimble_type type, const Shape *shape) {
    Tensor *state = graph_tensor(graph, type, shape);
    state->is_frozen = true;
    state->lasts_one_round = false;
    state->stored_type = exact_storage(type);
    return state;
}

Tensor *state_from(Tensor *initial) {
    Tensor *state = state_create(initial->graph, initial->type, &initial->shape);
    state_write(state, initial);
    return state;
}

static Tensor *read_part(Tensor *state, const Shape *shape) {
    const Expr *indices[MAX_RANK];
    shape_indices(shape, indices);
    return add_frozen_map(state->graph, state->type, shape, expr_load(state, indices))->outputs[0];
}

Tensor *state_read(Tensor *state) {
    return read_part(state, &state->shape);
}

Tensor *state_read_rows(Tensor *state, const Expr *rows) {
    Shape shape = state->shape;
    shape.dims[0] = rows;
    return read_part(state, &shape);
}

static void write_from(Tensor *state, const Expr *row, const Shape *shape, const Expr *value) {
    Tensor *part = add_frozen_map(state->graph, state->type, shape, value)->outputs[0];
    store_as_slice(part, (Slice){state, 0, row});
}

void state_write(Tensor *state, Tensor *value) {
    write_from(state, expr_integer(state->graph, 0), &value->shape, load_in_place(value));
}

void state_write_row(Tensor *state, const Expr *row, Tensor *value) {
    Shape shape = state->shape;
    shape.dims[0] = expr_integer(state->graph, 1);
    const Expr *indices[MAX_RANK + 1];
    shape_indices(&shape, indices);
    write_from(state, row, &shape, expr_load(value, indices + 1));
}
