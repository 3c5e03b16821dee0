// Winograd's F(4x4, 3x3): 36 multiplications for a tile of outputs that takes 144 directly.
//
// The polynomials are evaluated at 0, +-NEAR, +-FAR and infinity. These lose fewer digits than the
// usual 1 and 2, and cost the same with fused multiply-adds. The weights' transform, which runs
// most often, leaves its divisions to the outputs'.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_WINOGRAD_H
#define THIMBLE_RUNTIME_CPU_SIMD_WINOGRAD_H

#include "runtime/cpu/simd/tile.h"

#define NEAR 0.625
#define FAR 1.5
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)

// factor * x + y
INLINE Vector scaled_plus(double factor, Vector x, Vector y) {
    return vector_multiply_add(vector_of((float)factor), x, y);
}

INLINE Vector scaled(double factor, Vector x) {
    return vector_of((float)factor) * x;
}

// ---- The transforms along one line ----

INLINE void transform_inputs(const Vector *d, Vector *points) {
    Vector near_even = scaled_plus(-FAR_2, d[2], d[4]);
    Vector near_odd = scaled_plus(-FAR_2, d[1], d[3]);
    Vector far_even = scaled_plus(-NEAR_2, d[2], d[4]);
    Vector far_odd = scaled_plus(-NEAR_2, d[1], d[3]);
    points[0] = scaled_plus(NEAR_2 * FAR_2, d[0], scaled_plus(-NEAR_2 - FAR_2, d[2], d[4]));
    points[1] = scaled_plus(NEAR, near_odd, near_even);
    points[2] = scaled_plus(-NEAR, near_odd, near_even);
    points[3] = scaled_plus(FAR, far_odd, far_even);
    points[4] = scaled_plus(-FAR, far_odd, far_even);
    points[5] = scaled_plus(NEAR_2 * FAR_2, d[1], scaled_plus(-NEAR_2 - FAR_2, d[3], d[5]));
}

INLINE void transform_weights(const Vector *g, Vector *points) {
    Vector near_even = scaled_plus(NEAR_2, g[2], g[0]);
    Vector far_even = scaled_plus(FAR_2, g[2], g[0]);
    points[0] = g[0];
    points[1] = scaled_plus(NEAR, g[1], near_even);
    points[2] = scaled_plus(-NEAR, g[1], near_even);
    points[3] = scaled_plus(FAR, g[1], far_even);
    points[4] = scaled_plus(-FAR, g[1], far_even);
    points[5] = g[2];
}

INLINE void transform_sums(const Vector *m, Vector *outputs) {
    const double near = 1 / (2 * NEAR_2 * (NEAR_2 - FAR_2));
    const double far = 1 / (2 * FAR_2 * (FAR_2 - NEAR_2));
    Vector near_even = m[1] + m[2];
    Vector near_odd = m[1] - m[2];
    Vector far_even = m[3] + m[4];
    Vector far_odd = m[3] - m[4];
    Vector at_zero = scaled(1 / (NEAR_2 * FAR_2), m[0]);
    outputs[0] = scaled_plus(near, near_even, scaled_plus(far, far_even, at_zero));
    outputs[1] = scaled_plus(near * NEAR, near_odd, scaled(far * FAR, far_odd));
    outputs[2] = scaled_plus(near * NEAR_2, near_even, scaled(far * FAR_2, far_even));
    outputs[3] =
        scaled_plus(near * NEAR_2 * NEAR, near_odd, scaled_plus(far * FAR_2 * FAR, far_odd, m[5]));
}

// ---- Inputs ----

INLINE void input_tile(Image image, int lanes, float *points) {
    Vector columns[6][6];
    UNROLLED
    for (int x = 0; x < 6; x++) {
        Vector line[6];
        UNROLLED
        for (int y = 0; y < 6; y++) {
            const float *from = image.data + y * image.y_step + x * image.x_step;
            line[y] = lanes == LANES ? vector_load(from) : vector_load_first(from, lanes);
        }
        transform_inputs(line, columns[x]);
    }
    UNROLLED
    for (ptrdiff_t y = 0; y < 6; y++) {
        Vector line[6];
        Vector row[6];
        UNROLLED
        for (int x = 0; x < 6; x++) {
            line[x] = columns[x][y];
        }
        transform_inputs(line, row);
        UNROLLED
        for (int x = 0; x < 6; x++) {
            vector_store(points + (y * 6 + x) * CPU_PANEL, row[x]);
        }
    }
}

static void winograd_inputs(const Image *image, int channels, const Spectra *spectra) {
    Image tile = *image;
    Spectra to = *spectra;
    for (ptrdiff_t i = 0; i < to.tiles; i++) {
        for (int channel = 0; channel < channels; channel += LANES) {
            tile.data = image->data + 4 * i * tile.x_step + channel;
            float *points = to.data + channel / CPU_PANEL * to.panel_step + i * SPECTRUM_FLOATS +
                            channel % CPU_PANEL;
            if (channel + LANES <= channels) {
                input_tile(tile, LANES, points);
            } else {
                input_tile(tile, (channels - channel) % LANES, points);
            }
        }
    }
}

// ---- Weights ----

// Transforms one of the six rows, into [point of the row][input][column].
INLINE void weight_row(const WinogradBlock *block, int y, thimble_type type) {
    WinogradBlock b = *block;
    ptrdiff_t point_step = (ptrdiff_t)b.inputs * b.columns + CPU_PANEL;
    for (int column = 0; column < b.columns; column += LANES) {
        ptrdiff_t index = column / CPU_PANEL * b.panel_step + column % CPU_PANEL;
        float *to = b.transformed + column;
        for (int input = 0; input < b.inputs; input++) {
            Vector line[3];
            UNROLLED
            for (int x = 0; x < 3; x++) {
                Vector taps[3];
                Vector points[6];
                UNROLLED
                for (int k = 0; k < 3; k++) {
                    taps[k] = load_weights(b.weights, index + (k * 3 + x) * b.tap_step, type);
                }
                transform_weights(taps, points);
                line[x] = points[y];
            }
            Vector row[6];
            transform_weights(line, row);
            UNROLLED
            for (int x = 0; x < 6; x++) {
                vector_store(to + x * point_step, row[x]);
            }
            index += CPU_PANEL;
            to += b.columns;
        }
    }
}

