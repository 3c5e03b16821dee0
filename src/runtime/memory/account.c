#include "runtime/memory/account.h"

#include "base/options.h"
#include "base/pages.h"
#include "base/system.h"
#include "runtime/cuda/gpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    LARGE_HOST_BLOCK_BYTES = 256 * 1024
};

// Bytes under a pool's two caps.
typedef struct Claim {
    int64_t total;
    int64_t device;
} Claim;

struct thimble_pool {
    Claim cap;
    Claim claimed; // what is held, and what resizes under way are about to allocate
    thimble_memory_use use;
    Account own_account;
    Block own_block;
};

// Guards the counts of all accounts and pools. It is never held while allocating.
static Monitor counts_lock = MONITOR_INITIALIZER;

static void *default_allocate(void *user, thimble_location location, size_t bytes,
                              size_t alignment) {
    (void)user;
    if (location == THIMBLE_DEVICE) {
        return gpu_allocate(bytes);
    }
    return bytes >= LARGE_HOST_BLOCK_BYTES ? pages_allocate(bytes)
                                           : host_allocate(bytes, alignment);
}

static void default_release(void *user, thimble_location location, void *memory, size_t bytes) {
    (void)user;
    if (location == THIMBLE_DEVICE) {
        gpu_free(memory);
    } else if (bytes >= LARGE_HOST_BLOCK_BYTES) {
        pages_release(memory, bytes);
    } else {
        host_release(memory);
    }
}

thimble_status account_open(Account *account, const thimble_allocator *allocator,
                            thimble_pool *pool, thimble_error *error) {
    if (!allocator->allocate != !allocator->release) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "an allocator needs both of its functions, allocate and release");
    }
    *account = (Account){.allocator = *allocator, .pool = pool};
    if (!allocator->allocate) {
        account->allocator = (thimble_allocator){default_allocate, default_release, NULL};
    }
    return THIMBLE_OK;
}

static thimble_memory_use read_use(const thimble_memory_use *use) {
    monitor_lock(&counts_lock);
    thimble_memory_use copy = *use;
    monitor_unlock(&counts_lock);
    return copy;
}

thimble_memory_use account_use(const Account *account) {
    return read_use(&account->use);
}

static void raise_peak(int64_t *peak, int64_t value) {
    *peak = value > *peak ? value : *peak;
}

static void count_in(thimble_memory_use *use, const Block *block, int64_t change) {
    if (block->is_mapped) {
        use->mapped += change;
    } else if (block->location == THIMBLE_DEVICE) {
        use->device += change;
    } else {
        use->host += change;
    }
    raise_peak(&use->host_peak, use->host);
    raise_peak(&use->device_peak, use->device);
    raise_peak(&use->total_peak, use->host + use->device);
}

static void count_change(Account *account, const Block *block, int64_t change) {
    monitor_lock(&counts_lock);
    count_in(&account->use, block, change);
    if (account->pool) {
        count_in(&account->pool->use, block, change);
    }
    monitor_unlock(&counts_lock);
}

// ---- Claims on a pool ----

static void add_to_claim(Claim *claim, const Block *block, int64_t bytes) {
    claim->total += bytes;
    claim->device += block->location == THIMBLE_DEVICE ? bytes : 0;
}

static Claim growth_of(const BlockResize *resizes, int count) {
    Claim growth = {0};
    for (int i = 0; i < count; i++) {
        const Block *block = resizes[i].block;
        add_to_claim(&growth, block, (int64_t)resizes[i].bytes - (int64_t)block->bytes);
    }
    return growth;
}

static thimble_status check_cap(const char *cap_name, int64_t cap, int64_t claimed, int64_t growth,
                                thimble_error *error) {
    if (cap == 0 || claimed + growth <= cap) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_OVER_CAP,
                "this needs %s more, but the pool already holds %s of its %s cap of %s. Use "
                "smaller shapes, trim or release what is idle, or raise the cap to %" PRId64
                " bytes",
                size_text(growth).text, size_text(claimed).text, cap_name, size_text(cap).text,
                claimed + growth);
}

