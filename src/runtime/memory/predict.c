// The memory of an engine and one context, from the plan alone.
#include "base/options.h"
#include "runtime/memory/budget.h"
#include "runtime/memory/details.h"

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
        if ((int64_t)needs_sum(geometry->needs) > highest) {
            highest = (int64_t)needs_sum(geometry->needs);
            costliest = profile;
        }
    }
    return costliest == last ? THIMBLE_OK
                             : measure_largest_of(geometry, costliest, is_bounded, error);
}

// `needs` is NULL if they have no bound.
static thimble_memory add_up(const thimble_engine *engine, int threads, const Needs *needs) {
    thimble_memory memory = {.weights = (int64_t)engine->header.sections[SECTION_WEIGHTS].size,
                             .code = (int64_t)engine->code_bytes,
                             .states = (int64_t)engine->plan.state_bytes,
                             .bookkeeping = (int64_t)bookkeeping_bytes(engine, threads)};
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
    memory.io = (int64_t)(needs->io[THIMBLE_HOST] + needs->io[THIMBLE_DEVICE] + needs->inputs);
    int64_t where_it_runs = memory.weights + memory.code + memory.activations + memory.states;
    memory.total = where_it_runs + memory.io + memory.bookkeeping;
    memory.device = is_cuda ? where_it_runs + (int64_t)needs->io[THIMBLE_DEVICE] : 0;
    memory.host = memory.total - memory.device;
    return memory;
}

static thimble_status predict(const thimble_engine *engine, const thimble_usage *usage,
                              thimble_memory *memory, const thimble_prediction_details *details,
                              thimble_error *error) {
    Geometry *geometry = &engine->state->prediction;
    int threads = 0;
    TRY(CHECK_OPTIONS(details, error));
    TRY(profile_from_options(&engine->plan, usage->has_profile, usage->profile,
                             &geometry->only_profile, error));
    TRY(choose_threads(engine, usage->threads, geometry->only_profile, &threads, error));
    geometry_set_threads(geometry, engine, threads);
    TRY(geometry_set_homes(geometry, usage, error));

    Needs reserved = {0};
    if (usage->reserved) {
        TRY(geometry_cover(geometry, geometry_shapes_of(geometry, usage), NULL, &reserved, error));
    }
    bool is_bounded = true;
    TRY(usage->input_shapes ? geometry_solve(geometry, geometry_shapes_of(geometry, usage), error)
                            : measure_costliest(geometry, &is_bounded, error));
    Needs needs = larger_needs(geometry->needs, reserved);
    *memory =
        add_up(engine, geometry->threads, is_bounded && !plan_grows(&engine->plan) ? &needs : NULL);
    memory->streamed = engine_streams(engine) ? count_streamed_bytes(geometry, is_bounded) : 0;
    if (details) {
        give_details(geometry, is_bounded, details);
    }
    return THIMBLE_OK;
}

thimble_status thimble_engine_predict(const thimble_engine *engine, const thimble_usage *usage,
                                      thimble_memory *memory,
                                      const thimble_prediction_details *details,
                                      thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    CHECK_NOT_NULL(memory, error);
    static const thimble_usage defaults;
    monitor_lock(&engine->state->prediction_lock);
    thimble_status status = predict(engine, usage ? usage : &defaults, memory, details, error);
    monitor_unlock(&engine->state->prediction_lock);
    return status;
}
