// Summing products of bfloat16 pairs in vectors. The variant also defines vector_add_bfloats, which
// adds the products of one pair with each lane's pair.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_SUM_BFLOATS_H
#define THIMBLE_RUNTIME_CPU_SIMD_SUM_BFLOATS_H

#include "runtime/cpu/simd/bfloat_pairs.h"

enum {
    BFLOAT_ROWS = ACCUMULATORS / BFLOAT_VECTORS < MAX_KERNEL_ROWS ? ACCUMULATORS / BFLOAT_VECTORS
                                                                  : MAX_KERNEL_ROWS
};

OUTLINE void bfloat_tile(const ProductBlock *block, const PackedRows *packed, Tile tile) {
    prefetch_destination(block, &tile, BFLOAT_ROWS, BFLOAT_VECTORS);
    const int32_t *left[BFLOAT_ROWS];
    Sums sums;
    UNROLLED
    for (int i = 0; i < BFLOAT_ROWS; i++) {
        left[i] =
            (const int32_t *)packed->data + (tile.row + (i < tile.rows ? i : 0)) * packed->step;
        UNROLLED
        for (int j = 0; j < BFLOAT_VECTORS; j++) {
            sums[i][j] = vector_of(0);
        }
    }
    const int32_t *right = block->right;
    for (ptrdiff_t k = 0, words = packed_words(block); k < words; k++, right += CPU_PANEL) {
        Words weights[BFLOAT_VECTORS];
        UNROLLED
        for (int j = 0; j < BFLOAT_VECTORS; j++) {
            weights[j] = load_quad_weights(right, block->panel_step, j);
        }
        UNROLLED
        for (int i = 0; i < BFLOAT_ROWS; i++) {
            int32_t pair;
            memcpy(&pair, left[i] + k, sizeof pair);
            UNROLLED
            for (int j = 0; j < BFLOAT_VECTORS; j++) {
                sums[i][j] = vector_add_bfloats(sums[i][j], pair, weights[j]);
            }
        }
    }
    finish_bare_tile(block, tile, sums, BFLOAT_ROWS, BFLOAT_VECTORS);
}

static void pack_bfloats(const ProductBlock *block, PackedRows *packed) {
    round_rows(block, packed);
}

static void multiply_bfloats(const ProductBlock *whole, const PackedRows *packed) {
    for (int column = 0; column < whole->columns; column += BFLOAT_COLUMNS) {
        ProductBlock block = round_weights(whole, column, packed);
        for (int row = 0; row < block.rows; row += BFLOAT_ROWS) {
            int rows = block.rows - row < BFLOAT_ROWS ? block.rows - row : BFLOAT_ROWS;
            bfloat_tile(&block, packed, (Tile){.row = row, .rows = rows});
        }
    }
}

#endif
