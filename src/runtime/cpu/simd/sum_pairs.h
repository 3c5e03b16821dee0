// Summing a tile of a product of bytes, on x86-64 without VNNI.
//
// Its one multiplication of bytes saturates at 16 bits, which 255 x -128 twice over exceeds. So
// both sides are widened: a quad's even bytes make one pair of 16-bit values, and its odd bytes
// another. The variant defines words_add_pairs, which adds the two products of each lane's pairs.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_SUM_PAIRS_H
#define THIMBLE_RUNTIME_CPU_SIMD_SUM_PAIRS_H

#include "runtime/cpu/simd/words.h"

enum {
    TOTALS = ACCUMULATORS,
    LEFT_OFFSET = 0,
    STRETCH_QUADS = 128
};

typedef int16_t SignedPairs __attribute__((vector_size(sizeof(Words))));
typedef uint16_t UnsignedPairs __attribute__((vector_size(sizeof(Words))));

// A stretch of each row of the left side: the even pairs, and the odd.
typedef int32_t LeftPairs[MAX_KERNEL_ROWS][2][STRETCH_QUADS];

INLINE void split_left(Words quads, int32_t *even, int32_t *odd) {
    UnsignedPairs bytes = (UnsignedPairs)quads;
    words_store_first(even, (Words)(bytes << 8 >> 8), LANES);
    words_store_first(odd, (Words)(bytes >> 8), LANES);
}

OUTLINE void widen_left(const ProductBlock *block, const Tile *tile, ptrdiff_t first, int count,
                        LeftPairs pairs, int rows) {
    for (int i = 0; i < rows; i++) {
        const float *quads = block->left + block->left_rows[tile->row + i] + first;
        int k = 0;
        for (; k + LANES <= count; k += LANES) {
            split_left(words_load_first(quads + k, LANES), &pairs[i][0][k], &pairs[i][1][k]);
        }
        if (k < count) {
            split_left(words_load_first(quads + k, count - k), &pairs[i][0][k], &pairs[i][1][k]);
        }
    }
}

// The totals leave so few registers that the weights are loaded once for each parity.
INLINE void add_pairs(const int32_t *right, ptrdiff_t panel_step, LeftPairs pairs, int k,
                      int parity, WordTile totals, int rows, int vectors) {
    Words weights[MAX_KERNEL_VECTORS];
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        UnsignedPairs bytes = (UnsignedPairs)load_quad_weights(right, panel_step, j);
        weights[j] = (Words)((SignedPairs)(parity ? bytes : bytes << 8) >> 8);
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        Words left = words_of(pairs[i][parity][k]);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            totals[i][j] = words_add_pairs(totals[i][j], left, weights[j]);
        }
    }
}

INLINE void copy_word_tile(WordTile from, WordTile to, int rows, int vectors) {
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            to[i][j] = from[i][j];
        }
    }
}

// Every row's sums begin at `start`. They are in registers only for one stretch at a time, since
// widening the next needs some too.
INLINE void sum_bytes(const ProductBlock *block, const Tile *tile, const Words *start,
                      WordTile sums, int rows, int vectors) {
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = start[j];
        }
    }
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        const int32_t *right = (const int32_t *)block->right + run->right;
        uintptr_t prefetch = tile->upcoming + run->right * CPU_QUAD;
        for (int done = 0; done < block->length; done += STRETCH_QUADS) {
            int count = block->length - done < STRETCH_QUADS ? block->length - done : STRETCH_QUADS;
            LeftPairs pairs;
            widen_left(block, tile, run->left + done, count, pairs, rows);
            WordTile totals;
            copy_word_tile(sums, totals, rows, vectors);
            int k = 0;
            do {
                __builtin_prefetch((const void *)prefetch, 0, 2);
                prefetch += tile->prefetch_step;
                add_pairs(right, block->panel_step, pairs, k, 0, totals, rows, vectors);
                __asm__("" : "+r"(right)); // makes it load the weights again
                add_pairs(right, block->panel_step, pairs, k, 1, totals, rows, vectors);
                right += CPU_PANEL;
            } while (++k < count);
            copy_word_tile(totals, sums, rows, vectors);
        }
    }
}

#endif
