// Products of floats and weights that are quantised in blocks.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_CODES_H
#define THIMBLE_RUNTIME_CPU_SIMD_CODES_H

#include "runtime/cpu/simd/gemv_panels.h"

INLINE Vector code_in(Words words, int index, int bits) {
    return vector_from_words((words >> index * bits) & ((1 << bits) - 1));
}

INLINE void unpack_vector(const Codes *codes, int column, int64_t first, int count, float *to,
                          int bits) {
    const int in_word = CPU_WORD_BITS / bits;
    Codes panel = codes_from(codes, column - column % CPU_PANEL);
    int lane = column % CPU_PANEL;
    for (int64_t k = first; k < first + count;) {
        Vector scale;
        Vector zero;
        load_parameters(&panel, k / codes->block, lane, &scale, &zero);
        int64_t end = (k / codes->block + 1) * codes->block;
        for (end = end < first + count ? end : first + count; k < end; k += in_word) {
            Words words = words_load_first(panel.words + k / in_word * CPU_PANEL + lane, LANES);
            UNROLLED
            for (int i = 0; i < in_word; i++) {
                vector_store(to + (k - first + i) * CPU_PANEL,
                             (code_in(words, i, bits) - zero) * scale);
            }
        }
    }
}

static void unpack_codes(const Codes *codes, int64_t first_input, int inputs, int columns,
                         float *panels) {
    for (int column = 0; column < columns; column += LANES) {
        float *to = panels + (ptrdiff_t)(column - column % CPU_PANEL) * inputs + column % CPU_PANEL;
        if (codes->bits == 4) {
            unpack_vector(codes, column, first_input, inputs, to, 4);
        } else {
            unpack_vector(codes, column, first_input, inputs, to, 8);
        }
    }
}

// ---- One row at a time ----
//
// A code is masked where it lies in its half of a word, which saves a shift. The input that it
// meets has been divided by as much.

enum {
    HALF_WORD_BITS = CPU_WORD_BITS / 2
};

static void prepare_floats(const float *from, int count, int bits, void *groups, ptrdiff_t step) {
    float factors[CPU_FLOAT_GROUP];
    for (int k = 0; k < CPU_FLOAT_GROUP; k++) {
        factors[k] = 1 / (float)(1 << k * bits % HALF_WORD_BITS);
    }
    FloatGroup *group = groups;
    for (int first = 0; first < count; first += CPU_FLOAT_GROUP, group += step) {
        Vector sum = vector_of(0);
        UNROLLED
        for (int k = 0; k < CPU_FLOAT_GROUP; k += LANES) {
            Vector x = load_or_zeros(from, first + k, count);
            vector_store(group->values + k, x * vector_load(factors + k));
            sum += x;
        }
        group->negated_sum = -vector_sum(sum);
    }
}

INLINE Vector multiply_group(const uint32_t *words, const FloatGroup *group, Vector zero,
                             int bits) {
    const int in_half = HALF_WORD_BITS / bits;
    Vector sums[2] = {zero * vector_of(group->negated_sum), vector_of(0)};
    UNROLLED
    for (ptrdiff_t half = 0; half < CPU_FLOAT_GROUP / in_half; half++) {
        Words codes = words_load_first(words + half / 2 * CPU_PANEL, LANES);
        codes = half % 2 ? codes >> HALF_WORD_BITS : codes;
        UNROLLED
        for (int i = 0; i < in_half; i++) {
            Vector code = vector_from_words(codes & (((1 << bits) - 1) << i * bits));
            sums[i % 2] = vector_multiply_add(code, vector_of(group->values[half * in_half + i]),
                                              sums[i % 2]);
        }
    }
    return sums[0] + sums[1];
}

