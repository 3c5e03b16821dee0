// Attention to a block of keys, with an online softmax. attention/block.h describes the two forms.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_ATTENTION_H
#define THIMBLE_RUNTIME_CPU_SIMD_ATTENTION_H

#include "runtime/cpu/attention/block.h"
#include "runtime/cpu/simd/functions.h"
#include "runtime/cpu/simd/tile.h"

#include <string.h>

// exp(score - peak), which is at most 1. One that would be subnormal, and slow, has an exponent
// field of 0 and so is 0.
INLINE void weights_below(Vector *scores, Vector peak, int vectors) {
    const Vector rounder = vector_of(0x1.8p23F + 127); // a sum near it ends in an exponent's bits
    Vector powers[MOST_ABREAST];
    Vector exponents[MOST_ABREAST];
    FOR_EACH_ABREAST {
        scores[k] = vector_at_least(scores[k] - peak, vector_of(-88));
        powers[k] = vector_multiply_add(scores[k], vector_of(LOG2_E), rounder);
        exponents[k] = powers[k] - rounder;
    }
    exps_of_rest(scores, exponents, vectors);
    FOR_EACH_ABREAST {
        Words bits;
        memcpy(&bits, &powers[k], sizeof bits);
        bits = (bits & 0xff) << 23;
        memcpy(&powers[k], &bits, sizeof bits);
        scores[k] *= powers[k];
    }
}

INLINE Vector weight_below(Vector score, Vector peak) {
    weights_below(&score, peak, 1);
    return score;
}

// While every score so far is minus infinity, each weighs 0 and not NaN.
INLINE Vector peak_of(Vector greatest) {
    return vector_select(vector_equal(greatest, vector_of(-INFINITY)), vector_of(0), greatest);
}

// ---- Many rows ----

enum {
    PANEL_LINES = ACCUMULATORS / TILE_VECTORS
};

// to[line][row] = to[line][row] * kept[row] + scale * sum(left[line][k] * right[k][row])
typedef struct RowProduct {
    const float *left;
    ptrdiff_t line_step;
    ptrdiff_t term_step;
    int lines;
    int terms;
    const float *right;
    const float *kept; // NULL for nothing
    float scale;
    float *to;
    ptrdiff_t pitch;
    UpcomingLines upcoming;
} RowProduct;

INLINE void fetch_lines(UpcomingLines *lines, int count) {
    for (; count > 0 && lines->count > 0; count--, lines->count--) {
        for (int byte = 0; byte < lines->bytes; byte += 64) {
            __builtin_prefetch(element_at(lines->data, byte, 1), 0, 2);
        }
        lines->data = element_at(lines->data, lines->step, 1);
    }
}

INLINE void store_lines(const RowProduct *product, Vector sums[PANEL_LINES][TILE_VECTORS], int line,
                        int row, int vectors) {
    Vector scale = vector_of(product->scale);
    const float *kept = product->kept;
    float *to = product->to + line * product->pitch + row;
    int lines = product->lines - line;
    UNROLLED
    for (int i = 0; i < PANEL_LINES; i++) {
        UNROLLED
        for (ptrdiff_t j = 0; j < vectors; j++) {
            float *place = to + i * product->pitch + j * LANES;
            if (i < lines && kept) {
                Vector fading = vector_load(kept + row + j * LANES);
                vector_store(place, vector_multiply_add(vector_load(place), fading, sums[i][j]));
            } else if (i < lines) {
                vector_store(place, sums[i][j] * scale);
            }
        }
    }
}

INLINE void multiply_across(RowProduct *product, int row, int fetched, int vectors) {
    ptrdiff_t term_step = product->term_step;
    ptrdiff_t pitch = product->pitch;
    for (int line = 0; line < product->lines; line += PANEL_LINES) {
        fetch_lines(&product->upcoming, fetched);
        const float *left[PANEL_LINES];
        Vector sums[PANEL_LINES][TILE_VECTORS];
        UNROLLED
        for (int i = 0; i < PANEL_LINES; i++) {
            int nearest = line + i < product->lines ? line + i : line;
            left[i] = product->left + nearest * product->line_step;
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                sums[i][j] = vector_of(0);
            }
        }
        const float *right = product->right + row;
        ptrdiff_t end = product->terms * term_step;
        for (ptrdiff_t k = 0; k < end; k += term_step, right += pitch) {
            Vector rows[TILE_VECTORS];
            UNROLLED
            for (ptrdiff_t j = 0; j < vectors; j++) {
                rows[j] = vector_load(right + j * LANES);
            }
            UNROLLED
            for (int i = 0; i < PANEL_LINES; i++) {
                Vector factor = vector_of(left[i][k]);
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    sums[i][j] = vector_multiply_add(factor, rows[j], sums[i][j]);
                }
            }
        }
        store_lines(product, sums, line, row, vectors);
    }
}

