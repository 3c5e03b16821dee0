// The kernels for 64-bit Arm. body.h says what a variant defines.
#include "runtime/cpu/kernels.h"

#if defined(__aarch64__)
#include "runtime/cpu/simd/inline.h"

#include <arm_neon.h>

#define VARIANT NEON_KERNELS
#define VARIANT_NAME "neon"

enum {
    LANES = 4,
    ACCUMULATORS = 24,
    TILE_VECTORS = 4
};

typedef float32x4_t Vector;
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

#include "runtime/cpu/simd/body.h"
#endif
