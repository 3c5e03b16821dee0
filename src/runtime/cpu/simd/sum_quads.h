// Summing a tile of a product of bytes, where bytes can be multiplied as they are.
//
// The variant defines Total, which holds the sums of LANES outputs; TOTALS, the number that fit in
// registers; LEFT_OFFSET, by which it lowers the left bytes; and the operations on totals.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_SUM_QUADS_H
#define THIMBLE_RUNTIME_CPU_SIMD_SUM_QUADS_H

#include "runtime/cpu/simd/words.h"

// Every row's sums begin at `start`.
INLINE void sum_bytes(const Block *block, const Tile *tile, const Words *start, WordTile sums,
                      int rows, int vectors) {
    Total totals[MAX_KERNEL_ROWS][4];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            totals[i][j] = total_from_words(start[j]);
        }
    }
    const float *left[MAX_KERNEL_ROWS];
    find_left_rows(block, tile, left, rows);
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        const int32_t *right = (const int32_t *)block->right + run->right;
        uintptr_t prefetch = tile->upcoming + run->right * CPU_QUAD;
        ptrdiff_t k = run->left;
        do {
            Words weights[4];
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                weights[j] = load_quad_weights(right, block->panel_step, j);
            }
            right += CPU_PANEL;
            if (vectors > 1) { // a narrower tile has no load to spare
                __builtin_prefetch((const void *)prefetch, 0, 2);
                prefetch += tile->prefetch_step;
            }
            UNROLLED
            for (int i = 0; i < rows; i++) {
                int32_t quad;
                memcpy(&quad, left[i] + k, sizeof quad);
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    totals[i][j] = total_add_quads(totals[i][j], quad, weights[j]);
                }
            }
        } while (++k < run->left + block->length);
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = words_from_total(totals[i][j]);
        }
    }
}

#endif
