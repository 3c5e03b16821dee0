// What the kernels of a GemvBlock share: walking along a panel, and storing its sums.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_GEMV_PANELS_H
#define THIMBLE_RUNTIME_CPU_SIMD_GEMV_PANELS_H

#include "runtime/cpu/simd/words.h"

enum {
    PANEL_VECTORS = CPU_PANEL / LANES
};

INLINE Vector load_or_zeros(const float *from, int first, int count) {
    if (first + LANES <= count) {
        return vector_load(from + first);
    }
    return first < count ? vector_load_first(from + first, count - first) : vector_of(0);
}

INLINE void load_parameters(const Codes *panel, ptrdiff_t block, int lane, Vector *scale,
                            Vector *zero) {
    ptrdiff_t at = block * CPU_PANEL + lane;
    *scale = panel->has_half_scales ? vector_load_halves((const uint16_t *)panel->scales + at)
                                    : vector_load((const float *)panel->scales + at);
    if (!panel->zeros) {
        *zero = vector_of(panel->zero);
    } else if (panel->has_byte_zeros) {
        *zero = vector_from_words(words_load_bytes((const uint8_t *)panel->zeros + at, LANES));
    } else {
        *zero = vector_load((const float *)panel->zeros + at);
    }
}

// The block that each group of the input lies in, without a division.
typedef struct BlockWalk {
    ptrdiff_t block;
    int groups_in_block;
    int groups_left;
} BlockWalk;

INLINE BlockWalk walk_blocks(const Codes *panel, int group) {
    int groups = (int)(panel->block / group);
    return (BlockWalk){0, groups, groups};
}

INLINE void next_group(BlockWalk *walk) {
    if (--walk->groups_left == 0) {
        walk->groups_left = walk->groups_in_block;
        walk->block++;
    }
}

INLINE void prefetch_codes(const Codes *panel, const BlockWalk *walk, const uint32_t *words,
                           ptrdiff_t count) {
    UNROLLED
    for (ptrdiff_t i = 0; i < count; i += CPU_PANEL) {
        __builtin_prefetch(element_at(words + i, WEIGHTS_AHEAD_BYTES, 1));
    }
    size_t scale_bytes = panel->has_half_scales ? sizeof(uint16_t) : sizeof(float);
    const void *scales = element_at(panel->scales, walk->block * CPU_PANEL, scale_bytes);
    __builtin_prefetch(element_at(scales, SCALES_AHEAD_BYTES, 1));
}

// The box has one row of positions.
INLINE void finish_panel(const OutputBox *output, int row, int first_column, const float *sums) {
    UNROLLED
    for (int lane = 0; lane < CPU_PANEL; lane += LANES) {
        int column = first_column + lane;
        if (column >= output->channels) {
            break;
        }
        int count = lanes_of(output->channels - column);
        ptrdiff_t at = row * output->image.x_step + column;
        Vector sum = vector_load(sums + lane);
        if (output->scale) {
            sum *= load_or_zeros(output->scale + column, 0, count);
        }
        if (output->bias) {
            sum += load_or_zeros(output->bias + column, 0, count);
        }
        if (output->residual) {
            sum += load_or_zeros(output->residual + at, 0, count);
        }
        sum = vector_clamp(sum, vector_of(output->low), vector_of(output->high));
        vector_store_first(output->image.data + at, sum, count);
    }
}

#endif
