// Products whose operands are rounded to bfloat16. A word holds two terms, and the sums are floats.
//
// The variant defines BFLOAT_VECTORS, the width of a tile, and words_round_bfloats, which gives all
// the lanes of one vector and then of another.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_BFLOAT_PAIRS_H
#define THIMBLE_RUNTIME_CPU_SIMD_BFLOAT_PAIRS_H

#include "runtime/cpu/simd/packed_tile.h"
#include "runtime/cpu/simd/tile_order.h"
#include "runtime/cpu/simd/words.h"

enum {
    BFLOAT_COLUMNS = BFLOAT_VECTORS * LANES
};

// The runs of a row lie one after another, each in whole words. Zeros fill the last line.
INLINE int packed_words(const ProductBlock *block) {
    int words = (int)(block->runs_end - block->runs) * ((block->length + 1) / 2);
    return (words + CPU_PANEL - 1) / CPU_PANEL * CPU_PANEL;
}

INLINE void round_rows(const ProductBlock *block, PackedRows *packed) {
    const int length = block->length;
    const int words = packed_words(block);
    packed->step = words | CPU_PANEL; // an odd number of lines spreads the rows over the cache
    for (int row = 0; row < block->rows; row++) {
        int32_t *start = (int32_t *)packed->data + row * packed->step;
        memset(start + words - CPU_PANEL, 0, sizeof(int32_t) * CPU_PANEL);
        int32_t *to = start;
        for (const Run *run = block->runs; run < block->runs_end; run++, to += (length + 1) / 2) {
            const float *from = block->left + block->left_rows[row] + run->left;
            int k = 0;
            for (; k + 2 * LANES <= length; k += 2 * LANES) {
                Words pairs =
                    words_round_bfloats(vector_load(from + k), vector_load(from + k + LANES));
                words_store_first(to + k / 2, pairs, LANES);
            }
            if (k < length) {
                int rest = length - k;
                Vector second =
                    rest > LANES ? vector_load_first(from + k + LANES, rest - LANES) : vector_of(0);
                Words pairs =
                    words_round_bfloats(vector_load_first(from + k, lanes_of(rest)), second);
                vector_store_first((float *)to + k / 2, (Vector)pairs, (rest + 1) / 2);
            }
        }
    }
}

INLINE Words round_pairs(Vector first, Vector second) {
    Vector low;
    Vector high;
    vector_zip(first, second, &low, &high);
    return words_round_bfloats(low, high);
}

// The next tile's weights are fetched meanwhile, `ahead` bytes on.
INLINE void round_panel_as(const ProductBlock *block, ptrdiff_t first, ptrdiff_t ahead, int32_t *to,
                           thimble_type type) {
    const int32_t *end = to + (ptrdiff_t)packed_words(block) * CPU_PANEL;
    const int length = block->length;
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        const char *right = (const char *)block->right + (first + run->right) * weight_size(type);
        for (int k = 0; k < length; k += 2, to += CPU_PANEL) {
            __builtin_prefetch(element_at(right, ahead, 1), 0, 2);
            UNROLLED
            for (int lane = 0; lane < CPU_PANEL; lane += LANES) {
                Vector second =
                    k + 1 < length ? load_weights(right, CPU_PANEL + lane, type) : vector_of(0);
                words_store_first(to + lane, round_pairs(load_weights(right, lane, type), second),
                                  LANES);
            }
            right += weight_size(type) * 2 * CPU_PANEL;
        }
    }
    memset(to, 0, sizeof(int32_t) * (size_t)(end - to));
}

// Makes panels of pairs for as many columns as a tile spans, and returns the block of those.
INLINE ProductBlock round_weights(const ProductBlock *whole, int column, const PackedRows *packed) {
    ptrdiff_t weight_bytes = weight_size(whole->right_type);
    ProductBlock block = columns_from(whole, column, weight_bytes);
    block.columns = block.columns < BFLOAT_COLUMNS ? block.columns : BFLOAT_COLUMNS;
    bool is_last = column + BFLOAT_COLUMNS >= whole->columns;
    ptrdiff_t ahead = is_last && whole->upcoming
                          ? (ptrdiff_t)((uintptr_t)whole->upcoming - (uintptr_t)block.right)
                          : BFLOAT_COLUMNS / CPU_PANEL * block.panel_step * weight_bytes;
    ptrdiff_t panel_step = (ptrdiff_t)packed_words(&block) * CPU_PANEL;
    for (ptrdiff_t panel = 0; panel * CPU_PANEL < block.columns; panel++) {
        int32_t *to = (int32_t *)packed->weights + panel * panel_step;
        if (block.right_type == THIMBLE_FLOAT16) {
            round_panel_as(&block, panel * block.panel_step, ahead, to, THIMBLE_FLOAT16);
        } else {
            round_panel_as(&block, panel * block.panel_step, ahead, to, THIMBLE_FLOAT32);
        }
    }
    block.right = packed->weights;
    block.panel_step = block.columns > CPU_PANEL ? panel_step : 0;
    return block;
}

#endif