OUTLINE void multiply_all_rows(RowProduct product, int rows) {
    int tiles = ((rows - 1) / (TILE_VECTORS * LANES) + 1) * ((product.lines - 1) / PANEL_LINES + 1);
    int fetched = product.upcoming.count / tiles + 1; // lines, before each tile
    for (int row = 0; row < rows; row += TILE_VECTORS * LANES) {
        int vectors = (rows - row + LANES - 1) / LANES;
        if (vectors >= TILE_VECTORS) {
            multiply_across(&product, row, fetched, TILE_VECTORS);
        } else if (TILE_VECTORS > 3 && vectors == 3) {
            multiply_across(&product, row, fetched, TILE_VECTORS - 1);
        } else if (TILE_VECTORS > 2 && vectors == 2) {
            multiply_across(&product, row, fetched, 2);
        } else {
            multiply_across(&product, row, fetched, 1);
        }
    }
}

INLINE Vector greatest_of_keys(const float *scores, ptrdiff_t pitch, int vectors) {
    Vector greatest = vector_of(-INFINITY);
    FOR_EACH_ABREAST {
        greatest = vector_at_least(greatest, vector_load(scores + k * pitch));
    }
    return greatest;
}

// Returns the sum of the weights.
INLINE Vector weigh_keys(float *scores, ptrdiff_t pitch, Vector peak, int vectors) {
    Vector weights[MOST_ABREAST];
    FOR_EACH_ABREAST {
        weights[k] = vector_load(scores + k * pitch);
    }
    weights_below(weights, peak, vectors);
    Vector total = vector_of(-0.0F);
    FOR_EACH_ABREAST {
        vector_store(scores + k * pitch, weights[k]);
        total += weights[k];
    }
    return total;
}

// Turns the scores into weights, and gives the factor by which each row's earlier sums fade.
static void weigh_across(const AttentionBlock *block, float *fading) {
    const ptrdiff_t pitch = block->pitch;
    const int keys = block->key_count;
    const int abreast = keys - keys % MOST_ABREAST;
    for (int row = 0; row < block->rows; row += LANES) {
        float *scores = block->scores + row;
        Vector earlier = vector_load(block->greatest + row);
        Vector greatest = earlier;
        for (int key = 0; key < abreast; key += MOST_ABREAST) {
            greatest = vector_at_least(greatest,
                                       greatest_of_keys(scores + key * pitch, pitch, MOST_ABREAST));
        }
        for (int key = abreast; key < keys; key++) {
            greatest = vector_at_least(greatest, vector_load(scores + key * pitch));
        }
        Vector peak = peak_of(greatest);
        Vector total = vector_of(0);
        for (int key = 0; key < abreast; key += MOST_ABREAST) {
            total += weigh_keys(scores + key * pitch, pitch, peak, MOST_ABREAST);
        }
        for (int key = abreast; key < keys; key++) {
            total += weigh_keys(scores + key * pitch, pitch, peak, 1);
        }
        Vector fade = weight_below(earlier, peak);
        vector_store(fading + row, fade);
        vector_store(block->greatest + row, greatest);
        vector_store(block->totals + row,
                     vector_multiply_add(vector_load(block->totals + row), fade, total));
    }
}

// ---- Few rows ----

enum {
    QUARTET = 4, // keys, or vectors of the width, that are in registers for each row
    ROWS_AT_ONCE = ACCUMULATORS / QUARTET < 4 ? ACCUMULATORS / QUARTET : 4,
    QUARTETS = LANES > QUARTET ? LANES / QUARTET : 1
};

// Even lanes have half as many partial sums of `a`, and odd ones of `b`.
INLINE Vector fold_pair(Vector a, Vector b) {
    Vector low;
    Vector high;
    vector_zip(a, b, &low, &high);
    return low + high;
}

INLINE size_t line_element_bytes(thimble_type type) {
    return type == THIMBLE_FLOAT16 ? sizeof(uint16_t) : sizeof(float);
}

