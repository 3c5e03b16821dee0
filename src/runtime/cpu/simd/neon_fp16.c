// Products in float16 for Arm's FP16 arithmetic. The other kernels are those of neon_dot.c.
//
// Its sums are float16 too, so they are added to floats after every few terms. Each row is scaled
// by a power of two, which keeps those sums in range whatever the input.
#include "runtime/cpu/kernels.h"

#if defined(__aarch64__) && defined(COMPILES_MATRIX_EXTENSIONS)
#include "runtime/cpu/simd/neon_vectors.h"

#include "runtime/cpu/simd/packed_tile.h"
#include "runtime/cpu/simd/tile_order.h"

#include <string.h>

enum {
    HALF_ROWS = 4,
    HALF_VECTORS = CPU_PANEL / (2 * LANES),
    HALF_TERMS = 16,
    // As exponents.
    LARGEST_INPUT = 15,
    LARGEST_PRODUCT = 11,
    LARGEST_FACTOR = 100
};

static float factor_for(float largest_input, float largest_weight) {
    int input = 0;
    int weight = 0;
    frexpf(isfinite(largest_input) ? largest_input : 1, &input);
    frexpf(largest_weight, &weight);
    int wanted =
        LARGEST_PRODUCT - weight < LARGEST_INPUT ? LARGEST_PRODUCT - weight : LARGEST_INPUT;
    return ldexpf(1, wanted - input < LARGEST_FACTOR ? wanted - input : LARGEST_FACTOR);
}

static void pack_halves(const ProductBlock *block, PackedRows *packed) {
    const int length = block->length;
    packed->step = length / 2;
    for (int row = 0; row < block->rows; row++) {
        const float *from = block->left + block->left_rows[row] + block->runs->left;
        Vector largest = vector_of(0);
        for (int k = 0; k < length; k += LANES) {
            largest = vmaxnmq_f32(largest, vector_abs(vector_load(from + k)));
        }
        float factor = factor_for(vmaxvq_f32(largest), packed->weight_size);
        packed->factors[row] = 1 / factor;
        uint16_t *to = element_at(packed->data, row * packed->step, sizeof(float));
        for (int k = 0; k < length; k += LANES) {
            float16x4_t halves = vcvt_f16_f32(vector_load(from + k) * factor);
            memcpy(to + k, &halves, sizeof halves); // it may overwrite the floats
        }
    }
}

INLINE void add_half_terms(const float16_t *const *left, const float16_t *right, ptrdiff_t first,
                           ptrdiff_t end, Sums totals) {
    float16x8_t sums[HALF_ROWS][HALF_VECTORS] = {0};
    for (ptrdiff_t k = first; k < end; k++) {
        UNROLLED
        for (ptrdiff_t j = 0; j < HALF_VECTORS; j++) {
            float16x8_t weights = vld1q_f16(right + k * CPU_PANEL + j * 2 * LANES);
            UNROLLED
            for (int i = 0; i < HALF_ROWS; i++) {
                sums[i][j] = vfmaq_n_f16(sums[i][j], weights, left[i][k]);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < HALF_ROWS; i++) {
        UNROLLED
        for (ptrdiff_t j = 0; j < HALF_VECTORS; j++) {
            totals[i][2 * j] += vcvt_f32_f16(vget_low_f16(sums[i][j]));
            totals[i][2 * j + 1] += vcvt_high_f32_f16(sums[i][j]);
        }
    }
}

OUTLINE void half_tile(const ProductBlock *block, const PackedRows *packed, Tile tile) {
    const float16_t *left[HALF_ROWS];
    int rows[HALF_ROWS];
    Sums totals;
    UNROLLED
    for (int i = 0; i < HALF_ROWS; i++) {
        rows[i] = tile.row + (i < tile.rows ? i : 0);
        left[i] = element_at(packed->data, rows[i] * packed->step, sizeof(float));
        UNROLLED
        for (int j = 0; j < 2 * HALF_VECTORS; j++) {
            totals[i][j] = vector_of(0);
        }
    }
    const float16_t *right = (const float16_t *)block->right + block->runs->right;
    for (int first = 0; first < block->length; first += HALF_TERMS) {
        // The first tiles take turns to fetch the upcoming weights, two terms at a time.
        int term = first + tile.row / HALF_ROWS * 2 % HALF_TERMS;
        __builtin_prefetch(element_at(block->upcoming, term, CPU_PANEL * sizeof *right), 0, 2);
        int end = first + HALF_TERMS < block->length ? first + HALF_TERMS : block->length;
        add_half_terms(left, right, first, end, totals);
    }
    UNROLLED
    for (int i = 0; i < HALF_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < 2 * HALF_VECTORS; j++) {
            totals[i][j] *= packed->factors[rows[i]];
        }
    }
    finish_bare_tile(block, tile, totals, HALF_ROWS, 2 * HALF_VECTORS);
}

static void multiply_halves(const ProductBlock *whole, const PackedRows *packed) {
    for (int column = 0; column < whole->columns; column += TILE_COLUMNS) {
        ProductBlock block = columns_from(whole, column, sizeof(float16_t));
        block.upcoming = block.upcoming ? block.upcoming : block.right;
        for (int row = 0; row < block.rows; row += HALF_ROWS) {
            int rows = block.rows - row < HALF_ROWS ? block.rows - row : HALF_ROWS;
            half_tile(&block, packed, (Tile){.row = row, .rows = rows});
        }
    }
}

const Shortcut NEON_HALVES = {
    .row_multiple = HALF_ROWS, .pack = pack_halves, .multiply = multiply_halves};
#endif
