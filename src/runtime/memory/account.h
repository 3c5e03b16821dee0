// Every byte that the runtime holds is a Block on an Account, which counts it and asks its pool.
#ifndef THIMBLE_RUNTIME_MEMORY_ACCOUNT_H
#define THIMBLE_RUNTIME_MEMORY_ACCOUNT_H

#include "base/status.h"
#include "base/values.h"

enum {
    LOCATION_COUNT = 2,
    BLOCK_ALIGNMENT = 256
};

typedef struct Account {
    thimble_allocator allocator;
    thimble_pool *pool;
    thimble_memory_use use;
} Account;

// A zeroed Block is an empty one on the host. Device, managed and pinned blocks need their CUDA
// context current.
typedef struct Block {
    thimble_location location;
    bool is_mapped;  // only counted: a file mapping or the driver holds the bytes
    bool is_managed; // on the host, and kernels use it in place
    bool is_pinned;
    bool was_offered_for_pinning;
    void *memory;
    size_t bytes;
} Block;

typedef struct BlockResize {
    Account *account;
    Block *block;
    uint64_t bytes;
    const char *purpose; // such as "activations"
} BlockResize;

thimble_status account_open(Account *account, const thimble_allocator *allocator,
                            thimble_pool *pool, thimble_error *error);
thimble_memory_use account_use(const Account *account);

// Gives blocks new sizes, without keeping their contents. The accounts have one pool, and if it
// refuses, nothing changes. All freeing comes first, so the peak is never old plus new; if the
// allocator then fails, the blocks that it did not serve are empty.
thimble_status blocks_resize(const BlockResize *resizes, int count, thimble_error *error);
// Only asks the pool whether it would allow this now.
thimble_status blocks_check_room(const BlockResize *resizes, int count, thimble_error *error);

// For a host block of bookkeeping, which comes zeroed.
thimble_status block_allocate(Account *account, Block *block, size_t bytes, thimble_error *error);
// `account` and `block` may lie in the block itself.
void block_release(Account *account, Block *block);

// Pins a large host block of Thimble's own until it is freed, if the system can.
void block_try_to_pin(const Account *account, Block *block);

#endif
