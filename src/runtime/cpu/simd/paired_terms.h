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

// Packed rows lie as [tile][group][row], so that the kernel reads one stream.
typedef float TermGroup __attribute__((vector_size(CPU_PAIRED_GROUP * sizeof(float))));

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

// A row that is zero, extreme or not finite is left out.
static void balance_rows(const ProductBlock *block, PackedRows *packed) {
    static const int32_t PARTNERS[] = {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14};
    static const float FIRSTS[] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0};
    const Words partners = words_load_first(PARTNERS, LANES);
    const int length = block->length;
    const int whole = length - length % (2 * LANES);
    const float wanted = packed->weight_size * packed->weight_size * (float)length;
    packed->count = 0;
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
        if (!(total > 0x1p-80F && total < 0x1p80F)) {
            continue;
        }
        int place = packed->count++;
        float factor = balancing_factor(wanted, total);
        packed->rows[place] = (uint16_t)row;
        packed->factors[place] = 1 / factor;
        packed->offsets[place] =
            -vector_sum((pairs[0] + pairs[1]) * vector_load(FIRSTS)) * factor * factor;
        TermGroup *to = (TermGroup *)packed->data + place % PAIRED_ROWS +
                        (ptrdiff_t)(place - place % PAIRED_ROWS) * (length / CPU_PAIRED_GROUP);
        for (int k = 0; k < length; k += CPU_PAIRED_GROUP, to += PAIRED_ROWS) {
            TermGroup group;
            memcpy(&group, from + k, sizeof group);
            *to = group * factor;
        }
    }
    memset(packed->factors + packed->count, 0, sizeof(float) * PAIRED_ROWS);
    memset(packed->offsets + packed->count, 0, sizeof(float) * PAIRED_ROWS);
}

// Vector `j` of the weights of term `k`.
INLINE Vector paired_weights(const ProductBlock *block, const float *right, ptrdiff_t k, int j) {
    ptrdiff_t panel = j * LANES / CPU_PANEL * block->panel_step;
    return vector_load(right + panel + k * CPU_PANEL + j * LANES % CPU_PANEL);
}

INLINE void sum_weight_pairs(const ProductBlock *block, Vector *totals) {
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
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE void add_paired_group(const ProductBlock *block, const TermGroup *left, const float *right,
                             Sums sums) {
    Vector weights[2][PAIRED_VECTORS];
    UNROLLED
    for (int j = 0; j < 2 * PAIRED_VECTORS; j++) {
        weights[j / PAIRED_VECTORS][j % PAIRED_VECTORS] = vector_in_register(
            paired_weights(block, right, j / PAIRED_VECTORS, j % PAIRED_VECTORS));
    }
    UNROLLED
    for (int i = 0; i < PAIRED_ROWS; i++) {
        Vector first = vector_of(left[i][0]);
        Vector second = vector_of(left[i][1]);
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
            Vector x = vector_of(left[i][term]);
            UNROLLED
            for (int j = 0; j < PAIRED_VECTORS; j++) {
                sums[i][j] = add_in_turn(sums[i][j], x, weights[0][j]);
            }
        }
    }
}

// A short tile multiplies whatever follows its rows too, and stores none of that.
INLINE void paired_tile(const ProductBlock *block, const PackedRows *packed, Tile tile,
                        const Vector *weight_pairs) {
    prefetch_destination(block, &tile, PAIRED_ROWS, PAIRED_VECTORS);
    Sums raw;
    UNROLLED
    for (int i = 0; i < PAIRED_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            raw[i][j] = vector_of(packed->offsets[tile.row + i]) - weight_pairs[j];
        }
    }
    const ptrdiff_t groups = block->length / CPU_PAIRED_GROUP;
    const TermGroup *left = (const TermGroup *)packed->data + tile.row * groups;
    const TermGroup *end = left + PAIRED_ROWS * groups;
    const float *right = (const float *)block->right + block->runs->right;
    do {
        __builtin_prefetch((const void *)tile.upcoming, 0, 2);
        tile.upcoming += tile.prefetch_step;
        add_paired_group(block, left, right, raw);
        right += (ptrdiff_t)CPU_PAIRED_GROUP * CPU_PANEL;
    } while ((left += PAIRED_ROWS) < end);

    UNROLLED
    for (int i = 0; i < PAIRED_ROWS; i++) {
        Vector factor = vector_of(packed->factors[tile.row + i]);
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            raw[i][j] *= factor;
        }
    }
    finish_bare_tile(block, tile, raw, PAIRED_ROWS, PAIRED_VECTORS);
}

