// What the parts of the CPU back end share while a launch runs.
#ifndef THIMBLE_RUNTIME_CPU_LAUNCH_H
#define THIMBLE_RUNTIME_CPU_LAUNCH_H

#include "base/invariant.h"
#include "format/cpu_attention.h"
#include "runtime/cpu/kernels.h"
#include "runtime/cpu/pool.h"

typedef struct HostLaunch {
    Pool *pool;
    const Kernels *kernels;
    const Value *sizes;
    void *const *buffers;
    const uint32_t *operands;
    char *scratch;
    size_t scratch_bytes; // of one thread
    // In a thread's own copy, these stand for the first operands.
    void *const *own_operands;
    uint32_t own_operand_count;
} HostLaunch;

static inline int64_t launch_size(const HostLaunch *launch, SizeId size) {
    return launch->sizes[size].integer;
}

static inline float launch_float(const HostLaunch *launch, SizeId size) {
    return (float)launch->sizes[size].real;
}

static inline void *launch_operand(const HostLaunch *launch, uint32_t operand) {
    return operand < launch->own_operand_count ? launch->own_operands[operand]
                                               : launch->buffers[launch->operands[operand]];
}

static inline char *launch_scratch(const HostLaunch *launch, int thread) {
    return launch->scratch + (size_t)thread * launch->scratch_bytes;
}

// The offset of a position, in elements.
static inline int64_t access_offset(const HostLaunch *launch, const CpuAccess *access,
                                    const int64_t *position, int axis_count) {
    int64_t offset = launch_size(launch, access->base);
    for (int axis = 0; axis < axis_count; axis++) {
        offset += position[axis] * launch_size(launch, access->strides[axis]);
    }
    return offset;
}

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t divisor) {
    INVARIANT(divisor > 0);
    return (count + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t count, int64_t multiple) {
    return divide_up(count, multiple) * multiple;
}

// The size of the fewest nearly equal parts of `extent` that are at most `limit`. It is a multiple
// of `multiple` where that fits.
static inline int64_t even_part(int64_t extent, int64_t limit, int64_t multiple) {
    if (extent <= limit) {
        return larger(extent, 1);
    }
    if (limit < multiple) {
        multiple = 1;
    }
    limit -= limit % multiple;
    return round_up(divide_up(extent, divide_up(extent, limit)), multiple);
}

void run_map(const HostLaunch *launch, const CpuMap *map);
void run_product(const HostLaunch *launch, const CpuProduct *words);
void run_projection(const HostLaunch *launch, const CpuProjection *words);
void run_chain(const HostLaunch *launch, const CpuChain *words);
void run_attention(const HostLaunch *launch, const CpuAttention *words);

#endif
