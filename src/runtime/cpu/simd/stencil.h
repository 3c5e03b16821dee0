// Depthwise convolution of a tensor where it lies: padding is skipped instead of copied, and
// neighbouring outputs share each input that is loaded.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_STENCIL_H
#define THIMBLE_RUNTIME_CPU_SIMD_STENCIL_H

#include "runtime/cpu/simd/tile.h"

enum {
    // With a run of weights and one input, their sums fit in 16 registers.
    NEIGHBOURS = 7,
    LONGEST_RUN = 7
};

// Adds a run of taps, from each row of taps that is inside, to some neighbouring outputs. Input
// `i * stride + k` is tap `k` of output `i`.
typedef struct StencilPass {
    const float *input;
    ptrdiff_t input_step;
    ptrdiff_t row_step;
    unsigned inside; // a bit for each input
    int rows;
    const void *weights;
    thimble_type weight_type;
    ptrdiff_t weight_row_step;
    ptrdiff_t panel_step;
    OutputBox output; // of one row, with the neighbours' step
    bool continues;
    bool is_last;
} StencilPass;

INLINE void load_run(const void *from, thimble_type type, Vector *weights, int taps) {
    UNROLLED
    for (ptrdiff_t k = 0; k < taps; k++) {
        weights[k] = load_weights(from, k * CPU_PANEL, type);
    }
}

// A plain pass has all its outputs and lanes, and no more padding than keeps the size.
INLINE void add_tap_rows(const StencilPass *pass, ptrdiff_t channel, int taps, int stride,
                         bool is_plain, int lanes, Vector *sums) {
    const int inputs = (NEIGHBOURS - 1) * stride + taps;
    const thimble_type type = pass->weight_type;
    const float *row = float_at(pass->input, channel);
    ptrdiff_t index = channel / CPU_PANEL * pass->panel_step + channel % CPU_PANEL;
    for (int y = pass->rows; y > 0; y--) {
        Vector weights[LONGEST_RUN];
        if (__builtin_expect(type == THIMBLE_FLOAT32, 1)) {
            load_run((const float *)pass->weights + index, THIMBLE_FLOAT32, weights, taps);
        } else {
            load_run(element_at(pass->weights, index, (size_t)weight_size(type)), type, weights,
                     taps);
        }
        const float *from = row;
        UNROLLED
        for (int j = 0; j < inputs; j++) {
            bool is_certain = is_plain && j >= taps / 2 && j < inputs - taps / 2;
            if (is_certain || __builtin_expect((pass->inside >> j) & 1, 1)) {
                Vector x = vector_in_register(vector_load_some(from, lanes));
                UNROLLED
                for (int i = 0; i < NEIGHBOURS; i++) {
                    int k = j - i * stride;
                    if (k >= 0 && k < taps) {
                        sums[i] = vector_multiply_add(x, weights[k], sums[i]);
                    }
                }
            }
            from = float_at(from, pass->input_step);
        }
        row = float_at(row, pass->row_step);
        index += pass->weight_row_step;
    }
}

INLINE void filter_vector(const StencilPass *pass, ptrdiff_t channel, int taps, int stride,
                          bool is_plain) {
    const OutputBox *output = &pass->output;
    int lanes = is_plain ? LANES : lanes_of(output->channels - channel);
    int count = is_plain ? NEIGHBOURS : output->width;
    ptrdiff_t step = output->image.x_step;
    float *results = output->image.data + channel;
    Vector bias = output->bias ? vector_load_some(output->bias + channel, lanes) : vector_of(0);
    Vector sums[NEIGHBOURS];
    UNROLLED
    for (int i = 0; i < NEIGHBOURS; i++) {
        sums[i] = output->scale ? vector_of(0) : bias;
    }
    if (pass->continues) {
        UNROLLED
        for (int i = 0; i < NEIGHBOURS; i++) {
            sums[i] = i < count ? vector_load_some(results + i * step, lanes) : sums[i];
        }
    }
    add_tap_rows(pass, channel, taps, stride, is_plain, lanes, sums);
    if (pass->is_last && output->scale) {
        Vector scale = vector_load_some(output->scale + channel, lanes);
        UNROLLED
        for (int i = 0; i < NEIGHBOURS; i++) {
            sums[i] = sums[i] * scale + bias;
        }
    }
    if (output->residual) {
        UNROLLED
        for (int i = 0; i < NEIGHBOURS; i++) {
            const float *from = float_at(output->residual, channel + i * step);
            sums[i] = i < count ? sums[i] + vector_load_some(from, lanes) : sums[i];
        }
    }
    UNROLLED
    for (int i = 0; i < NEIGHBOURS; i++) {
        if (i < count) {
            Vector x = vector_clamp(sums[i], vector_of(output->low), vector_of(output->high));
            vector_store_first(results + i * step, x, lanes);
        }
    }
}

INLINE void run_pass(const StencilPass *shared_pass, int taps, int stride) {
    const StencilPass pass = *shared_pass;
    unsigned middle = (1U << ((NEIGHBOURS - 1) * stride + taps - taps / 2)) - (1U << taps / 2);
    ptrdiff_t channel = 0;
    if (pass.output.width == NEIGHBOURS && (pass.inside & middle) == middle) {
        for (; channel + LANES <= pass.output.channels; channel += LANES) {
            filter_vector(&pass, channel, taps, stride, true);
        }
    }
    for (; channel < pass.output.channels; channel += LANES) {
        filter_vector(&pass, channel, taps, stride, false);
    }
}