INLINE void sum_float_row(const GemvBlock *block, const Codes *panel, int row, float *sums,
                          int bits) {
    const ptrdiff_t group_words = (ptrdiff_t)CPU_FLOAT_GROUP * bits / CPU_WORD_BITS * CPU_PANEL;
    const FloatGroup *group = (const FloatGroup *)block->left + row;
    const uint32_t *words = panel->words;
    Vector totals[PANEL_VECTORS];
    UNROLLED
    for (int j = 0; j < PANEL_VECTORS; j++) {
        totals[j] = vector_of(0);
    }
    BlockWalk walk = walk_blocks(panel, CPU_FLOAT_GROUP);
    for (int k = 0; k < block->depth; k += CPU_FLOAT_GROUP, next_group(&walk)) {
        prefetch_codes(panel, &walk, words, group_words);
        UNROLLED
        for (int j = 0; j < PANEL_VECTORS; j++) {
            Vector scale;
            Vector zero;
            load_parameters(panel, walk.block, j * LANES, &scale, &zero);
            Vector sum = multiply_group(words + (ptrdiff_t)j * LANES, group, zero, bits);
            totals[j] = vector_multiply_add(sum, scale, totals[j]);
        }
        words += group_words;
        group += block->output.width;
    }
    UNROLLED
    for (ptrdiff_t j = 0; j < PANEL_VECTORS; j++) {
        vector_store(sums + j * LANES, totals[j]);
    }
}

static void multiply_codes(const GemvBlock *block) {
    for (int column = 0; column < block->output.channels; column += CPU_PANEL) {
        Codes panel = codes_from(&block->codes, column);
        for (int row = 0; row < block->output.width; row++) {
            float sums[CPU_PANEL];
            if (panel.bits == 4) {
                sum_float_row(block, &panel, row, sums, 4);
            } else {
                sum_float_row(block, &panel, row, sums, 8);
            }
            finish_panel(&block->output, row, column, sums);
        }
    }
}

// ---- Rounding the input for rounded_codes.h ----

enum {
    GROUP_VECTORS = CPU_ROUNDED_GROUP / LANES
};

// In every lane. It may pass over a NaN.
INLINE Vector largest_magnitude(const Vector *values) {
    static const int32_t NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Vector largest = vector_abs(values[0]);
    UNROLLED
    for (int i = 1; i < GROUP_VECTORS; i++) {
        largest = vector_at_least(largest, vector_abs(values[i]));
    }
    UNROLLED
    for (int step = 1; step < LANES; step *= 2) {
        Words partners = words_load_first(NUMBERS, LANES) ^ step;
        largest = vector_at_least(largest, vector_permute(largest, partners));
    }
    return largest;
}

// Of each eight bytes, the even ones go first: those meet the low halves of a word's bytes.
INLINE Vector part_lanes(Vector x) {
    static const int32_t ORDER[] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    return vector_permute(x, words_load_first(ORDER, LANES));
}

// The same, where a vector has fewer than eight lanes.
INLINE void part_bytes(int32_t *quads) {
    uint64_t eights[CPU_ROUNDED_GROUP / 8];
    memcpy(eights, quads, sizeof eights);
    VECTORIZED
    for (int i = 0; i < CPU_ROUNDED_GROUP / 8; i++) {
        uint64_t changes = (eights[i] ^ eights[i] >> 8) & UINT64_C(0x0000ff000000ff00);
        uint64_t pairs = eights[i] ^ changes ^ changes << 8;
        changes = (pairs ^ pairs >> 16) & UINT64_C(0x00000000ffff0000);
        eights[i] = pairs ^ changes ^ changes << 16;
    }
    memcpy(quads, eights, sizeof eights);
}

static void prepare_rounded(const float *from, int count, int bits, void *groups, ptrdiff_t step) {
    const float least = 0x1p-120F; // below it the factor would overflow
    RoundedGroup *group = groups;
    for (int first = 0; first < count; first += CPU_ROUNDED_GROUP, group += step) {
        Vector values[GROUP_VECTORS];
        UNROLLED
        for (int i = 0; i < GROUP_VECTORS; i++) {
            values[i] = load_or_zeros(from, first + i * LANES, count);
        }
        Vector largest = vector_at_least(largest_magnitude(values), vector_of(least));
        Vector factor = vector_of(INT8_MAX) / largest;
        Vector sum = vector_of(0); // it passes on what is not finite
        UNROLLED
        for (ptrdiff_t i = 0; i < GROUP_VECTORS; i++) {
            Vector steps = vector_round(values[i] * factor);
            sum += steps;
            steps = bits == 4 && LANES >= 8 ? part_lanes(steps) : steps;
            words_store_bytes((uint8_t *)group->quads + i * LANES, words_from_vector(steps), LANES);
        }
        if (bits == 4 && LANES < 8) {
            part_bytes(group->quads);
        }
        memcpy(&group->scale, &largest, sizeof(float));
        group->scale /= INT8_MAX;
        group->negated_sum = -vector_sum(sum);
    }
}

#endif
