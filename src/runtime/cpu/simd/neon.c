// The kernels for 64-bit Arm. body.h says what a variant defines.
#include "runtime/cpu/kernels.h"

#if defined(__aarch64__)
#include "runtime/cpu/simd/neon_vectors.h"

#define DOUBLES_MULTIPLY_ADD(a, b, c) vfmaq_f64(c, a, b)

enum {
    TOTALS = ACCUMULATORS / 2,
    LEFT_OFFSET = 128 // both sides must be signed
};

// Two sums for each of four outputs. A Cortex-A57 multiplies in one pipe and adds pairs in the
// other, so this is twice as fast there as multiply-adds of 16-bit values.
typedef struct Total {
    int32x4_t first;
    int32x4_t second;
} Total;

INLINE Total total_from_words(Words x) {
    return (Total){vzip1q_s32(x, vdupq_n_s32(0)), vzip2q_s32(x, vdupq_n_s32(0))};
}

INLINE Words words_from_total(Total total) {
    return vpaddq_s32(total.first, total.second);
}

INLINE Total total_add_quads(Total total, int32_t quad, Words weights) {
    int8x16_t left = veorq_s8(vreinterpretq_s8_s32(vdupq_n_s32(quad)), vdupq_n_s8(INT8_MIN));
    int8x16_t right = vreinterpretq_s8_s32(weights);
    return (Total){vpadalq_s16(total.first, vmull_s8(vget_low_s8(left), vget_low_s8(right))),
                   vpadalq_s16(total.second, vmull_high_s8(left, right))};
}

INLINE Words dot_nibbles(const Words *codes, const int32_t *quads) {
    int16x8_t first = vdupq_n_s16(0);
    int16x8_t second = vdupq_n_s16(0);
    UNROLLED
    for (int i = 0; i < CPU_GROUP_QUADS; i++) {
        int8x16_t left = vreinterpretq_s8_s32(vld1q_dup_s32(quads + i));
        int8x16_t right = vreinterpretq_s8_s32(codes[i]);
        first = vmlal_s8(first, vget_low_s8(left), vget_low_s8(right));
        second = vmlal_high_s8(second, left, right);
    }
    return vpaddlq_s16(vpaddq_s16(first, second));
}

#include "runtime/cpu/simd/sum_quads.h"

#include "runtime/cpu/simd/body.h"

const Kernels NEON_KERNELS = {.name = "neon",
                              COMMON_KERNELS,
                              .multiply_quads = multiply_quads,
                              .multiply_rounded = multiply_rounded};

const Kernels NEON_DOT_KERNELS = {.name = "neondot",
                                  COMMON_KERNELS,
                                  .multiply_quads = multiply_quads_with_dot,
                                  .multiply_rounded = multiply_rounded_with_dot};

#if defined(COMPILES_MATRIX_EXTENSIONS)
const Kernels NEON_FP16_KERNELS = {.name = "neonfp16",
                                   COMMON_KERNELS,
                                   .multiply_quads = multiply_quads_with_dot,
                                   .multiply_rounded = multiply_rounded_with_dot,
                                   .shortcuts = {[CPU_FLOAT16_SUMS] = &NEON_HALVES}};

const Kernels NEON_BF16_KERNELS = {
    .name = "neonbf16",
    COMMON_KERNELS,
    .multiply_quads = multiply_quads_with_dot,
    .multiply_rounded = multiply_rounded_with_dot,
    .shortcuts = {[CPU_BFLOAT16_OPERANDS] = &NEON_BFLOATS, [CPU_FLOAT16_SUMS] = &NEON_HALVES}};
#endif
#endif
