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

#include "runtime/cpu/simd/sum_quads.h"

#include "runtime/cpu/simd/quads.h"

void multiply_quads_with_dot(const ProductBlock *block, const ByteBlock *bytes) {
    multiply_quads(block, bytes);
}
#endif
