// How the sums of a product of bytes start and end.
//
// A tile leaves its registers before it is finished, which costs no arithmetic, and lets one
// finishing loop serve every shape of tile.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_QUAD_SUMS_H
#define THIMBLE_RUNTIME_CPU_SIMD_QUAD_SUMS_H

#include "runtime/cpu/simd/tile_order.h"
#include "runtime/cpu/simd/words.h"

// sum((q - zero) * w) = sum((q - offset) * w) + (offset - zero) * sum(w)
INLINE void start_quad_sums(const ProductBlock *block, const ByteBlock *bytes, int column,
                            int offset, Words *start) {
    for (int first = 0; first < block->columns; first += LANES) {
        Words weight_sums =
            words_load_first(bytes->weight_sums + column + first, lanes_of(block->columns - first));
        start[first / LANES] = weight_sums * (block->continues ? 0 : offset - bytes->zero);
    }
}

static void join_partials(const ProductBlock *block, const ByteBlock *bytes, const Tile *tile,
                          WordTile sums) {
    for (int i = 0; i < tile->rows; i++) {
        int32_t *partials = bytes->partials + (tile->row + i) * bytes->partial_step + tile->column;
        for (int column = 0; column < block->columns; column += LANES) {
            int lanes = lanes_of(block->columns - column);
            if (block->continues) {
                sums[i][column / LANES] += words_load_first(partials + column, lanes);
            }
            if (!bytes->is_last) {
                words_store_first(partials + column, sums[i][column / LANES], lanes);
            }
        }
    }
}

// What CpuByteProduct's steps need, held where no store of bytes can seem to change it.
typedef struct Finish {
    Vector scales[MAX_KERNEL_VECTORS];
    Vector biases[MAX_KERNEL_VECTORS];
    Vector inner_factor;
    Vector inner_low;
    Vector inner_high;
    Vector inner_step;
    Words residual_zero;
    Vector residual_scale;
    Vector factor;
    Vector low;
    Vector high;
    Words output_zero;
    const float *residual;
    const uint8_t *byte_residual;
    float *output;
    uint8_t *byte_output;
} Finish;

// Which of the steps there are.
enum {
    ROUNDS = 1,
    ADDS_FLOATS = 2,
    ADDS_BYTES = 4,
    STORES_BYTES = 8
};

INLINE void finish_vector(const Finish *finish, unsigned steps, Words sum, int j, ptrdiff_t offset,
                          int lanes) {
    const Vector rounder = vector_of(0x1.8p23F); // adding it leaves no bits for a fraction
    Vector x = vector_from_words(sum) * finish->scales[j] + finish->biases[j];
    if (steps & ROUNDS) {
        x = vector_clamp(x * finish->inner_factor, finish->inner_low, finish->inner_high);
        x = (x + rounder - rounder) * finish->inner_step;
    }
    if (steps & ADDS_FLOATS) {
        x += vector_load_first(finish->residual + offset, lanes);
    }
    if (steps & ADDS_BYTES) {
        Words stored = words_load_bytes(finish->byte_residual + offset, lanes);
        x += vector_from_words(stored - finish->residual_zero) * finish->residual_scale;
    }
    x = vector_clamp(x * finish->factor, finish->low, finish->high);
    if (steps & STORES_BYTES) {
        words_store_bytes(finish->byte_output + offset, words_from_vector(x) + finish->output_zero,
                          lanes);
    } else {
        vector_store_first(finish->output + offset, x, lanes);
    }
}

INLINE void finish_rows(const ProductBlock *block, const Finish *shared_finish, const Tile *tile,
                        WordTile sums, unsigned steps, int columns) {
    const Finish finish = *shared_finish;
    const ptrdiff_t *offsets = block->sum_rows + tile->row;
    for (int i = 0, rows = tile->rows; i < rows; i++) {
        ptrdiff_t offset = offsets[i];
        UNROLLED
        for (int j = 0; j < TILE_VECTORS; j++) {
            int lanes = lanes_of(columns - j * LANES);
            if (lanes > 0) {
                finish_vector(&finish, steps, sums[i][j], j, offset + (ptrdiff_t)j * LANES, lanes);
            }
        }
    }
}

