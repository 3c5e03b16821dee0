// The memory for activations. A context has an arena of its own, or shares one with others.
#ifndef THIMBLE_RUNTIME_MEMORY_ARENA_H
#define THIMBLE_RUNTIME_MEMORY_ARENA_H

#include "base/system.h"
#include "runtime/cuda/gpu.h"
#include "runtime/memory/account.h"

// A context's standing in its arena.
typedef struct ArenaTenant {
    uint64_t bytes;
    struct ArenaTenant *next;
} ArenaTenant;

struct thimble_arena {
    Monitor turn; // held for the length of a run, or of queueing one; guards all that changes
    Account *account;
    Block block;
    bool is_callers;
    ArenaTenant *tenants;

    // Every run waits for the one before, so one event stands for all the work in the arena.
    Gpu gpu;
    CudaEvent last_run;
    bool has_queued_work;

    // Only of a shared arena.
    Account own_account;
    Account record_account;
    Block record;
};

// `arena` is zeroed, and arena_close follows even a failure.
// The GPU, which is detached for the host, stays the caller's.
thimble_status arena_open(thimble_arena *arena, Account *account, const Gpu *gpu,
                          thimble_error *error);
void arena_close(thimble_arena *arena);

// The rest need the turn held, and the CUDA context current.
void arena_add_tenant(thimble_arena *arena, ArenaTenant *tenant);
void arena_remove_tenant(thimble_arena *arena, ArenaTenant *tenant);

// The resize that gives a tenant `bytes`, and all the others what they have.
thimble_status arena_plan_resize(thimble_arena *arena, const ArenaTenant *tenant, uint64_t bytes,
                                 BlockResize *resize, thimble_error *error);
// Waits for queued work, ends the tenant's claim, and frees the memory if it was the last.
void arena_vacate(thimble_arena *arena, ArenaTenant *tenant);

// Makes the host wait for queued work.
thimble_status arena_wait(thimble_arena *arena, thimble_error *error);
// Makes a stream wait for it.
thimble_status arena_order_stream(thimble_arena *arena, CudaStream stream, thimble_error *error);
// Notes that what has been queued on the stream uses the arena.
thimble_status arena_mark_stream(thimble_arena *arena, CudaStream stream, thimble_error *error);

#endif
