// Gathering a strip's elements as they are stored, for any size and any pattern.
#include "runtime/cpu/machine/place.h"

#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE void look_up_row(const void *from, const int64_t *offsets, char *to, ptrdiff_t count,
                               size_t size) {
    ptrdiff_t i = 0;
    for (; i + 4 <= count; i += 4) {
        memmove(to + i * size, element_at(from, offsets[i], size), size);
        memmove(to + (i + 1) * size, element_at(from, offsets[i + 1], size), size);
        memmove(to + (i + 2) * size, element_at(from, offsets[i + 2], size), size);
        memmove(to + (i + 3) * size, element_at(from, offsets[i + 3], size), size);
    }
    for (; i < count; i++) {
        memmove(to + i * size, element_at(from, offsets[i], size), size);
    }
}

ALWAYS_INLINE void fill_row(char *to, const void *fill, ptrdiff_t count, size_t size) {
    for (ptrdiff_t i = 0; i < count; i++) {
        memcpy(to + i * size, fill, size);
    }
}

// Where the rows share their guards, a column that is not valid reads one that is, and is then
// filled. No row has to look at the guards.
ALWAYS_INLINE void pick_shared_columns(Place place, const void *fill, View out, Extent extent,
                                       size_t size) {
    int64_t offsets[CHUNK_COLUMNS];
    uint16_t holes[CHUNK_COLUMNS];
    int hole_count = 0;
    int64_t safe = 0;
    for (int i = 0; i < extent.columns; i++) {
        bool is_valid = integer_at(&place.column_is_valid, 0, i);
        offsets[i] = offset_in_row(&place, 0, i);
        safe = is_valid ? offsets[i] : safe;
        holes[hole_count] = (uint16_t)i;
        hole_count += !is_valid;
    }
    for (int k = 0; k < hole_count; k++) {
        offsets[holes[k]] = safe;
    }
    for (int row = 0; row < extent.rows; row++) {
        char *to = element_at(out.data, row * out.row_step, size);
        if (!integer_at(&place.row_is_valid, row, 0)) {
            fill_row(to, fill, extent.columns, size);
            continue;
        }
        if (hole_count < extent.columns) {
            look_up_row(row_start(&place, row), offsets, to, extent.columns, size);
        }
        for (int k = 0; k < hole_count; k++) {
            memcpy(to + holes[k] * size, fill, size);
        }
    }
}

ALWAYS_INLINE void pick_rows(Place place, const void *fill, View out, Extent extent, size_t size) {
    bool is_guarded = place.has_column_guard;
    if (is_guarded && extent.rows > 2 && rows_are_alike(&place)) {
        for (int column = 0; column < extent.columns; column += CHUNK_COLUMNS) {
            pick_shared_columns(place_from(place, 0, column), fill, view_from(out, 0, column, size),
                                part_at(extent, (Extent){extent.rows, CHUNK_COLUMNS}, 0, column),
                                size);
        }
        return;
    }
    ptrdiff_t step = place.linear.column_step;
    ptrdiff_t offset_step = place.column_offsets.column_step;
    ptrdiff_t guard_step = place.column_is_valid.column_step;
    for (int row = 0; row < extent.rows; row++) {
        char *to = element_at(out.data, row * out.row_step, size);
        if (!integer_at(&place.row_is_valid, row, 0)) {
            fill_row(to, fill, extent.columns, size);
            continue;
        }
        const void *from = row_start(&place, row);
        const int64_t *offsets = view_from(place.column_offsets, row, 0, sizeof(int64_t)).data;
        const int64_t *guards = view_from(place.column_is_valid, row, 0, sizeof(int64_t)).data;
        if (!is_guarded && step == 1 && !place.has_column_offsets) {
            memmove(to, from, (size_t)extent.columns * size);
        } else if (!is_guarded && step == 0 && offset_step == 1) {
            look_up_row(from, offsets, to, extent.columns, size);
        } else {
            for (ptrdiff_t i = 0; i < extent.columns; i++) {
                // Data decides the guard, so a branch would often be mispredicted.
                const void *choices[] = {fill, element_at(element_at(from, i * step, size),
                                                          offsets[i * offset_step], size)};
                memmove(to + i * size, choices[guards[i * guard_step] != 0], size);
            }
        }
    }
}

void machine_pick(const Kernels *kernels, const Place *place, const View *out, Extent extent) {
    const uint64_t zero = 0;
    if (is_linear(place) && !is_guarded(place)) {
        View from = place->linear;
        kernels->move(&from, out, extent, place->size);
    } else if (place->size == sizeof(float)) {
        const void *fill = place->type == THIMBLE_FLOAT32 ? (const void *)&place->fill : &zero;
        pick_rows(*place, fill, *out, extent, sizeof(float));
    } else if (place->size == sizeof(uint64_t)) {
        pick_rows(*place, &zero, *out, extent, sizeof(uint64_t));
    } else if (place->size == sizeof(uint16_t)) {
        pick_rows(*place, &zero, *out, extent, sizeof(uint16_t));
    } else {
        pick_rows(*place, &zero, *out, extent, 1);
    }
}
