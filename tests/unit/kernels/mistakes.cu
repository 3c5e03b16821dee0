#include "ptx.cuh"

// 64 threads reverse 64 vectors through 1040 bytes of shared memory, making one of mistakes.h.
extern "C" __global__ void __launch_bounds__(64, 1)
    mistakes(const float4 *in, float4 *out, long long mistake) {
    const int thread = threadIdx.x;
    float4 *shared = (float4 *)shared_memory();
    const unsigned own = shared_address(shared + thread);

    copy_async(own + (mistake == COPY_PAST_SHARED ? 32 : 0),
               (const char *)(in + thread) + (mistake == MISALIGNED_COPY ? 8 : 0), 16);
    if (mistake != NO_COMMIT) {
        commit_copies();
    }
    if (mistake == WAIT_TOO_SHORT) {
        wait_for_copies<1>();
    } else if (mistake != NO_WAIT) {
        wait_for_copies<0>();
    }
    if (mistake != NO_BARRIER) {
        block_barrier();
    }
    float4 vector = shared[63 - thread];

    unsigned words[4];
    switch (mistake) {
    case STAGE_REUSED_EARLY:
        copy_async(own, in + thread, 16);
        break;
    case MISALIGNED_LOAD:
        vector = *(const float4 *)((const float *)in + 2);
        break;
    case MISALIGNED_STORE:
        *(uint2 *)(shared_memory() + 4) = make_uint2(1, 2);
        break;
    case STORE_PAST_SHARED:
        shared[65] = vector;
        break;
    case MISALIGNED_MATRIX:
        load_matrices(words, own + 8);
        break;
    case PARTIAL_WARP:
        if (thread != 40) {
            exchange_in_warp(0, 1);
        }
        break;
    case DIVERGED_WARP:
        if (thread % 2 == 0) {
            exchange_in_warp(0, 1);
        } else {
            load_matrices(words, own);
        }
        break;
    case LOAD_PAST_GLOBAL:
        vector = in[thread + 1];
        break;
    }
    out[thread] = vector;
}
