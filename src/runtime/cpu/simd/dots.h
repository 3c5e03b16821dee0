// Dot products, for outputs too few to fill a vector: the vectors run along the sum instead.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_DOTS_H
#define THIMBLE_RUNTIME_CPU_SIMD_DOTS_H

#include "runtime/cpu/simd/tile.h"

enum {
    DOT_ROWS = ACCUMULATORS / 4,
    DOT_COLUMNS = 4
};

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
    Vector weights[DOT_COLUMNS];
    UNROLLED
    for (int j = 0; j < columns; j++) {
        ptrdiff_t at = index + j * block->panel_step;
        weights[j] = count == LANES ? load_weights(block->right, at, type)
                                    : load_first_weights(block->right, at, type, count);
    }
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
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
    const float *left[DOT_ROWS];
    find_left_rows(block, tile, left, DOT_ROWS);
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
    Sums sums;
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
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

static void multiply_rows(const ProductBlock *block) {
    for (int row = 0; row < block->rows; row += DOT_ROWS) {
        int remaining = block->rows - row;
        Tile tile = {.row = row, .rows = remaining < DOT_ROWS ? remaining : DOT_ROWS};
        for (; tile.column < block->columns; tile.column += DOT_COLUMNS) {
            switch (block->columns - tile.column) {
            case 1:
                dot_tile(block, &tile, 1);
                break;
            case 2:
                dot_tile(block, &tile, 2);
                break;
            case 3:
                dot_tile(block, &tile, 3);
                break;
            default:
                dot_tile(block, &tile, DOT_COLUMNS);
                break;
            }
        }
    }
}

#endif
