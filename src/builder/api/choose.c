// The public calls that make choices about a model's inputs and outputs.
#include "base/element.h"
#include "base/options.h"
#include "builder/api/builder.h"
#include "builder/ports/port_types.h"
#include "builder/ports/state/pairing.h"

#include <string.h>

// The arguments of one call, for the function that work_run is given.
typedef struct ChoiceCall {
    thimble_builder *builder;
    const char *name;
    const void *value;
    size_t count;
    Work *work;
} ChoiceCall;

static void *copy_of(Work *work, const void *bytes, size_t size) {
    void *copy = work_allocate(work, size + 1, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

static thimble_status choose(void (*function)(void *), ChoiceCall call, thimble_error *error) {
    if (!call.builder || !call.value) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the builder and the value must not be NULL");
    }
    call.work = call.builder->work;
    return work_run(call.work, function, &call, error);
}

static void set_input_format(void *argument) {
    const ChoiceCall *call = argument;
    thimble_builder *builder = call->builder;
    InputChoice *input = find_input_choice(call->work, &builder->choices, call->name);
    if (input->pixels || input_has_shapes(input) || input->pinned ||
        input->port->type != input->model_type) {
        work_fail(
            call->work, THIMBLE_ERROR_ARGUMENT,
            "input \"%s\" takes one format, and before any shape, profile, type or pinned value",
            call->name);
    }
    input->pixels = describe_pixels(call->work, input->port, call->value);
    builder->ports[input - builder->choices.inputs] = input->pixels->port;
}

thimble_status thimble_builder_set_input_format(thimble_builder *builder, const char *input,
                                                const thimble_input_format *format,
                                                thimble_error *error) {
    return choose(set_input_format, (ChoiceCall){builder, input, format}, error);
}

static void set_input_type(void *argument) {
    const ChoiceCall *call = argument;
    thimble_builder *builder = call->builder;
    InputChoice *input = find_input_choice(call->work, &builder->choices, call->name);
    thimble_type type = *(const thimble_type *)call->value;
    if (type == input->port->type) {
        return;
    }
    if (input->pixels || input->pinned) {
        work_fail(call->work, THIMBLE_ERROR_ARGUMENT,
                  "input \"%s\" has a format or a pinned value, which has settled its type",
                  call->name);
    }
    check_input_type(call->work, call->name, input->model_type, type);
    builder->ports[input - builder->choices.inputs].type = type;
}

thimble_status thimble_builder_set_input_type(thimble_builder *builder, const char *input,
                                              thimble_type type, thimble_error *error) {
    return choose(set_input_type, (ChoiceCall){builder, input, &type}, error);
}

static void set_output_type(void *argument) {
    const ChoiceCall *call = argument;
    InputChoices *choices = &call->builder->choices;
    thimble_type type = *(const thimble_type *)call->value;
    const char *name = check_output_type(call->work, call->builder->model, call->name, type);
    for (int i = 0; i < choices->output_types.count; i++) {
        if (choices->output_types.items[i].name == name) {
            choices->output_types.items[i].type = type;
            return;
        }
    }
    LIST_PUSH(call->work, choices->output_types, ((OutputType){name, type}));
}

thimble_status thimble_builder_set_output_type(thimble_builder *builder, const char *output,
                                               thimble_type type, thimble_error *error) {
    return choose(set_output_type, (ChoiceCall){builder, output, &type}, error);
}

static void set_shape(void *argument) {
    const ChoiceCall *call = argument;
    InputChoice *input = find_input_choice(call->work, &call->builder->choices, call->name);
    check_shape_fits(call->work, input->port, call->value);
    input->shape = copy_of(call->work, call->value, sizeof(thimble_shape));
}

thimble_status thimble_builder_set_shape(thimble_builder *builder, const char *input,
                                         const thimble_shape *shape, thimble_error *error) {
    return choose(set_shape, (ChoiceCall){builder, input, shape}, error);
}

static void untie_axis(void *argument) {
    const ChoiceCall *call = argument;
    thimble_builder *builder = call->builder;
    const InputChoice *input = find_input_choice(call->work, &builder->choices, call->name);
    int axis = *(const int *)call->value;
    if (axis < 0 || axis >= input->port->shape.rank || input->pixels) {
        work_fail(call->work, THIMBLE_ERROR_ARGUMENT,
                  "input \"%s\" has a format, or declares no axis %d", call->name, axis);
    }
    builder->ports[input - builder->choices.inputs].dim_names[axis] = "";
}

thimble_status thimble_builder_untie_axis(thimble_builder *builder, const char *input, int axis,
                                          thimble_error *error) {
    return choose(untie_axis, (ChoiceCall){builder, input, &axis}, error);
}

static void add_profile(void *argument) {
    const ChoiceCall *call = argument;
    Work *work = call->work;
    InputChoices *choices = &call->builder->choices;
    const thimble_profile_entry *entries = call->value;
    const thimble_shape_range **ranges =
        WORK_NEW(work, const thimble_shape_range *, (size_t)choices->count);
    for (size_t i = 0; i < call->count; i++) {
        const InputChoice *input = find_input_choice(work, choices, entries[i].input);
        (range_gives_values(input, &entries[i].range) ? check_values_fit : check_range_fits)(
            work, input->port, &entries[i].range);
        if (ranges[input - choices->inputs]) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT, "a profile names input \"%s\" twice",
                      input->port->name);
        }
        ranges[input - choices->inputs] = copy_of(work, &entries[i].range, sizeof entries[i].range);
    }
    for (int i = 0; i < choices->count; i++) {
        InputChoice *input = &choices->inputs[i];
        bool gives_values = ranges[i] && range_gives_values(input, ranges[i]);
        input->ranges.count = input->values.count = choices->profile_count;
        LIST_PUSH(work, input->ranges, gives_values ? NULL : ranges[i]);
        LIST_PUSH(work, input->values, gives_values ? ranges[i] : NULL);
    }
    choices->profile_count++;
}

