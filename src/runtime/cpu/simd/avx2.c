// The kernels for AVX2 with FMA and F16C. body.h says what a variant defines.
#include "runtime/cpu/kernels.h"

#if defined(__x86_64__)
#include "runtime/cpu/simd/few_bytes.h"

#include <immintrin.h>

#define DOUBLES_MULTIPLY_ADD _mm256_fmadd_pd

enum {
    LANES = 8,
    ACCUMULATORS = 12,
    TILE_VECTORS = 2
};

typedef float Vector __attribute__((vector_size(32)));
typedef int32_t Words __attribute__((vector_size(32)));
typedef __m256 Mask;

INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE Vector vector_of(float value) {
    return _mm256_set1_ps(value);
}

INLINE Vector vector_load(const float *from) {
    return _mm256_loadu_ps(from);
}

INLINE Vector vector_load_first(const float *from, int count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE Vector vector_load_halves(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

INLINE void vector_store_halves(uint16_t *to, Vector x) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE Vector vector_in_register(Vector x) {
    __asm__("" : "+x"(x));
    return x;
}

INLINE void vector_store(float *to, Vector x) {
    _mm256_storeu_ps(to, x);
}

INLINE void vector_store_first(float *to, Vector x, int count) {
    if (count == LANES) {
        vector_store(to, x); // masked stores are slow on AMD
    } else if (count == LANES / 2) {
        _mm_storeu_ps(to, _mm256_castps256_ps128(x));
    } else {
        _mm256_maskstore_ps(to, first_lanes(count), x);
    }
}

INLINE Vector vector_multiply_add(Vector a, Vector b, Vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Vector vector_at_least(Vector x, Vector limit) {
    return _mm256_max_ps(limit, x);
}

INLINE Vector vector_at_most(Vector x, Vector limit) {
    return _mm256_min_ps(limit, x);
}

INLINE Vector vector_abs(Vector x) {
    return _mm256_andnot_ps(vector_of(-0.0F), x);
}

INLINE Vector vector_with_sign(Vector magnitude, Vector sign) {
    return _mm256_or_ps(magnitude, _mm256_and_ps(sign, vector_of(-0.0F)));
}

INLINE Vector vector_sqrt(Vector x) {
    return _mm256_sqrt_ps(x);
}

INLINE Vector vector_floor(Vector x) {
    return _mm256_floor_ps(x);
}

INLINE Vector vector_round(Vector x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE Vector power_of_two(__m256i exponent) {
    __m256i biased = _mm256_add_epi32(exponent, _mm256_set1_epi32(127));
    return _mm256_castsi256_ps(_mm256_slli_epi32(biased, 23));
}

INLINE Vector vector_scale_once(Vector x, Vector exponent) {
    return x * power_of_two(_mm256_cvtps_epi32(exponent));
}

// In two steps, since the whole power may not be a float.
INLINE Vector vector_scale(Vector x, Vector exponent) {
    __m256i whole = _mm256_cvtps_epi32(exponent);
    __m256i half = _mm256_srai_epi32(whole, 1);
    return x * power_of_two(half) * power_of_two(_mm256_sub_epi32(whole, half));
}

INLINE Vector vector_exponent(Vector x) {
    return _mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(x), 23)) - vector_of(127);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return _mm256_blendv_ps(if_false, if_true, mask);
}

INLINE float vector_sum(Vector x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE void vector_zip(Vector a, Vector b, Vector *low, Vector *high) {
    Vector first = _mm256_unpacklo_ps(a, b);
    Vector second = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(first, second, 0x20);
    *high = _mm256_permute2f128_ps(first, second, 0x31);
}

INLINE Vector vector_permute(Vector x, Words lanes) {
    return _mm256_permutevar8x32_ps(x, (__m256i)lanes);
}

INLINE Vector vector_from_words(Words x) {
    return _mm256_cvtepi32_ps((__m256i)x);
}

INLINE Words words_from_vector(Vector x) {
    return (Words)_mm256_cvtps_epi32(x);
}

INLINE Words words_load_bytes(const uint8_t *from, int count) {
    __m128i bytes = count == LANES ? _mm_loadl_epi64((const __m128i *)from)
                                   : _mm_cvtsi64_si128((int64_t)load_few_bytes(from, count, LANES));
    return (Words)_mm256_cvtepu8_epi32(bytes);
}

INLINE Words words_load_signed_bytes(const int8_t *from) {
    return (Words)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

INLINE void words_store_bytes(uint8_t *to, Words x, int count) {
    __m256i fours = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    __m128i bytes =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1));
    store_few_bytes(to, (uint64_t)_mm_cvtsi128_si64(bytes), count, LANES);
}

// Given intrinsics, the compiler reorders the sums and runs out of registers.
INLINE Words words_add_pairs(Words sums, Words a, Words b) {
    Words products;
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
            : "+x"(sums), "=&x"(products)
            : "x"(a), "x"(b));
    return sums;
}

// Likewise.
INLINE Words dot_nibbles(const Words *codes, const int32_t *quads) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)codes[0], _mm256_set1_epi32(quads[0]));
    UNROLLED
    for (int i = 1; i < CPU_GROUP_QUADS; i++) {
        __m256i products;
        __asm__("vpbroadcastd %3, %1; vpmaddubsw %1, %2, %1; vpaddw %1, %0, %0"
                : "+x"(pairs), "=&x"(products)
                : "x"(codes[i]), "m"(quads[i]));
    }
    return (Words)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

#include "runtime/cpu/simd/sum_pairs.h"

#include "runtime/cpu/simd/body.h"
#include "runtime/cpu/simd/byte_winograd.h"
#include "runtime/cpu/simd/paired_terms.h"

const Kernels AVX2_KERNELS = {.name = "avx2",
                              COMMON_KERNELS,
                              .multiply_quads = multiply_quads,
                              .byte_winograd = byte_winograd,
                              .multiply_rounded = multiply_rounded};

const Kernels AVX2_ZEN_KERNELS = {.name = "avx2zen",
                                  COMMON_KERNELS,
                                  .multiply_quads = multiply_quads,
                                  .byte_winograd = byte_winograd,
                                  .multiply_rounded = multiply_rounded,
                                  .shortcuts = {[CPU_PAIRED_TERMS] = &PAIRED_TERMS}};
#endif
