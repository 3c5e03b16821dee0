// Rounds vectors to the values that the 16-bit floats have: to the nearest, ties to even.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_ROUNDING_H
#define THIMBLE_RUNTIME_CPU_SIMD_ROUNDING_H

#include "runtime/cpu/simd/functions.h"

typedef union VectorBits {
    Vector floats;
    Words bits;
} VectorBits;

INLINE Vector with_sign_of(VectorBits magnitude, Vector x) {
    magnitude.bits |= (VectorBits){x}.bits & INT32_MIN;
    return magnitude.floats;
}

INLINE Vector vector_round_to_float16(Vector x) {
    Vector magnitude = vector_abs(x);
    VectorBits power = {vector_clamp(magnitude, vector_of(0x1p-14F), vector_of(0x1p16F))};
    power.bits &= 0x7f800000;
    // Floats next to this are as far apart as halves next to x, so the addition rounds.
    Vector shift = power.floats * vector_of(0x1p13F);
    Vector rounded = (magnitude + shift) - shift;
    Mask overflows = vector_less_equal(vector_of(0x1p16F), rounded);
    return with_sign_of((VectorBits){vector_select(overflows, vector_of(INFINITY), rounded)}, x);
}

INLINE Vector vector_round_to_bfloat16(Vector x) {
    // The carry could turn a NaN into a number.
    VectorBits rounded = {vector_select(vector_equal(x, x), vector_abs(x), vector_of(NAN))};
    rounded.bits = (rounded.bits + 0x7fff + (rounded.bits >> 16 & 1)) & ~0xffff;
    return with_sign_of(rounded, x);
}

#endif
