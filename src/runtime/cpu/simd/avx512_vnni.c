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

// Two sums, since each instruction waits for the one before.
INLINE Words dot_nibbles(const Words *codes, const int32_t *quads) {
    Words sums[2] = {{0}, {0}};
    UNROLLED
    for (int i = 0; i < CPU_GROUP_QUADS; i++) {
        __asm__("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sums[i % 2]) : "v"(codes[i]), "m"(quads[i]));
    }
    return sums[0] + sums[1];
}

#include "runtime/cpu/simd/sum_quads.h"

#include "runtime/cpu/simd/quads.h"
#include "runtime/cpu/simd/rounded_codes.h"

void multiply_quads_with_vnni(const ProductBlock *block, const ByteBlock *bytes) {
    multiply_quads(block, bytes);
}

void multiply_rounded_with_vnni(const GemvBlock *block) {
    multiply_rounded(block);
}
#endif
