// An engine's inputs, outputs and profiles, as the public API describes them.
#include "base/options.h"
#include "base/text.h"
#include "runtime/cuda/target.h"
#include "runtime/engine.h"

#include <string.h>

InfoArrays info_carve(const Plan *plan, Carver *carver) {
    InfoArrays arrays;
    arrays.inputs = CARVE(carver, thimble_port, plan->input_count);
    arrays.outputs = CARVE(carver, thimble_port, plan->output_count);
    arrays.states = CARVE(carver, thimble_state, plan->state_count);
    size_t ranges = plan->optional_count ? (size_t)plan->profile_count * plan->input_count : 0;
    arrays.ranges = CARVE(carver, thimble_shape_range, 2 * ranges);
    arrays.architectures = CARVE(carver, int, plan->target_count);
    arrays.oldest_drivers = CARVE(carver, int, plan->target_count);
    return arrays;
}

static void describe_ports(const Plan *plan, const PlanPort *ports, uint32_t count,
                           thimble_port *described) {
    for (uint32_t i = 0; i < count; i++) {
        const PlanPort *port = &ports[i];
        described[i] = (thimble_port){port->name, port->type, declared_shape(plan, port)};
        for (uint32_t axis = 0; axis < THIMBLE_MAX_RANK; axis++) {
            described[i].dim_names[axis] = axis < port->rank ? port->dim_names[axis] : "";
        }
    }
}

// `copy` is needed only if there are optional inputs to leave out.
static const thimble_shape_range *
of_required_inputs(const Plan *plan, const thimble_shape_range *ranges, thimble_shape_range *copy) {
    if (!ranges || plan->optional_count == 0) {
        return ranges;
    }
    size_t required = required_input_count(plan);
    for (size_t profile = 0; profile < plan->profile_count; profile++) {
        memcpy(&copy[profile * required], &ranges[profile * plan->input_count],
               required * sizeof *copy);
    }
    return copy;
}

thimble_engine_info info_from_plan(const Plan *plan, const InfoArrays *arrays) {
    describe_ports(plan, plan->inputs, plan->input_count, arrays->inputs);
    describe_ports(plan, plan->outputs, plan->output_count, arrays->outputs);
    for (uint32_t i = 0; i < plan->target_count; i++) {
        arrays->architectures[i] = (int)plan->targets[i].architecture;
        arrays->oldest_drivers[i] = cuda_oldest_driver(&plan->targets[i]);
    }
    for (uint32_t i = 0; i < plan->state_count; i++) {
        const PlanState *state = &plan->states[i];
        arrays->states[i] = (thimble_state){state->name, state->stored_type, state->shape,
                                            state->axis, state_is_appended(state)};
    }
    thimble_shape_range *value_ranges =
        plan->optional_count ? arrays->ranges + (size_t)plan->profile_count * plan->input_count
                             : NULL;
    bool is_cuda = plan->device == THIMBLE_DEVICE_CUDA;
    return (thimble_engine_info){.device = plan->device,
                                 .precision = plan->precision,
                                 .has_int8_weights = plan->has_int8_weights,
                                 .has_int4_weights = plan->has_int4_weights,
                                 .input_count = (int)required_input_count(plan),
                                 .optional_input_count = (int)plan->optional_count,
                                 .inputs = arrays->inputs,
                                 .output_count = (int)plan->output_count,
                                 .outputs = arrays->outputs,
                                 .state_count = (int)plan->state_count,
                                 .states = arrays->states,
                                 .profile_count = (int)plan->profile_count,
                                 .ranges = of_required_inputs(plan, plan->ranges, arrays->ranges),
                                 .value_ranges =
                                     of_required_inputs(plan, plan->value_ranges, value_ranges),
                                 .unbounded_size_count = (int)plan->unbounded_count,
                                 .unbounded_sizes = plan->unbounded_sizes,
                                 .architecture_count = is_cuda ? (int)plan->target_count : 0,
                                 .architectures = arrays->architectures,
                                 .budget = (int64_t)plan->budget,
                                 .process_budget = (int64_t)plan->process_budget,
                                 .oldest_drivers = arrays->oldest_drivers};
}

const thimble_engine_info *thimble_engine_get_info(const thimble_engine *engine) {
    return &engine->info;
}

static thimble_status find_port(const thimble_port *ports, int count, const char *kind,
                                const char *name, int *index, thimble_error *error) {
    if (!name) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the %s's name is NULL", kind);
    }
    for (int i = 0; i < count; i++) {
        if (strcmp(ports[i].name, name) == 0) {
            *index = i;
            return THIMBLE_OK;
        }
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "the engine has no %s \"%s\". It has%s", kind, name,
              count == 0 ? " none" : "");
    Suggestion suggestion = {name};
    for (int i = 0; i < count; i++) {
        error_append(error, "%s \"%s\"", i > 0 ? "," : "", ports[i].name);
        suggestion_consider(&suggestion, ports[i].name);
    }
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}

thimble_status thimble_engine_find_input(const thimble_engine *engine, const char *name, int *index,
                                         thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(index, error);
    return find_port(engine->info.inputs, (int)engine->plan.input_count, "input", name, index,
                     error);
}

thimble_status thimble_engine_find_output(const thimble_engine *engine, const char *name,
                                          int *index, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(index, error);
    return find_port(engine->info.outputs, engine->info.output_count, "output", name, index, error);
}
