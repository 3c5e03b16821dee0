// The end of a shortcut's tile, whose sums have no bias yet and may be wider than the block.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_PACKED_TILE_H
#define THIMBLE_RUNTIME_CPU_SIMD_PACKED_TILE_H

#include "runtime/cpu/simd/tile.h"

INLINE void finish_bare_columns(const ProductBlock *block, const Tile *tile, Sums bare, int first,
                                int rows, int vectors) {
    Sums sums;
    start_tile(block, tile, sums, rows, vectors);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] += bare[i][first + j];
        }
    }
    finish_tile(block, tile, sums, rows, vectors);
}

INLINE void finish_bare_tile(const ProductBlock *block, Tile tile, Sums bare, int rows,
                             int vectors) {
    if (block->columns == vectors * LANES) {
        tile.last_lanes = LANES;
        finish_bare_columns(block, &tile, bare, 0, rows, vectors);
        return;
    }
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        tile.column = j * LANES;
        tile.last_lanes = lanes_of(block->columns - tile.column);
        if (tile.last_lanes > 0) {
            finish_bare_columns(block, &tile, bare, j, rows, 1);
        }
    }
}

#endif