#define STENCIL_SHAPES(X) X(7, 1) X(7, 2) X(5, 1) X(5, 2) X(3, 1) X(3, 2) X(1, 1)

#define DEFINE_PASS(taps, stride)                                                                  \
    OUTLINE void pass_of_##taps##_by_##stride(const StencilPass *pass) {                           \
        run_pass(pass, taps, stride);                                                              \
    }
STENCIL_SHAPES(DEFINE_PASS)

// Which of `count` positions, a step apart, are inside the input.
INLINE Span positions_inside(const StencilAxis *axis, ptrdiff_t start, ptrdiff_t step, int count) {
    Span inside = {0, count};
    while (inside.first < count && start + inside.first * step < axis->begin) {
        inside.first++;
    }
    while (inside.end > inside.first && start + (inside.end - 1) * step >= axis->end) {
        inside.end--;
    }
    return inside;
}

// `row` has its first row of taps, and the first output of the box's row.
INLINE void filter_neighbours(const Stencil *stencil, const StencilPass *row, ptrdiff_t x,
                              ptrdiff_t spacing, int count) {
    const StencilAxis *across = &stencil->x;
    bool shares = across->stride == 1 || (across->stride == 2 && across->dilation == 1);
    for (int tap = 0, taps = 0; tap < across->taps; tap += taps) {
        ptrdiff_t remaining = shares ? across->taps - tap : 1;
        taps = remaining < LONGEST_RUN ? (int)(remaining - 1 + remaining % 2) : LONGEST_RUN;
        int stride = taps > 1 ? (int)across->stride : 1;
        ptrdiff_t step = taps > 1 ? across->dilation : spacing * across->stride;
        ptrdiff_t start = x * across->stride + tap * across->dilation;
        Span inside = positions_inside(across, start, step, (count - 1) * stride + taps);

        StencilPass pass = *row;
        pass.input = float_at(row->input, (start - across->begin) * stencil->input.x_step);
        pass.input_step = step * stencil->input.x_step;
        pass.inside = (1U << inside.end) - (1U << inside.first);
        pass.weights = element_at(row->weights, (ptrdiff_t)tap * CPU_PANEL,
                                  (size_t)weight_size(row->weight_type));
        pass.continues = tap > 0;
        pass.is_last = tap + taps == across->taps;
        OutputBox *output = &pass.output;
        output->residual =
            output->residual && pass.is_last ? output->residual + x * output->image.x_step : NULL;
        output->low = pass.is_last ? output->low : -INFINITY;
        output->high = pass.is_last ? output->high : INFINITY;
        output->image.data += x * output->image.x_step;
        output->image.x_step *= spacing;
        output->width = count;
#define RUN_IF_FITS(pass_taps, pass_stride)                                                        \
    if (taps == (pass_taps) && stride == (pass_stride)) {                                          \
        pass_of_##pass_taps##_by_##pass_stride(&pass);                                             \
    }
        STENCIL_SHAPES(RUN_IF_FITS)
    }
}

INLINE StencilPass describe_row(const Stencil *stencil, int y) {
    const StencilAxis *down = &stencil->y;
    Span rows = positions_inside(down, y * down->stride, down->dilation, (int)down->taps);
    ptrdiff_t top = y * down->stride + rows.first * down->dilation - down->begin;
    ptrdiff_t weight_row_step = stencil->x.taps * CPU_PANEL;
    StencilPass row = {.input = float_at(stencil->input.data, top * stencil->input.y_step),
                       .row_step = down->dilation * stencil->input.y_step,
                       .rows = rows.end - rows.first,
                       .weights = element_at(stencil->weights, rows.first * weight_row_step,
                                             (size_t)weight_size(stencil->weight_type)),
                       .weight_type = stencil->weight_type,
                       .weight_row_step = weight_row_step,
                       .panel_step = down->taps * weight_row_step,
                       .output = stencil->output};
    ptrdiff_t offset = y * row.output.image.y_step;
    row.output.image.data += offset;
    row.output.residual = row.output.residual ? row.output.residual + offset : NULL;
    return row;
}

static void depthwise_stencil(const Stencil *stencil) {
    // It is outputs a dilation apart that share their inputs.
    ptrdiff_t spacing = stencil->x.stride == 1 ? stencil->x.dilation : 1;
    int width = stencil->output.width;
    for (int y = 0; y < stencil->output.height; y++) {
        StencilPass row = describe_row(stencil, y);
        for (ptrdiff_t start = 0; start < width; start += NEIGHBOURS * spacing) {
            for (ptrdiff_t x = start; x < start + spacing && x < width; x++) {
                // The last neighbours overlap those before them, since a full pass is faster.
                ptrdiff_t first = x;
                int count = NEIGHBOURS;
                while (first + (count - 1) * spacing >= width) {
                    count -= first < spacing;
                    first -= first < spacing ? 0 : spacing;
                }
                filter_neighbours(stencil, &row, first, spacing, count);
            }
        }
    }
}

#endif
