// Products of bytes: each quad on the left times a vector of outputs' quads of weights.
//
// The variant has included sum_quads.h or sum_pairs.h.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_QUADS_H
#define THIMBLE_RUNTIME_CPU_SIMD_QUADS_H

#include "runtime/cpu/simd/quad_sums.h"

typedef void (*QuadKernel)(const ProductBlock *block, const Tile *tile, const Words *start,
                           WordTile sums);

// Shapes that do not fit the registers are never called, and so are compiled to nothing.
#define DEFINE_QUAD_TILE(rows, vectors)                                                            \
    OUTLINE void quad_tile_##rows##_by_##vectors(const ProductBlock *block, const Tile *tile,      \
                                                 const Words *start, WordTile sums) {              \
        if ((rows) * (vectors) <= TOTALS && (vectors) <= TILE_VECTORS) {                           \
            sum_bytes(block, tile, start, sums, rows, vectors);                                    \
        }                                                                                          \
    }
TILE_SHAPES(DEFINE_QUAD_TILE)

static QuadKernel quad_kernel(int rows, int vectors) {
#define RETURN_QUADS_IF_FITS(kernel_rows, kernel_vectors)                                          \
    if (vectors == (kernel_vectors) && rows <= (kernel_rows)) {                                    \
        return quad_tile_##kernel_rows##_by_##kernel_vectors;                                      \
    }
    TILE_SHAPES(RETURN_QUADS_IF_FITS)
    __builtin_unreachable();
}

static void multiply_quad_columns(const ProductBlock *block, const ByteBlock *bytes, int column) {
    int vectors = (block->columns + LANES - 1) / LANES;
    Words start[MAX_KERNEL_VECTORS];
    start_quad_sums(block, bytes, column, LEFT_OFFSET, start);
    Finish finish;
    prepare_finish(block, bytes, column, &finish);

    TileOrder order = order_tiles(block, TOTALS, CPU_QUAD);
    QuadKernel tallest_kernel = quad_kernel(order.tallest, vectors);
    for (Tile tile = {.column = column}; next_tile(&order, &tile);) {
        WordTile sums;
        if (bytes->is_last) {
            prefetch_finish(block, &finish, &tile);
        }
        QuadKernel kernel =
            tile.rows == order.tallest ? tallest_kernel : quad_kernel(tile.rows, vectors);
        kernel(block, &tile, start, sums);
        end_quad_tile(block, bytes, &finish, &tile, sums);
    }
}

static void multiply_quads(const ProductBlock *whole, const ByteBlock *bytes) {
    for (int column = 0; column < whole->columns; column += TILE_COLUMNS) {
        ProductBlock block = columns_from(whole, column, CPU_QUAD);
        multiply_quad_columns(&block, bytes, column);
    }
}

#endif
