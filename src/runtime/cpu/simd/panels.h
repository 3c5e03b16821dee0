// The main kernel of convolutions and matrix products: each element on the left times a vector of
// outputs' weights.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_PANELS_H
#define THIMBLE_RUNTIME_CPU_SIMD_PANELS_H

#include "runtime/cpu/simd/tile.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    MOST_PREFETCH_BITS = 2
};

INLINE void sum_panels(const Block *block, const Tile *tile, Sums sums, int rows, int vectors,
                       bool is_half) {
    ptrdiff_t weight_bytes = is_half ? sizeof(uint16_t) : sizeof(float);
    const float *left[MAX_KERNEL_ROWS];
    find_left_rows(block, tile, left, rows);
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        const char *right = (const char *)block->right + run->right * weight_bytes;
        uintptr_t prefetch = tile->upcoming + run->right * weight_bytes;
        for (ptrdiff_t k = run->left; k < run->left + block->length; k++) {
            Vector weights[4];
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                ptrdiff_t panel = j * LANES / CPU_PANEL * block->panel_step;
                weights[j] = load_weights(right, panel + j * LANES % CPU_PANEL, is_half);
            }
            right += CPU_PANEL * weight_bytes;
            if (vectors > 1) { // a narrower tile has no load to spare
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

INLINE void panel_tile(const Block *block, const Tile *tile, int rows, int vectors) {
    if (rows * vectors > ACCUMULATORS || vectors > TILE_VECTORS) {
        return; // never called, and so compiled to nothing
    }
    Sums sums;
    prefetch_destination(block, tile, rows, vectors);
    start_tile(block, tile, sums, rows, vectors);
    if (block->right_is_half) {
        sum_panels(block, tile, sums, rows, vectors, true);
    } else {
        sum_panels(block, tile, sums, rows, vectors, false);
    }
    finish_tile(block, tile, sums, rows, vectors);
}

// Rows and vectors. For each width, the shortest comes first.
// clang-format off
#define TILE_SHAPES(X)                                                                             \
    X(1, 1) X(4, 1) X(8, 1)                                                                        \
    X(1, 2) X(4, 2) X(6, 2) X(8, 2)                                                                \
    X(1, 3) X(4, 3) X(6, 3) X(8, 3)                                                                \
    X(1, 4) X(2, 4) X(4, 4) X(5, 4) X(6, 4)
// clang-format on

#define DEFINE_TILE(rows, vectors)                                                                 \
    OUTLINE void panel_tile_##rows##_by_##vectors(const Block *block, const Tile *tile) {          \
        panel_tile(block, tile, rows, vectors);                                                    \
    }
TILE_SHAPES(DEFINE_TILE)

typedef void (*TileKernel)(const Block *block, const Tile *tile);

static TileKernel panel_kernel(int rows, int vectors) {
#define RETURN_IF_FITS(kernel_rows, kernel_vectors)                                                \
    if (vectors == (kernel_vectors) && rows <= (kernel_rows)) {                                    \
        return panel_tile_##kernel_rows##_by_##kernel_vectors;                                     \
    }
    TILE_SHAPES(RETURN_IF_FITS)
    __builtin_unreachable();
}

// Ends with tiles one row short of the tallest, since a very short tile is slow.
static int next_tile_rows(int remaining, int tiles_left, int tallest) {
    if (remaining >= tiles_left * tallest || tiles_left > 4) {
        return tallest;
    }
    int even = (remaining + tiles_left - 1) / tiles_left;
    return tallest == MAX_KERNEL_ROWS && tiles_left > 1 ? tallest : even;
}

// Weights often come from main memory, so the first tiles of a block take turns to prefetch the
// next block's, as slowly as their number allows.
static void multiply_tile_columns(const Block *block) {
    int vectors = (block->columns + LANES - 1) / LANES;
    int tallest =
        ACCUMULATORS / vectors < MAX_KERNEL_ROWS ? ACCUMULATORS / vectors : MAX_KERNEL_ROWS;
    int tile_count = (block->rows + tallest - 1) / tallest;
    int panels = (block->columns + CPU_PANEL - 1) / CPU_PANEL;
    ptrdiff_t weight_bytes = block->right_is_half ? sizeof(uint16_t) : sizeof(float);
    int bits = 0; // 2^bits tiles share each panel
    while (bits < MOST_PREFETCH_BITS && panels << (bits + 1) <= tile_count) {
        bits++;
    }

    TileKernel tallest_kernel = panel_kernel(tallest, vectors);
    Tile tile = {.last_lanes = block->columns - (vectors - 1) * LANES,
                 .prefetch_step = CPU_PANEL * weight_bytes >> bits};
    for (int i = 0; i < tile_count; i++) {
        tile.rows = next_tile_rows(block->rows - tile.row, tile_count - i, tallest);
        tile.upcoming = (uintptr_t)block->right;
        if (block->upcoming && i >> bits < panels) {
            ptrdiff_t share = i & ((1 << bits) - 1);
            tile.upcoming = (uintptr_t)block->upcoming +
                            (i >> bits) * block->panel_step * weight_bytes +
                            share * block->length * tile.prefetch_step;
        }
        (tile.rows == tallest ? tallest_kernel : panel_kernel(tile.rows, vectors))(block, &tile);
        tile.row += tile.rows;
    }
}

static void multiply_panels(const Block *whole) {
    Block block = *whole;
    ptrdiff_t weight_bytes = block.right_is_half ? sizeof(uint16_t) : sizeof(float);
    for (int column = 0; column < whole->columns; column += TILE_COLUMNS) {
        ptrdiff_t offset = column / CPU_PANEL * block.panel_step + column % CPU_PANEL;
        int remaining = whole->columns - column;
        block.columns = remaining < TILE_COLUMNS ? remaining : TILE_COLUMNS;
        block.right = (const char *)whole->right + offset * weight_bytes;
        if (whole->upcoming) {
            block.upcoming = (const void *)((uintptr_t)whole->upcoming + offset * weight_bytes);
        }
        block.sums = whole->sums + column;
        block.bias = whole->bias ? whole->bias + column : NULL;
        block.residual = whole->residual ? whole->residual + column : NULL;
        multiply_tile_columns(&block);
    }
}

#endif
