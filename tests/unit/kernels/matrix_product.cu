#include "ptx.cuh"

// result (16x16 floats) = left (16 x depth halves) * right (depth x 16 halves), all row-major, by
// one warp for each block. Slices of 16 in depth go through two stages of shared memory.
enum {
    SIDE = 16,
    TILE_BYTES = SIDE * SIDE * 2,
    STAGE_BYTES = 2 * TILE_BYTES
};

// Each lane copies half a row of each tile. What lies past `depth` becomes zero.
DEVICE void fetch_slice(const unsigned short *left, const unsigned short *right, int depth,
                        int slice) {
    const int row = threadIdx.x / 2;
    const int column = threadIdx.x % 2 * 8;
    const unsigned to =
        shared_address(shared_memory()) + slice % 2 * STAGE_BYTES + threadIdx.x * 16;
    const bool has_left = slice * SIDE + column < depth;
    const bool has_right = slice * SIDE + row < depth;
    copy_async(to, has_left ? left + row * depth + slice * SIDE + column : left, has_left ? 16 : 0);
    copy_async_cached(to + TILE_BYTES,
                      has_right ? right + (slice * SIDE + row) * SIDE + column : right,
                      has_right ? 16 : 0);
    commit_copies();
}

extern "C" __global__ void __launch_bounds__(32, 1)
    matrix_product(const unsigned short *left, const unsigned short *right, float *result,
                   long long wide_depth) {
    const int depth = (int)wide_depth;
    const int lane = threadIdx.x;
    float sums[2][4] = {};
    fetch_slice(left, right, depth, 0);
    for (int slice = 0; slice * SIDE < depth; slice++) {
        fetch_slice(left, right, depth, slice + 1);
        wait_for_copies<1>();
        block_barrier();

        const unsigned stage = shared_address(shared_memory() + slice % 2 * STAGE_BYTES);
        const unsigned row_address = stage + (lane % 16 * SIDE + lane / 16 * 8) * 2;
        unsigned left_words[4];
        unsigned right_words[4];
        load_matrices(left_words, row_address);
        load_matrices_transposed(right_words, row_address + TILE_BYTES);
        multiply_matrices(sums[0], left_words, right_words);
        multiply_matrices(sums[1], left_words, right_words + 2);
        block_barrier();
    }
    wait_for_copies<0>();

    float *corner = result + blockIdx.x * SIDE * SIDE + lane / 4 * SIDE + lane % 4 * 2;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        *(float2 *)(corner + half * 8) = make_float2(sums[half][0], sums[half][1]);
        *(float2 *)(corner + half * 8 + 8 * SIDE) = make_float2(sums[half][2], sums[half][3]);
    }
}
