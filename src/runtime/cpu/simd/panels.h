// The main kernel of convolutions and matrix products: each element on the left times a vector of
// outputs' weights.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_PANELS_H
#define THIMBLE_RUNTIME_CPU_SIMD_PANELS_H

#include "runtime/cpu/simd/tile_order.h"

enum {
    FEWEST_WIDENED_ROWS = 18,
    LONE_ROW_VECTORS = 8
};

INLINE void sum_panels(const ProductBlock *block, const Tile *tile, Sums sums, int rows,
                       int vectors, thimble_type type, bool prefetches) {
    ptrdiff_t weight_bytes = weight_size(type);
    const float *left[MAX_KERNEL_ROWS];
    find_left_rows(block, tile, left, rows);
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        const char *right = (const char *)block->right + run->right * weight_bytes;
        uintptr_t prefetch = tile->upcoming + run->right * weight_bytes;
        for (ptrdiff_t k = run->left; k < run->left + block->length; k++) {
            Vector weights[MAX_KERNEL_VECTORS];
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                ptrdiff_t panel = j * LANES / CPU_PANEL * block->panel_step;
                weights[j] = load_weights(right, panel + j * LANES % CPU_PANEL, type);
            }
            right += CPU_PANEL * weight_bytes;
            if (prefetches && vectors > 1) { // a narrower tile has no load to spare
                __builtin_prefetch((const void *)prefetch, 0, 2);
                prefetch += tile->prefetch_step;
            }
            UNROLLED
            for (int i = 0; i < rows; i++) {
                Vector x = vector_of(left[i][k]);
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    sums[i][j] = vector_multiply_add(x, weights[j], sums[i][j]);
                }
            }
        }
    }
}

INLINE void panel_tile(const ProductBlock *block, const Tile *tile, int rows, int vectors) {
    if (rows * vectors > ACCUMULATORS || vectors > TILE_VECTORS) {
        return; // never called, and so compiled to nothing
    }
    Sums sums;
    prefetch_destination(block, tile, rows, vectors);
    start_tile(block, tile, sums, rows, vectors);
    if (block->right_type == THIMBLE_INT8) {
        sum_panels(block, tile, sums, rows, vectors, THIMBLE_INT8, true);
    } else if (block->right_type == THIMBLE_FLOAT16) {
        sum_panels(block, tile, sums, rows, vectors, THIMBLE_FLOAT16, true);
    } else {
        sum_panels(block, tile, sums, rows, vectors, THIMBLE_FLOAT32, true);
    }
    finish_tile(block, tile, sums, rows, vectors);
}

#define DEFINE_TILE(rows, vectors)                                                                 \
    OUTLINE void panel_tile_##rows##_by_##vectors(const ProductBlock *block, const Tile *tile) {   \
        panel_tile(block, tile, rows, vectors);                                                    \
    }
TILE_SHAPES(DEFINE_TILE)

typedef void (*TileKernel)(const ProductBlock *block, const Tile *tile);

static TileKernel panel_kernel(int rows, int vectors) {
#define RETURN_IF_FITS(kernel_rows, kernel_vectors)                                                \
    if (vectors == (kernel_vectors) && rows <= (kernel_rows)) {                                    \
        return panel_tile_##kernel_rows##_by_##kernel_vectors;                                     \
    }
    TILE_SHAPES(RETURN_IF_FITS)
    __builtin_unreachable();
}

// Full tiles of float32 that prefetch no weights. Where sums are short, a call for each of them
// would take as long as its arithmetic.
INLINE void plain_tiles(const ProductBlock *shared_block, int row, int count, int vectors,
                        int last_lanes) {
    const ProductBlock block = *shared_block;
    const int rows = tallest_tile(ACCUMULATORS, vectors);
    for (Tile tile = {row, rows, 0, last_lanes}; count > 0; count--, tile.row += rows) {
        Sums sums;
        prefetch_destination(&block, &(Tile){tile.row + rows}, rows, vectors);
        start_tile(&block, &tile, sums, rows, vectors);
        sum_panels(&block, &tile, sums, rows, vectors, THIMBLE_FLOAT32, false);
        finish_tile(&block, &tile, sums, rows, vectors);
    }
}

OUTLINE void run_plain_tiles(const ProductBlock *block, int row, int count) {
    UNROLLED
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (block->columns == vectors * LANES) {
            plain_tiles(block, row, count, vectors, LANES);
        } else if (block->columns / LANES + 1 == vectors && block->columns % LANES != 0) {
            plain_tiles(block, row, count, vectors, block->columns % LANES);
        }
    }
}