thimble_status thimble_builder_add_profile(thimble_builder *builder,
                                           const thimble_profile_entry *entries, int entry_count,
                                           thimble_error *error) {
    if (entry_count < 1) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a profile needs at least one input");
    }
    return choose(add_profile, (ChoiceCall){builder, NULL, entries, (size_t)entry_count}, error);
}

static void set_bound(void *argument) {
    const ChoiceCall *call = argument;
    SizeBoundList *bounds = &call->builder->choices.bounds;
    SizeBound bound = *(const SizeBound *)call->value;
    if (!bound.name || !bound.name[0] || bound.max < 1 || bound.max > MAX_DIMENSION) {
        work_fail(call->work, THIMBLE_ERROR_ARGUMENT,
                  "a bound needs the name of a size, and must be from 1 to %d", MAX_DIMENSION);
    }
    bound.name = work_format(call->work, "%s", bound.name);
    for (int i = 0; i < bounds->count; i++) {
        if (strcmp(bounds->items[i].name, bound.name) == 0) {
            bounds->items[i] = bound;
            return;
        }
    }
    LIST_PUSH(call->work, *bounds, bound);
}

thimble_status thimble_builder_set_bound(thimble_builder *builder, const char *size, int64_t max,
                                         thimble_error *error) {
    return choose(set_bound, (ChoiceCall){builder, NULL, &(SizeBound){size, max}}, error);
}

thimble_status thimble_builder_offer_bound(thimble_builder *builder, const char *size, int64_t max,
                                           thimble_error *error) {
    return choose(set_bound, (ChoiceCall){builder, NULL, &(SizeBound){size, max, true}}, error);
}

static void pin(void *argument) {
    const ChoiceCall *call = argument;
    Work *work = call->work;
    InputChoice *input = find_input_choice(work, &call->builder->choices, call->name);
    const thimble_tensor *value = call->value;
    if (value->type != input->port->type) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "input \"%s\" is %s, but its pinned value is %s",
                  call->name, type_name(input->port->type), type_name(value->type));
    }
    check_shape_fits(work, input->port, &value->shape);
    size_t bytes = type_size(value->type);
    bool overflows = false;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        overflows |= __builtin_mul_overflow(bytes, (size_t)value->shape.dims[axis], &bytes);
    }
    if (overflows || value->location != THIMBLE_HOST || (bytes && !value->data)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the pinned value of input \"%s\" must be in host memory", call->name);
    }
    thimble_tensor *copy = copy_of(work, value, sizeof *value);
    copy->data = copy_of(work, value->data, bytes);
    input->pinned = copy;
}

thimble_status thimble_builder_pin(thimble_builder *builder, const char *input,
                                   const thimble_tensor *value, thimble_error *error) {
    return choose(pin, (ChoiceCall){builder, input, value}, error);
}

static void keep_output(void *argument) {
    const ChoiceCall *call = argument;
    const char *name = find_output_name(call->work, call->builder->model, call->value);
    LIST_PUSH(call->work, call->builder->choices.kept_outputs, name);
}

thimble_status thimble_builder_keep_output(thimble_builder *builder, const char *output,
                                           thimble_error *error) {
    return choose(keep_output, (ChoiceCall){builder, NULL, output}, error);
}

static void set_states(void *argument) {
    const ChoiceCall *call = argument;
    Work *work = call->work;
    InputChoices *choices = &call->builder->choices;
    thimble_state_options *options = copy_of(work, call->value, sizeof *options);
    if (options->pair_count < 0 || (options->pair_count > 0 && !options->pairs) ||
        options->context < 0 || options->context > MAX_DIMENSION || options->piece < 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the options for states are not valid");
    }
    thimble_state_pair *pairs = WORK_NEW(work, thimble_state_pair, (size_t)options->pair_count);
    for (int i = 0; i < options->pair_count; i++) {
        pairs[i].input = find_input_choice(work, choices, options->pairs[i].input)->port->name;
        pairs[i].output = find_output_name(work, call->builder->model, options->pairs[i].output);
    }
    options->pairs = pairs;
    choices->state = options;
}

thimble_status thimble_builder_set_states(thimble_builder *builder,
                                          const thimble_state_options *options,
                                          thimble_error *error) {
    static const thimble_state_options defaults;
    options = options ? options : &defaults;
    TRY(CHECK_OPTIONS(options, error));
    return choose(set_states, (ChoiceCall){builder, NULL, options}, error);
}
