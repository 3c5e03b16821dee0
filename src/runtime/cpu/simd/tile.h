// What the kernels of a Block share: a tile of sums in registers, and how it starts and ends.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_TILE_H
#define THIMBLE_RUNTIME_CPU_SIMD_TILE_H

#include "runtime/cpu/simd/functions.h"

// Part of a block. A kernel that is taller than `rows` computes the next rows too, or the tables'
// padding, and stores none of them.
typedef struct Tile {
    int row;
    int rows;
    int column;
    int last_lanes;          // of its last vector
    uintptr_t upcoming;      // what to prefetch alongside the block's first weights
    ptrdiff_t prefetch_step; // in bytes, for each row of weights
} Tile;

typedef Vector Sums[MAX_KERNEL_ROWS][MAX_KERNEL_VECTORS];

INLINE ptrdiff_t weight_size(thimble_type type) {
    if (type == THIMBLE_INT8) {
        return sizeof(int8_t);
    }
    return type == THIMBLE_FLOAT16 ? sizeof(uint16_t) : sizeof(float);
}

INLINE Vector load_weights(const void *weights, ptrdiff_t index, thimble_type type) {
    if (type == THIMBLE_INT8) {
        return vector_from_words(words_load_signed_bytes((const int8_t *)weights + index));
    }
    return type == THIMBLE_FLOAT16 ? vector_load_halves((const uint16_t *)weights + index)
                                   : vector_load((const float *)weights + index);
}

INLINE Vector load_in_row(const float *row, ptrdiff_t j, int vectors, int last_lanes) {
    return j + 1 < vectors ? vector_load(row + j * LANES)
                           : vector_load_some(row + j * LANES, last_lanes);
}

INLINE void find_left_rows(const ProductBlock *block, const Tile *tile, const float **left,
                           int rows) {
    const ptrdiff_t *offsets = block->left_rows + tile->row;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        left[i] = block->left + offsets[i];
    }
}

INLINE void start_tile(const ProductBlock *block, const Tile *tile, Sums sums, int rows,
                       int vectors) {
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        Vector bias = block->bias && !block->scale
                          ? load_in_row(block->bias + tile->column, j, vectors, tile->last_lanes)
                          : vector_of(0);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            sums[i][j] = bias;
        }
    }
}

// A short sum over a large tensor would otherwise end by waiting for main memory.
INLINE void prefetch_destination(const ProductBlock *block, const Tile *tile, int rows,
                                 int vectors) {
    const ptrdiff_t *offsets = block->sum_rows + tile->row;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int column = 0; column < vectors * LANES; column += CPU_PANEL) {
            __builtin_prefetch(block->sums + offsets[i] + column, 1);
            if (block->residual) {
                __builtin_prefetch(block->residual + offsets[i] + column);
            }
        }
    }
}

INLINE void add_to_tile(const float *from, const ptrdiff_t *offsets, int last_lanes, Sums sums,
                        int rows, int vectors) {
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] += load_in_row(from + offsets[i], j, vectors, last_lanes);
        }
    }
}

INLINE void scale_tile(const ProductBlock *block, const Tile *tile, Sums sums, int rows,
                       int vectors) {
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        Vector scale = load_in_row(block->scale + tile->column, j, vectors, tile->last_lanes);
        Vector bias = block->bias
                          ? load_in_row(block->bias + tile->column, j, vectors, tile->last_lanes)
                          : vector_of(-0.0F);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            sums[i][j] = sums[i][j] * scale + bias;
        }
    }
}

INLINE void finish_tile(const ProductBlock *block, const Tile *tile, Sums sums, int rows,
                        int vectors) {
    const ptrdiff_t *offsets = block->sum_rows + tile->row;
    float *out = block->sums + tile->column;
    int last_lanes = tile->last_lanes;
    int stored_rows = tile->rows;
    if (block->continues) {
        add_to_tile(out, offsets, last_lanes, sums, rows, vectors);
    }
    if (block->scale) {
        scale_tile(block, tile, sums, rows, vectors);
    }
    if (block->residual) {
        add_to_tile(block->residual + tile->column, offsets, last_lanes, sums, rows, vectors);
    }
    if (block->clamps && block->high == INFINITY) {
        UNROLLED
        for (int i = 0; i < rows; i++) {
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                sums[i][j] = vector_at_least(sums[i][j], vector_of(block->low));
            }
        }
    } else if (block->clamps) {
        Vector low = vector_of(block->low);
        Vector high = vector_of(block->high);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                sums[i][j] = vector_clamp(sums[i][j], low, high);
            }
        }
    }
    ptrdiff_t last = vectors - 1;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        if (i == stored_rows) {
            break;
        }
        float *row = out + offsets[i];
        UNROLLED
        for (ptrdiff_t j = 0; j < last; j++) {
            vector_store(row + j * LANES, sums[i][j]);
        }
        vector_store_first(row + last * LANES, sums[i][last], last_lanes);
    }
}

#endif
