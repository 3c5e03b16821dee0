#include "runtime/memory/arena.h"

#include "base/options.h"
#include "format/bytes.h"

#include <inttypes.h>

thimble_status arena_open(thimble_arena *arena, Account *account, const Gpu *gpu,
                          thimble_error *error) {
    monitor_init(&arena->turn);
    arena->account = account;
    arena->gpu = *gpu;
    arena->block.location = gpu_is_attached(gpu) ? THIMBLE_DEVICE : THIMBLE_HOST;
    if (!gpu_is_attached(gpu)) {
        return THIMBLE_OK;
    }
    TRY(gpu_enter(&arena->gpu, error));
    const CudaDriver *driver = arena->gpu.driver;
    CudaEvent event = NULL;
    CudaResult result = driver->cuEventCreate(&event, CUDA_EVENT_NO_TIMING);
    arena->last_run = result == CUDA_OK ? event : NULL;
    gpu_leave(&arena->gpu);
    return cuda_check(driver, result, "create an event", error);
}

// Each tenant has vacated, so the memory is free already.
void arena_close(thimble_arena *arena) {
    if (arena->last_run) {
        bool has_entered = gpu_enter_to_clean_up(&arena->gpu);
        arena->gpu.driver->cuEventDestroy_v2(arena->last_run);
        gpu_leave_if(&arena->gpu, has_entered);
    }
    monitor_destroy(&arena->turn);
}

void arena_add_tenant(thimble_arena *arena, ArenaTenant *tenant) {
    *tenant = (ArenaTenant){.next = arena->tenants};
    arena->tenants = tenant;
}

void arena_remove_tenant(thimble_arena *arena, ArenaTenant *tenant) {
    ArenaTenant **link = &arena->tenants;
    while (*link != tenant) {
        link = &(*link)->next;
    }
    *link = tenant->next;
}

static uint64_t bytes_for_others(const thimble_arena *arena, const ArenaTenant *tenant) {
    uint64_t bytes = 0;
    for (const ArenaTenant *other = arena->tenants; other; other = other->next) {
        bytes = other == tenant ? bytes : larger_of(bytes, other->bytes);
    }
    return bytes;
}

thimble_status arena_plan_resize(thimble_arena *arena, const ArenaTenant *tenant, uint64_t bytes,
                                 BlockResize *resize, thimble_error *error) {
    *resize = (BlockResize){arena->account, &arena->block, arena->block.bytes, "activations"};
    if (arena->is_callers && bytes > arena->block.bytes) {
        return FAIL(error, THIMBLE_ERROR_OVER_CAP,
                    "these shapes need %" PRIu64 " bytes of activations, but the caller's arena "
                    "has %zu. Use smaller shapes or a larger arena",
                    bytes, arena->block.bytes);
    }
    // A tenant that asks for what it had causes no allocation, even if a larger one has left.
    bool is_content = bytes == tenant->bytes && bytes <= arena->block.bytes;
    if (!arena->is_callers && !is_content) {
        resize->bytes = larger_of(bytes, bytes_for_others(arena, tenant));
    }
    return THIMBLE_OK;
}

void arena_vacate(thimble_arena *arena, ArenaTenant *tenant) {
    arena_wait(arena, NULL); // it fails only if the device is lost, and then nothing is running
    tenant->bytes = 0;
    if (!arena->is_callers && bytes_for_others(arena, tenant) == 0) {
        block_release(arena->account, &arena->block);
    }
}

thimble_status arena_wait(thimble_arena *arena, thimble_error *error) {
    if (arena->has_queued_work) {
        const CudaDriver *driver = arena->gpu.driver;
        TRY(cuda_check(driver, driver->cuEventSynchronize(arena->last_run), "finish an earlier run",
                       error));
        arena->has_queued_work = false;
    }
    return THIMBLE_OK;
}

thimble_status arena_order_stream(thimble_arena *arena, CudaStream stream, thimble_error *error) {
    if (!arena->has_queued_work) {
        return THIMBLE_OK;
    }
    const CudaDriver *driver = arena->gpu.driver;
    return cuda_check(driver, driver->cuStreamWaitEvent(stream, arena->last_run, 0),
                      "order the run after the one before", error);
}

thimble_status arena_mark_stream(thimble_arena *arena, CudaStream stream, thimble_error *error) {
    const CudaDriver *driver = arena->gpu.driver;
    TRY(cuda_check(driver, driver->cuEventRecord(arena->last_run, stream),
                   "mark the end of the run", error));
    arena->has_queued_work = true;
    return THIMBLE_OK;
}

// ---- Shared arenas ----

static thimble_status check_arena_options(const thimble_arena_options *options,
                                          thimble_error *error) {
    if (options->location != THIMBLE_HOST && options->location != THIMBLE_DEVICE) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "%d is not a thimble_location",
                    (int)options->location);
    }
    if ((uintptr_t)options->memory % BLOCK_ALIGNMENT != 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "an arena's memory must be aligned to %d",
                    BLOCK_ALIGNMENT);
    }
    if (!options->memory && options->bytes > 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the arena has a size but no memory. To cap an arena that allocates, give it "
                    "a pool");
    }
    return THIMBLE_OK;
}

thimble_status thimble_arena_create(const thimble_arena_options *options, thimble_arena **created,
                                    thimble_error *error) {
    CHECK_NOT_NULL(created, error);
    static const thimble_arena_options defaults;
    options = options ? options : &defaults;
    *created = NULL;
    TRY(CHECK_OPTIONS(options, error));
    TRY(check_arena_options(options, error));

    // The record is outside the pool, so that a cap can be worked out from predictions alone.
    Account own_account;
    Account record_account;
    Block record = {0};
    TRY(account_open(&own_account, &options->allocator, options->pool, error));
    TRY(account_open(&record_account, &options->allocator, NULL, error));
    TRY(block_allocate(&record_account, &record, sizeof(thimble_arena), error));
    thimble_arena *arena = record.memory;
    *arena = (thimble_arena){.block = {.memory = options->memory, .bytes = options->bytes},
                             .is_callers = options->memory != NULL,
                             .own_account = own_account,
                             .record_account = record_account,
                             .record = record};
    Gpu gpu = {0};
    thimble_status status = options->location == THIMBLE_DEVICE
                                ? gpu_attach(&gpu, options->gpu, NULL, error)
                                : THIMBLE_OK;
    thimble_status opened = arena_open(arena, &arena->own_account, &gpu, error);
    status = status == THIMBLE_OK ? opened : status;
    if (status != THIMBLE_OK) {
        thimble_arena_destroy(arena);
        return status;
    }
    *created = arena;
    return THIMBLE_OK;
}

void thimble_arena_destroy(thimble_arena *arena) {
    if (arena) {
        arena_close(arena);
        gpu_detach(&arena->gpu);
        block_release(&arena->record_account, &arena->record);
    }
}

thimble_memory_use thimble_arena_memory_use(const thimble_arena *arena) {
    return account_use(arena->account);
}
