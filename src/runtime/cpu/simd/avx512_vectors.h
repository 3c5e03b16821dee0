// The vector operations of AVX-512, which body.h lists.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_AVX512_VECTORS_H
#define THIMBLE_RUNTIME_CPU_SIMD_AVX512_VECTORS_H

#include "runtime/cpu/kernels.h"
#include "runtime/cpu/simd/inline.h"

#include <immintrin.h>

enum {
    LANES = 16,
    ACCUMULATORS = 24,
    TILE_VECTORS = 4
};

typedef float Vector __attribute__((vector_size(64)));
typedef int32_t Words __attribute__((vector_size(64)));
typedef __mmask16 Mask;

INLINE Mask first_lanes(int count) {
    return (Mask)((1U << count) - 1);
}

INLINE Vector vector_of(float value) {
    return _mm512_set1_ps(value);
}

INLINE Vector vector_load(const float *from) {
    return _mm512_loadu_ps(from);
}

INLINE Vector vector_load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE Vector vector_load_halves(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

INLINE void vector_store_halves(uint16_t *to, Vector x) {
    _mm256_storeu_si256((__m256i *)to, _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE Vector vector_in_register(Vector x) {
    __asm__("" : "+v"(x));
    return x;
}

INLINE void vector_store(float *to, Vector x) {
    _mm512_storeu_ps(to, x);
}

INLINE void vector_store_first(float *to, Vector x, int count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

INLINE Vector vector_multiply_add(Vector a, Vector b, Vector c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Vector vector_at_least(Vector x, Vector limit) {
    return _mm512_max_ps(limit, x);
}

INLINE Vector vector_at_most(Vector x, Vector limit) {
    return _mm512_min_ps(limit, x);
}

INLINE Vector vector_abs(Vector x) {
    return _mm512_abs_ps(x);
}

INLINE Vector vector_with_sign(Vector magnitude, Vector sign) {
    return _mm512_or_ps(magnitude, _mm512_and_ps(sign, vector_of(-0.0F)));
}

INLINE Vector vector_sqrt(Vector x) {
    return _mm512_sqrt_ps(x);
}

INLINE Vector vector_floor(Vector x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

INLINE Vector vector_round(Vector x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE Vector vector_scale(Vector x, Vector exponent) {
    return _mm512_scalef_ps(x, exponent);
}

INLINE Vector vector_scale_once(Vector x, Vector exponent) {
    return vector_scale(x, exponent);
}

INLINE Vector vector_exponent(Vector x) {
    return _mm512_getexp_ps(x);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return _mm512_mask_blend_ps(mask, if_false, if_true);
}

INLINE float vector_sum(Vector x) {
    return _mm512_reduce_add_ps(x);
}

INLINE void vector_zip(Vector a, Vector b, Vector *low, Vector *high) {
    __m512i lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *low = _mm512_permutex2var_ps(a, lanes, b);
    *high = _mm512_permutex2var_ps(a, _mm512_add_epi32(lanes, _mm512_set1_epi32(8)), b);
}

INLINE Vector vector_permute(Vector x, Words lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, x);
}

INLINE Vector vector_from_words(Words x) {
    return _mm512_cvtepi32_ps((__m512i)x);
}

INLINE Words words_from_vector(Vector x) {
    return (Words)_mm512_cvtps_epi32(x);
}

INLINE Words words_load_bytes(const uint8_t *from, int count) {
    __m128i bytes = count == LANES ? _mm_loadu_si128((const __m128i *)from)
                                   : _mm_maskz_loadu_epi8(first_lanes(count), from);
    return (Words)_mm512_cvtepu8_epi32(bytes);
}

INLINE Words words_load_signed_bytes(const int8_t *from) {
    return (Words)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from));
}

INLINE void words_store_bytes(uint8_t *to, Words x, int count) {
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)x);
    if (count == LANES) {
        _mm_storeu_si128((__m128i *)to, bytes);
    } else {
        _mm_mask_storeu_epi8(to, first_lanes(count), bytes);
    }
}

#endif