OUTLINE void transform_weight_row(const WinogradBlock *block, int y) {
    UNROLLED
    for (int row = 0; row < 6; row++) {
        if (row == y && block->weight_type == THIMBLE_INT8) {
            weight_row(block, row, THIMBLE_INT8);
        } else if (row == y && block->weight_type == THIMBLE_FLOAT16) {
            weight_row(block, row, THIMBLE_FLOAT16);
        } else if (row == y) {
            weight_row(block, row, THIMBLE_FLOAT32);
        }
    }
}

// ---- Products: for each point, tiles x inputs times inputs x outputs ----

enum {
    FILLS_PANEL = LANES / CPU_PANEL, // whether one vector does
    POINT_VECTORS = FILLS_PANEL ? 2 : TILE_VECTORS,
    POINT_ROWS = ACCUMULATORS / POINT_VECTORS
};

typedef struct PointProduct {
    const float *left;
    const float *right;
    float *sums;
    uintptr_t upcoming;
} PointProduct;

INLINE void point_tile(const WinogradBlock *block, PointProduct at, int rows, int vectors) {
    Vector sums[POINT_ROWS][POINT_VECTORS];
    // Only a vector as wide as a panel has its neighbour in another panel.
    ptrdiff_t vector_step = FILLS_PANEL ? block->sums.panel_step : LANES;
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            const float *from = at.sums + i * SPECTRUM_FLOATS + j * vector_step;
            sums[i][j] = block->continues ? vector_load(from) : vector_of(0);
        }
    }
    ptrdiff_t columns = block->columns;
    ptrdiff_t prefetch_step = weight_size(block->weight_type) * CPU_PANEL / 2;
    for (int remaining = block->inputs; remaining > 0; remaining -= CPU_PANEL) {
        int count = remaining < CPU_PANEL ? remaining : CPU_PANEL;
        for (ptrdiff_t k = 0; k < count; k++) {
            Vector weights[POINT_VECTORS];
            UNROLLED
            for (ptrdiff_t j = 0; j < vectors; j++) {
                weights[j] = vector_load(at.right + j * LANES);
            }
            at.right += columns;
            if (vectors > 1) {
                __builtin_prefetch((const void *)at.upcoming, 0, 2);
                at.upcoming += prefetch_step;
            }
            UNROLLED
            for (ptrdiff_t i = 0; i < rows; i++) {
                Vector x = vector_of(at.left[i * SPECTRUM_FLOATS + k]);
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    sums[i][j] = vector_multiply_add(x, weights[j], sums[i][j]);
                }
            }
        }
        at.left += block->left.panel_step;
    }
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            vector_store(at.sums + i * SPECTRUM_FLOATS + j * vector_step, sums[i][j]);
        }
    }
}

// The last kernel may go past the tiles, as far as the next multiple of WINOGRAD_TILE_STEP.
INLINE void point_column(const WinogradBlock *block, PointProduct at, int vectors) {
    enum {
        SHORT = POINT_ROWS / 3
    };
    int thirds = (block->left.tiles + SHORT - 1) / SHORT;
    while (thirds > 0) {
        int most = thirds == 4 ? 2 : 3; // two and two, since one alone is slow
        int taken = thirds < most ? thirds : most;
        if (taken == 3) {
            point_tile(block, at, 3 * SHORT, vectors);
        } else if (taken == 2) {
            point_tile(block, at, 2 * SHORT, vectors);
        } else {
            point_tile(block, at, SHORT, vectors);
        }
        at.left += (ptrdiff_t)taken * SHORT * SPECTRUM_FLOATS;
        at.sums += (ptrdiff_t)taken * SHORT * SPECTRUM_FLOATS;
        thirds -= taken;
    }
}

// The 36 points share out the next block's weights: each takes half of one tap of one panel.
INLINE uintptr_t upcoming_share(const WinogradBlock *block, int point) {
    ptrdiff_t index = point / 18 * block->panel_step + point % 18 / 2 * block->tap_step +
                      (ptrdiff_t)(point % 2) * block->inputs * CPU_PANEL / 2;
    return (uintptr_t)block->upcoming + index * weight_size(block->weight_type);
}

static void winograd_multiply(const WinogradBlock *shared_block) {
    const WinogradBlock block = *shared_block;
    ptrdiff_t point_step = (ptrdiff_t)block.inputs * block.columns + CPU_PANEL;
    for (ptrdiff_t point = 0; point < 36; point++) {
        if (point % 6 == 0) {
            transform_weight_row(shared_block, (int)point / 6);
        }
        for (int column = 0; column < block.columns; column += POINT_VECTORS * LANES) {
            PointProduct at = {.left = block.left.data + point * CPU_PANEL,
                               .right = block.transformed + point % 6 * point_step + column,
                               .sums = block.sums.data + point * CPU_PANEL + column % CPU_PANEL +
                                       column / CPU_PANEL * block.sums.panel_step,
                               .upcoming = upcoming_share(&block, (int)point)};
            if (FILLS_PANEL && block.columns == CPU_PANEL) {
                point_column(&block, at, 1);
            } else {
                point_column(&block, at, POINT_VECTORS);
            }
        }
    }
}

#endif
