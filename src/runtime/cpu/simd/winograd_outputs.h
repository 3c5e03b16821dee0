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

// Returns the size. Every other point is enough for it, since each input reaches some of those.
INLINE Vector transform_tile(const float *points, Vector outputs[4][4]) {
    Vector columns[6][4];
    Vector size = vector_of(0);
    UNROLLED
    for (int x = 0; x < 6; x++) {
        Vector line[6];
        UNROLLED
        for (ptrdiff_t y = 0; y < 6; y++) {
            line[y] = vector_load(points + (y * 6 + x) * CPU_PANEL);
        }
        const Vector *some = line + 1 - x % 2;
        size += vector_abs(some[0]) + vector_abs(some[2]) + vector_abs(some[4]);
        transform_sums(line, columns[x]);
    }
    UNROLLED
    for (int y = 0; y < 4; y++) {
        Vector line[6];
        UNROLLED
        for (int x = 0; x < 6; x++) {
            line[x] = columns[x][y];
        }
        transform_sums(line, outputs[y]);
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
        sum += vector_load_first(output->residual + at, lanes);
    }
    sum = vector_clamp(sum, vector_of(output->low), vector_of(output->high));
    vector_store_first(output->image.data + at, sum, lanes);
}

// Returns the least margin of each channel's outputs.
INLINE Vector output_tile(const OutputBox *output, const float *points, ptrdiff_t offset, int width,
                          Vector scale, Vector bias, int lanes) {
    Vector sums[4][4];
    Vector size = transform_tile(points, sums);
    Vector least = vector_of(INFINITY);
    UNROLLED
    for (int y = 0; y < 4; y++) {
        UNROLLED
        for (int x = 0; x < 4; x++) {
            if (y >= output->height || x >= width) {
                continue;
            }
            size += vector_abs(sums[y][x]);
            least = vector_at_most(least, vector_abs(sums[y][x]));
            ptrdiff_t at = offset + y * output->image.y_step + x * output->image.x_step;
            store_output(output, at, vector_multiply_add(sums[y][x], scale, bias), lanes);
        }
    }
    return margin_of(least, size, SUSPECT_SHARE);
}

// The closer look, for a tile whose least margins are not enough.
OUTLINE TileMask find_doubtful(const Spectra *spectra, int tile, const OutputBox *box, int width) {
    Vector margins[16] = {0};
    for (int channel = 0; channel < box->channels; channel += LANES) {
        Vector sums[4][4];
        Vector size = transform_tile(points_of(spectra, tile, channel), sums);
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
                output.scale ? vector_load_first(output.scale + channel, lanes) : vector_of(1);
            Vector bias =
                output.bias ? vector_load_first(output.bias + channel, lanes) : vector_of(0);
            margin += output_tile(&output, points_of(&from, i, channel),
                                  4 * output.image.x_step * i + channel, width, scale, bias, lanes);
        }
        doubtful[i] = vector_sum(margin) >= 0 ? 0 : find_doubtful(spectra, i, shared_output, width);
    }
}

#endif
