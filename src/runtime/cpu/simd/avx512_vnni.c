// Products of bytes for AVX-512 with VNNI. Its other kernels are those of avx512.c.
#include "runtime/cpu/kernels.h"

#if defined(__x86_64__)
#include "runtime/cpu/simd/avx512_vectors.h"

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

// GCC 7 lacks the intrinsic, and later versions copy the sum to another register around each use.
INLINE Total total_add_quads(Total total, int32_t quad, Words weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(_mm512_set1_epi32(quad)), "v"(weights));
    return total;
}

#include "runtime/cpu/simd/sum_quads.h"

#include "runtime/cpu/simd/quads.h"

void multiply_quads_with_vnni(const ProductBlock *block, const ByteBlock *bytes) {
    multiply_quads(block, bytes);
}
#endif