// A change that is not positive always succeeds.
static thimble_status change_claim(thimble_pool *pool, Claim change, thimble_error *error) {
    if (!pool) {
        return THIMBLE_OK;
    }
    monitor_lock(&counts_lock);
    thimble_status status =
        check_cap("total", pool->cap.total, pool->claimed.total, change.total, error);
    if (status == THIMBLE_OK) {
        status = check_cap("device", pool->cap.device, pool->claimed.device, change.device, error);
    }
    if (status == THIMBLE_OK) {
        pool->claimed.total += change.total;
        pool->claimed.device += change.device;
    }
    monitor_unlock(&counts_lock);
    return status;
}

// What shrinks is given back only once it has been freed.
static Claim only_increases(Claim growth) {
    return (Claim){growth.total > 0 ? growth.total : 0, growth.device > 0 ? growth.device : 0};
}

thimble_status blocks_check_room(const BlockResize *resizes, int count, thimble_error *error) {
    thimble_pool *pool = resizes[0].account->pool;
    Claim claim = only_increases(growth_of(resizes, count));
    TRY(change_claim(pool, claim, error));
    return change_claim(pool, (Claim){-claim.total, -claim.device}, error);
}

// ---- Blocks ----

static void empty_block(Account *account, Block *block) {
    Block old = *block;
    thimble_allocator allocator = account->allocator;
    block->memory = NULL;
    block->bytes = 0;
    block->is_pinned = false;
    block->was_offered_for_pinning = false;
    count_change(account, &old, -(int64_t)old.bytes);
    if (old.is_pinned) {
        gpu_unpin(old.memory);
    }
    if (old.memory && old.is_managed) {
        gpu_free(old.memory);
    } else if (old.memory) {
        allocator.release(allocator.user, old.location, old.memory, old.bytes);
    }
}

static thimble_status fill_block(const BlockResize *resize, thimble_error *error) {
    Block *block = resize->block;
    const thimble_allocator *allocator = &resize->account->allocator;
    if (!block->is_mapped) {
        void *memory = block->is_managed ? gpu_allocate_managed(resize->bytes)
                                         : allocator->allocate(allocator->user, block->location,
                                                               resize->bytes, BLOCK_ALIGNMENT);
        if (!memory) {
            return FAIL(error, THIMBLE_ERROR_MEMORY, "out of %s memory: cannot allocate %s for %s",
                        block->location == THIMBLE_DEVICE ? "device" : "host",
                        size_text((int64_t)resize->bytes).text, resize->purpose);
        }
        if ((uintptr_t)memory % BLOCK_ALIGNMENT != 0) {
            allocator->release(allocator->user, block->location, memory, resize->bytes);
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "the allocator was asked for memory aligned to %d, but returned %p",
                        BLOCK_ALIGNMENT, memory);
        }
        block->memory = memory;
    }
    block->bytes = resize->bytes;
    count_change(resize->account, block, (int64_t)block->bytes);
    return THIMBLE_OK;
}

// A new page costs a fault and clearing, which for a whole arena can take a tenth of a run.
static bool can_keep_pages(const BlockResize *resize) {
    const Block *block = resize->block;
    return resize->account->allocator.allocate == default_allocate && block->memory &&
           block->location == THIMBLE_HOST && !block->is_managed && !block->is_pinned &&
           block->bytes >= LARGE_HOST_BLOCK_BYTES && resize->bytes >= LARGE_HOST_BLOCK_BYTES;
}

static bool resize_pages(const BlockResize *resize) {
    Block *block = resize->block;
    count_change(resize->account, block, -(int64_t)block->bytes);
    void *memory = pages_resize(block->memory, block->bytes, resize->bytes);
    if (memory) {
        block->memory = memory;
        block->bytes = resize->bytes;
        block->was_offered_for_pinning = false;
    }
    count_change(resize->account, block, (int64_t)block->bytes);
    return memory != NULL;
}

