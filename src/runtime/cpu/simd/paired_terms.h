// Winograd's inner product, for processors whose adders would otherwise idle beside their
// multipliers:
//
//     x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1
//
// The last two products belong to a row alone and to a column alone. Two of each four terms go this
// way, which keeps both kinds of unit busy. Sums of an input and a weight keep the digits of both
// only if they are of one size, so each row is first scaled by a power of two.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_PAIRED_TERMS_H
#define THIMBLE_RUNTIME_CPU_SIMD_PAIRED_TERMS_H

#include "runtime/cpu/simd/packed_tile.h"
#include "runtime/cpu/simd/panels.h"
#include "runtime/cpu/simd/words.h"

enum {
    PAIRED_VECTORS = 2,
    PAIRED_COLUMNS = PAIRED_VECTORS * LANES,
    PAIRED_ROWS = ACCUMULATORS / 3 // the operands of a pair take the other registers
};

// The power of two nearest to sqrt(wanted / squares). A float's bits are nearly its logarithm.
INLINE float balancing_factor(float wanted, float squares) {
    const uint32_t exponent = 0x7f800000;
    const uint32_t root_of_two = 0x3fc00000;
    uint32_t bits[2];
    memcpy(bits, (float[]){wanted, squares}, sizeof bits);
    bits[0] = (bits[0] / 2 - bits[1] / 2 + root_of_two) & exponent;
    float factor;
    memcpy(&factor, bits, sizeof factor);
    return factor;
}

// A row that is zero, extreme or not finite is copied as it is, and gets a factor of 0.
static void balance_rows(const ProductBlock *block, PackedRows *packed) {
    static const int32_t PARTNERS[] = {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14};
    static const float FIRSTS[] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0};
    const Words partners = words_load_first(PARTNERS, LANES);
    const int length = block->length;
    const int whole = length - length % (2 * LANES);
    const float wanted = packed->weight_size * packed->weight_size * (float)length;
    packed->step = length;
    for (int row = 0; row < block->rows; row++) {
        const float *from = block->left + block->left_rows[row] + block->runs->left;
        const float *next = block->left + block->left_rows[row + 2] + block->runs->left;
        Vector squares[2] = {vector_of(0), vector_of(0)};
        Vector pairs[2] = {vector_of(0), vector_of(0)};
        for (ptrdiff_t k = 0; k < whole;) {
            UNROLLED
            for (int i = 0; i < 2; i++, k += LANES) {
                __builtin_prefetch(next + k);
                Vector x = vector_load(from + k);
                squares[i] = vector_multiply_add(x, x, squares[i]);
                pairs[i] = vector_multiply_add(x, vector_permute(x, partners), pairs[i]);
            }
        }
        for (int k = whole; k < length; k += LANES) {
            Vector x = vector_load_first(from + k, lanes_of(length - k));
            squares[0] = vector_multiply_add(x, x, squares[0]);
            pairs[0] = vector_multiply_add(x, vector_permute(x, partners), pairs[0]);
        }
        float total = vector_sum(squares[0] + squares[1]);
        bool is_ordinary = total > 0x1p-80F && total < 0x1p80F;
        float factor = is_ordinary ? balancing_factor(wanted, total) : 1;
        packed->factors[row] = is_ordinary ? 1 / factor : 0;
        packed->offsets[row] =
            -vector_sum((pairs[0] + pairs[1]) * vector_load(FIRSTS)) * factor * factor;
        float *to = (float *)packed->data + row * packed->step;
        for (int k = 0; k < whole; k += LANES) {
            vector_store(to + k, vector_load(from + k) * factor);
        }
        for (int k = whole; k < length; k += LANES) {
            int lanes = lanes_of(length - k);
            vector_store_first(to + k, vector_load_first(from + k, lanes) * factor, lanes);
        }
    }
}

// Vector `j` of the weights of term `k`.
INLINE Vector paired_weights(const ProductBlock *block, const float *right, ptrdiff_t k, int j) {
    ptrdiff_t panel = j * LANES / CPU_PANEL * block->panel_step;
    return vector_load(right + panel + k * CPU_PANEL + j * LANES % CPU_PANEL);
}

static void sum_weight_pairs(const ProductBlock *block, Vector *totals) {
    const float *right = (const float *)block->right + block->runs->right;
    Vector sums[PAIRED_VECTORS] = {vector_of(0), vector_of(0)};
    Vector others[PAIRED_VECTORS] = {vector_of(0), vector_of(0)};
    for (int k = 0; k < block->length; k += CPU_PAIRED_GROUP) {
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            Vector sum = vector_multiply_add(paired_weights(block, right, k, j),
                                             paired_weights(block, right, k + 1, j), sums[j]);
            sums[j] = others[j]; // they take turns, since each waits for the one before
            others[j] = sum;
        }
    }
    for (int j = 0; j < PAIRED_VECTORS; j++) {
        totals[j] = sums[j] + others[j];
    }
}

// Left to itself, the compiler does many of the additions first, and runs out of registers.
INLINE Vector add_in_turn(Vector sum, Vector a, Vector b) {
    sum = vector_multiply_add(a, b, sum);
    __asm__ volatile("" : "+v"(sum));
    return sum;
}