// Widening costs a third as much as a tile's multiplications, so tiles share it if there are many.
static bool should_widen(const ProductBlock *block) {
    size_t panels = (size_t)(block->columns + CPU_PANEL - 1) / CPU_PANEL;
    size_t bytes = sizeof(float) * CPU_PANEL * panels * (size_t)block->length;
    return block->widened && block->rows >= FEWEST_WIDENED_ROWS &&
           block->runs + 1 == block->runs_end && block->runs->right == 0 &&
           bytes <= CPU_WEIGHT_BLOCK_BYTES;
}

static ProductBlock widen_weights(const ProductBlock *narrow) {
    ProductBlock block = *narrow;
    block.right = block.widened;
    block.right_type = THIMBLE_FLOAT32;
    block.panel_step = (ptrdiff_t)block.length * CPU_PANEL;
    for (int column = 0; column < block.columns; column += LANES) {
        ptrdiff_t panel = column / CPU_PANEL;
        const int8_t *from =
            (const int8_t *)narrow->right + panel * narrow->panel_step + column % CPU_PANEL;
        float *to = block.widened + panel * block.panel_step + column % CPU_PANEL;
        for (ptrdiff_t i = 0; i < block.panel_step; i += CPU_PANEL) {
            vector_store(to + i, load_weights(from, i, THIMBLE_INT8));
        }
    }
    return block;
}

// The same sums as a tile's, for the columns that fill its vectors. Returns how many those are.
INLINE int multiply_lone_row(const ProductBlock *block, thimble_type type) {
    const float *left = block->left + block->left_rows[0] + block->runs->left;
    int column = 0;
    for (; column + LONE_ROW_VECTORS * LANES <= block->columns;
         column += LONE_ROW_VECTORS * LANES) {
        ProductBlock part = columns_from(block, column, weight_size(type));
        const char *right = (const char *)part.right + block->runs->right * weight_size(type);
        Vector sums[LONE_ROW_VECTORS];
        UNROLLED
        for (ptrdiff_t j = 0; j < LONE_ROW_VECTORS; j++) {
            sums[j] = part.bias ? vector_load(part.bias + j * LANES) : vector_of(0);
        }
        for (int k = 0; k < block->length; k++, right += CPU_PANEL * weight_size(type)) {
            UNROLLED
            for (ptrdiff_t j = 0; j < LONE_ROW_VECTORS; j++) {
                ptrdiff_t at = j * LANES / CPU_PANEL * block->panel_step + j * LANES % CPU_PANEL;
                sums[j] =
                    vector_multiply_add(vector_of(left[k]), load_weights(right, at, type), sums[j]);
            }
        }
        UNROLLED
        for (ptrdiff_t j = 0; j < LONE_ROW_VECTORS; j++) {
            ptrdiff_t at = block->sum_rows[0] + j * LANES;
            vector_store(part.sums + at,
                         part.residual ? sums[j] + vector_load(part.residual + at) : sums[j]);
        }
    }
    return column;
}

// A tile of one row has so few sums that it waits for each. That shows where the weights are in the
// cache, as a recurrent layer's are.
static int multiply_wide_tiles(const ProductBlock *block) {
    if (block->rows > 1 || block->upcoming || block->runs + 1 != block->runs_end ||
        block->continues || block->scale || block->clamps || block->right_type == THIMBLE_INT8) {
        return 0;
    }
    return block->right_type == THIMBLE_FLOAT16 ? multiply_lone_row(block, THIMBLE_FLOAT16)
                                                : multiply_lone_row(block, THIMBLE_FLOAT32);
}

static void multiply_panels(const ProductBlock *whole) {
    ptrdiff_t weight_bytes = weight_size(whole->right_type);
    for (int column = multiply_wide_tiles(whole); column < whole->columns; column += TILE_COLUMNS) {
        ProductBlock stored = columns_from(whole, column, weight_bytes);
        ProductBlock block = should_widen(&stored) ? widen_weights(&stored) : stored;
        int vectors = (block.columns + LANES - 1) / LANES;
        TileOrder order = order_tiles(&stored, ACCUMULATORS, weight_bytes);
        for (Tile tile = {0};;) {
            int row = tile.row + tile.rows;
            int count = block.right_type == THIMBLE_FLOAT32 ? count_plain_tiles(&order, row) : 0;
            if (count > 0) {
                run_plain_tiles(&block, row, count);
                tile.row += count * order.tallest;
                order.done += count;
            }
            if (!next_tile(&order, &tile)) {
                break;
            }
            panel_kernel(tile.rows, vectors)(&block, &tile);
        }
    }
}

#endif
