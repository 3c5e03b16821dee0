// Products of weights in blocks and an input that has been rounded to 8 bits, for any number of
// rows. A group's codes stay in registers while the rows pass, so they are unpacked only once.
//
// The variant defines dot_nibbles: in each lane, the sum of the 32 products of the bytes of
// codes[i], which are below 16, and the signed bytes of quads[i]. That fits in 16 bits, which
// doubles the rate without a dot-product instruction. A code of 8 bits is two such halves.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_ROUNDED_CODES_H
#define THIMBLE_RUNTIME_CPU_SIMD_ROUNDED_CODES_H

#include "runtime/cpu/simd/gemv_panels.h"

typedef float PanelSums[CPU_MOST_ROUNDED_ROWS][CPU_PANEL];

INLINE Words nibbles_of(const uint32_t *words, ptrdiff_t word, bool are_high) {
    Words codes = words_load_first(words + word * CPU_PANEL, LANES);
    return (are_high ? codes >> 4 : codes) & 0x0f0f0f0f;
}

INLINE Vector plus_dot(Vector sum, Words dot, Vector scale, Vector zero,
                       const RoundedGroup *group) {
    Vector steps = vector_multiply_add(zero, vector_of(group->negated_sum), vector_from_words(dot));
    return vector_multiply_add(steps, scale * vector_of(group->scale), sum);
}

// A row is finished while the next is multiplied, or its waiting instructions would fill the queue.
INLINE void add_nibbles(const Words *codes, Vector scale, Vector zero, const RoundedGroup *groups,
                        int rows, float *sums) {
    Words dot = dot_nibbles(codes, groups->quads);
    for (int row = 1; row < rows; row++, groups++, sums += CPU_PANEL) {
        Words next = dot_nibbles(codes, groups[1].quads);
        vector_store(sums, plus_dot(vector_load(sums), dot, scale, zero, groups));
        dot = next;
    }
    vector_store(sums, plus_dot(vector_load(sums), dot, scale, zero, groups));
}

INLINE void sum_rounded_rows(const GemvBlock *block, const Codes *panel, int rows, PanelSums sums,
                             int bits) {
    const ptrdiff_t group_words = (ptrdiff_t)CPU_ROUNDED_GROUP * bits / CPU_WORD_BITS * CPU_PANEL;
    const RoundedGroup *groups = block->left;
    const uint32_t *words = panel->words;
    memset(sums, 0, (size_t)rows * sizeof sums[0]);
    BlockWalk walk = walk_blocks(panel, CPU_ROUNDED_GROUP);
    for (int k = 0; k < block->depth; k += CPU_ROUNDED_GROUP, next_group(&walk)) {
        prefetch_codes(panel, &walk, words, group_words);
        for (int lane = 0; lane < CPU_PANEL; lane += LANES) {
            Vector scale;
            Vector zero;
            load_parameters(panel, walk.block, lane, &scale, &zero);
            Words codes[CPU_GROUP_QUADS];
            UNROLLED
            for (int i = 0; i < CPU_GROUP_QUADS; i++) {
                codes[i] = bits == 4 ? nibbles_of(words + lane, i / 2, i % 2)
                                     : nibbles_of(words + lane, i, true);
            }
            if (bits == 4) {
                add_nibbles(codes, scale, zero, groups, rows, &sums[0][lane]);
                continue;
            }
            Vector sixteen = vector_of(16);
            add_nibbles(codes, scale * sixteen, zero / sixteen, groups, rows, &sums[0][lane]);
            UNROLLED
            for (int i = 0; i < CPU_GROUP_QUADS; i++) {
                codes[i] = nibbles_of(words + lane, i, false);
            }
            add_nibbles(codes, scale, vector_of(0), groups, rows, &sums[0][lane]);
        }
        words += group_words;
        groups += rows;
    }
}

// One row by 4 bits has the same sums, which stay in registers.
INLINE void sum_rounded_row(const GemvBlock *block, const Codes *panel, float *sums) {
    const ptrdiff_t group_words = (ptrdiff_t)CPU_GROUP_QUADS / 2 * CPU_PANEL;
    const RoundedGroup *group = block->left;
    const uint32_t *words = panel->words;
    Vector totals[PANEL_VECTORS];
    UNROLLED
    for (int j = 0; j < PANEL_VECTORS; j++) {
        totals[j] = vector_of(0);
    }
    BlockWalk walk = walk_blocks(panel, CPU_ROUNDED_GROUP);
    for (int k = 0; k < block->depth; k += CPU_ROUNDED_GROUP, next_group(&walk), group++) {
        prefetch_codes(panel, &walk, words, group_words);
        UNROLLED
        for (int j = 0; j < PANEL_VECTORS; j++) {
            Words codes[CPU_GROUP_QUADS];
            UNROLLED
            for (int i = 0; i < CPU_GROUP_QUADS; i++) {
                codes[i] = nibbles_of(words + (ptrdiff_t)j * LANES, i / 2, i % 2);
            }
            Words dot = dot_nibbles(codes, group->quads);
            Vector scale;
            Vector zero;
            load_parameters(panel, walk.block, j * LANES, &scale, &zero);
            totals[j] = plus_dot(totals[j], dot, scale, zero, group);
        }
        words += group_words;
    }
    UNROLLED
    for (ptrdiff_t j = 0; j < PANEL_VECTORS; j++) {
        vector_store(sums + j * LANES, totals[j]);
    }
}

static void multiply_rounded(const GemvBlock *block) {
    int rows = block->output.width;
    _Alignas(64) PanelSums sums;
    for (int column = 0; column < block->output.channels; column += CPU_PANEL) {
        Codes panel = codes_from(&block->codes, column);
        if (panel.bits == 8) {
            sum_rounded_rows(block, &panel, rows, sums, 8);
        } else if (rows == 1 && panel.has_half_scales && !panel.zeros) {
            Codes usual = panel; // as constants, these leave no choice in its loop
            usual.has_half_scales = true;
            usual.zeros = NULL;
            sum_rounded_row(block, &usual, sums[0]);
        } else if (rows == 1) {
            sum_rounded_row(block, &panel, sums[0]);
        } else {
            sum_rounded_rows(block, &panel, rows, sums, 4);
        }
        for (int row = 0; row < rows; row++) {
            finish_panel(&block->output, row, column, sums[row]);
        }
    }
}

#endif
