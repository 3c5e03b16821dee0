// Depthwise convolution of a patch: a vector of channels times a vector of their weights.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_DEPTHWISE_H
#define THIMBLE_RUNTIME_CPU_SIMD_DEPTHWISE_H

#include "runtime/cpu/simd/tile.h"

INLINE void depthwise_tile(const ProductBlock *block, const Tile *tile, const float **left,
                           bool is_full) {
    Sums sums;
    start_tile(block, tile, sums, MAX_KERNEL_ROWS, 1);
    ptrdiff_t panel = tile->column / CPU_PANEL * block->panel_step + tile->column % CPU_PANEL;
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        Vector weights = load_weights(block->right, panel + run->right, block->right_type);
        ptrdiff_t k = run->left + tile->column;
        UNROLLED
        for (int i = 0; i < MAX_KERNEL_ROWS; i++) {
            Vector x = vector_load_some(left[i] + k, is_full ? LANES : tile->last_lanes);
            sums[i][0] = vector_multiply_add(x, weights, sums[i][0]);
        }
    }
    finish_tile(block, tile, sums, MAX_KERNEL_ROWS, 1);
}

static void multiply_depthwise(const ProductBlock *block) {
    for (int row = 0; row < block->rows; row += MAX_KERNEL_ROWS) {
        int remaining = block->rows - row;
        Tile tile = {.row = row,
                     .rows = remaining < MAX_KERNEL_ROWS ? remaining : MAX_KERNEL_ROWS,
                     .last_lanes = LANES};
        const float *left[MAX_KERNEL_ROWS];
        find_left_rows(block, &tile, left, MAX_KERNEL_ROWS);
        for (; tile.column + LANES <= block->columns; tile.column += LANES) {
            depthwise_tile(block, &tile, left, true);
        }
        if (tile.column < block->columns) {
            tile.last_lanes = block->columns - tile.column;
            depthwise_tile(block, &tile, left, false);
        }
    }
}

#endif
