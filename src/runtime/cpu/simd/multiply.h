// The inner loops of convolutions and matrix products. Each keeps a tile of sums in registers.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_MULTIPLY_H
#define THIMBLE_RUNTIME_CPU_SIMD_MULTIPLY_H

#include "base/element.h"
#include "format/cpu_launch.h"
#include "runtime/cpu/simd/functions.h"

enum {
    TILE_ROWS = 8, // each takes a general register for its address
    TILE_COLUMNS = TILE_VECTORS * LANES,
    DOT_ROWS = ACCUMULATORS / 4,
    DOT_COLUMNS = 4,
    MAX_PREFETCH_SHARES = 4
};

// Part of a block. A kernel that is taller than `rows` repeats the last one, and stores it once.
typedef struct Tile {
    int row;
    int rows;
    int column;
    int last_lanes;      // of its last vector
    uintptr_t upcoming;  // what to prefetch alongside the first weights
    int prefetch_share;  // which part of each run,
    int prefetch_shares; // out of this many
} Tile;

typedef Vector Sums[TILE_ROWS][4];

INLINE Vector load_weights(const void *weights, ptrdiff_t index, bool is_half) {
    return is_half ? vector_load_halves((const uint16_t *)weights + index)
                   : vector_load((const float *)weights + index);
}

INLINE int block_row(const Tile *tile, int row) {
    return tile->row + (row < tile->rows ? row : tile->rows - 1);
}

INLINE void start_tile(const Block *block, const Tile *tile, const float **left, Sums sums,
                       int rows, int vectors) {
    UNROLLED
    for (int i = 0; i < rows; i++) {
        left[i] = block->left + block->left_rows[block_row(tile, i)];
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = vector_of(0);
        }
    }
}

INLINE void add_to_row(Vector *row, const float *from, int vectors, int last_lanes) {
    UNROLLED
    for (ptrdiff_t j = 0; j < vectors; j++) {
        row[j] += j + 1 < vectors ? vector_load(from + j * LANES)
                                  : vector_load_first(from + j * LANES, last_lanes);
    }
}

INLINE void finish_tile(const Block *block, const Tile *tile, Sums sums, int rows, int vectors) {
    // Copies, because a vector store may alias anything.
    const ptrdiff_t *offsets = block->sum_rows + tile->row;
    float *out = block->sums + tile->column;
    const float *bias = block->bias;
    const float *residual = block->residual;
    bool continues = block->continues;
    bool clamps = block->low > -INFINITY || block->high < INFINITY;
    Vector low = vector_of(block->low);
    Vector high = vector_of(block->high);
    Tile part = *tile;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        if (i >= part.rows) {
            break;
        }
        ptrdiff_t offset = offsets[i];
        if (continues) {
            add_to_row(sums[i], out + offset, vectors, part.last_lanes);
        }
        if (bias) {
            add_to_row(sums[i], bias + part.column, vectors, part.last_lanes);
        }
        if (residual) {
            add_to_row(sums[i], residual + part.column + offset, vectors, part.last_lanes);
        }
        UNROLLED
        for (int j = 0; clamps && j < vectors; j++) {
            sums[i][j] = vector_at_most(vector_at_least(sums[i][j], low), high);
        }
        UNROLLED
        for (ptrdiff_t j = 0; j + 1 < vectors; j++) {
            vector_store(out + offset + j * LANES, sums[i][j]);
        }
        ptrdiff_t last = vectors - 1;
        vector_store_first(out + offset + last * LANES, sums[i][last], part.last_lanes);
    }
}

// ---- Panels: each element on the left times a vector of outputs' weights ----

