// Dot products, for outputs too few to fill a vector: the vectors run along the sum instead.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_DOTS_H
#define THIMBLE_RUNTIME_CPU_SIMD_DOTS_H

#include "runtime/cpu/simd/tile_order.h"

enum {
    DOT_COLUMNS = 4
};

INLINE int dot_rows(int columns) {
    return tallest_tile(ACCUMULATORS, columns);
}

INLINE Vector load_first_weights(const void *weights, ptrdiff_t index, thimble_type type,
                                 int count) {
    if (type == THIMBLE_FLOAT32) {
        return vector_load_first((const float *)weights + index, count);
    }
    if (type == THIMBLE_INT8) {
        Words bytes = words_load_bytes((const uint8_t *)weights + index, count);
        return vector_from_words((bytes ^ -INT8_MIN) + INT8_MIN);
    }
    uint16_t halves[LANES] = {0};
    for (int i = 0; i < count; i++) {
        halves[i] = ((const uint16_t *)weights)[index + i];
    }
    return vector_load_halves(halves);
}

INLINE void dot_step(const ProductBlock *block, const float **left, ptrdiff_t k, ptrdiff_t index,
                     Sums sums, int columns, thimble_type type, int count) {
    const int rows = dot_rows(columns);
    Vector weights[DOT_COLUMNS];
    UNROLLED
    for (int j = 0; j < columns; j++) {
        ptrdiff_t at = index + j * block->panel_step;
        weights[j] = count == LANES ? load_weights(block->right, at, type)
                                    : load_first_weights(block->right, at, type, count);
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        Vector x =
            count == LANES ? vector_load(left[i] + k) : vector_load_first(left[i] + k, count);
        x = columns > 1 ? vector_in_register(x) : x;
        UNROLLED
        for (int j = 0; j < columns; j++) {
            sums[i][j] = vector_multiply_add(x, weights[j], sums[i][j]);
        }
    }
}

INLINE void sum_dots(const ProductBlock *block, const Tile *tile, Sums sums, int columns,
                     thimble_type type) {
    const float *left[MAX_KERNEL_ROWS];
    find_left_rows(block, tile, left, dot_rows(columns));
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        ptrdiff_t k = run->left;
        ptrdiff_t index = run->right + tile->column * block->panel_step;
        for (int count = block->length / LANES; count > 0; count--) {
            dot_step(block, left, k, index, sums, columns, type, LANES);
            k += LANES;
            index += LANES;
        }
        if (block->length % LANES) {
            dot_step(block, left, k, index, sums, columns, type, block->length % LANES);
        }
    }
}

INLINE void finish_element(const ProductBlock *block, int row, int column, float sum) {
    ptrdiff_t offset = block->sum_rows[row] + column;
    sum += block->continues ? block->sums[offset] : 0;
    sum *= block->scale ? block->scale[column] : 1;
    sum += block->bias ? block->bias[column] : 0;
    sum += block->residual ? block->residual[offset] : 0;
    if (block->clamps) {
        sum = block->low > sum ? block->low : sum;
        sum = block->high < sum ? block->high : sum;
    }
    block->sums[offset] = sum;
}

INLINE void dot_tile(const ProductBlock *block, const Tile *tile, int columns) {
    const int rows = dot_rows(columns);
    Sums sums;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < columns; j++) {
            sums[i][j] = vector_of(0);
        }
    }
    if (block->right_type == THIMBLE_INT8) {
        sum_dots(block, tile, sums, columns, THIMBLE_INT8);
    } else if (block->right_type == THIMBLE_FLOAT16) {
        sum_dots(block, tile, sums, columns, THIMBLE_FLOAT16);
    } else {
        sum_dots(block, tile, sums, columns, THIMBLE_FLOAT32);
    }
    float totals[MAX_KERNEL_ROWS][DOT_COLUMNS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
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

INLINE void dot_tiles(const ProductBlock *shared_block, int column, int columns) {
    const ProductBlock block = *shared_block;
    const int rows = dot_rows(columns);
    for (int row = 0; row < block.rows; row += rows) {
        Tile tile = {row, block.rows - row < rows ? block.rows - row : rows, column};
        dot_tile(&block, &tile, columns);
    }
}

static void multiply_rows(const ProductBlock *block) {
    for (int column = 0; column < block->columns; column += DOT_COLUMNS) {
        int remaining = block->columns - column;
        UNROLLED
        for (int columns = 1; columns <= DOT_COLUMNS; columns++) {
            if (columns == (remaining < DOT_COLUMNS ? remaining : DOT_COLUMNS)) {
                dot_tiles(block, column, columns);
            }
        }
    }
}

#endif
