// Depthwise convolution: a vector of channels times a vector of their weights.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_DEPTHWISE_H
#define THIMBLE_RUNTIME_CPU_SIMD_DEPTHWISE_H

#include "runtime/cpu/simd/tile.h"

// ---- Any taps ----

INLINE void depthwise_tile(const ProductBlock *block, const Tile *tile, const float **left,
                           bool is_full) {
    Sums sums;
    start_tile(block, tile, sums, MAX_KERNEL_ROWS, 1);
    ptrdiff_t panel = tile->column / CPU_PANEL * block->panel_step + tile->column % CPU_PANEL;
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        Vector weights = load_weights(block->right, panel + run->right, block->right_type);
        ptrdiff_t k = run->left + tile->column;
        UNROLLED
        for (int i = 0; i < MAX_KERNEL_ROWS; i++) {
            Vector x = is_full ? vector_load(left[i] + k)
                               : vector_load_first(left[i] + k, tile->last_lanes);
            sums[i][0] = vector_multiply_add(x, weights, sums[i][0]);
        }
    }
    finish_tile(block, tile, sums, MAX_KERNEL_ROWS, 1);
}

static void multiply_depthwise(const ProductBlock *block) {
    for (int row = 0; row < block->rows; row += MAX_KERNEL_ROWS) {
        int remaining = block->rows - row;
        Tile tile = {.row = row,
                     .rows = remaining < MAX_KERNEL_ROWS ? remaining : MAX_KERNEL_ROWS,
                     .last_lanes = LANES};
        const float *left[MAX_KERNEL_ROWS];
        find_left_rows(block, &tile, left, MAX_KERNEL_ROWS);
        for (; tile.column + LANES <= block->columns; tile.column += LANES) {
            depthwise_tile(block, &tile, left, true);
        }
        if (tile.column < block->columns) {
            tile.last_lanes = block->columns - tile.column;
            depthwise_tile(block, &tile, left, false);
        }
    }
}

// ---- 3x3: the weights stay in registers, and padding is skipped instead of copied ----

enum {
    ALL_TAPS = 7 // a bit for each of the three taps along an axis
};

// One vector of channels.
typedef struct DepthwiseFilter {
    Vector weights[3][3];
    Vector start;
    Vector scale; // these two are unused if the sums have no scale
    Vector bias;
    Vector low;
    Vector high;
} DepthwiseFilter;

INLINE Vector add_tap_row(const DepthwiseFilter *filter, int y, const float *row,
                          ptrdiff_t tap_step, unsigned taps, int lanes, Vector sum) {
    UNROLLED
    for (ptrdiff_t x = 0; x < 3; x++) {
        if ((taps >> x) & 1) {
            const float *from = float_at(row, x * tap_step);
            Vector input = lanes == LANES ? vector_load(from) : vector_load_first(from, lanes);
            sum = vector_multiply_add(input, filter->weights[y][x], sum);
        }
    }
    return sum;
}

// `rows` and `columns` have a bit for each tap that is inside the input.
INLINE void filter_outputs(const Stencil *stencil, const DepthwiseFilter *filter, int y, int begin,
                           int end, int channel, unsigned rows, unsigned columns, int lanes) {
    const OutputBox *output = &stencil->output;
    ptrdiff_t x_step = stencil->x.stride * stencil->input.x_step;
    ptrdiff_t tap_row_step = stencil->y.dilation * stencil->input.y_step;
    ptrdiff_t tap_step = stencil->x.dilation * stencil->input.x_step;
    ptrdiff_t output_step = output->image.x_step;
    ptrdiff_t corner = (y * stencil->y.stride - stencil->y.begin) * stencil->input.y_step +
                       (begin * stencil->x.stride - stencil->x.begin) * stencil->input.x_step;
    const float *from = float_at(stencil->input.data, corner + channel);
    ptrdiff_t at = y * output->image.y_step + begin * output_step + channel;
    float *results = output->image.data;
    const float *residual = output->residual;
    bool scales = output->scale;
    for (int x = begin; x < end; x++) {
        Vector sum = filter->start;
        UNROLLED
        for (int k = 0; k < 3; k++) {
            const float *row = float_at(from, k * tap_row_step);
            sum = add_tap_row(filter, k, row, tap_step, (rows >> k) & 1 ? columns : 0, lanes, sum);
        }
        if (scales) {
            sum = sum * filter->scale + filter->bias;
        }
        if (residual) {
            sum += vector_load_first(residual + at, lanes);
        }
        sum = vector_clamp(sum, filter->low, filter->high);
        vector_store_first(results + at, sum, lanes);
        from = float_at(from, x_step);
        at += output_step;
    }
}