INLINE void sum_panels(const Block *block, const Tile *tile, const float **left, Sums sums,
                       int rows, int vectors, bool is_half) {
    ptrdiff_t weight_bytes = is_half ? sizeof(uint16_t) : sizeof(float);
    ptrdiff_t prefetch_step = CPU_PANEL * weight_bytes / tile->prefetch_shares;
    uintptr_t upcoming = tile->upcoming + tile->prefetch_share * prefetch_step * block->length;
    for (int tap_row = 0; tap_row < block->tap_rows; tap_row++) {
        for (int tap = 0; tap < block->tap_columns; tap++) {
            ptrdiff_t k = tap_row * block->left_tap_row_step + tap * block->left_tap_column_step;
            ptrdiff_t run_bytes = weight_bytes * (tap_row * block->right_tap_row_step +
                                                  tap * block->right_tap_column_step);
            const char *right = (const char *)block->right + run_bytes;
            uintptr_t prefetch = upcoming + run_bytes;
            for (ptrdiff_t end = k + block->length; k < end; k++) {
                Vector weights[4];
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    ptrdiff_t panel = j * LANES / CPU_PANEL * block->panel_step;
                    weights[j] = load_weights(right, panel + j * LANES % CPU_PANEL, is_half);
                }
                right += CPU_PANEL * weight_bytes;
                if (vectors > 1) { // a narrower tile has no load to spare
                    __builtin_prefetch((const void *)prefetch, 0, 2);
                    prefetch += prefetch_step;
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
}

INLINE void panel_tile(const Block *block, const Tile *tile, int rows, int vectors) {
    if (rows * vectors > ACCUMULATORS || vectors > TILE_VECTORS) {
        return; // never called, and so compiled to nothing
    }
    const float *left[TILE_ROWS];
    Sums sums;
    start_tile(block, tile, left, sums, rows, vectors);
    if (block->right_is_half) {
        sum_panels(block, tile, left, sums, rows, vectors, true);
    } else {
        sum_panels(block, tile, left, sums, rows, vectors, false);
    }
    finish_tile(block, tile, sums, rows, vectors);
}

// Rows and vectors. For each width, the shortest comes first.
#define TILE_SHAPES(X)                                                                             \
    X(1, 1)                                                                                        \
    X(4, 1)                                                                                        \
    X(8, 1)                                                                                        \
    X(1, 2)                                                                                        \
    X(4, 2) X(6, 2) X(8, 2) X(1, 3) X(4, 3) X(6, 3) X(8, 3) X(1, 4) X(2, 4) X(4, 4) X(5, 4) X(6, 4)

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

// The first tiles of a block take turns to prefetch the next block's weights, as slowly as their
// number allows, since weights often come from main memory.
static void multiply_tile_columns(const Block *block) {
    int vectors = (block->columns + LANES - 1) / LANES;
    int tallest = ACCUMULATORS / vectors < TILE_ROWS ? ACCUMULATORS / vectors : TILE_ROWS;
    int tile_count = (block->rows + tallest - 1) / tallest;
    int panels = (block->columns + CPU_PANEL - 1) / CPU_PANEL;
    ptrdiff_t panel_bytes = block->panel_step * (block->right_is_half ? 2 : 4);
    int share_bits = 0;
    while (1 << share_bits < MAX_PREFETCH_SHARES && panels << (share_bits + 1) <= tile_count) {
        share_bits++;
    }

    TileKernel tallest_kernel = panel_kernel(tallest, vectors);
    Tile tile = {.last_lanes = block->columns - (vectors - 1) * LANES,
                 .prefetch_shares = 1 << share_bits};
    for (int i = 0; i < tile_count; i++) {
        int remaining = block->rows - tile.row;
        // Two middling tiles are faster than a tall one and a very short one.
        bool splits_evenly = remaining > tallest && remaining < tallest + 4;
        tile.rows = splits_evenly ? (remaining + 1) / 2 : remaining < tallest ? remaining : tallest;
        int panel = i >> share_bits;
        bool prefetches = block->upcoming && panel < panels;
        tile.upcoming =
            prefetches ? (uintptr_t)block->upcoming + panel * panel_bytes : (uintptr_t)block->right;
        tile.prefetch_share = i & (tile.prefetch_shares - 1);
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

// ---- Depthwise: a vector of channels times a vector of their weights ----

INLINE void depthwise_tile(const Block *block, const Tile *tile, const float **left, bool is_full) {
    Sums sums;
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        sums[i][0] = vector_of(0);
    }
    ptrdiff_t panel = tile->column / CPU_PANEL * block->panel_step + tile->column % CPU_PANEL;
    for (int tap_row = 0; tap_row < block->tap_rows; tap_row++) {
        ptrdiff_t k = tap_row * block->left_tap_row_step + tile->column;
        ptrdiff_t index = tap_row * block->right_tap_row_step + panel;
        for (int tap = 0; tap < block->tap_columns; tap++) {
            Vector weights = load_weights(block->right, index, block->right_is_half);
            UNROLLED
            for (int i = 0; i < TILE_ROWS; i++) {
                Vector x = is_full ? vector_load(left[i] + k)
                                   : vector_load_first(left[i] + k, tile->last_lanes);
                sums[i][0] = vector_multiply_add(x, weights, sums[i][0]);
            }
            k += block->left_tap_column_step;
            index += CPU_PANEL;
        }
    }
    finish_tile(block, tile, sums, TILE_ROWS, 1);
}

static void multiply_depthwise(const Block *shared_block) {
    const Block block = *shared_block;
    for (int row = 0; row < block.rows; row += TILE_ROWS) {
        int rows = block.rows - row < TILE_ROWS ? block.rows - row : TILE_ROWS;
        Tile tile = {.row = row, .rows = rows, .last_lanes = LANES};
        const float *left[TILE_ROWS];
        UNROLLED
        for (int i = 0; i < TILE_ROWS; i++) {
            left[i] = block.left + block.left_rows[block_row(&tile, i)];
        }
        for (; tile.column + LANES <= block.columns; tile.column += LANES) {
            depthwise_tile(&block, &tile, left, true);
        }
        if (tile.column < block.columns) {
            tile.last_lanes = block.columns - tile.column;
            depthwise_tile(&block, &tile, left, false);
        }
    }
}

// ---- Rows: dot products, for outputs too few to fill a vector ----

INLINE Vector load_first_weights(const Block *block, ptrdiff_t index, int count) {
    if (!block->right_is_half) {
        return vector_load_first((const float *)block->right + index, count);
    }
    uint16_t halves[LANES] = {0};
    for (int i = 0; i < count; i++) {
        halves[i] = ((const uint16_t *)block->right)[index + i];
    }
    return vector_load_halves(halves);
}

INLINE void dot_step(const Block *block, const float **left, ptrdiff_t k, ptrdiff_t index,
                     Sums sums, int columns, int count) {
    Vector weights[DOT_COLUMNS];
    UNROLLED
    for (int j = 0; j < columns; j++) {
        ptrdiff_t at = index + j * block->panel_step;
        weights[j] = count == LANES ? load_weights(block->right, at, block->right_is_half)
                                    : load_first_weights(block, at, count);
    }
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
        Vector x =
            count == LANES ? vector_load(left[i] + k) : vector_load_first(left[i] + k, count);
        UNROLLED
        for (int j = 0; j < columns; j++) {
            sums[i][j] = vector_multiply_add(x, weights[j], sums[i][j]);
        }
    }
}

INLINE void finish_element(const Block *block, int row, int column, float sum) {
    ptrdiff_t offset = block->sum_rows[row] + column;
    sum += block->continues ? block->sums[offset] : 0;
    sum += block->bias ? block->bias[column] : 0;
    sum += block->residual ? block->residual[offset] : 0;
    sum = block->low > sum ? block->low : sum;
    block->sums[offset] = block->high < sum ? block->high : sum;
}

INLINE void dot_tile(const Block *block, const Tile *tile, int columns) {
    const float *left[TILE_ROWS];
    Sums sums;
    start_tile(block, tile, left, sums, DOT_ROWS, columns);
    for (int tap_row = 0; tap_row < block->tap_rows; tap_row++) {
        for (int tap = 0; tap < block->tap_columns; tap++) {
            ptrdiff_t k = tap_row * block->left_tap_row_step + tap * block->left_tap_column_step;
            ptrdiff_t index = tile->column * block->panel_step +
                              tap_row * block->right_tap_row_step +
                              tap * block->right_tap_column_step;
            int i = 0;
            for (; i + LANES <= block->length; i += LANES) {
                dot_step(block, left, k + i, index + i, sums, columns, LANES);
            }
            if (i < block->length) {
                dot_step(block, left, k + i, index + i, sums, columns, (block->length - i) % LANES);
            }
        }
    }
    float totals[DOT_ROWS][DOT_COLUMNS];
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < columns; j++) {
            totals[i][j] = vector_sum(sums[i][j]);
        }
    }
    for (int i = 0; i < tile->rows; i++) {
        for (int j = 0; j < columns; j++) {
            finish_element(block, tile->row + i, tile->column + j, totals[i][j]);
        }
    }
}

static void multiply_rows(const Block *shared_block) {
    const Block block = *shared_block;
    for (int row = 0; row < block.rows; row += DOT_ROWS) {
        Tile tile = {.row = row, .rows = block.rows - row < DOT_ROWS ? block.rows - row : DOT_ROWS};
        for (; tile.column < block.columns; tile.column += DOT_COLUMNS) {
            switch (block.columns - tile.column) {
            case 1:
                dot_tile(&block, &tile, 1);
                break;
            case 2:
                dot_tile(&block, &tile, 2);
                break;
            case 3:
                dot_tile(&block, &tile, 3);
                break;
            default:
                dot_tile(&block, &tile, DOT_COLUMNS);
                break;
            }
        }
    }
}

#endif