// Reading keys and reading values take turns, so each fetches for the other. It goes in the order
// of memory and at an even pace, since only then does the processor's own prefetching run ahead.
INLINE uintptr_t start_fetching(const AttentionBlock *block, const KeyLines *lines, ptrdiff_t at) {
    return lines->data ? (uintptr_t)element_at(lines->data, at, line_element_bytes(lines->type))
                       : (uintptr_t)block->scores;
}

INLINE void fetch_quartet(uintptr_t *next, thimble_type type) {
    const size_t bytes = line_element_bytes(type) * QUARTET * LANES;
    UNROLLED
    for (size_t byte = 0; byte < bytes; byte += 64) {
        __builtin_prefetch((const void *)(*next + byte));
    }
    *next += bytes;
}

// The keys are QUARTETS apart, which is the order in which folding puts them back together.
INLINE void dot_quartet(const AttentionBlock *block, int row, int first_key, uintptr_t *upcoming,
                        Vector sums[ROWS_AT_ONCE][QUARTET], int rows, thimble_type type) {
    ptrdiff_t starts[QUARTET];
    UNROLLED
    for (int t = 0; t < QUARTET; t++) {
        int key = first_key + t * QUARTETS;
        starts[t] = (key < block->key_count ? key : 0) * block->keys.step;
        UNROLLED
        for (int r = 0; r < rows; r++) {
            sums[r][t] = vector_of(0);
        }
    }
    ptrdiff_t depth = block->depth;
    const float *queries = block->queries + row * depth;
    for (ptrdiff_t d = 0; d < depth; d += LANES) {
        fetch_quartet(upcoming, type);
        UNROLLED
        for (int t = 0; t < QUARTET; t++) {
            Vector key = vector_in_register(load_weights(block->keys.data, starts[t] + d, type));
            UNROLLED
            for (int r = 0; r < rows; r++) {
                sums[r][t] =
                    vector_multiply_add(vector_load(queries + r * depth + d), key, sums[r][t]);
            }
        }
    }
}

INLINE void score_along(const AttentionBlock *block, int row, int rows, thimble_type type) {
    Vector scale = vector_of(block->scale);
    uintptr_t upcoming = start_fetching(block, &block->values, 0);
    for (int key = 0; key < block->key_count; key += QUARTET * QUARTETS) {
        float *scores = block->scores + row * block->pitch + key;
        Vector folded[ROWS_AT_ONCE][QUARTETS];
        for (int i = 0; i < QUARTETS; i++) {
            Vector sums[ROWS_AT_ONCE][QUARTET];
            dot_quartet(block, row, key + i, &upcoming, sums, rows, type);
            UNROLLED
            for (int r = 0; r < rows; r++) {
                for (int t = 0; LANES == 1 && t < QUARTET; t++) {
                    vector_store(scores + r * block->pitch + t, sums[r][t] * scale);
                }
                folded[r][i] =
                    fold_pair(fold_pair(sums[r][0], sums[r][2]), fold_pair(sums[r][1], sums[r][3]));
            }
        }
        for (int r = 0; LANES > 1 && r < rows; r++) {
            UNROLLED
            for (int count = QUARTETS / 2; count > 0; count /= 2) {
                UNROLLED
                for (int i = 0; i < count; i++) {
                    folded[r][i] = fold_pair(folded[r][i], folded[r][i + count]);
                }
            }
            vector_store(scores + r * block->pitch, folded[r][0] * scale);
        }
    }
}

static float weigh_along(const AttentionBlock *block, int row) {
    float *scores = block->scores + row * block->pitch;
    Vector earlier = vector_of(block->greatest[row]);
    Vector greatest = earlier;
    for (int key = 0; key < block->key_count; key += LANES) {
        greatest = vector_at_least(greatest, vector_load(scores + key));
    }
    for (int lanes = 1; lanes < LANES; lanes *= 2) {
        Vector low;
        Vector high;
        vector_zip(greatest, greatest, &low, &high);
        greatest = vector_at_least(low, high);
    }
    Vector peak = peak_of(greatest);
    Vector total = vector_of(0);
    for (int key = 0; key < block->key_count; key += LANES) {
        Vector weight = weight_below(vector_load(scores + key), peak);
        vector_store(scores + key, weight);
        total += weight;
    }
    float fading = 0;
    vector_store_first(&fading, weight_below(earlier, peak), 1);
    vector_store_first(block->greatest + row, greatest, 1);
    block->totals[row] = block->totals[row] * fading + vector_sum(total);
    return fading;
}

