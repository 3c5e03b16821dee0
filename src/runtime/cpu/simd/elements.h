// Elements as tensors store them: moving them, and converting them to values and back.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_ELEMENTS_H
#define THIMBLE_RUNTIME_CPU_SIMD_ELEMENTS_H

#include "runtime/cpu/simd/copy.h"

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types.
#define CONVERT(From, To, result)                                                                  \
    VECTORIZED                                                                                     \
    for (int i = 0; i < count; i++) {                                                              \
        From x = ((const From *)from)[i];                                                          \
        ((To *)to)[i] = (To)(result);                                                              \
    }                                                                                              \
    return
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-branch-clone): the check does not see into the marked loops.
static void load_elements(thimble_type type, const void *from, void *to, int count) {
    switch (type) {
    case THIMBLE_BOOL:
        CONVERT(uint8_t, int64_t, (uint8_t)(x < 1 ? x : 1));
    case THIMBLE_UINT8:
        CONVERT(uint8_t, int64_t, x);
    case THIMBLE_INT8:
        CONVERT(int8_t, int64_t, x);
    case THIMBLE_UINT16:
        CONVERT(uint16_t, int64_t, x);
    case THIMBLE_INT16:
        CONVERT(int16_t, int64_t, x);
    case THIMBLE_UINT32:
        CONVERT(uint32_t, int64_t, x);
    case THIMBLE_INT32:
        CONVERT(int32_t, int64_t, x);
    case THIMBLE_BFLOAT16:
        CONVERT(uint16_t, uint32_t, (uint32_t)x << 16);
    default:
        widen(from, to, (size_t)count);
    }
}

static void store_halves(const float *floats, uint16_t *halves, int count) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        vector_store_halves(halves + i, vector_load(floats + i));
    }
    if (i < count) {
        uint16_t last[LANES];
        vector_store_halves(last, vector_load_first(floats + i, count - i));
        memcpy(halves + i, last, (size_t)(count - i) * sizeof *last);
    }
}

// The carry could turn a NaN into a number.
INLINE uint32_t round_to_bfloat16_bits(uint32_t x) {
    return ((x & INT32_MAX) > 0x7f800000 ? x | 0x400000 : x + 0x7fff + (x >> 16 & 1)) >> 16;
}

static void store_elements(thimble_type type, const void *from, void *to, int count) {
    switch (type) {
    case THIMBLE_BOOL:
        CONVERT(int64_t, uint8_t, x != 0);
    case THIMBLE_UINT8:
    case THIMBLE_INT8:
        CONVERT(int64_t, uint8_t, x);
    case THIMBLE_UINT16:
    case THIMBLE_INT16:
        CONVERT(int64_t, uint16_t, x);
    case THIMBLE_UINT32:
    case THIMBLE_INT32:
        CONVERT(int64_t, uint32_t, x);
    case THIMBLE_BFLOAT16:
        CONVERT(uint32_t, uint16_t, round_to_bfloat16_bits(x));
    default:
        store_halves(from, to, count);
    }
}
// NOLINTEND(bugprone-branch-clone)

// ---- Moving ----

INLINE void join_planes(const uint8_t *from, ptrdiff_t plane_step, uint8_t *to, int planes,
                        int count) {
    VECTORIZED
    for (ptrdiff_t i = 0; i < count; i++) {
        UNROLLED
        for (ptrdiff_t k = 0; k < planes; k++) {
            to[i * planes + k] = from[k * plane_step + i];
        }
    }
}

INLINE void split_planes(const uint8_t *from, uint8_t *to, ptrdiff_t plane_step, int planes,
                         int count) {
    VECTORIZED
    for (ptrdiff_t i = 0; i < count; i++) {
        UNROLLED
        for (ptrdiff_t k = 0; k < planes; k++) {
            to[k * plane_step + i] = from[i * planes + k];
        }
    }
}

// Between a picture's planes, which are the rows here, and its pixels. Returns false for other
// moves.
static bool move_colours(View from, View to, Extent extent) {
    bool joins = from.column_step == 1 && to.row_step == 1 && to.column_step == extent.rows;
    bool splits = to.column_step == 1 && from.row_step == 1 && from.column_step == extent.rows;
    if (joins && extent.rows == 3) {
        join_planes(from.data, from.row_step, to.data, 3, extent.columns);
    } else if (joins && extent.rows == 4) {
        join_planes(from.data, from.row_step, to.data, 4, extent.columns);
    } else if (splits && extent.rows == 3) {
        split_planes(from.data, to.data, to.row_step, 3, extent.columns);
    } else if (splits && extent.rows == 4) {
        split_planes(from.data, to.data, to.row_step, 4, extent.columns);
    } else {
        return false;
    }
    return true;
}

// For a strip's length the C library uses a string instruction, which can be five times slower.
INLINE void move_run(const char *from, char *to, size_t bytes) {
    size_t i = 0;
    for (; i + sizeof(Words) <= bytes; i += sizeof(Words)) {
        Words words;
        memcpy(&words, from + i, sizeof words);
        memcpy(to + i, &words, sizeof words);
    }
    if (i < bytes) {
        memmove(to + i, from + i, bytes - i);
    }
}

INLINE void move_rows(View from, View to, Extent extent, size_t size) {
    for (int row = 0; row < extent.rows; row++) {
        const char *source = element_at(from.data, row * from.row_step, size);
        char *target = element_at(to.data, row * to.row_step, size);
        if (to.column_step == 1 && from.column_step == 1) {
            move_run(source, target, (size_t)extent.columns * size);
        } else if (to.column_step == 1 && from.column_step == 0) {
            uint64_t element = 0;
            memcpy(&element, source, size);
            VECTORIZED
            for (ptrdiff_t i = 0; i < extent.columns; i++) {
                memcpy(target + i * (ptrdiff_t)size, &element, size);
            }
        } else {
            ptrdiff_t i = 0;
            for (; i + 4 <= extent.columns; i += 4) {
                UNROLLED
                for (ptrdiff_t k = 0; k < 4; k++) {
                    memmove(target + (i + k) * to.column_step * (ptrdiff_t)size,
                            source + (i + k) * from.column_step * (ptrdiff_t)size, size);
                }
            }
            for (; i < extent.columns; i++) {
                memmove(target + i * to.column_step * (ptrdiff_t)size,
                        source + i * from.column_step * (ptrdiff_t)size, size);
            }
        }
    }
}

static void move(const View *from_view, const View *to_view, Extent extent, size_t size) {
    enum {
        SHORT_ROW = 8
    };
    if (size == sizeof(float)) {
        copy(from_view, to_view, extent);
        return;
    }
    View from = *from_view;
    View to = *to_view;
    if (from.row_step == extent.columns * from.column_step &&
        to.row_step == extent.columns * to.column_step) {
        extent = (Extent){1, extent.rows * extent.columns};
    } else if (extent.columns < SHORT_ROW && extent.columns < extent.rows) {
        from = turned(from);
        to = turned(to);
        extent = (Extent){extent.columns, extent.rows};
    }
    if (size == sizeof(uint64_t)) {
        move_rows(from, to, extent, sizeof(uint64_t));
    } else if (size == sizeof(uint16_t)) {
        move_rows(from, to, extent, sizeof(uint16_t));
    } else if (!move_colours(from, to, extent)) {
        move_rows(from, to, extent, 1);
    }
}

#endif
