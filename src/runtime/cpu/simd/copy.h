// Moving floats: copies, broadcasts, transposes and gathers of rows.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_COPY_H
#define THIMBLE_RUNTIME_CPU_SIMD_COPY_H

#include "base/element.h"
#include "runtime/cpu/simd/functions.h"

#include <string.h>

enum {
    STRETCH_COLUMNS = 512
};

INLINE void copy_run(const float *from, float *to, int count) {
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vector_store(to + i, vector_load(from + i));
    }
    if (i < count) {
        vector_store_first(to + i, vector_load_first(from + i, count - (int)i), count - (int)i);
    }
}

INLINE void fill_run(float value, float *to, int count) {
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vector_store(to + i, vector_of(value));
    }
    if (i < count) {
        vector_store_first(to + i, vector_of(value), count - (int)i);
    }
}

// Each round interleaves the first half of the vectors with the second, and log2(LANES) of them
// transpose the square.
INLINE void transpose_square(Vector *square) {
    UNROLLED
    for (int width = 1; width < LANES; width *= 2) {
        Vector zipped[LANES + 1];
        UNROLLED
        for (ptrdiff_t i = 0; i < LANES / 2; i++) {
            vector_zip(square[i], square[i + LANES / 2], &zipped[2 * i], &zipped[2 * i + 1]);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++) {
            square[i] = zipped[i];
        }
    }
}

// to[j * to_step + i] = from[i * from_step + j], for i below `lines` and j below `length`.
static void transpose(const float *from, ptrdiff_t from_step, float *to, ptrdiff_t to_step,
                      int lines, int length) {
    for (int i = 0; i < lines; i += LANES) {
        int height = lanes_of(lines - i);
        for (int j = 0; j < length; j += LANES) {
            int width = lanes_of(length - j);
            Vector square[LANES];
            UNROLLED
            for (int k = 0; k < LANES; k++) {
                square[k] = k < height ? vector_load_first(from + (i + k) * from_step + j, width)
                                       : vector_of(0);
            }
            transpose_square(square);
            UNROLLED
            for (int k = 0; k < LANES; k++) {
                if (k < width) {
                    vector_store_first(to + (j + k) * to_step + i, square[k], height);
                }
            }
        }
    }
}

// Makes pixels of two to four planes, such as a picture's colours. It moves four floats for each
// pixel, and the next pixel overwrites any that are spare. Returns how many pixels it made.
static int interleave(const float *from, ptrdiff_t plane_step, float *to, ptrdiff_t planes,
                      int count) {
    int done = 0;
    for (; done + LANES < count; done += LANES) {
        Vector lines[4];
        UNROLLED
        for (ptrdiff_t k = 0; k < 4; k++) {
            lines[k] = vector_load(from + (k < planes ? k : 0) * plane_step + done);
        }
        Vector pairs[4];
        vector_zip(lines[0], lines[2], &pairs[0], &pairs[2]);
        vector_zip(lines[1], lines[3], &pairs[1], &pairs[3]);
        vector_zip(pairs[0], pairs[1], &lines[0], &lines[1]);
        vector_zip(pairs[2], pairs[3], &lines[2], &lines[3]);
        float pixels[LANES][4];
        memcpy(pixels, lines, sizeof pixels);
        UNROLLED
        for (ptrdiff_t i = 0; i < LANES; i++) {
            memcpy(to + (done + i) * planes, pixels[i], sizeof pixels[i]);
        }
    }
    return done;
}

static View turned(View view) {
    return (View){view.data, view.column_step, view.row_step};
}

static void copy_each(View from, View to, Extent extent) {
    if (extent.columns < extent.rows) {
        from = turned(from);
        to = turned(to);
        extent = (Extent){extent.columns, extent.rows};
    }
    for (int row = 0; row < extent.rows; row++) {
        const float *source = (const float *)from.data + row * from.row_step;
        float *target = (float *)to.data + row * to.row_step;
        ptrdiff_t column = 0;
        for (; column + 4 <= extent.columns; column += 4) {
            UNROLLED
            for (ptrdiff_t i = column; i < column + 4; i++) {
                target[i * to.column_step] = source[i * from.column_step];
            }
        }
        for (; column < extent.columns; column++) {
            target[column * to.column_step] = source[column * from.column_step];
        }
    }
}

INLINE void copy_with_step(View from, ptrdiff_t step, View to, Extent extent) {
    for (int row = 0; row < extent.rows; row++) {
        const float *source = (const float *)from.data + row * from.row_step;
        float *target = (float *)to.data + row * to.row_step;
        VECTORIZED
        for (ptrdiff_t i = 0; i < extent.columns; i++) {
            target[i] = source[i * step];
        }
    }
}

