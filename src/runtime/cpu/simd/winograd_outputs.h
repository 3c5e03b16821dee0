// The last step of Winograd's method: a tile's outputs from its 36 sums, and which not to trust.
//
// The transforms mix all of a tile's inputs, so every output has a rounding error in proportion to
// the tile's *size*, a sum of magnitudes of its points and outputs. That swamps an output which
// should be 0, or which lies beside a huge or infinite input that it does not read. Such an output
// is small against the size, or the size is not finite.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_WINOGRAD_OUTPUTS_H
#define THIMBLE_RUNTIME_CPU_SIMD_WINOGRAD_OUTPUTS_H

#include "runtime/cpu/simd/winograd.h"

#include <math.h>

// An ordinary output is about 2^-7 of the size, and its error 2^-26. One channel is small by chance
// now and then, so it is doubted only where it may be all error. The sum of a block's is not.
#define LEAST_SHARE_OF_ONE 0x1p-22F
#define LEAST_SHARE_OF_ALL 0x1p-9F
// A tile is looked at closely only if each channel's least output, ordinarily 2^-10, is below this.
#define SUSPECT_SHARE 0x1p-12F

// Transforms down the columns, into [row][column], and returns the points' part of the size. Every
// other point is enough for that, since each input reaches some of those. These loops stay rolled,
// or the compiler would spill most of a tile.
INLINE Vector transform_columns(const float *points, Vector rows[4][6]) {
    Vector size = vector_of(0);
    for (int pair = 0; pair < 6; pair += 2) {
        UNROLLED
        for (int odd = 0; odd < 2; odd++) {
            Vector line[6];
            Vector column[4];
            UNROLLED
            for (ptrdiff_t y = 0; y < 6; y++) {
                line[y] = vector_load(points + (y * 6 + pair + odd) * CPU_PANEL);
            }
            const Vector *some = line + 1 - odd;
            size += vector_abs(some[0]) + vector_abs(some[2]) + vector_abs(some[4]);
            transform_sums(line, column);
            UNROLLED
            for (int y = 0; y < 4; y++) {
                rows[y][pair + odd] = column[y];
            }
        }
    }
    return size;
}

// Summed over a block's channels, this is negative or NaN for an output that is in doubt.
INLINE Vector margin_of(Vector magnitude, Vector size, float share) {
    Mask is_lost = vector_less(magnitude, size * vector_of(LEAST_SHARE_OF_ONE));
    return vector_select(is_lost, vector_of(-INFINITY), magnitude - size * vector_of(share));
}

INLINE const float *points_of(const Spectra *spectra, ptrdiff_t tile, int channel) {
    return spectra->data + channel / CPU_PANEL * spectra->panel_step + tile * SPECTRUM_FLOATS +
           channel % CPU_PANEL;
}

INLINE void store_output(const OutputBox *output, ptrdiff_t at, Vector sum, int lanes) {
    if (output->residual) {
        sum += vector_load_some(output->residual + at, lanes);
    }
    sum = vector_clamp(sum, vector_of(output->low), vector_of(output->high));
    vector_store_first(output->image.data + at, sum, lanes);
}

// Returns the least margin of each channel's outputs.
INLINE Vector output_tile(const OutputBox *output, const float *points, ptrdiff_t offset, int width,
                          Vector scale, Vector bias, int lanes) {
    Vector rows[4][6];
    Vector size = transform_columns(points, rows);
    Vector least = vector_of(INFINITY);
    for (int y = 0; y < output->height; y++) {
        Vector sums[4];
        Vector row_size = vector_of(0);
        transform_sums(rows[y], sums);
        UNROLLED
        for (int x = 0; x < 4; x++) {
            if (x >= width) {
                break;
            }
            row_size += vector_abs(sums[x]);
            least = vector_at_most(least, vector_abs(sums[x]));
            ptrdiff_t at = offset + y * output->image.y_step + x * output->image.x_step;
            ptrdiff_t in_next_tile = at + 4 * output->image.x_step;
            __builtin_prefetch(float_at(output->image.data, in_next_tile), 1);
            if (output->residual) {
                __builtin_prefetch(float_at(output->residual, in_next_tile));
            }
            store_output(output, at, vector_multiply_add(sums[x], scale, bias), lanes);
        }
        size += row_size;
    }
    return margin_of(least, size, SUSPECT_SHARE);
}

// The closer look, for a tile whose least margins are not enough.
OUTLINE TileMask find_doubtful(const Spectra *spectra, int tile, const OutputBox *box, int width) {
    Vector margins[16] = {0};
    for (int channel = 0; channel < box->channels; channel += LANES) {
        Vector sums[4][4];
        Vector rows[4][6];
        Vector size = transform_columns(points_of(spectra, tile, channel), rows);
        for (int y = 0; y < 4; y++) {
            transform_sums(rows[y], sums[y]);
        }
        for (int i = 0; i < 16; i++) {
            size += vector_abs(sums[i / 4][i % 4]);
        }
        for (int i = 0; i < 16; i++) {
            margins[i] += margin_of(vector_abs(sums[i / 4][i % 4]), size, LEAST_SHARE_OF_ALL);
        }
    }
    TileMask doubtful = 0;
    for (int i = 0; i < 16; i++) {
        bool exists = i / 4 < box->height && i % 4 < width;
        doubtful |= exists && !(vector_sum(margins[i]) >= 0) ? 1U << i : 0;
    }
    return doubtful;
}

static void winograd_outputs(const Spectra *spectra, const OutputBox *shared_output,
                             TileMask *doubtful) {
    const OutputBox output = *shared_output;
    Spectra from = *spectra;
    for (int i = 0; i < from.tiles; i++) {
        int width = output.width - 4 * i;
        Vector margin = vector_of(0);
        for (int channel = 0; channel < output.channels; channel += LANES) {
            int lanes = lanes_of(output.channels - channel);
            Vector scale =
                output.scale ? vector_load_some(output.scale + channel, lanes) : vector_of(1);
            Vector bias =
                output.bias ? vector_load_some(output.bias + channel, lanes) : vector_of(0);
            const float *points = points_of(&from, i, channel);
            ptrdiff_t offset = 4 * output.image.x_step * i + channel;
            margin += width >= 4 && lanes == LANES
                          ? output_tile(&output, points, offset, 4, scale, bias, LANES)
                          : output_tile(&output, points, offset, width, scale, bias, lanes);
        }
        doubtful[i] = vector_sum(margin) >= 0 ? 0 : find_doubtful(spectra, i, shared_output, width);
    }
}

#endif