INLINE void add_paired_group(const ProductBlock *block, const float *const *left, ptrdiff_t k,
                             const float *right, Sums sums) {
    Vector weights[2][PAIRED_VECTORS];
    UNROLLED
    for (int j = 0; j < 2 * PAIRED_VECTORS; j++) {
        weights[j / PAIRED_VECTORS][j % PAIRED_VECTORS] = vector_in_register(
            paired_weights(block, right, j / PAIRED_VECTORS, j % PAIRED_VECTORS));
    }
    UNROLLED
    for (int i = 0; i < PAIRED_ROWS; i++) {
        Vector first = vector_of(left[i][k]);
        Vector second = vector_of(left[i][k + 1]);
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            sums[i][j] = add_in_turn(sums[i][j], first + weights[1][j], second + weights[0][j]);
        }
    }
    UNROLLED
    for (int term = 2; term < CPU_PAIRED_GROUP; term++) {
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            weights[0][j] = paired_weights(block, right, term, j);
        }
        UNROLLED
        for (int i = 0; i < PAIRED_ROWS; i++) {
            Vector x = vector_of(left[i][k + term]);
            UNROLLED
            for (int j = 0; j < PAIRED_VECTORS; j++) {
                sums[i][j] = add_in_turn(sums[i][j], x, weights[0][j]);
            }
        }
    }
}

OUTLINE void paired_tile(const ProductBlock *block, const PackedRows *packed, const Tile *tile,
                         const Vector *weight_pairs) {
    prefetch_destination(block, tile, PAIRED_ROWS, PAIRED_VECTORS);
    const float *left[PAIRED_ROWS];
    int rows[PAIRED_ROWS];
    Sums raw;
    UNROLLED
    for (int i = 0; i < PAIRED_ROWS; i++) {
        rows[i] = tile->row + (i < tile->rows ? i : 0);
        left[i] = (const float *)packed->data + rows[i] * packed->step;
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            raw[i][j] = vector_of(packed->offsets[rows[i]]) - weight_pairs[j];
        }
    }
    const float *right = (const float *)block->right + block->runs->right;
    uintptr_t prefetch = tile->upcoming;
    bool is_last = tile->row + tile->rows == block->rows;
    const float *next_rows = is_last ? packed->data : left[0] + tile->rows * packed->step;
    ptrdiff_t k = 0;
    do {
        __builtin_prefetch((const void *)prefetch, 0, 2);
        prefetch += tile->prefetch_step;
        UNROLLED
        for (int i = 0; i < PAIRED_ROWS * CPU_PAIRED_GROUP; i += CPU_PANEL) {
            __builtin_prefetch(float_at(next_rows, k * PAIRED_ROWS + i));
        }
        add_paired_group(block, left, k, right, raw);
        right += (ptrdiff_t)CPU_PAIRED_GROUP * CPU_PANEL;
    } while ((k += CPU_PAIRED_GROUP) < block->length);

    UNROLLED
    for (int i = 0; i < PAIRED_ROWS; i++) {
        Vector factor = vector_of(packed->factors[rows[i]]);
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            raw[i][j] *= factor;
        }
    }
    finish_bare_tile(block, *tile, raw, PAIRED_ROWS, PAIRED_VECTORS);
}

// How many rows from `row` on were scaled, or else were not.
static int count_alike(const PackedRows *packed, int row, int most) {
    int count = 1;
    while (count < most && (packed->factors[row + count] == 0) == (packed->factors[row] == 0)) {
        count++;
    }
    return count;
}

static void multiply_unpaired(const ProductBlock *block, const PackedRows *packed,
                              const Tile *tile) {
    ptrdiff_t left_rows[PAIRED_ROWS + MAX_KERNEL_ROWS];
    for (int i = 0; i < (int)COUNT_OF(left_rows); i++) {
        left_rows[i] = (tile->row + (i < tile->rows ? i : 0)) * packed->step;
    }
    const Run run = {0, block->runs->right};
    ProductBlock plain = *block;
    plain.rows = tile->rows;
    plain.runs = &run;
    plain.runs_end = &run + 1;
    plain.left = packed->data;
    plain.left_rows = left_rows;
    plain.sum_rows += tile->row;
    multiply_panels(&plain);
}

static void multiply_paired_columns(const ProductBlock *block, const PackedRows *packed) {
    Vector weight_pairs[PAIRED_VECTORS];
    sum_weight_pairs(block, weight_pairs);
    // The tiles take turns to fetch the upcoming panels, as slowly as their number allows.
    const int panels = PAIRED_COLUMNS / CPU_PANEL;
    const int sharers = (block->rows - 1) / (PAIRED_ROWS * panels) + 1;
    const ptrdiff_t group_bytes = sizeof(float) * CPU_PAIRED_GROUP * CPU_PANEL;
    Tile tile = {.prefetch_step = (group_bytes + sharers - 1) / sharers};
    const ptrdiff_t share = tile.prefetch_step * block->length / CPU_PAIRED_GROUP;
    for (ptrdiff_t done = 0; tile.row < block->rows; tile.row += tile.rows, done++) {
        int remaining = block->rows - tile.row;
        tile.rows =
            count_alike(packed, tile.row, remaining < PAIRED_ROWS ? remaining : PAIRED_ROWS);
        if (packed->factors[tile.row] == 0) {
            multiply_unpaired(block, packed, &tile);
            continue;
        }
        const void *upcoming = block->upcoming ? block->upcoming : block->right;
        tile.upcoming = (uintptr_t)float_at(upcoming, done % panels * block->panel_step) +
                        done / panels * share;
        paired_tile(block, packed, &tile, weight_pairs);
    }
}

static void multiply_paired(const ProductBlock *whole, const PackedRows *packed) {
    for (int column = 0; column < whole->columns; column += PAIRED_COLUMNS) {
        ProductBlock block = columns_from(whole, column, sizeof(float));
        block.columns = block.columns < PAIRED_COLUMNS ? block.columns : PAIRED_COLUMNS;
        block.panel_step = block.columns > CPU_PANEL ? block.panel_step : 0; // there is no second
        multiply_paired_columns(&block, packed);
    }
}

static const Shortcut PAIRED_TERMS = {
    .row_multiple = PAIRED_ROWS, .pack = balance_rows, .multiply = multiply_paired};

#endif
