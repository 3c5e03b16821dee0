// Products of bfloat16 for Arm's BF16 instructions. The other kernels are those of neon_dot.c.
#include "runtime/cpu/kernels.h"

#if defined(__aarch64__) && defined(COMPILES_MATRIX_EXTENSIONS)
#include "runtime/cpu/simd/neon_vectors.h"

enum {
    BFLOAT_VECTORS = 4
};

INLINE Words words_round_bfloats(Vector first, Vector second) {
    Words pairs;
    __asm__("bfcvtn %0.4h, %1.4s; bfcvtn2 %0.8h, %2.4s" : "=&w"(pairs) : "w"(first), "w"(second));
    return pairs;
}

INLINE Vector vector_add_bfloats(Vector sums, int32_t pair, Words weights) {
    __asm__("bfdot %0.4s, %1.8h, %2.2h[0]" : "+w"(sums) : "w"(weights), "w"(pair));
    return sums;
}

#include "runtime/cpu/simd/sum_bfloats.h"

const Shortcut NEON_BFLOATS = {
    .row_multiple = BFLOAT_ROWS, .pack = pack_bfloats, .multiply = multiply_bfloats};
#endif
