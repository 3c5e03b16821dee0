// Winograd's F(2x2, 3x3) on bytes, for processors that multiply pairs of 16-bit values.
//
// Along each axis the inputs become 2 (d0 - d2), d1 + d2, d2 - d1 and 2 (d3 - d1), and the weights
// g0, g0 + g1 + g2, g0 - g1 + g2 and g2. Their products make m0 + m1 + m2 and m1 - m2 + m3, which
// are twice the outputs. All fit 16 bits, so the sums are exactly those of the direct method.
//
// It takes one row of the 4x4 points at a time, to keep its scratch small. The variant has included
// sum_pairs.h.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_BYTE_WINOGRAD_H
#define THIMBLE_RUNTIME_CPU_SIMD_BYTE_WINOGRAD_H

#include "runtime/cpu/simd/bytes.h"

enum {
    BYTE_POINTS = 4, // in a row
    BYTE_VECTORS = 2
};

// A quad's even bytes make one pair, and its odd bytes another.
typedef int32_t ByteInputPoints[BYTE_POINTS][2][BYTE_WINOGRAD_QUADS];
typedef Words ByteWeightPoints[BYTE_POINTS][BYTE_WINOGRAD_QUADS][2][BYTE_VECTORS];
typedef Words BytePointSums[BYTE_POINTS][BYTE_WINOGRAD_TILE_STEP][BYTE_VECTORS];

INLINE SignedPairs input_point(int point, const SignedPairs *d) {
    return point == 0   ? (d[0] - d[2]) * 2
           : point == 1 ? d[1] + d[2]
           : point == 2 ? d[2] - d[1]
                        : (d[3] - d[1]) * 2;
}

INLINE SignedPairs weight_point(int point, const SignedPairs *g) {
    return point == 0   ? g[0]
           : point == 1 ? g[0] + g[2] + g[1]
           : point == 2 ? g[0] + g[2] - g[1]
                        : g[2];
}

INLINE void transform_byte_tile(const ByteWinogradBlock *block, const float *corner, int row,
                                int quad, int lanes, ByteInputPoints to) {
    const ptrdiff_t y_step = block->input.y_step;
    const ptrdiff_t x_step = block->input.x_step;
    SignedPairs mixed[2][BYTE_POINTS];
    UNROLLED
    for (int x = 0; x < BYTE_POINTS; x++) {
        SignedPairs column[2][BYTE_POINTS];
        UNROLLED
        for (int y = 0; y < BYTE_POINTS; y++) { // two of these are never used, and so not loaded
            UnsignedPairs bytes =
                (UnsignedPairs)words_load_first(corner + y * y_step + x * x_step + quad, lanes);
            column[0][y] = (SignedPairs)(bytes & UINT8_MAX);
            column[1][y] = (SignedPairs)(bytes >> 8);
        }
        mixed[0][x] = input_point(row, column[0]);
        mixed[1][x] = input_point(row, column[1]);
    }
    UNROLLED
    for (int i = 0; i < 2 * BYTE_POINTS; i++) {
        SignedPairs point = input_point(i / 2, mixed[i % 2]);
        if (row == 1 && i / 2 == 1) { // the zero point cancels in all the others
            point -= (int16_t)(4 * block->zero);
        }
        words_store_first(&to[i / 2][i % 2][quad], (Words)point, LANES);
    }
}

INLINE void transform_byte_inputs(const ByteWinogradBlock *block, int row, ByteInputPoints *to) {
    for (int y = 0; y < block->height; y += 2) {
        for (int x = 0; x < block->width; x += 2, to++) {
            const float *corner =
                block->input.data + y * block->input.y_step + x * block->input.x_step;
            int quad = 0;
            for (; quad + LANES <= block->quads; quad += LANES) {
                transform_byte_tile(block, corner, row, quad, LANES, *to);
            }
            if (quad < block->quads) {
                transform_byte_tile(block, corner, row, quad, block->quads - quad, *to);
            }
        }
    }
}

INLINE void transform_byte_weights(const ByteWinogradBlock *block, int row, int column,
                                   ByteWeightPoints to) {
    const ptrdiff_t tap_step = block->tap_step;
    const ptrdiff_t panel_step = block->columns - column > CPU_PANEL ? block->panel_step : 0;
    const int32_t *weights = block->weights + column / CPU_PANEL * block->panel_step;
    for (int quad = 0, quads = block->quads; quad < quads; quad++, weights += CPU_PANEL) {
        UNROLLED
        for (int i = 0; i < 2 * BYTE_VECTORS; i++) {
            SignedPairs mixed[3];
            UNROLLED
            for (int x = 0; x < 3; x++) {
                SignedPairs taps[3];
                UNROLLED
                for (int y = 0; y < 3; y++) {
                    UnsignedPairs bytes = (UnsignedPairs)load_quad_weights(
                        weights + (y * 3 + x) * tap_step, panel_step, i / 2);
                    taps[y] = (SignedPairs)(i % 2 ? bytes : bytes << 8) >> 8;
                }
                mixed[x] = weight_point(row, taps);
            }
            UNROLLED
            for (int point = 0; point < BYTE_POINTS; point++) {
                to[point][quad][i % 2][i / 2] = (Words)weight_point(point, mixed);
            }
        }
    }
}