INLINE unsigned taps_inside(const StencilAxis *axis, int output) {
    unsigned taps = 0;
    UNROLLED
    for (int k = 0; k < 3; k++) {
        ptrdiff_t position = output * axis->stride + k * axis->dilation;
        taps |= (unsigned)(position >= axis->begin && position < axis->end) << k;
    }
    return taps;
}

INLINE DepthwiseFilter load_filter(const Stencil *stencil, int channel, int lanes) {
    const OutputBox *output = &stencil->output;
    DepthwiseFilter filter = {
        .bias = output->bias ? vector_load_first(output->bias + channel, lanes) : vector_of(0),
        .low = vector_of(output->low),
        .high = vector_of(output->high)};
    filter.start = output->scale ? vector_of(0) : filter.bias;
    filter.scale = output->scale ? vector_load_first(output->scale + channel, lanes) : vector_of(1);
    ptrdiff_t panel = channel / CPU_PANEL * 9 * CPU_PANEL + channel % CPU_PANEL;
    UNROLLED
    for (ptrdiff_t tap = 0; tap < 9; tap++) {
        filter.weights[tap / 3][tap % 3] =
            load_weights(stencil->weights, panel + tap * CPU_PANEL, stencil->weight_type);
    }
    return filter;
}

// The outputs from `first` to `end` have all their columns of taps inside.
INLINE void filter_rows(const Stencil *stencil, int top, int bottom, int first, int end,
                        int channel, int lanes) {
    DepthwiseFilter filter = load_filter(stencil, channel, lanes);
    for (int y = top; y < bottom; y++) {
        unsigned rows = taps_inside(&stencil->y, y);
        for (int x = 0; x < stencil->output.width;) {
            int next = x == first && first < end ? end : x + 1;
            unsigned columns = taps_inside(&stencil->x, x);
            if (rows == ALL_TAPS && columns == ALL_TAPS) {
                filter_outputs(stencil, &filter, y, x, next, channel, ALL_TAPS, ALL_TAPS, lanes);
            } else {
                filter_outputs(stencil, &filter, y, x, next, channel, rows, columns, lanes);
            }
            x = next;
        }
    }
}

static void depthwise_3x3(const Stencil *stencil) {
    enum {
        OUTPUTS_PER_FILTER = 48 // enough to repay loading its weights
    };
    const OutputBox *output = &stencil->output;
    int first = 0;
    int end = output->width;
    while (first < end && taps_inside(&stencil->x, first) != ALL_TAPS) {
        first++;
    }
    while (end > first && taps_inside(&stencil->x, end - 1) != ALL_TAPS) {
        end--;
    }
    int band = (OUTPUTS_PER_FILTER + output->width - 1) / output->width;
    for (int top = 0; top < output->height; top += band) {
        int bottom = top + band < output->height ? top + band : output->height;
        int channel = 0;
        for (; channel + LANES <= output->channels; channel += LANES) {
            filter_rows(stencil, top, bottom, first, end, channel, LANES);
        }
        if (channel < output->channels) {
            filter_rows(stencil, top, bottom, first, end, channel, output->channels % LANES);
        }
    }
}

#endif
