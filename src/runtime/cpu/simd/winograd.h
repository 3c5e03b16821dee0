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

// Has a bit for each of a tile's six positions, from `start` on, that is inside.
INLINE unsigned bits_inside(Span inside, int start) {
    unsigned bits = 0;
    UNROLLED
    for (int i = 0; i < 6; i++) {
        bits |= (unsigned)(start + i >= inside.first && start + i < inside.end) << i;
    }
    return bits;
}

enum {
    ALL_SIX = 63
};

// The loops stay rolled, or the compiler would spill most of the tile twice.
INLINE void input_tile(Image image, unsigned rows, unsigned columns, int lanes, float *points) {
    Vector lines[6][6];
    for (ptrdiff_t x = 0; x < 6; x++) {
        Vector line[6];
        Vector column[6];
        unsigned inside = columns == ALL_SIX || (columns >> x) & 1 ? rows : 0;
        UNROLLED
        for (int y = 0; y < 6; y++) {
            const float *from = float_at(image.data, y * image.y_step + x * image.x_step);
            line[y] = (inside >> y) & 1 ? vector_load_some(from, lanes) : vector_of(0);
        }
        transform_inputs(line, column);
        UNROLLED
        for (int y = 0; y < 6; y++) {
            lines[y][x] = column[y];
        }
    }
    for (ptrdiff_t y = 0; y < 6; y++) {
        Vector row[6];
        transform_inputs(lines[y], row);
        UNROLLED
        for (int x = 0; x < 6; x++) {
            vector_store(points + (y * 6 + x) * CPU_PANEL, row[x]);
        }
    }
}

static void winograd_inputs(const PaddedImage *input, int channels, const Spectra *spectra) {
    const PaddedImage from = *input;
    const Spectra to = *spectra;
    Image tile = from.image;
    unsigned rows = bits_inside(from.rows, 0);
    for (ptrdiff_t i = 0; i < to.tiles; i++) {
        unsigned columns = bits_inside(from.columns, 4 * (int)i);
        for (int channel = 0; channel < channels; channel += LANES) {
            tile.data = float_at(from.image.data, 4 * i * tile.x_step + channel);
            float *points = to.data + channel / CPU_PANEL * to.panel_step + i * SPECTRUM_FLOATS +
                            channel % CPU_PANEL;
            if (channel + LANES > channels) {
                input_tile(tile, rows, columns, (channels - channel) % LANES, points);
            } else if ((rows & columns) == ALL_SIX) {
                input_tile(tile, ALL_SIX, ALL_SIX, LANES, points);
            } else {
                input_tile(tile, rows, columns, LANES, points);
            }
        }
    }
}

// ---- Weights ----

enum {
    // A tile of sums is one panel wide, or two if each is a single vector.
    POINT_PANELS = LANES / CPU_PANEL ? 2 : 1,
    POINT_VECTORS = LANES / CPU_PANEL ? 2 : TILE_VECTORS,
    POINT_ROWS = ACCUMULATORS / POINT_VECTORS,
    FEWEST_POINT_ROWS = POINT_ROWS / 3,
    ROWS_IN_TURN = 2 / POINT_PANELS, // of points, whose weights fill the first-level cache
    POINTS_IN_TURN = 6 * ROWS_IN_TURN
};

// Padded by a line, so that the points fall in different cache sets.
INLINE ptrdiff_t transformed_step(int inputs) {
    return (ptrdiff_t)(inputs * POINT_PANELS + 1) * CPU_PANEL;
}

// Rows that share the most of their transforms come one after the other.
INLINE int row_in_order(int place) {
    return place < 2 ? 5 * place : place - 1;
}

INLINE void weight_rows(const WinogradBlock *block, int first, thimble_type type) {
    const WinogradBlock b = *block;
    ptrdiff_t point_step = transformed_step(b.inputs);
    ptrdiff_t count = (ptrdiff_t)b.inputs * CPU_PANEL;
    for (ptrdiff_t panel = 0; panel * CPU_PANEL < b.columns; panel++) {
        for (ptrdiff_t i = 0; i < count; i += LANES) {
            Vector lines[ROWS_IN_TURN][3];
            UNROLLED
            for (int x = 0; x < 3; x++) {
                Vector taps[3];
                Vector points[6];
                UNROLLED
                for (int k = 0; k < 3; k++) {
                    ptrdiff_t at = panel * b.panel_step + (k * 3 + x) * b.tap_step + i;
                    taps[k] = load_weights(b.weights, at, type);
                }
                transform_weights(taps, points);
                UNROLLED
                for (int y = 0; y < ROWS_IN_TURN; y++) {
                    lines[y][x] = points[row_in_order(first + y)];
                }
            }
            UNROLLED
            for (int y = 0; y < ROWS_IN_TURN; y++) {
                Vector row[6];
                transform_weights(lines[y], row);
                UNROLLED
                for (int x = 0; x < 6; x++) {
                    vector_store(b.transformed + (y * 6 + x) * point_step + panel * count + i,
                                 row[x]);
                }
            }
        }
    }
}

// Makes [point of the turn][panel][input][output].
OUTLINE void transform_weight_rows(const WinogradBlock *block, int first) {
    UNROLLED
    for (int known = 0; known < 6; known += ROWS_IN_TURN) {
        if (known == first && block->weight_type == THIMBLE_INT8) {
            weight_rows(block, known, THIMBLE_INT8);
        } else if (known == first && block->weight_type == THIMBLE_FLOAT16) {
            weight_rows(block, known, THIMBLE_FLOAT16);
        } else if (known == first) {
            weight_rows(block, known, THIMBLE_FLOAT32);
        }
    }
}

