// Winograd's method along one axis: four outputs from 5 to 8 points, for 2 to 5 taps.
//
// Up to 3 taps, the points are those of winograd.h. More take 0, +-1, +-2, +-1/2 and infinity. In
// both sets infinity comes last, and is left out unless there are as many taps as the set allows.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_WINOGRAD_LINES_H
#define THIMBLE_RUNTIME_CPU_SIMD_WINOGRAD_LINES_H

#include "runtime/cpu/simd/winograd_outputs.h"

enum {
    LINE_PAIRS = 3,
    FEW_POINTS = 6
};

INLINE double pair_point(int pair) {
    return pair == 0 ? 1 : pair == 1 ? 2 : 0.5;
}

INLINE double pair_square(int pair) {
    return pair_point(pair % LINE_PAIRS) * pair_point(pair % LINE_PAIRS);
}

// ---- The transforms of eight points ----

INLINE void transform_long_inputs(const Vector *d, Vector *points) {
    UNROLLED
    for (int pair = 0; pair < LINE_PAIRS; pair++) {
        double sum = pair_square(pair + 1) + pair_square(pair + 2);
        double product = pair_square(pair + 1) * pair_square(pair + 2);
        Vector even = scaled_plus(product, d[2], scaled_plus(-sum, d[4], d[6]));
        Vector odd = scaled_plus(product, d[1], scaled_plus(-sum, d[3], d[5]));
        points[1 + 2 * pair] = scaled_plus(pair_point(pair), odd, even);
        points[2 + 2 * pair] = scaled_plus(-pair_point(pair), odd, even);
    }
    // The three squares add up to this, and so do their products in twos. All three multiply to 1.
    const double sum = 5.25;
    points[0] = scaled_plus(sum, d[4] - d[2], d[0] - d[6]);
    points[7] = scaled_plus(sum, d[3] - d[5], d[7] - d[1]);
}

INLINE void transform_long_weights(const Vector *g, Vector *points) {
    UNROLLED
    for (int pair = 0; pair < LINE_PAIRS; pair++) {
        double square = pair_square(pair);
        Vector even = scaled_plus(square, scaled_plus(square, g[4], g[2]), g[0]);
        Vector odd = scaled_plus(square, g[3], g[1]);
        points[1 + 2 * pair] = scaled_plus(pair_point(pair), odd, even);
        points[2 + 2 * pair] = scaled_plus(-pair_point(pair), odd, even);
    }
    points[0] = g[0];
    points[7] = g[4];
}

// Returns the sum of the magnitudes of the largest terms, which bounds the rounding errors.
INLINE Vector transform_long_sums(const Vector *m, Vector *outputs) {
    outputs[0] = m[0];
    outputs[1] = outputs[2] = vector_of(0);
    outputs[3] = m[7];
    Vector size = vector_abs(m[0]) + vector_abs(m[7]);
    UNROLLED
    for (int pair = 0; pair < LINE_PAIRS; pair++) {
        double square = pair_square(pair);
        double factor =
            1 / (2 * square * (square - pair_square(pair + 1)) * (square - pair_square(pair + 2)));
        const Vector *two = m + 1 + 2 * (ptrdiff_t)pair;
        outputs[0] = scaled_plus(factor, two[0] + two[1], outputs[0]);
        outputs[1] = scaled_plus(factor * pair_point(pair), two[0] - two[1], outputs[1]);
        outputs[2] = scaled_plus(factor * square, two[0] + two[1], outputs[2]);
        outputs[3] = scaled_plus(factor * square * pair_point(pair), two[0] - two[1], outputs[3]);
        double most = fabs(factor) * (square > 1 ? square * pair_point(pair) : 1);
        size = scaled_plus(most, vector_abs(two[0]) + vector_abs(two[1]), size);
    }
    return size;
}

// ---- Inputs ----

INLINE void line_input_tile(const float *from, ptrdiff_t step, int lanes, float *to,
                            ptrdiff_t point_step, int count) {
    Vector line[LINE_MOST_POINTS];
    Vector points[LINE_MOST_POINTS];
    UNROLLED
    for (int i = 0; i < LINE_MOST_POINTS; i++) {
        line[i] = vector_of(0);
        if (i < count) {
            line[i] = lanes == LANES ? vector_load(from + i * step)
                                     : vector_load_first(from + i * step, lanes);
        }
    }
    if (count > FEW_POINTS) {
        transform_long_inputs(line, points);
    } else {
        transform_inputs(line, points);
    }
    UNROLLED
    for (int i = 0; i < count; i++) {
        vector_store(to + i * point_step, points[i]);
    }
}

INLINE void line_input_tiles(Image image, int channels, LineSpectra to, int count) {
    ptrdiff_t step = image.x_step * to.dilation;
    for (int tile = 0; tile < to.tiles; tile++) {
        const float *from = image.data + line_tile_start(tile, to.dilation) * image.x_step;
        float *points = to.data + tile * to.tile_step;
        int channel = 0;
        for (; channel + LANES <= channels; channel += LANES) {
            line_input_tile(from + channel, step, LANES, points + channel, to.point_step, count);
        }
        if (channel < channels) {
            line_input_tile(from + channel, step, (channels - channel) % LANES, points + channel,
                            to.point_step, count);
        }
    }
}

static void winograd_line_inputs(const Image *image, int channels, const LineSpectra *spectra) {
    UNROLLED
    for (int count = LINE_FEWEST_POINTS; count <= LINE_MOST_POINTS; count++) {
        if (count == spectra->points) {
            line_input_tiles(*image, channels, *spectra, count);
        }
    }
}

// ---- Weights ----