OUTLINE void paired_tiles(const ProductBlock *shared_block, const PackedRows *packed) {
    const ProductBlock block = *shared_block; // where no store can seem to change it
    Vector weight_pairs[PAIRED_VECTORS];
    sum_weight_pairs(&block, weight_pairs);
    // The tiles take turns to fetch the upcoming panels, as slowly as their number allows.
    const int panels = PAIRED_COLUMNS / CPU_PANEL;
    const int sharers = (block.rows - 1) / (PAIRED_ROWS * panels) + 1;
    const int group_bytes = sizeof(float) * CPU_PAIRED_GROUP * CPU_PANEL;
    const void *upcoming = block.upcoming ? block.upcoming : block.right;
    Tile tile = {.prefetch_step = (group_bytes + sharers - 1) / sharers};
    const ptrdiff_t share = tile.prefetch_step * block.length / CPU_PAIRED_GROUP;
    for (ptrdiff_t done = 0; tile.row < block.rows; tile.row += PAIRED_ROWS, done++) {
        tile.rows = block.rows - tile.row;
        tile.upcoming =
            (uintptr_t)float_at(upcoming, done % panels * block.panel_step) + done / panels * share;
        paired_tile(&block, packed, tile, weight_pairs);
    }
}

static void multiply_paired(const ProductBlock *whole, const PackedRows *packed) {
    for (int column = 0; column < whole->columns; column += PAIRED_COLUMNS) {
        ProductBlock block = columns_from(whole, column, sizeof(float));
        block.columns = block.columns < PAIRED_COLUMNS ? block.columns : PAIRED_COLUMNS;
        block.panel_step = block.columns > CPU_PANEL ? block.panel_step : 0; // there is no second
        paired_tiles(&block, packed);
    }
}

// The block of the rows that were packed, or else of the others. Its tables are made in `tables`.
static ProductBlock select_rows(const ProductBlock *whole, const PackedRows *packed,
                                bool takes_packed,
                                ptrdiff_t tables[2][MAX_TILE_POSITIONS + MAX_KERNEL_ROWS]) {
    ProductBlock block = *whole;
    block.rows = 0;
    block.left_rows = tables[0];
    block.sum_rows = tables[1];
    for (int row = 0, place = 0; row < whole->rows; row++) {
        bool is_packed = place < packed->count && packed->rows[place] == row;
        place += is_packed;
        if (is_packed == takes_packed) {
            tables[0][block.rows] = whole->left_rows[row];
            tables[1][block.rows++] = whole->sum_rows[row];
        }
    }
    for (int i = block.rows; block.rows > 0 && i < block.rows + MAX_KERNEL_ROWS; i++) {
        tables[0][i] = tables[0][i - 1];
        tables[1][i] = tables[1][i - 1];
    }
    return block;
}

static void multiply_balanced(const ProductBlock *whole, const PackedRows *packed) {
    if (packed->count == whole->rows) {
        multiply_paired(whole, packed);
        return;
    }
    ptrdiff_t tables[2][MAX_TILE_POSITIONS + MAX_KERNEL_ROWS];
    ProductBlock block = select_rows(whole, packed, false, tables);
    multiply_panels(&block);
    block = select_rows(whole, packed, true, tables);
    if (block.rows > 0) {
        multiply_paired(&block, packed);
    }
}

static const Shortcut PAIRED_TERMS = {
    .row_multiple = PAIRED_ROWS, .pack = balance_rows, .multiply = multiply_balanced};

#endif
