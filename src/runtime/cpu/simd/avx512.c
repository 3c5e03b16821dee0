// The kernels for AVX-512. body.h says what a variant defines.
#include "runtime/cpu/kernels.h"

#if defined(__x86_64__)
#include "runtime/cpu/simd/avx512_vectors.h"

#define DOUBLES_MULTIPLY_ADD _mm512_fmadd_pd

// Given intrinsics, the compiler reorders the sums and runs out of registers.
INLINE Words words_add_pairs(Words sums, Words a, Words b) {
    Words products;
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(a), "v"(b));
    return sums;
}

INLINE Words dot_nibbles(const Words *codes, const int32_t *quads) {
    __m512i pairs = _mm512_setzero_si512();
    UNROLLED
    for (int i = 0; i < CPU_GROUP_QUADS; i++) {
        pairs = _mm512_add_epi16(
            pairs, _mm512_maddubs_epi16((__m512i)codes[i], _mm512_set1_epi32(quads[i])));
    }
    return (Words)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

#include "runtime/cpu/simd/sum_pairs.h"

#include "runtime/cpu/simd/body.h"
#include "runtime/cpu/simd/byte_winograd.h"
#include "runtime/cpu/simd/paired_terms.h"

const Kernels AVX512_KERNELS = {.name = "avx512",
                                COMMON_KERNELS,
                                .multiply_quads = multiply_quads,
                                .byte_winograd = byte_winograd,
                                .multiply_rounded = multiply_rounded};

const Kernels AVX512_VNNI_KERNELS = {.name = "avx512vnni",
                                     COMMON_KERNELS,
                                     .multiply_quads = multiply_quads_with_vnni,
                                     .multiply_rounded = multiply_rounded_with_vnni};

#if defined(COMPILES_MATRIX_EXTENSIONS)
const Kernels AVX512_ZEN_KERNELS = {
    .name = "avx512zen",
    COMMON_KERNELS,
    .multiply_quads = multiply_quads_with_vnni,
    .multiply_rounded = multiply_rounded_with_vnni,
    .shortcuts = {[CPU_BFLOAT16_OPERANDS] = &AVX512_BFLOATS, [CPU_PAIRED_TERMS] = &PAIRED_TERMS}};

const Kernels AMX_KERNELS = {.name = "amx",
                             COMMON_KERNELS,
                             .multiply_quads = multiply_quads_with_amx,
                             .multiply_rounded = multiply_rounded_with_vnni,
                             .shortcuts = {[CPU_BFLOAT16_OPERANDS] = &AMX_BFLOATS}};
#endif
#endif
