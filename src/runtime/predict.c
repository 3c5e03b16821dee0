// The memory of an engine and one context, from the plan alone.
#include "format/placement.h"
#include "runtime/context.h"

static int64_t sum_of(Needs needs) {
    return (int64_t)(needs.arena + needs.io[THIMBLE_HOST] + needs.io[THIMBLE_DEVICE]);
}

// Measures at a profile's largest shapes, with the profile that a run would choose for them.
static thimble_status measure_largest_of(Geometry *geometry, int profile, bool *is_bounded,
                                         thimble_error *error) {
    geometry->profile = profile;
    *is_bounded = evaluate_largest(&geometry->sizes, profile, NULL);
    if (!*is_bounded) {
        return THIMBLE_OK;
    }
    int chosen = find_profile(&geometry->sizes, geometry->only_profile);
    geometry->profile = chosen >= 0 ? chosen : profile;
    return geometry_measure(geometry, error);
}

static thimble_status measure_costliest(Geometry *geometry, bool *is_bounded,
                                        thimble_error *error) {
    if (geometry->only_profile != ANY_PROFILE) {
        return measure_largest_of(geometry, geometry->only_profile, is_bounded, error);
    }
    int last = (int)geometry->plan->profile_count - 1;
    int costliest = 0;
    int64_t highest = -1;
    for (int profile = 0; profile <= last; profile++) {
        TRY(measure_largest_of(geometry, profile, is_bounded, error));
        if (!*is_bounded) {
            return THIMBLE_OK;
        }
        if (sum_of(geometry->needs) > highest) {
            highest = sum_of(geometry->needs);
            costliest = profile;
        }
    }
    return costliest == last ? THIMBLE_OK
                             : measure_largest_of(geometry, costliest, is_bounded, error);
}

// `needs` is NULL if they have no bound.
static thimble_memory add_up(const thimble_engine *engine, int threads, const Needs *needs) {
    thimble_memory memory = {
        .weights = (int64_t)engine->header.sections[SECTION_WEIGHTS].size,
        .code = (int64_t)engine->code_bytes,
        .bookkeeping =
            (int64_t)(engine->own_block.bytes + engine->prediction_block.bytes +
                      engine->backend->engine_bytes(engine) + context_own_bytes(engine, threads))};
    bool is_cuda = engine->backend->location == THIMBLE_DEVICE;
    if (!needs) {
        memory.activations = THIMBLE_UNKNOWN;
        memory.io = THIMBLE_UNKNOWN;
        memory.total = THIMBLE_UNKNOWN;
        memory.host = THIMBLE_UNKNOWN;
        memory.device = is_cuda ? THIMBLE_UNKNOWN : 0;
        return memory;
    }
    memory.activations = (int64_t)needs->arena;
    memory.io = (int64_t)(needs->io[THIMBLE_HOST] + needs->io[THIMBLE_DEVICE]);
    int64_t where_it_runs = memory.weights + memory.code + memory.activations;
    memory.total = where_it_runs + memory.io + memory.bookkeeping;
    memory.device = is_cuda ? where_it_runs + (int64_t)needs->io[THIMBLE_DEVICE] : 0;
    memory.host = memory.total - memory.device;
    return memory;
}

static const char *kernel_of(const PlanStep *step) {
    if (!step_is_fetch(step) || step->kernel[0]) {
        return step->kernel;
    }
    return step->kind == STEP_FETCH ? "fetch" : "fetch rows";
}

static void visit_steps(const Geometry *geometry, bool is_bounded,
                        const thimble_prediction_details *details) {
    const PlanProgram *program = geometry_program(geometry);
    const uint64_t *live =
        is_bounded ? live_bytes_by_step(program, geometry->buffer_bytes, geometry->placement_work)
                   : NULL;
    for (uint32_t i = 0; i < program->step_count; i++) {
        const PlanStep *step = &program->steps[i];
        if (step->kind != STEP_REPEAT) {
            thimble_step_info info = {.name = step->name,
                                      .kernel = kernel_of(step),
                                      .node_count = (int)step->node_count,
                                      .nodes = step->nodes,
                                      .live_bytes = live ? (int64_t)live[i] : THIMBLE_UNKNOWN};
            details->visit_step(details->user, &info);
        }
    }
}

static void give_details(const Geometry *geometry, bool is_bounded,
                         const thimble_prediction_details *details) {
    const Plan *plan = geometry->plan;
    for (uint32_t i = 0; details->input_shapes && i < plan->input_count; i++) {
        details->input_shapes[i] = sizes_shape(&geometry->sizes, &plan->inputs[i]);
    }
    for (uint32_t i = 0; details->output_shapes && i < plan->output_count; i++) {
        details->output_shapes[i] = is_bounded ? sizes_shape(&geometry->sizes, &plan->outputs[i])
                                               : declared_shape(plan, &plan->outputs[i]);
    }
    if (details->visit_step) {
        visit_steps(geometry, is_bounded, details);
    }
}

static thimble_status predict(const thimble_engine *engine, const thimble_usage *usage,
                              thimble_memory *memory, const thimble_prediction_details *details,
                              thimble_error *error) {
    Geometry *geometry = &engine->state->prediction;
    TRY(choose_threads(engine, usage->threads, &geometry->threads, error));
    TRY(profile_from_options(&engine->plan, usage->has_profile, usage->profile,
                             &geometry->only_profile, error));
    TRY(geometry_set_homes(geometry, usage, error));

    Needs reserved = {0};
    if (usage->reserved) {
        TRY(geometry_cover(geometry, usage->input_shapes, NULL, &reserved, error));
    }
    bool is_bounded = true;
    TRY(usage->input_shapes ? geometry_solve(geometry, usage->input_shapes, error)
                            : measure_costliest(geometry, &is_bounded, error));
    Needs needs = larger_needs(geometry->needs, reserved);
    *memory = add_up(engine, geometry->threads, is_bounded ? &needs : NULL);
    if (details) {
        give_details(geometry, is_bounded, details);
    }
    return THIMBLE_OK;
}

thimble_status thimble_engine_predict(const thimble_engine *engine, const thimble_usage *usage,
                                      thimble_memory *memory,
                                      const thimble_prediction_details *details,
                                      thimble_error *error) {
    static const thimble_usage defaults;
    monitor_lock(&engine->state->prediction_lock);
    thimble_status status = predict(engine, usage ? usage : &defaults, memory, details, error);
    monitor_unlock(&engine->state->prediction_lock);
    return status;
}