static void copy(const View *from_view, const View *to_view, Extent extent) {
    View from = *from_view;
    View to = *to_view;
    if (extent.columns == 1 || (to.column_step != 1 && to.row_step == 1)) {
        from = turned(from);
        to = turned(to);
        extent = (Extent){extent.columns, extent.rows};
    }
    if (from.row_step == extent.columns * from.column_step &&
        to.row_step == extent.columns * to.column_step) {
        extent = (Extent){1, extent.rows * extent.columns};
    }

    const float *source = from.data;
    float *target = to.data;
    if (to.column_step == 1 && from.column_step == 1) {
        for (int row = 0; row < extent.rows; row++) {
            copy_run(source + row * from.row_step, target + row * to.row_step, extent.columns);
        }
    } else if (to.column_step == 1 && from.column_step == 0) {
        for (int row = 0; row < extent.rows; row++) {
            fill_run(source[row * from.row_step], target + row * to.row_step, extent.columns);
        }
    } else if (LANES > 1 && to.column_step == 1 && from.row_step == 1 && extent.rows >= LANES / 2 &&
               extent.columns >= LANES / 2) {
        transpose(source, from.column_step, target, to.row_step, extent.columns, extent.rows);
    } else if (LANES > 1 && to.column_step == 1 && from.row_step == 1 && extent.columns >= 2 &&
               extent.columns <= 4 && to.row_step == extent.columns) {
        int done = interleave(source, from.column_step, target, extent.columns, extent.rows);
        from.data = (float *)from.data + done;
        to.data = target + done * to.row_step;
        copy_each(from, to, (Extent){extent.rows - done, extent.columns});
    } else if (to.column_step == 1 && from.column_step == 2 && extent.columns > LANES) {
        copy_with_step(from, 2, to, extent);
    } else if (to.column_step == 1 && from.column_step == 3 && extent.columns > LANES) {
        copy_with_step(from, 3, to, extent);
    } else {
        copy_each(from, to, extent);
    }
}

static void gather_rows(const Gather *shared_gather, const View *shared_to, Extent extent) {
    const Gather gather = *shared_gather;
    const View to = *shared_to;
    const int64_t *is_valid = gather.is_valid.data;
    const int64_t *offsets = gather.offsets.data;
    for (ptrdiff_t row = 0; row < extent.rows; row++) {
        float *target = (float *)to.data + row * to.row_step;
        if (is_valid[row * gather.is_valid.row_step]) {
            int64_t offset = row * gather.from.row_step + offsets[row * gather.offsets.row_step];
            copy_run(float_at(gather.from.data, offset), target, extent.columns);
        } else {
            fill_run(gather.fill, target, extent.columns);
        }
    }
}

static void copy_where(const int64_t *is_valid, const float *from, float fill, float *to,
                       int count) {
    VECTORIZED
    for (int i = 0; i < count; i++) {
        to[i] = is_valid[i] ? *float_at(from, i) : fill;
    }
}

// Whether LANES offsets lie between the first and the last, and those two within a vector.
INLINE bool are_close(const int64_t *offsets, Words *lanes) {
    uint64_t first = (uint64_t)offsets[0];
    uint64_t span = (uint64_t)offsets[LANES - 1] - first;
    uint64_t is_far = span >= LANES;
    int32_t distances[LANES];
    VECTORIZED_INTO(|, is_far)
    for (int k = 0; k < LANES; k++) {
        distances[k] = (int32_t)((uint64_t)offsets[k] - first);
        is_far |= (uint64_t)offsets[k] - first > span;
    }
    memcpy(lanes, distances, sizeof *lanes);
    return !is_far;
}

// How each vector of some columns is made from a row: by one load and a permutation, or if its
// `span` is 0 an element at a time.
typedef struct ColumnRun {
    Words lanes[STRETCH_COLUMNS / LANES];
    uint8_t spans[STRETCH_COLUMNS / LANES];
} ColumnRun;

INLINE void stretch_row(const ColumnRun *stretch, const float *from, const int64_t *columns,
                        float *to, int count) {
    for (int i = 0, k = 0; i < count; i += LANES, k++) {
        const float *first = float_at(from, columns[i]);
        if (stretch->spans[k] == LANES) {
            vector_store(to + i, vector_permute(vector_load(first), stretch->lanes[k]));
        } else if (stretch->spans[k]) {
            Vector near = vector_load_first(first, stretch->spans[k]);
            vector_store(to + i, vector_permute(near, stretch->lanes[k]));
        } else {
            for (int lane = 0; lane < lanes_of(count - i); lane++) {
                to[i + lane] = *float_at(from, columns[i + lane]);
            }
        }
    }
}

static void stretch_rows(const Gather *shared_gather, const int64_t *columns, const View *shared_to,
                         Extent extent) {
    const Gather gather = *shared_gather;
    const View to = *shared_to;
    const int64_t *offsets = gather.offsets.data;
    int64_t last = columns[extent.columns - 1]; // whatever lies before it may be loaded
    for (int begin = 0; begin < extent.columns; begin += STRETCH_COLUMNS) {
        int count =
            extent.columns - begin < STRETCH_COLUMNS ? extent.columns - begin : STRETCH_COLUMNS;
        ColumnRun stretch;
        for (int i = 0, k = 0; i < count; i += LANES, k++) {
            const int64_t *some = columns + begin + i;
            stretch.spans[k] = 0;
            if (i + LANES <= count && are_close(some, &stretch.lanes[k])) {
                stretch.spans[k] =
                    (uint8_t)(last - *some >= LANES ? LANES : some[LANES - 1] - *some + 1);
            }
        }
        const float *previous = NULL;
        for (ptrdiff_t row = 0; row < extent.rows; row++) {
            const float *from =
                float_at(gather.from.data,
                         row * gather.from.row_step + offsets[row * gather.offsets.row_step]);
            float *target = (float *)to.data + row * to.row_step + begin;
            if (from == previous) {
                copy_run(target - to.row_step, target, count);
            } else {
                stretch_row(&stretch, from, columns + begin, target, count);
            }
            previous = from;
        }
    }
}

static void widen(const uint16_t *halves, float *floats, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vector_store(floats + i, vector_load_halves(halves + i));
    }
    for (; i < count; i++) {
        floats[i] = float16_to_float(halves[i]);
    }
}

#endif
