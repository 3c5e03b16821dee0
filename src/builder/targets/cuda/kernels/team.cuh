// Reductions across a team: the TEAM threads of a block that share a row, TEAM_STRIDE apart.
//
// Args has THREADS, TEAM and TEAM_STRIDE, all powers of two. Either the stride is 1, or the teams
// are interleaved over the whole block.
#ifndef THIMBLE_TEAM_CUH
#define THIMBLE_TEAM_CUH

#include "body.cuh"

struct Sum {
    template <class Real> DEVICE Real join(Real a, Real b) {
        return a + b;
    }
    DEVICE long long join(long long a, long long b) {
        return wrapping_add(a, b);
    }
};

struct Product {
    template <class Real> DEVICE Real join(Real a, Real b) {
        return a * b;
    }
    DEVICE long long join(long long a, long long b) {
        return wrapping_multiply(a, b);
    }
};

struct Least {
    template <class Value> DEVICE Value join(Value a, Value b) {
        return min_or_nan(a, b);
    }
};

struct Greatest {
    template <class Value> DEVICE Value join(Value a, Value b) {
        return max_or_nan(a, b);
    }
};

DEVICE float exchange(float value, int mask) {
    return __uint_as_float(exchange_in_warp(__float_as_uint(value), mask));
}

DEVICE int exchange(int value, int mask) {
    return (int)exchange_in_warp((unsigned)value, mask);
}

DEVICE long long exchange(long long value, int mask) {
    const unsigned long long low = exchange_in_warp((unsigned)value, mask);
    const unsigned long long high = exchange_in_warp((unsigned)(value >> 32), mask);
    return (long long)(high << 32 | low);
}

DEVICE double exchange(double value, int mask) {
    return __longlong_as_double(exchange(__double_as_longlong(value), mask));
}

// Leaves each of the COUNT totals, joined in a fixed order, with every thread of the team. The
// whole block must call it. Teams that span warps need COUNT * THREADS values of shared memory.
template <class Operation, int COUNT, class Args, class Value>
DEVICE void join_team(const Args &, Value *totals, char *memory) {
    constexpr int THREADS = Args::THREADS;
    constexpr int TEAM = Args::TEAM;
    constexpr int TEAM_STRIDE = Args::TEAM_STRIDE;
    // The stride between a team's threads in different warps, and how many such there are.
    constexpr int WARP_STRIDE = TEAM_STRIDE > 32 ? TEAM_STRIDE : 32;
    constexpr int TEAM_WARPS = (TEAM * TEAM_STRIDE + WARP_STRIDE - 1) / WARP_STRIDE;
#pragma unroll
    for (int mask = TEAM_STRIDE; mask < TEAM * TEAM_STRIDE && mask < 32; mask *= 2) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            totals[i] = Operation::join(totals[i], exchange(totals[i], mask));
        }
    }
    if (TEAM_WARPS == 1) {
        return;
    }
    Value *shared = (Value *)memory;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        shared[i * THREADS + threadIdx.x] = totals[i];
    }
    block_barrier();
    const int first = threadIdx.x - threadIdx.x / WARP_STRIDE % TEAM_WARPS * WARP_STRIDE;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        totals[i] = shared[i * THREADS + first];
#pragma unroll
        for (int warp = 1; warp < TEAM_WARPS; warp++) {
            totals[i] =
                Operation::join(totals[i], shared[i * THREADS + first + warp * WARP_STRIDE]);
        }
    }
    block_barrier();
}

#endif
