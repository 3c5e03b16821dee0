#include "builder/ir/state.h"

#include "base/element.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

enum {
    MOST_VIEWS = 16 // between a state's present and its past
};

static void keep_in_state(Tensor *tensor, State *state) {
    Graph *graph = tensor->graph;
    tensor->state = state;
    tensor->is_frozen = true;
    tensor->producer = NULL;
    if (state->axis != NO_STATE_AXIS && tensor != state->holder) {
        store_as_ring(tensor, (Ring){state->axis, expr_integer(graph, state->capacity),
                                     expr_integer(graph, 0)});
    }
}

Tensor *graph_state(Graph *graph, const char *name, thimble_type type, const thimble_shape *shape,
                    int axis, const Expr *length) {
    State *state = WORK_NEW(graph->work, State, 1);
    Shape dims = shape_from_dims(graph, shape->dims, shape->rank);
    *state = (State){.axis = axis, .length = length};
    if (length) {
        state->capacity = shape->dims[axis];
        state->holder = graph_tensor(graph, THIMBLE_INT64, &(Shape){0});
        keep_in_state(state->holder, state);
        dims.dims[axis] = length;
    }
    state->past = graph_tensor(graph, type, &dims);
    state->past->name = name;
    state->past->only_grows = true;
    keep_in_state(state->past, state);
    LIST_PUSH(graph->work, graph->states, state);
    return state->past;
}

static bool is_plain_map(const Tensor *tensor) {
    const Node *node = tensor->producer;
    return node && node->kind == NODE_MAP && !node->reduced && !node->repeat &&
           !tensor->is_frozen && !tensor->is_constant;
}

Tensor *tensor_original(Tensor *tensor) {
    while (is_plain_map(tensor)) {
        const Expr *value = tensor->producer->values[0];
        if (value->op != OP_LOAD || !shape_equal(&value->tensor->shape, &tensor->shape) ||
            value != load_in_place(value->tensor)) {
            break;
        }
        tensor = value->tensor;
    }
    return tensor;
}

static const Expr *read_through_view(const Expr *part, void *user) {
    (void)user;
    bool is_view = part->op == OP_LOAD && is_plain_map(part->tensor) &&
                   value_is_view(part->tensor->producer->values[0]);
    return is_view ? inline_load(part) : part;
}

// A map's value over `count` rows of the state's axis, from `first` on.
static const Expr *value_of_rows(const Tensor *tensor, const Shape *rows, int axis,
                                 const Expr *first) {
    const Expr *indices[MAX_RANK];
    shape_indices(rows, indices);
    indices[axis] = expr_add(indices[axis], first);
    return expr_substitute(tensor->producer->values[0], indices, rows->rank);
}

// Whichever operators made it, its first rows must be the past, element for element.
static bool only_appends(const State *state, const Tensor *value) {
    Tensor *past = state->past;
    if (!state->length || !is_plain_map(value) || value->is_plain || value->type != past->type ||
        expr_subtract(value->shape.dims[state->axis], state->length)->min < 0) {
        return false;
    }
    const Expr *old = value_of_rows(value, &past->shape, state->axis, expr_integer(past->graph, 0));
    for (int i = 0; i < MOST_VIEWS && old != load_in_place(past); i++) {
        old = expr_rewrite(old, read_through_view, NULL);
    }
    return old == load_in_place(past);
}

static Node *write_of(const State *state, const Shape *shape, const Expr *value, Slice slice) {
    Tensor *written = graph_tensor(value->graph, state->past->type, shape);
    written->name = slice.whole->name;
    written->is_frozen = true;
    store_as_slice(written, slice);
    return graph_map_node(written, value);
}

static void append_in_place(State *state, Tensor *value) {
    Node *node = value->producer;
    Shape rows = value->shape;
    rows.dims[state->axis] = expr_subtract(rows.dims[state->axis], state->length);
    Node *write = write_of(state, &rows, value_of_rows(value, &rows, state->axis, state->length),
                           (Slice){value, state->axis, state->length});
    write->origins = node->origins;
    *node = *write;
    node->outputs[0]->producer = node;
    state->present = value;
    state->is_appended = true;
}

static void write_beside(State *state, Tensor *value) {
    Graph *graph = value->graph;
    Shape shape = state->past->shape;
    if (state->length) {
        shape.dims[state->axis] = value->shape.dims[state->axis];
    }
    state->present = graph_tensor(graph, value->type, &shape);
    state->present->name = value->name;
    const Expr *indices[MAX_RANK];
    shape_indices(&shape, indices);
    Slice whole = {state->present, 0, expr_integer(graph, 0)};
    Node *write = write_of(state, &shape, expr_load(value, indices), whole);
    LIST_PUSH(graph->work, graph->nodes, write);
}

void state_set_present(State *state, Tensor *value) {
    Graph *graph = value->graph;
    const Tensor *past = state->past;
    const char *subject = work_format(graph->work, "the sizes of state \"%s\" and of output \"%s\"",
                                      past->name, value->name);
    for (int axis = 0; axis < past->shape.rank; axis++) {
        if (axis != state->axis) {
            graph_require_equal(graph, past->shape.dims[axis], value->shape.dims[axis], subject);
        }
    }
    Tensor *original = tensor_original(value);
    if (only_appends(state, original)) {
        append_in_place(state, original);
    } else {
        write_beside(state, value);
    }
    keep_in_state(state->present, state);
}
