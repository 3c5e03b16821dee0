// What bfloat_pairs.h needs of AVX-512 with BF16.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_AVX512_BFLOATS_H
#define THIMBLE_RUNTIME_CPU_SIMD_AVX512_BFLOATS_H

#include "runtime/cpu/simd/avx512_vectors.h"

enum {
    BFLOAT_VECTORS = 2
};

INLINE Words words_round_bfloats(Vector first, Vector second) {
    Words pairs;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first), "v"(second));
    return pairs;
}

#endif