OUTLINE void multiply_byte_points(const ByteInputPoints *inputs, ByteWeightPoints weights,
                                  int quads, const int32_t *upcoming, BytePointSums sums) {
    for (int point = 0; point < BYTE_POINTS; point++) {
        Words totals[BYTE_WINOGRAD_TILE_STEP][BYTE_VECTORS];
        UNROLLED
        for (int i = 0; i < BYTE_WINOGRAD_TILE_STEP * BYTE_VECTORS; i++) {
            totals[i / BYTE_VECTORS][i % BYTE_VECTORS] = words_of(0);
        }
        ptrdiff_t quad = 0;
        do {
            __builtin_prefetch(upcoming, 0, 2);
            upcoming = element_at(upcoming, CPU_PANEL / BYTE_POINTS, sizeof *upcoming);
            UNROLLED
            for (int parity = 0; parity < 2; parity++) {
                const Words right[BYTE_VECTORS] = {weights[point][quad][parity][0],
                                                   weights[point][quad][parity][1]};
                UNROLLED
                for (int i = 0; i < BYTE_WINOGRAD_TILE_STEP; i++) {
                    Words left = words_of(inputs[i][point][parity][quad]);
                    totals[i][0] = words_add_pairs(totals[i][0], left, right[0]);
                    totals[i][1] = words_add_pairs(totals[i][1], left, right[1]);
                }
                __asm__ volatile("" ::: "memory"); // or it loads too much ahead for the registers
            }
        } while (++quad < quads);
        UNROLLED
        for (int i = 0; i < BYTE_WINOGRAD_TILE_STEP * BYTE_VECTORS; i++) {
            sums[point][i / BYTE_VECTORS][i % BYTE_VECTORS] =
                totals[i / BYTE_VECTORS][i % BYTE_VECTORS];
        }
    }
}

// Rows 0 and 3 come first, and start an output's sum; row 2 comes last. The sum may wrap meanwhile.
INLINE void add_to_byte_output(const ByteWinogradBlock *block, int row, Bits part, int32_t *to,
                               int lanes) {
    if (block->continues || row == 1 || row == 2) {
        part += (Bits)words_load_first(to, lanes);
    }
    words_store_first(to, row == 2 && block->is_last ? (Words)part >> 2 : (Words)part, lanes);
}

INLINE void add_to_byte_tile(const ByteWinogradBlock *block, int row, const Bits *points,
                             int32_t *corner, Extent extent, int lanes) {
    const Bits parts[2] = {points[0] + points[1] + points[2], points[1] - points[2] + points[3]};
    UNROLLED
    for (int x = 0; x < 2; x++) {
        int32_t *upper = corner + (ptrdiff_t)x * block->columns;
        if (x < extent.columns && row != 3) {
            add_to_byte_output(block, row, parts[x], upper, lanes);
        }
        if (x < extent.columns && row != 0 && extent.rows > 1) {
            add_to_byte_output(block, row, row == 2 ? -parts[x] : parts[x],
                               upper + (ptrdiff_t)block->width * block->columns, lanes);
        }
    }
}

INLINE void add_byte_points(const ByteWinogradBlock *shared_block, int row,
                            ByteWeightPoints weights) {
    const ByteWinogradBlock block = *shared_block; // where no store can seem to change it
    ByteInputPoints *inputs = block.points;
    transform_byte_inputs(&block, row, inputs);
    for (int column = 0; column < block.columns; column += BYTE_VECTORS * LANES) {
        transform_byte_weights(&block, row, column, weights);
        int y = 0;
        int x = 0;
        for (int tile = 0; y < block.height; tile += BYTE_WINOGRAD_TILE_STEP) {
            // Between them, the rows of points and the groups of tiles fetch every upcoming tap.
            ptrdiff_t tap = (tile / BYTE_WINOGRAD_TILE_STEP * BYTE_POINTS + row) % 9;
            ptrdiff_t ahead = tap * block.tap_step + column / CPU_PANEL * block.panel_step;
            BytePointSums sums;
            multiply_byte_points((const ByteInputPoints *)inputs + tile, weights, block.quads,
                                 element_at(block.upcoming, ahead, sizeof(int32_t)), sums);
            for (int i = 0; i < BYTE_WINOGRAD_TILE_STEP && y < block.height; i++) {
                int32_t *corner =
                    block.sums + (ptrdiff_t)(y * block.width + x) * block.columns + column;
                Extent extent = {block.height - y, block.width - x};
                UNROLLED
                for (ptrdiff_t j = 0; j < BYTE_VECTORS; j++) {
                    const Bits points[] = {(Bits)sums[0][i][j], (Bits)sums[1][i][j],
                                           (Bits)sums[2][i][j], (Bits)sums[3][i][j]};
                    int lanes = lanes_of(block.columns - column - j * LANES);
                    if (lanes == LANES) {
                        add_to_byte_tile(&block, row, points, corner + j * LANES, extent, LANES);
                    } else if (lanes > 0) {
                        add_to_byte_tile(&block, row, points, corner + j * LANES, extent, lanes);
                    }
                }
                x += 2;
                y += x < block.width ? 0 : 2;
                x = x < block.width ? x : 0;
            }
        }
    }
}

static void byte_winograd(const ByteWinogradBlock *block) {
    ByteWeightPoints weights;
    add_byte_points(block, 0, weights);
    add_byte_points(block, 3, weights);
    add_byte_points(block, 1, weights);
    add_byte_points(block, 2, weights);
}

#endif