// Whole tiles of the commonest kinds have loops with no tests in them.
OUTLINE void finish_quad_tile(const ProductBlock *block, const Finish *finish, const Tile *tile,
                              WordTile sums, unsigned steps) {
    bool is_whole = block->columns == TILE_COLUMNS;
    if (is_whole && steps == STORES_BYTES) {
        finish_rows(block, finish, tile, sums, STORES_BYTES, TILE_COLUMNS);
    } else if (is_whole && steps == (ADDS_BYTES | STORES_BYTES)) {
        finish_rows(block, finish, tile, sums, ADDS_BYTES | STORES_BYTES, TILE_COLUMNS);
    } else if (is_whole && steps == (ROUNDS | ADDS_BYTES | STORES_BYTES)) {
        finish_rows(block, finish, tile, sums, ROUNDS | ADDS_BYTES | STORES_BYTES, TILE_COLUMNS);
    } else if (is_whole && steps == 0) {
        finish_rows(block, finish, tile, sums, 0, TILE_COLUMNS);
    } else {
        finish_rows(block, finish, tile, sums, steps, block->columns);
    }
}

static unsigned steps_of(const ProductBlock *block, const ByteBlock *bytes) {
    return (bytes->rounds ? ROUNDS : 0) | (block->residual ? ADDS_FLOATS : 0) |
           (bytes->residual ? ADDS_BYTES : 0) | (bytes->output ? STORES_BYTES : 0);
}

// `block` has the columns from `column` on, of those that `bytes` has.
static void prepare_finish(const ProductBlock *block, const ByteBlock *bytes, int column,
                           Finish *finish) {
    for (int j = 0; j < TILE_VECTORS; j++) {
        int first = j * LANES;
        int lanes = lanes_of(block->columns - first);
        bool has_scale = block->scale && lanes > 0;
        bool has_bias = block->bias && lanes > 0;
        finish->scales[j] =
            has_scale ? vector_load_first(block->scale + first, lanes) : vector_of(1);
        // Adding -0 changes nothing, not even the sign of a zero.
        finish->biases[j] =
            has_bias ? vector_load_first(block->bias + first, lanes) : vector_of(-0.0F);
    }
    finish->inner_factor = vector_of(bytes->inner_factor);
    finish->inner_low = vector_of(bytes->inner_low);
    finish->inner_high = vector_of(bytes->inner_high);
    finish->inner_step = vector_of(bytes->inner_step);
    finish->residual_zero = words_of(bytes->residual_zero);
    finish->residual_scale = vector_of(bytes->residual_scale);
    finish->factor = vector_of(bytes->factor);
    finish->low = vector_of(block->low);
    finish->high = vector_of(block->high);
    finish->output_zero = words_of(bytes->output_zero);
    finish->residual = block->residual;
    finish->byte_residual = bytes->residual ? bytes->residual + column : NULL;
    finish->output = block->sums;
    finish->byte_output = bytes->output ? bytes->output + column : NULL;
}

// A short sum over a large tensor would otherwise end by waiting for memory.
INLINE void prefetch_finish(const ProductBlock *block, const Finish *finish, const Tile *tile) {
    for (int i = 0; i < tile->rows; i++) {
        ptrdiff_t offset = block->sum_rows[tile->row + i];
        if (finish->byte_residual) {
            __builtin_prefetch(finish->byte_residual + offset);
        }
        if (finish->byte_output) {
            __builtin_prefetch(finish->byte_output + offset, 1);
            continue;
        }
        for (int column = 0; column < block->columns; column += CPU_PANEL) {
            __builtin_prefetch(finish->output + offset + column, 1);
            if (finish->residual) {
                __builtin_prefetch(finish->residual + offset + column);
            }
        }
    }
}

INLINE void end_quad_tile(const ProductBlock *block, const ByteBlock *bytes, const Finish *finish,
                          const Tile *tile, WordTile sums) {
    if (block->continues || !bytes->is_last) {
        join_partials(block, bytes, tile, sums);
    }
    if (bytes->is_last) {
        finish_quad_tile(block, finish, tile, sums, steps_of(block, bytes));
    }
}

#endif
