// Products of bfloat16 for AVX-512 with BF16. Its other kernels are those of avx512.c.
#include "runtime/cpu/kernels.h"

#if defined(__x86_64__) && defined(COMPILES_MATRIX_EXTENSIONS)
#include "runtime/cpu/simd/avx512_bfloats.h"

INLINE Vector vector_add_bfloats(Vector sums, int32_t pair, Words weights) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(_mm512_set1_epi32(pair)), "v"(weights));
    return sums;
}

#include "runtime/cpu/simd/sum_bfloats.h"

const Shortcut AVX512_BFLOATS = {
    .row_multiple = BFLOAT_ROWS, .pack = pack_bfloats, .multiply = multiply_bfloats};
#endif