INLINE void mix_quartet(const AttentionBlock *block, const float *fading, int row, int column,
                        int rows, thimble_type type) {
    Vector sums[ROWS_AT_ONCE][QUARTET];
    ptrdiff_t columns[QUARTET];
    UNROLLED
    for (int j = 0; j < QUARTET; j++) {
        columns[j] = column + j * LANES < block->width ? column + j * LANES : column;
        UNROLLED
        for (int r = 0; r < rows; r++) {
            sums[r][j] = vector_of(0);
        }
    }
    const float *weights = block->scores + row * block->pitch;
    uintptr_t upcoming =
        start_fetching(block, &block->keys, block->key_count * (block->keys.step + column));
    for (int key = 0; key < block->key_count; key++) {
        fetch_quartet(&upcoming, type);
        UNROLLED
        for (int j = 0; j < QUARTET; j++) {
            Vector value = vector_in_register(
                load_weights(block->values.data, key * block->values.step + columns[j], type));
            UNROLLED
            for (int r = 0; r < rows; r++) {
                Vector weight = vector_of(weights[r * block->pitch + key]);
                sums[r][j] = vector_multiply_add(weight, value, sums[r][j]);
            }
        }
    }
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int j = 0; j < QUARTET; j++) {
            if (column + j * LANES < block->width) {
                float *place = block->sums + (ptrdiff_t)(row + r) * block->width + columns[j];
                Vector fade = vector_of(fading[row + r]);
                vector_store(place, vector_multiply_add(vector_load(place), fade, sums[r][j]));
            }
        }
    }
}

// It computes the scores, or with `fading` mixes the values.
INLINE void attend_along(const AttentionBlock *block, const float *fading, int row, int rows) {
    bool has_halves = (fading ? block->values.type : block->keys.type) == THIMBLE_FLOAT16;
    if (!fading && has_halves) {
        score_along(block, row, rows, THIMBLE_FLOAT16);
    } else if (!fading) {
        score_along(block, row, rows, THIMBLE_FLOAT32);
    }
    for (int column = 0; fading && column < block->width; column += QUARTET * LANES) {
        if (has_halves) {
            mix_quartet(block, fading, row, column, rows, THIMBLE_FLOAT16);
        } else {
            mix_quartet(block, fading, row, column, rows, THIMBLE_FLOAT32);
        }
    }
}

OUTLINE void attend_few_rows(const AttentionBlock *block, const float *fading) {
    int turns = (block->rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
    for (int row = 0; row < block->rows; turns--) {
        int rows = (block->rows - row + turns - 1) / turns;
        if (rows == 1) {
            attend_along(block, fading, row, 1);
        } else if (rows == 2) {
            attend_along(block, fading, row, 2);
        } else if (rows == 3 || ROWS_AT_ONCE == 3) {
            attend_along(block, fading, row, 3);
        } else {
            attend_along(block, fading, row, ROWS_AT_ONCE);
        }
        row += rows;
    }
}

// ---- Both ----

static void score_keys(const AttentionBlock *block) {
    if (block->has_few_rows) {
        attend_few_rows(block, NULL);
        return;
    }
    multiply_all_rows((RowProduct){.left = block->keys.data,
                                   .line_step = block->keys.step,
                                   .term_step = 1,
                                   .lines = block->key_count,
                                   .terms = block->depth,
                                   .right = block->queries,
                                   .scale = block->scale,
                                   .to = block->scores,
                                   .pitch = block->pitch,
                                   .upcoming = block->upcoming},
                      block->rows);
}

static void mix_values(const AttentionBlock *block) {
    float fading[CPU_ATTENTION_MOST_ROWS];
    if (block->has_few_rows) {
        for (int row = 0; row < block->rows; row++) {
            fading[row] = weigh_along(block, row);
        }
        attend_few_rows(block, fading);
        return;
    }
    weigh_across(block, fading);
    multiply_all_rows((RowProduct){.left = block->values.data,
                                   .line_step = 1,
                                   .term_step = block->values.step,
                                   .lines = block->width,
                                   .terms = block->key_count,
                                   .right = block->scores,
                                   .kept = fading,
                                   .to = block->sums,
                                   .pitch = block->pitch,
                                   .upcoming = block->upcoming},
                      block->rows);
}

#endif