// ---- Products: for each point, tiles x inputs times inputs x outputs ----

typedef struct PointProduct {
    const float *left;
    const float *right;
    float *sums;
    ptrdiff_t next_point; // from this one, in both spectra
    uintptr_t upcoming;
} PointProduct;

typedef Vector PointSums[POINT_ROWS][POINT_VECTORS];

INLINE void add_point_input(const float *left, const float *right, ptrdiff_t vector_step,
                            PointSums sums, int rows, int vectors) {
    Vector weights[POINT_VECTORS];
    UNROLLED
    for (ptrdiff_t j = 0; j < vectors; j++) {
        weights[j] = vector_load(right + j * vector_step);
    }
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++) {
        Vector x = vector_of(left[i * SPECTRUM_FLOATS]);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = vector_multiply_add(x, weights[j], sums[i][j]);
        }
    }
}

INLINE void point_tile(const WinogradBlock *block, const PointProduct *at, int rows, int vectors) {
    PointSums sums;
    ptrdiff_t sum_step = POINT_PANELS > 1 ? block->sums.panel_step : LANES;
    ptrdiff_t right_step = POINT_PANELS > 1 ? (ptrdiff_t)block->inputs * CPU_PANEL : LANES;
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            const float *from = at->sums + i * SPECTRUM_FLOATS + j * sum_step;
            sums[i][j] = block->continues ? vector_load(from) : vector_of(0);
            if (j < POINT_PANELS) {
                __builtin_prefetch(float_at(from, at->next_point), 1);
            }
        }
    }
    ptrdiff_t line_bytes = weight_size(block->weight_type) * CPU_PANEL;
    ptrdiff_t panel_bytes = weight_size(block->weight_type) * block->panel_step;
    uintptr_t upcoming = at->upcoming;
    const float *left = at->left;
    const float *right = at->right;
    for (int remaining = block->inputs; remaining > 0; remaining -= CPU_PANEL) {
        UNROLLED
        for (ptrdiff_t i = 0; i < rows; i++) {
            __builtin_prefetch(float_at(left, i * SPECTRUM_FLOATS + at->next_point));
        }
        UNROLLED
        for (int line = 0; line < CPU_PANEL / 4; line++) {
            UNROLLED
            for (ptrdiff_t panel = 0; panel < POINT_PANELS; panel++) {
                __builtin_prefetch((const void *)(upcoming + panel * panel_bytes), 0, 2);
            }
            upcoming += line_bytes;
        }
        int count = remaining < CPU_PANEL ? remaining : CPU_PANEL;
        for (ptrdiff_t k = 0; k < count; k++) {
            add_point_input(left + k, right + k * CPU_PANEL, right_step, sums, rows, vectors);
        }
        left += block->left.panel_step;
        right += (ptrdiff_t)CPU_PANEL * CPU_PANEL;
    }
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            vector_store(at->sums + i * SPECTRUM_FLOATS + j * sum_step, sums[i][j]);
        }
    }
}

// The last kernel may go past the tiles, as far as the next multiple of FEWEST_POINT_ROWS.
INLINE void point_column(const WinogradBlock *block, PointProduct at, int vectors) {
    int thirds = (block->left.tiles + FEWEST_POINT_ROWS - 1) / FEWEST_POINT_ROWS;
    while (thirds > 0) {
        int most = thirds == 4 ? 2 : 3; // two and two, since one alone is slow
        int taken = thirds < most ? thirds : most;
        if (taken == 3) {
            point_tile(block, &at, 3 * FEWEST_POINT_ROWS, vectors);
        } else if (taken == 2) {
            point_tile(block, &at, 2 * FEWEST_POINT_ROWS, vectors);
        } else {
            point_tile(block, &at, FEWEST_POINT_ROWS, vectors);
        }
        at.left += (ptrdiff_t)taken * FEWEST_POINT_ROWS * SPECTRUM_FLOATS;
        at.sums += (ptrdiff_t)taken * FEWEST_POINT_ROWS * SPECTRUM_FLOATS;
        thirds -= taken;
    }
}

// The 36 points share out the next block's weights: each takes a quarter of one tap.
INLINE uintptr_t upcoming_share(const WinogradBlock *block, int point) {
    ptrdiff_t index =
        point / 4 * block->tap_step + (ptrdiff_t)(point % 4) * block->inputs * CPU_PANEL / 4;
    return (uintptr_t)block->upcoming + index * weight_size(block->weight_type);
}

INLINE ptrdiff_t point_in_order(int place) {
    return row_in_order(place / 6) * 6 + place % 6;
}

static void winograd_multiply(const WinogradBlock *shared_block) {
    const WinogradBlock block = *shared_block;
    ptrdiff_t point_step = transformed_step(block.inputs);
    for (int place = 0; place < 36; place++) {
        if (place % POINTS_IN_TURN == 0) {
            transform_weight_rows(shared_block, place / 6);
        }
        ptrdiff_t point = point_in_order(place);
        for (int column = 0; column < block.columns; column += POINT_VECTORS * LANES) {
            PointProduct at = {.left = block.left.data + point * CPU_PANEL,
                               .right =
                                   block.transformed + place % POINTS_IN_TURN * point_step + column,
                               .sums = block.sums.data + point * CPU_PANEL + column,
                               .next_point = (point_in_order((place + 1) % 36) - point) * CPU_PANEL,
                               .upcoming = upcoming_share(&block, place)};
            if (block.columns - column <= LANES) {
                point_column(&block, at, 1);
            } else {
                point_column(&block, at, POINT_VECTORS);
            }
        }
    }
}

#endif
