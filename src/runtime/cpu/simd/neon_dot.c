// Products of bytes for Arm's dot-product instructions. The other kernels are those of neon.c.
#include "runtime/cpu/kernels.h"

#if defined(__aarch64__)
#include "runtime/cpu/simd/neon_vectors.h"

#if defined(ASSEMBLER_NEEDS_ARCH)
__asm__(".arch armv8.2-a+dotprod");
#endif

enum {
    TOTALS = ACCUMULATORS,
    LEFT_OFFSET = 128 // both sides must be signed
};

typedef Words Total;

INLINE Total total_from_words(Words x) {
    return x;
}

INLINE Words words_from_total(Total total) {
    return total;
}

// GCC 7 lacks the intrinsic.
INLINE Total total_add_quads(Total total, int32_t quad, Words weights) {
    uint32_t lowered = (uint32_t)quad ^ 0x80808080U;
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(total) : "w"(weights), "w"(lowered));
    return total;
}

INLINE Words dot_four_quads(const Words *codes, const int32_t *quads) {
    Words sums = vdupq_n_s32(0);
    __asm__("sdot %0.4s, %1.16b, %5.4b[0]; sdot %0.4s, %2.16b, %5.4b[1];"
            "sdot %0.4s, %3.16b, %5.4b[2]; sdot %0.4s, %4.16b, %5.4b[3]"
            : "+&w"(sums)
            : "w"(codes[0]), "w"(codes[1]), "w"(codes[2]), "w"(codes[3]), "w"(vld1q_s32(quads)));
    return sums;
}

INLINE Words dot_nibbles(const Words *codes, const int32_t *quads) {
    return dot_four_quads(codes, quads) + dot_four_quads(codes + 4, quads + 4);
}

#include "runtime/cpu/simd/sum_quads.h"

#include "runtime/cpu/simd/quads.h"
#include "runtime/cpu/simd/rounded_codes.h"

void multiply_quads_with_dot(const ProductBlock *block, const ByteBlock *bytes) {
    multiply_quads(block, bytes);
}

void multiply_rounded_with_dot(const GemvBlock *block) {
    multiply_rounded(block);
}
#endif
