// The vector operations of 64-bit Arm, which body.h lists.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_NEON_VECTORS_H
#define THIMBLE_RUNTIME_CPU_SIMD_NEON_VECTORS_H

#include "runtime/cpu/kernels.h"
#include "runtime/cpu/simd/few_bytes.h"

#include <arm_neon.h>

enum {
    LANES = 4,
    ACCUMULATORS = 24,
    TILE_VECTORS = 4
};

typedef float32x4_t Vector;
typedef int32x4_t Words;
typedef uint32x4_t Mask;

INLINE Vector vector_of(float value) {
    return vdupq_n_f32(value);
}

INLINE Vector vector_load(const float *from) {
    return vld1q_f32(from);
}

INLINE Vector vector_load_first(const float *from, int count) {
    if (count == LANES) {
        return vector_load(from);
    }
    return (Vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE Vector vector_load_halves(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void vector_store_halves(uint16_t *to, Vector x) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

INLINE Vector vector_in_register(Vector x) {
    return x;
}

INLINE void vector_store(float *to, Vector x) {
    vst1q_f32(to, x);
}

INLINE void vector_store_first(float *to, Vector x, int count) {
    if (count == LANES) {
        vector_store(to, x);
        return;
    }
    to[0] = x[0];
    if (count > 1) {
        to[1] = x[1];
    }
    if (count > 2) {
        to[2] = x[2];
    }
}

INLINE Vector vector_multiply_add(Vector a, Vector b, Vector c) {
    return vfmaq_f32(c, a, b);
}

INLINE Vector vector_at_least(Vector x, Vector limit) {
    return vmaxq_f32(x, limit);
}

INLINE Vector vector_at_most(Vector x, Vector limit) {
    return vminq_f32(x, limit);
}

INLINE Vector vector_abs(Vector x) {
    return vabsq_f32(x);
}

INLINE Vector vector_with_sign(Vector magnitude, Vector sign) {
    return vbslq_f32(vdupq_n_u32(1U << 31), sign, magnitude);
}

INLINE Vector vector_sqrt(Vector x) {
    return vsqrtq_f32(x);
}

INLINE Vector vector_floor(Vector x) {
    return vrndmq_f32(x);
}

INLINE Vector vector_round(Vector x) {
    return vrndnq_f32(x);
}

INLINE Vector power_of_two(int32x4_t exponent) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vaddq_s32(exponent, vdupq_n_s32(127)), 23));
}

INLINE Vector vector_scale_once(Vector x, Vector exponent) {
    return x * power_of_two(vcvtq_s32_f32(exponent));
}

// In two steps, since the whole power may not be a float.
INLINE Vector vector_scale(Vector x, Vector exponent) {
    int32x4_t whole = vcvtq_s32_f32(exponent);
    int32x4_t half = vshrq_n_s32(whole, 1);
    return x * power_of_two(half) * power_of_two(vsubq_s32(whole, half));
}

INLINE Vector vector_exponent(Vector x) {
    return vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(x), 23)) - vector_of(127);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return vcltq_f32(a, b);
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return vcleq_f32(a, b);
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return vceqq_f32(a, b);
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return vbslq_f32(mask, if_true, if_false);
}

INLINE float vector_sum(Vector x) {
    return vaddvq_f32(x);
}

INLINE void vector_zip(Vector a, Vector b, Vector *low, Vector *high) {
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
}

INLINE Vector vector_permute(Vector x, Words lanes) {
    uint8x16_t bytes = vreinterpretq_u8_s32(lanes * 0x04040404 + 0x03020100);
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(x), bytes));
}

INLINE Vector vector_from_words(Words x) {
    return vcvtq_f32_s32(x);
}

INLINE Words words_from_vector(Vector x) {
    return vcvtnq_s32_f32(x);
}

INLINE Words words_load_bytes(const uint8_t *from, int count) {
    uint16x8_t halves = vmovl_u8(vcreate_u8(load_few_bytes(from, count, LANES)));
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(halves)));
}

INLINE Words words_load_signed_bytes(const int8_t *from) {
    int8x8_t bytes = vcreate_s8(load_few_bytes((const uint8_t *)from, LANES, LANES));
    return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

INLINE void words_store_bytes(uint8_t *to, Words x, int count) {
    uint8x8_t low_bytes = vqtbl1_u8(vreinterpretq_u8_s32(x), vcreate_u8(0x0c080400));
    store_few_bytes(to, vget_lane_u32(vreinterpret_u32_u8(low_bytes), 0), count, LANES);
}

#endif