// All blocks do this before any grows, so that the peak is never above both totals.
static void shrink_block(const BlockResize *resize) {
    if (!can_keep_pages(resize) ||
        (resize->bytes < resize->block->bytes && !resize_pages(resize))) {
        empty_block(resize->account, resize->block);
    }
}

static thimble_status grow_block(const BlockResize *resize, thimble_error *error) {
    if (resize->block->memory) {
        if (resize_pages(resize)) {
            return THIMBLE_OK;
        }
        empty_block(resize->account, resize->block);
    }
    return fill_block(resize, error);
}

thimble_status blocks_resize(const BlockResize *resizes, int count, thimble_error *error) {
    thimble_pool *pool = resizes[0].account->pool;
    Claim growth = growth_of(resizes, count);
    Claim claim = only_increases(growth);
    TRY(change_claim(pool, claim, error));

    for (int i = 0; i < count; i++) {
        if (resizes[i].block->bytes != resizes[i].bytes) {
            shrink_block(&resizes[i]);
        }
    }
    thimble_status status = THIMBLE_OK;
    for (int i = 0; i < count; i++) {
        if (resizes[i].block->bytes != resizes[i].bytes && status == THIMBLE_OK) {
            status = grow_block(&resizes[i], error);
        } else if (resizes[i].block->bytes != resizes[i].bytes) {
            empty_block(resizes[i].account, resizes[i].block);
        }
    }

    Claim unserved = growth_of(resizes, count);
    Claim refund = {growth.total - unserved.total - claim.total,
                    growth.device - unserved.device - claim.device};
    change_claim(pool, refund, NULL);
    return status;
}

thimble_status block_allocate(Account *account, Block *block, size_t bytes, thimble_error *error) {
    TRY(blocks_resize(&(BlockResize){account, block, bytes, "bookkeeping"}, 1, error));
    if (block->memory) {
        memset(block->memory, 0, bytes);
    }
    return THIMBLE_OK;
}

void block_release(Account *account, Block *block) {
    thimble_pool *pool = account->pool;
    Claim refund = {0};
    add_to_claim(&refund, block, -(int64_t)block->bytes);
    empty_block(account, block);
    change_claim(pool, refund, NULL);
}

// Only these blocks have their pages to themselves.
void block_try_to_pin(const Account *account, Block *block) {
    if (account->allocator.allocate == default_allocate && !block->is_managed &&
        block->bytes >= LARGE_HOST_BLOCK_BYTES && !block->was_offered_for_pinning) {
        block->was_offered_for_pinning = true;
        block->is_pinned = gpu_pin(block->memory, block->bytes);
    }
}

// ---- Pools ----

thimble_status thimble_pool_create(const thimble_pool_options *options, thimble_pool **pool,
                                   thimble_error *error) {
    CHECK_NOT_NULL(pool, error);
    static const thimble_pool_options defaults;
    options = options ? options : &defaults;
    *pool = NULL;
    TRY(CHECK_OPTIONS(options, error));
    if (options->total_cap < 0 || options->device_cap < 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a pool's cap cannot be negative");
    }
    Account account;
    Block block = {0};
    TRY(account_open(&account, &options->allocator, NULL, error));
    TRY(block_allocate(&account, &block, sizeof **pool, error));
    *pool = block.memory;
    **pool = (thimble_pool){.cap = {options->total_cap, options->device_cap},
                            .own_account = account,
                            .own_block = block};
    return THIMBLE_OK;
}

void thimble_pool_destroy(thimble_pool *pool) {
    if (pool) {
        block_release(&pool->own_account, &pool->own_block);
    }
}

thimble_memory_use thimble_pool_memory_use(const thimble_pool *pool) {
    return read_use(&pool->use);
}
