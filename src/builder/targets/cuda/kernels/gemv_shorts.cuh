// gemv.cu's arithmetic for codes of 4 bits, in integers. It takes a third of the instructions that
// floats do, which are more than a Jetson can issue while it reads at its memory's speed.
//
// A chunk of the input is rounded to 16 bits, with a scale that gives its largest element all of
// them.
#ifndef THIMBLE_GEMV_SHORTS_CUH
#define THIMBLE_GEMV_SHORTS_CUH

#include "body.cuh"

template <int WORDS> struct RoundedChunk {
    unsigned pairs[WORDS][4]; // of a word's eight: 0 and 2, 4 and 6, 1 and 3, 5 and 7
    int sum;
    float scale; // not finite if any element was not

    METHOD explicit RoundedChunk(const float *elements) {
        constexpr float LARGEST = 32767;
        constexpr float ROUNDER = 3 << 22; // adding it leaves an integer in the low bits
        float largest[2] = {1e-33F, 1e-33F};
#pragma unroll
        for (int i = 0; i < 8 * WORDS; i++) {
            largest[i % 2] = max_or_nan(largest[i % 2], fabsf(elements[i]));
        }
        scale = max_or_nan(largest[0], largest[1]) * (1 / LARGEST);
        const float factor = quick_divide(1, scale);
        int sums[2] = {};
#pragma unroll
        for (int i = 0; i < 4 * WORDS; i++) {
            const float *low = elements + i / 4 * 8 + i % 2 * 4 + i / 2 % 2;
            const unsigned pair =
                pick_bytes(__float_as_uint(fmaf(low[0], factor, ROUNDER)),
                           __float_as_uint(fmaf(low[2], factor, ROUNDER)), 0x5410);
            pairs[i / 4][i % 4] = pair;
            sums[i % 2] = multiply_add_shorts<false>(pair, 0x0101, sums[i % 2]);
        }
        sum = sums[0] + sums[1];
    }

    // The odd codes are multiplied where they lie, 16 times too large.
    template <class Words> METHOD int times(Words codes, int zero) const {
        int evens = -zero * sum;
        int odds = 0;
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            const unsigned word = word_in(codes, i);
            evens = multiply_add_shorts<false>(pairs[i][0], word & 0x0f0f0f0f, evens);
            evens = multiply_add_shorts<true>(pairs[i][1], word & 0x0f0f0f0f, evens);
            odds = multiply_add_shorts<false>(pairs[i][2], word & 0xf0f0f0f0, odds);
            odds = multiply_add_shorts<true>(pairs[i][3], word & 0xf0f0f0f0, odds);
        }
        return evens + (odds >> 4);
    }
};

#endif
