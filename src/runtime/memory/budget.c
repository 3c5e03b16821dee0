#include "runtime/memory/budget.h"

#include "runtime/context.h"

#include <inttypes.h>

enum {
    MAX_THREADS = 1024
};

uint64_t bookkeeping_bytes(const thimble_engine *engine, int threads) {
    return engine->own_block.bytes + engine->target_block.bytes +
           engine->backend->engine_bytes(engine) + context_own_bytes(engine, threads);
}

void geometry_set_threads(Geometry *geometry, const thimble_engine *engine, int threads) {
    geometry->threads = threads;
    geometry->fixed_bytes = engine->header.sections[SECTION_WEIGHTS].size + engine->code_bytes +
                            engine->plan.state_bytes + bookkeeping_bytes(engine, threads);
}

// At each profile's largest shapes and in the default usage, which no other exceeds on the CPU.
static uint64_t largest_total(const thimble_engine *engine, int threads, int only_profile) {
    Geometry *geometry = &engine->state->prediction;
    geometry_set_threads(geometry, engine, threads);
    geometry_set_homes(geometry, &(thimble_usage){0}, NULL);
    uint64_t total = 0;
    for (int profile = 0; profile < (int)engine->plan.profile_count; profile++) {
        if (only_profile != ANY_PROFILE && profile != only_profile) {
            continue;
        }
        geometry->profile = profile;
        if (!evaluate_largest(&geometry->sizes, profile, NULL) ||
            geometry_measure(geometry, NULL) != THIMBLE_OK) {
            return UINT64_MAX;
        }
        total = larger_of(total, geometry->fixed_bytes + needs_sum(geometry->needs));
    }
    return total;
}

static bool threads_fit(const thimble_engine *engine, int threads, int only_profile) {
    return largest_total(engine, threads, only_profile) <= engine->plan.budget;
}

void budget_allow_for_tables(thimble_engine *engine) {
    uint64_t budget = engine->plan.budget;
    uint64_t total = budget > 0 ? largest_total(engine, 1, ANY_PROFILE) : 0;
    if (total > budget && total - budget <= bookkeeping_bytes(engine, 1)) {
        log_message(&engine->logger, THIMBLE_LOG_INFO,
                    "this runtime's tables take the engine %s past its budget. Rebuild it to "
                    "hold it to that again",
                    size_text((int64_t)(total - budget)).text);
        engine->plan.budget = total;
        engine->info.budget = (int64_t)total;
    }
}

static int most_threads_that_fit(const thimble_engine *engine, int wanted, int only_profile) {
    if (engine->plan.budget == 0 || wanted == 1 || threads_fit(engine, wanted, only_profile)) {
        return wanted;
    }
    int fitting = 1;
    int too_many = wanted;
    while (too_many - fitting > 1) {
        int middle = (fitting + too_many) / 2;
        if (threads_fit(engine, middle, only_profile)) {
            fitting = middle;
        } else {
            too_many = middle;
        }
    }
    return fitting;
}

thimble_status choose_threads(const thimble_engine *engine, int requested, int only_profile,
                              int *threads, thimble_error *error) {
    if (requested < 0 || requested > MAX_THREADS) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the number of threads must be from 1 to %d, or 0 for the default, but is %d",
                    MAX_THREADS, requested);
    }
    int wanted = requested;
    if (engine->plan.device == THIMBLE_DEVICE_CUDA) {
        wanted = 1;
    } else if (requested == 0) {
        wanted = (int)smaller_of((uint64_t)usable_core_count(), MAX_THREADS);
    }
    *threads = most_threads_that_fit(engine, wanted, only_profile);
    return THIMBLE_OK;
}

thimble_status budget_check(const Geometry *geometry, Needs needs, thimble_error *error) {
    if (geometry_allows(geometry, needs)) {
        return THIMBLE_OK;
    }
    uint64_t total = geometry->fixed_bytes + needs_sum(needs);
    return FAIL(error, THIMBLE_ERROR_OVER_CAP,
                "this needs %s in all, but the engine was built for a budget of %s. Use smaller "
                "shapes or buffers of your own, or rebuild it with `budget=%" PRIu64 "`",
                size_text((int64_t)total).text, size_text((int64_t)geometry->plan->budget).text,
                total);
}
