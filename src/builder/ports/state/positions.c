#include "builder/ports/state/positions.h"

#include "base/element.h"
#include "builder/ir/state.h"

#include <string.h>

static bool is_named(const InputChoice *input, const char *name) {
    return strcmp(input->port->name, name) == 0;
}

static InputSource usual_source(const InputChoice *input) {
    int rank = input->port->shape.rank;
    if (is_named(input, "attention_mask") && rank == 2) {
        return SOURCE_ONES;
    }
    bool has_positions = is_named(input, "position_ids") || is_named(input, "cache_position");
    return has_positions && rank >= 1 ? SOURCE_POSITIONS : SOURCE_CALLER;
}

InputChoice *find_tokens(const InputChoices *choices) {
    InputChoice *first = NULL;
    for (int i = 0; i < choices->count; i++) {
        InputChoice *input = &choices->inputs[i];
        if (!input_is_port(input) || input->port->shape.rank < 2) {
            continue;
        }
        if (is_named(input, "input_ids") || is_named(input, "inputs_embeds")) {
            return input;
        }
        bool has_ids = !type_is_float(input->port->type) && usual_source(input) == SOURCE_CALLER;
        first = !first && has_ids ? input : first;
    }
    return first;
}

// A state whose length is the number of rows that have been added, which a sliding one's is not.
static const InputChoice *find_counter(const InputChoices *choices) {
    for (int i = 0; i < choices->count; i++) {
        if (choices->inputs[i].state && choices->inputs[i].state->counts_rows) {
            return &choices->inputs[i];
        }
    }
    return NULL;
}

void choose_supplied_inputs(InputChoices *choices) {
    bool can_supply = find_counter(choices) && find_tokens(choices);
    for (int i = 0; can_supply && i < choices->count; i++) {
        InputChoice *input = &choices->inputs[i];
        if (input_is_port(input) && !input_has_shapes(input)) {
            input->source = usual_source(input);
        }
    }
}

static Tensor *supply(const InputChoice *input, const Shape *tokens, const Expr *length) {
    Graph *graph = length->graph;
    const thimble_shape *declared = &input->port->shape;
    Shape shape = {declared->rank};
    int last = shape.rank - 1;
    for (int axis = 0; axis < last; axis++) {
        bool is_batch = declared->dims[axis] == THIMBLE_UNKNOWN;
        shape.dims[axis] = is_batch ? tokens->dims[0] : expr_integer(graph, declared->dims[axis]);
    }
    bool is_mask = input->source == SOURCE_ONES;
    shape.dims[last] = is_mask ? expr_add(length, tokens->dims[1]) : tokens->dims[1];
    const Expr *value =
        is_mask ? expr_integer(graph, 1) : expr_add(length, expr_index(last, shape.dims[last]));
    Tensor *tensor = graph_map(graph, input->model_type, &shape, value);
    tensor->name = input->port->name;
    return tensor;
}

void supply_inputs(const InputChoices *choices, Tensor **tensors) {
    const InputChoice *counter = find_counter(choices);
    const InputChoice *tokens = counter ? find_tokens(choices) : NULL;
    for (int i = 0; tokens && i < choices->count; i++) {
        const InputChoice *input = &choices->inputs[i];
        if (input->source == SOURCE_ONES || input->source == SOURCE_POSITIONS) {
            tensors[i] = supply(input, &tensors[tokens - choices->inputs]->shape,
                                tensors[counter - choices->inputs]->state->length);
        }
    }
}
