// Cutting a block of panels into tiles, and sharing the prefetching of weights among them.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_TILE_ORDER_H
#define THIMBLE_RUNTIME_CPU_SIMD_TILE_ORDER_H

#include "runtime/cpu/simd/tile.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    MOST_PREFETCH_BITS = 2,
    EVEN_TILES = 4 // the last ones, which share what rows are left
};

// Rows and vectors. For each width, the shortest comes first.
// clang-format off
#define TILE_SHAPES(X)                                                                             \
    X(1, 1) X(4, 1) X(8, 1)                                                                        \
    X(1, 2) X(4, 2) X(5, 2) X(6, 2) X(8, 2)                                                        \
    X(1, 3) X(4, 3) X(6, 3) X(8, 3)                                                                \
    X(1, 4) X(2, 4) X(3, 4) X(4, 4) X(5, 4) X(6, 4)
// clang-format on

// As many of a block's columns as one tile spans.
INLINE ProductBlock columns_from(const ProductBlock *whole, int column, ptrdiff_t weight_bytes) {
    ptrdiff_t offset = (column / CPU_PANEL * whole->panel_step + column % CPU_PANEL) * weight_bytes;
    int remaining = whole->columns - column;
    ProductBlock block = *whole;
    block.columns = remaining < TILE_COLUMNS ? remaining : TILE_COLUMNS;
    block.right = (const char *)whole->right + offset;
    block.upcoming = whole->upcoming ? (const void *)((uintptr_t)whole->upcoming + offset) : NULL;
    block.sums = whole->sums ? whole->sums + column : NULL;
    block.scale = whole->scale ? whole->scale + column : NULL;
    block.bias = whole->bias ? whole->bias + column : NULL;
    block.residual = whole->residual ? whole->residual + column : NULL;
    return block;
}

// Weights often come from main memory, so the first tiles of a block take turns to prefetch the
// next block's, as slowly as their number allows.
typedef struct TileOrder {
    const ProductBlock *block;
    ptrdiff_t weight_bytes;
    int tallest;
    int count;
    int done;
    int panels;
    int bits; // 2^bits tiles share each panel
} TileOrder;

// A tile may keep `registers` vectors of sums.
INLINE int tallest_tile(int registers, int vectors) {
    return registers / vectors < MAX_KERNEL_ROWS ? registers / vectors : MAX_KERNEL_ROWS;
}

INLINE TileOrder order_tiles(const ProductBlock *block, int registers, ptrdiff_t weight_bytes) {
    int vectors = (block->columns + LANES - 1) / LANES;
    int tallest = tallest_tile(registers, vectors);
    TileOrder order = {.block = block,
                       .weight_bytes = weight_bytes,
                       .tallest = tallest,
                       .count = (block->rows + tallest - 1) / tallest,
                       .panels = (block->columns + CPU_PANEL - 1) / CPU_PANEL};
    while (order.bits < MOST_PREFETCH_BITS && order.panels << (order.bits + 1) <= order.count) {
        order.bits++;
    }
    return order;
}

// Ends with tiles one row short of the tallest, since a very short tile is slow.
INLINE int next_tile_rows(int remaining, int tiles_left, int tallest) {
    if (remaining >= tiles_left * tallest || tiles_left > EVEN_TILES) {
        return tallest;
    }
    int even = (remaining + tiles_left - 1) / tiles_left;
    return tallest == MAX_KERNEL_ROWS && tiles_left > 1 ? tallest : even;
}

// How many of the next tiles are of the tallest, with no weights to prefetch.
INLINE int count_plain_tiles(const TileOrder *order, int row) {
    if (order->block->upcoming && order->done >> order->bits < order->panels) {
        return 0;
    }
    int left = order->count - order->done;
    int lacking = left * order->tallest - (order->block->rows - row);
    return left - (lacking < EVEN_TILES ? lacking : EVEN_TILES);
}

// A tile with no rows is before the first. Returns false after the last.
INLINE bool next_tile(TileOrder *order, Tile *tile) {
    const ProductBlock *block = order->block;
    if (order->done == order->count) {
        return false;
    }
    tile->row += tile->rows;
    tile->rows =
        next_tile_rows(block->rows - tile->row, order->count - order->done, order->tallest);
    tile->last_lanes = (block->columns - 1) % LANES + 1;
    tile->prefetch_step = CPU_PANEL * order->weight_bytes >> order->bits;
    tile->upcoming = (uintptr_t)block->right;
    int panel = order->done >> order->bits;
    if (block->upcoming && panel < order->panels) {
        ptrdiff_t share = order->done & ((1 << order->bits) - 1);
        tile->upcoming = (uintptr_t)block->upcoming +
                         panel * block->panel_step * order->weight_bytes +
                         share * block->length * tile->prefetch_step;
    }
    order->done++;
    return true;
}

#endif
