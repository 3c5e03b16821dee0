// Products of a row or two and panels that come from main memory, and the normalising of such rows.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_FEW_ROWS_H
#define THIMBLE_RUNTIME_CPU_SIMD_FEW_ROWS_H

#include "runtime/cpu/simd/gemv_panels.h"

#include <math.h>

enum {
    // Inputs that have sums of their own, so that no multiply-add waits for the one before.
    INPUT_CHAINS = LANES >= 8 ? 4 : 2
};

INLINE void add_input(const char *panel, ptrdiff_t k, float input, thimble_type type,
                      Vector *sums) {
    UNROLLED
    for (ptrdiff_t j = 0; j < PANEL_VECTORS; j++) {
        sums[j] = vector_multiply_add(
            vector_of(input), load_weights(panel, k * CPU_PANEL + j * LANES, type), sums[j]);
    }
}

INLINE void sum_row(const char *panel, const float *left, int depth, thimble_type type,
                    float *result) {
    const ptrdiff_t input_bytes = CPU_PANEL * weight_size(type);
    Vector sums[INPUT_CHAINS][PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < INPUT_CHAINS * PANEL_VECTORS; i++) {
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = vector_of(0);
    }
    ptrdiff_t k = 0;
    for (; k + INPUT_CHAINS <= depth; k += INPUT_CHAINS) {
        UNROLLED
        for (ptrdiff_t line = 0; line < INPUT_CHAINS * input_bytes; line += 64) {
            __builtin_prefetch(element_at(panel, k * input_bytes + line + WEIGHTS_AHEAD_BYTES, 1));
        }
        UNROLLED
        for (int i = 0; i < INPUT_CHAINS; i++) {
            add_input(panel, k + i, left[k + i], type, sums[i]);
        }
    }
    for (; k < depth; k++) {
        add_input(panel, k, left[k], type, sums[0]);
    }
    UNROLLED
    for (ptrdiff_t j = 0; j < PANEL_VECTORS; j++) {
        UNROLLED
        for (int i = 1; i < INPUT_CHAINS; i++) {
            sums[0][j] += sums[i][j];
        }
        vector_store(result + j * LANES, sums[0][j]);
    }
}

static void multiply_few_rows(const GemvBlock *block) {
    for (int column = 0; column < block->output.channels; column += CPU_PANEL) {
        const char *panel = (const char *)block->panels +
                            (ptrdiff_t)column * block->depth * weight_size(block->panel_type);
        for (int row = 0; row < block->output.width; row++) {
            const float *left = (const float *)block->left + row * block->left_step;
            float sums[CPU_PANEL];
            if (block->panel_type == THIMBLE_INT8) {
                sum_row(panel, left, block->depth, THIMBLE_INT8, sums);
            } else if (block->panel_type == THIMBLE_FLOAT16) {
                sum_row(panel, left, block->depth, THIMBLE_FLOAT16, sums);
            } else {
                sum_row(panel, left, block->depth, THIMBLE_FLOAT32, sums);
            }
            finish_panel(&block->output, row, column, sums);
        }
    }
}

// Of x - center, or of its square.
INLINE float mean_of(const float *row, int count, float center, bool squares) {
    Vector sums = vector_of(0);
    int k = 0;
    for (; k + LANES <= count; k += LANES) {
        Vector x = vector_load(row + k) - vector_of(center);
        sums += squares ? x * x : x;
    }
    float sum = vector_sum(sums);
    for (; k < count; k++) {
        float x = row[k] - center;
        sum += squares ? x * x : x;
    }
    return sum / (float)count;
}

static void normalize(const Norm *norm, const float *from, int count, float *to) {
    float center = norm->centers ? mean_of(from, count, 0, false) : 0;
    Vector factor = vector_of(1 / sqrtf(mean_of(from, count, center, true) + norm->epsilon));
    for (int k = 0; k < count; k += LANES) {
        Vector x = (load_or_zeros(from, k, count) - vector_of(center)) * factor;
        x *= load_or_zeros(norm->scale, k, count);
        if (norm->bias) {
            x += load_or_zeros(norm->bias, k, count);
        }
        vector_store_first(to + k, x, lanes_of(count - k));
    }
}

#endif
