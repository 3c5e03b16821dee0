// Summing a tile of a product of bytes, where bytes can be multiplied as they are.
//
// The variant defines Total, which holds the sums of LANES outputs; TOTALS, the number that fit in
// registers; LEFT_OFFSET, by which it lowers the left bytes; and the operations on totals.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_SUM_QUADS_H
#define THIMBLE_RUNTIME_CPU_SIMD_SUM_QUADS_H

#include "runtime/cpu/simd/words.h"

// GCC 7 unrolls a loop over many rows too late to keep their totals in registers.
#define FOR_ROW(row, rows, call)                                                                   \
    if ((row) < (rows)) {                                                                          \
        const int i = (row);                                                                       \
        call;                                                                                      \
    }
// clang-format off
#define FOR_EACH_ROW(rows, call)                                                                   \
    FOR_ROW(0, rows, call) FOR_ROW(1, rows, call) FOR_ROW(2, rows, call) FOR_ROW(3, rows, call)    \
    FOR_ROW(4, rows, call) FOR_ROW(5, rows, call) FOR_ROW(6, rows, call) FOR_ROW(7, rows, call)
// clang-format on
_Static_assert(MAX_KERNEL_ROWS == 8, "FOR_EACH_ROW lists every row");

INLINE void start_row(Total *totals, const Words *start, int vectors) {
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        totals[j] = total_from_words(start[j]);
    }
}

INLINE void add_to_row(Total *totals, const void *left, const Words *weights, int vectors) {
    int32_t quad;
    memcpy(&quad, left, sizeof quad);
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        totals[j] = total_add_quads(totals[j], quad, weights[j]);
    }
}

INLINE void end_row(const Total *totals, Words *sums, int vectors) {
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        sums[j] = words_from_total(totals[j]);
    }
}

// Every row's sums begin at `start`.
INLINE void sum_bytes(const ProductBlock *block, const Tile *tile, const Words *start,
                      WordTile sums, int rows, int vectors) {
    Total totals[MAX_KERNEL_ROWS][MAX_KERNEL_VECTORS];
    FOR_EACH_ROW(rows, start_row(totals[i], start, vectors))
    const float *left[MAX_KERNEL_ROWS];
    find_left_rows(block, tile, left, rows);
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        const int32_t *right = (const int32_t *)block->right + run->right;
        uintptr_t prefetch = tile->upcoming + run->right * CPU_QUAD;
        ptrdiff_t k = run->left;
        do {
            Words weights[MAX_KERNEL_VECTORS];
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                weights[j] = load_quad_weights(right, block->panel_step, j);
            }
            right += CPU_PANEL;
            if (vectors > 1) { // a narrower tile has no load to spare
                __builtin_prefetch((const void *)prefetch, 0, 2);
                prefetch += tile->prefetch_step;
            }
            FOR_EACH_ROW(rows, add_to_row(totals[i], left[i] + k, weights, vectors))
        } while (++k < run->left + block->length);
    }
    FOR_EACH_ROW(rows, end_row(totals[i], sums[i], vectors))
}

#endif
