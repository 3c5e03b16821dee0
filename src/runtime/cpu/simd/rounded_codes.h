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

INLINE void add_dot(Vector dot, Vector scale, Vector zero, const RoundedGroup *group, float *sums) {
    Vector steps = vector_multiply_add(zero, vector_of(group->negated_sum), dot);
    vector_store(sums,
                 vector_multiply_add(steps, scale * vector_of(group->scale), vector_load(sums)));
}

// A row is finished while the next is multiplied, or its waiting instructions would fill the queue.
INLINE void add_nibbles(const Words *codes, Vector scale, Vector zero, const RoundedGroup *groups,
                        int rows, float *sums) {
    Words dot = dot_nibbles(codes, groups->quads);
    for (int row = 1; row < rows; row++, groups++, sums += CPU_PANEL) {
        Words next = dot_nibbles(codes, groups[1].quads);
        add_dot(vector_from_words(dot), scale, zero, groups, sums);
        dot = next;
    }
    add_dot(vector_from_words(dot), scale, zero, groups, sums);
}

INLINE void sum_rounded_rows(const GemvBlock *block, const Codes *panel, int rows, PanelSums sums,
                             int bits) {
    const ptrdiff_t group_words = CPU_ROUNDED_GROUP * bits / CPU_WORD_BITS * CPU_PANEL;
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

static void multiply_rounded(const GemvBlock *block) {
    int rows = block->output.width;
    _Alignas(64) PanelSums sums;
    for (int column = 0; column < block->output.channels; column += CPU_PANEL) {
        Codes panel = codes_from(&block->codes, column);
        if (panel.bits == 8) {
            sum_rounded_rows(block, &panel, rows, sums, 8);
        } else if (rows == 1) {
            sum_rounded_rows(block, &panel, 1, sums, 4);
        } else {
            sum_rounded_rows(block, &panel, rows, sums, 4);
        }
        for (int row = 0; row < rows; row++) {
            finish_panel(&block->output, row, column, sums[row]);
        }
    }
}

#endif