INLINE void line_weight_panel(LineWeights panel, thimble_type type, bool is_long) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)panel.inputs * CPU_PANEL; i += LANES) {
        Vector taps[LINE_MOST_TAPS];
        Vector points[LINE_MOST_POINTS];
        UNROLLED
        for (int k = 0; k < LINE_MOST_TAPS; k++) {
            bool exists = (is_long || k < 3) && k < panel.taps;
            taps[k] =
                exists ? load_weights(panel.weights, i + k * panel.tap_step, type) : vector_of(0);
        }
        if (is_long) {
            transform_long_weights(taps, points);
        } else {
            transform_weights(taps, points);
        }
        int last = is_long ? LINE_MOST_POINTS - 1 : FEW_POINTS - 1;
        UNROLLED
        for (int k = 0; k <= last; k++) {
            if (k < last || panel.points > last) {
                vector_store(panel.transformed + i + k * panel.point_step, points[k]);
            }
        }
    }
}

INLINE void line_weights_of(const LineWeights *panel, thimble_type type) {
    if (panel->points > FEW_POINTS) {
        line_weight_panel(*panel, type, true);
    } else {
        line_weight_panel(*panel, type, false);
    }
}

static void winograd_line_weights(const LineWeights *panel) {
    if (panel->type == THIMBLE_INT8) {
        line_weights_of(panel, THIMBLE_INT8);
    } else if (panel->type == THIMBLE_FLOAT16) {
        line_weights_of(panel, THIMBLE_FLOAT16);
    } else {
        line_weights_of(panel, THIMBLE_FLOAT32);
    }
}

// ---- Outputs ----

// Returns the tile's size, on the scale of winograd_outputs.h.
INLINE Vector line_output_tile(const LineSpectra *from, int tile, int channel, bool is_long,
                               Vector *outputs) {
    const float *points = from->data + tile * from->tile_step + channel;
    Vector sums[LINE_MOST_POINTS];
    int last = is_long ? LINE_MOST_POINTS - 1 : FEW_POINTS - 1;
    UNROLLED
    for (int i = 0; i <= last; i++) {
        sums[i] = i < last || from->points > last ? vector_load(points + i * from->point_step)
                                                  : vector_of(0);
    }
    if (is_long) {
        return scaled(4, transform_long_sums(sums, outputs));
    }
    transform_sums(sums, outputs);
    Vector size = vector_abs(sums[0]);
    UNROLLED
    for (int i = 1; i <= last; i++) {
        size += vector_abs(sums[i]);
    }
    return scaled(2, size);
}

// Returns the least margin of each channel's outputs.
INLINE Vector store_line_tile(const LineSpectra *from, int tile, int start, const OutputBox *output,
                              int channel, int lanes, bool is_long) {
    Vector scale = output->scale ? vector_load_first(output->scale + channel, lanes) : vector_of(1);
    Vector bias = output->bias ? vector_load_first(output->bias + channel, lanes) : vector_of(0);
    Vector sums[WINOGRAD_TILE_SIDE];
    Vector size = line_output_tile(from, tile, channel, is_long, sums);
    Vector least = vector_of(INFINITY);
    UNROLLED
    for (int i = 0; i < WINOGRAD_TILE_SIDE; i++) {
        int x = start + i * from->dilation;
        if (x < output->width) {
            least = vector_at_most(least, vector_abs(sums[i]));
            store_output(output, x * output->image.x_step + channel,
                         vector_multiply_add(sums[i], scale, bias), lanes);
        }
    }
    return margin_of(least, size, LEAST_SHARE_OF_ALL);
}

// The closer look, for a tile whose least margins are not enough.
OUTLINE TileMask find_doubtful_in_line(const LineSpectra *from, int tile, const OutputBox *box) {
    Vector margins[WINOGRAD_TILE_SIDE] = {0};
    for (int channel = 0; channel < box->channels; channel += LANES) {
        Vector sums[WINOGRAD_TILE_SIDE];
        Vector size = from->points > FEW_POINTS
                          ? line_output_tile(from, tile, channel, true, sums)
                          : line_output_tile(from, tile, channel, false, sums);
        for (int i = 0; i < WINOGRAD_TILE_SIDE; i++) {
            margins[i] += margin_of(vector_abs(sums[i]), size, LEAST_SHARE_OF_ALL);
        }
    }
    TileMask doubtful = 0;
    for (int i = 0; i < WINOGRAD_TILE_SIDE; i++) {
        bool exists = line_tile_start(tile, from->dilation) + i * from->dilation < box->width;
        doubtful |= exists && !(vector_sum(margins[i]) >= 0) ? 1U << i : 0;
    }
    return doubtful;
}

INLINE void line_outputs(const LineSpectra *spectra, const OutputBox *shared_output, bool is_long,
                         TileMask *doubtful) {
    const LineSpectra from = *spectra;
    const OutputBox output = *shared_output;
    for (int tile = 0; tile < from.tiles; tile++) {
        int start = line_tile_start(tile, from.dilation);
        Vector margin = vector_of(0);
        int channel = 0;
        for (; channel + LANES <= output.channels; channel += LANES) {
            margin += store_line_tile(&from, tile, start, &output, channel, LANES, is_long);
        }
        if (channel < output.channels) {
            margin += store_line_tile(&from, tile, start, &output, channel,
                                      (output.channels - channel) % LANES, is_long);
        }
        doubtful[tile] =
            vector_sum(margin) >= 0 ? 0 : find_doubtful_in_line(spectra, tile, shared_output);
    }
}

static void winograd_line_outputs(const LineSpectra *spectra, const OutputBox *output,
                                  TileMask *doubtful) {
    if (spectra->points > FEW_POINTS) {
        line_outputs(spectra, output, true, doubtful);
    } else {
        line_outputs(spectra, output, false, doubtful);
    }
}

#endif
