#include "ptx.cuh"

// One mma, with each element put where the PTX manual's formulas for m16n8k16 put it.
// result (16x8) += left (16x16) * right (16x8), all row-major floats.
extern "C" __global__ void __launch_bounds__(32, 1)
    fragments(const float *left, const float *right, float *result) {
    const int group = threadIdx.x / 4;
    const int member = threadIdx.x % 4;

    unsigned left_words[4];
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
        const int row = i == 0 || i == 4 ? group : group + 8;
        const int column = member * 2 + (i >= 4 ? 8 : 0);
        left_words[i / 2] = floats_to_halves(left[row * 16 + column], left[row * 16 + column + 1]);
    }
    unsigned right_words[2];
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
        const int row = member * 2 + (i >= 2 ? 8 : 0);
        right_words[i / 2] = floats_to_halves(right[row * 8 + group], right[(row + 1) * 8 + group]);
    }
    float sums[4];
    int places[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        places[i] = (i < 2 ? group : group + 8) * 8 + member * 2 + (i & 1);
        sums[i] = result[places[i]];
    }
    multiply_matrices(sums, left_words, right_words);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        result[places[i]] = sums[i];
    }
}
