#include "builder/ports/choices.h"

#include "base/shape.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

InputChoices open_choices(Work *work, const thimble_port *ports, int count, int required_count) {
    InputChoices choices = {count, WORK_NEW(work, InputChoice, (size_t)count)};
    for (int i = 0; i < count; i++) {
        choices.inputs[i] = (InputChoice){
            .port = &ports[i], .model_type = ports[i].type, .is_optional = i >= required_count};
    }
    return choices;
}

const InputChoices *without_optional_inputs(Work *work, const InputChoices *choices) {
    InputChoices *copy = WORK_NEW(work, InputChoices, 1);
    *copy = *choices;
    copy->inputs = WORK_NEW(work, InputChoice, (size_t)choices->count);
    for (int i = 0; i < choices->count; i++) {
        InputChoice *input = &copy->inputs[i];
        *input = choices->inputs[i];
        input->source = input->is_optional && !input->pinned ? SOURCE_NONE : input->source;
    }
    return copy;
}

bool input_has_shapes(const InputChoice *input) {
    bool has_shapes = input->shape != NULL;
    for (int i = 0; i < input->ranges.count; i++) {
        has_shapes |= input->ranges.items[i] != NULL;
    }
    return has_shapes;
}

InputChoice *find_input_choice(Work *work, const InputChoices *choices, const char *name) {
    for (int i = 0; name && i < choices->count; i++) {
        if (strcmp(choices->inputs[i].port->name, name) == 0) {
            return &choices->inputs[i];
        }
    }
    Text names = {work};
    Suggestion suggestion = {name ? name : ""};
    for (int i = 0; i < choices->count; i++) {
        text_append(&names, "%s\"%s\"", i ? ", " : "", choices->inputs[i].port->name);
        suggestion_consider(&suggestion, choices->inputs[i].port->name);
    }
    thimble_error *error = work_error(work);
    error_set(error, THIMBLE_ERROR_ARGUMENT,
              "the model has no input named \"%s\"; its inputs are: %s", suggestion.typed,
              choices->count ? text_string(&names) : "none");
    suggestion_append(&suggestion, error);
    work_fail(work, THIMBLE_ERROR_ARGUMENT, "%s", error->message);
}

static const char *describe(Work *work, const thimble_shape *shape, const char *const *names) {
    Text text = {work};
    for (int axis = 0; axis < shape->rank; axis++) {
        text_append(&text, "%s", axis ? "x" : "");
        if (names && shape->dims[axis] == THIMBLE_UNKNOWN) {
            text_append(&text, "<%s>", names[axis] && names[axis][0] ? names[axis] : "any");
        } else {
            text_append(&text, "%" PRId64, shape->dims[axis]);
        }
    }
    return shape->rank ? text_string(&text) : "a scalar";
}

void check_shape_fits(Work *work, const thimble_port *port, const thimble_shape *shape) {
    bool is_valid = shape && shape->rank >= 0 && shape->rank <= MAX_RANK;
    for (int axis = 0; is_valid && axis < shape->rank; axis++) {
        is_valid = shape->dims[axis] >= 0 && shape->dims[axis] <= MAX_DIMENSION;
    }
    if (!is_valid) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "a shape for input \"%s\" must have at most %d axes, each from 0 to %d",
                  port->name, MAX_RANK, MAX_DIMENSION);
    }
    bool fits = port->shape.rank == THIMBLE_UNKNOWN || port->shape.rank == shape->rank;
    for (int axis = 0; fits && axis < port->shape.rank; axis++) {
        int64_t declared = port->shape.dims[axis];
        fits = declared == THIMBLE_UNKNOWN || declared == shape->dims[axis];
    }
    if (!fits) {
        work_fail(
            work, THIMBLE_ERROR_SHAPE,
            "input \"%s\" cannot be %s: the model declares it as %s; give a shape of that form",
            port->name, describe(work, shape, NULL), describe(work, &port->shape, port->dim_names));
    }
}

static void check_order(Work *work, const thimble_port *port, const thimble_shape_range *range) {
    bool is_ordered = range->min.rank == range->opt.rank && range->opt.rank == range->max.rank;
    for (int axis = 0; is_ordered && axis < range->min.rank; axis++) {
        is_ordered = range->min.dims[axis] <= range->opt.dims[axis] &&
                     range->opt.dims[axis] <= range->max.dims[axis];
    }
    if (!is_ordered) {
        work_fail(
            work, THIMBLE_ERROR_ARGUMENT,
            "the profile of input \"%s\" needs min <= opt <= max on every axis, but is %s:%s:%s",
            port->name, describe(work, &range->min, NULL), describe(work, &range->opt, NULL),
            describe(work, &range->max, NULL));
    }
}

void check_range_fits(Work *work, const thimble_port *port, const thimble_shape_range *range) {
    check_shape_fits(work, port, &range->min);
    check_shape_fits(work, port, &range->opt);
    check_shape_fits(work, port, &range->max);
    check_order(work, port, range);
}

bool range_gives_values(const InputChoice *input, const thimble_shape_range *range) {
    return !input->pinned &&
           range_is_of_values(input->shape ? input->shape : &input->port->shape, range);
}

void check_values_fit(Work *work, const thimble_port *port, const thimble_shape_range *range) {
    bool is_valid = range->opt.rank == range->min.rank && range->max.rank == range->min.rank;
    for (int i = 0; is_valid && i < range->min.rank; i++) {
        is_valid = range->min.dims[i] >= -MAX_DIMENSION && range->max.dims[i] <= MAX_DIMENSION;
    }
    if (!is_valid) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the profile of input \"%s\" must give three times %d values, none beyond %d",
                  port->name, range->min.rank, MAX_DIMENSION);
    }
    check_order(work, port, range);
}
