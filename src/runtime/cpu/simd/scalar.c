// The kernels for any processor: a vector is one float. body.h says what a variant defines.
#include "base/element.h"
#include "runtime/cpu/kernels.h"
#include "runtime/cpu/simd/inline.h"

#include <math.h>

enum {
    LANES = 1,
    ACCUMULATORS = 12,
    TILE_VECTORS = 2
};

typedef float Vector;
typedef int32_t Words;
typedef bool Mask;

INLINE Vector vector_of(float value) {
    return value;
}

INLINE Vector vector_load(const float *from) {
    return *from;
}

INLINE Vector vector_load_first(const float *from, int count) {
    (void)count;
    return *from;
}

INLINE Vector vector_load_halves(const uint16_t *from) {
    return float16_to_float(*from);
}

INLINE void vector_store_halves(uint16_t *to, Vector x) {
    *to = float_to_float16(x);
}

INLINE Vector vector_in_register(Vector x) {
    return x;
}

INLINE void vector_store(float *to, Vector x) {
    *to = x;
}

INLINE void vector_store_first(float *to, Vector x, int count) {
    (void)count;
    *to = x;
}

// Not fused: without the instruction, fmaf is many times slower.
INLINE Vector vector_multiply_add(Vector a, Vector b, Vector c) {
    return a * b + c;
}

INLINE Vector vector_at_least(Vector x, Vector limit) {
    return limit > x ? limit : x;
}

INLINE Vector vector_at_most(Vector x, Vector limit) {
    return limit < x ? limit : x;
}

INLINE Vector vector_abs(Vector x) {
    return fabsf(x);
}

INLINE Vector vector_with_sign(Vector magnitude, Vector sign) {
    return copysignf(magnitude, sign);
}

INLINE Vector vector_sqrt(Vector x) {
    return sqrtf(x);
}

INLINE Vector vector_floor(Vector x) {
    return floorf(x);
}

INLINE Vector vector_round(Vector x) {
    return rintf(x);
}

INLINE Vector vector_scale(Vector x, Vector exponent) {
    return isfinite(exponent) ? ldexpf(x, (int)exponent) : NAN;
}

INLINE Vector vector_scale_once(Vector x, Vector exponent) {
    return vector_scale(x, exponent);
}

INLINE Vector vector_exponent(Vector x) {
    return logbf(x);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return a < b;
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return a <= b;
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return a == b;
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return mask ? if_true : if_false;
}

INLINE float vector_sum(Vector x) {
    return x;
}

INLINE void vector_zip(Vector a, Vector b, Vector *low, Vector *high) {
    *low = a;
    *high = b;
}

INLINE Vector vector_permute(Vector x, Words lanes) {
    (void)lanes;
    return x;
}

INLINE Vector vector_from_words(Words x) {
    return (float)x;
}

INLINE Words words_from_vector(Vector x) {
    return (Words)lrintf(x);
}

INLINE Words words_load_bytes(const uint8_t *from, int count) {
    (void)count;
    return *from;
}

INLINE Words words_load_signed_bytes(const int8_t *from) {
    return *from;
}

INLINE void words_store_bytes(uint8_t *to, Words x, int count) {
    (void)count;
    *to = (uint8_t)x;
}

enum {
    TOTALS = ACCUMULATORS,
    LEFT_OFFSET = 0
};

typedef Words Total;

INLINE Total total_from_words(Words x) {
    return x;
}

INLINE Words words_from_total(Total total) {
    return total;
}

INLINE Total total_add_quads(Total total, int32_t quad, Words weights) {
    UNROLLED
    for (int shift = 0; shift < 32; shift += 8) {
        total += (uint8_t)(quad >> shift) * (int8_t)(weights >> shift);
    }
    return total;
}

INLINE Words dot_nibbles(const Words *codes, const int32_t *quads) {
    Words sum = 0;
    for (int i = 0; i < CPU_GROUP_QUADS; i++) {
        sum = total_add_quads(sum, codes[i], quads[i]);
    }
    return sum;
}

#include "runtime/cpu/simd/sum_quads.h"

#include "runtime/cpu/simd/body.h"

const Kernels SCALAR_KERNELS = {.name = "scalar",
                                COMMON_KERNELS,
                                .multiply_quads = multiply_quads,
                                .multiply_rounded = multiply_rounded};
