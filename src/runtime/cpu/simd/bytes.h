// Moving 8-bit elements: to floats, from floats, and into quads.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_BYTES_H
#define THIMBLE_RUNTIME_CPU_SIMD_BYTES_H

#include "runtime/cpu/simd/words.h"

// Rows with no gaps between them are one long row.
INLINE Extent join_rows(const ByteRows *bytes, const View *floats, Extent extent) {
    bool has_gaps = bytes->row_step != extent.columns || floats->row_step != extent.columns;
    return has_gaps ? extent : (Extent){1, extent.rows * extent.columns};
}

// Flipping the top bit of an int8 makes it the uint8 that is 128 larger.
INLINE void read_byte_rows(ByteRows from, View to, Extent extent, int flip) {
    Words zero = words_of(from.zero + flip);
    for (int row = 0; row < extent.rows; row++) {
        const uint8_t *bytes = (const uint8_t *)from.data + row * from.row_step;
        float *floats = (float *)to.data + row * to.row_step;
        int i = 0;
        for (; i + LANES <= extent.columns; i += LANES) {
            Words stored = words_load_bytes(bytes + i, LANES) ^ flip;
            vector_store(floats + i, vector_from_words(stored - zero));
        }
        if (i < extent.columns) {
            Words stored = words_load_bytes(bytes + i, extent.columns - i) ^ flip;
            vector_store_first(floats + i, vector_from_words(stored - zero), extent.columns - i);
        }
    }
}

static void read_bytes(const ByteRows *from, const View *to, Extent extent) {
    if (from->is_signed) {
        read_byte_rows(*from, *to, join_rows(from, to, extent), -INT8_MIN);
    } else {
        read_byte_rows(*from, *to, join_rows(from, to, extent), 0);
    }
}

INLINE Words quantize_vector(Vector x, int least, int zero) {
    x = vector_select(vector_equal(x, x), x, vector_of((float)-zero));
    x = vector_at_least(x, vector_of((float)(least - zero)));
    x = vector_at_most(x, vector_of((float)(least + UINT8_MAX - zero)));
    return words_from_vector(x) + zero;
}

static void store_bytes(const View *shared_from, const ByteRows *shared_to, Extent extent) {
    const View from = *shared_from;
    const ByteRows to = *shared_to;
    int least = to.is_signed ? INT8_MIN : 0;
    extent = join_rows(&to, &from, extent);
    for (int row = 0; row < extent.rows; row++) {
        const float *floats = (const float *)from.data + row * from.row_step;
        uint8_t *bytes = (uint8_t *)to.data + row * to.row_step;
        int i = 0;
        for (; i + LANES <= extent.columns; i += LANES) {
            Vector x = vector_load(floats + i);
            words_store_bytes(bytes + i, quantize_vector(x, least, to.zero), LANES);
        }
        if (i < extent.columns) {
            Vector x = vector_load_first(floats + i, extent.columns - i);
            words_store_bytes(bytes + i, quantize_vector(x, least, to.zero), extent.columns - i);
        }
    }
}

typedef uint32_t Bits __attribute__((vector_size(sizeof(Words))));

static void interleave_bytes(const uint8_t *from, ptrdiff_t plane_step, int planes, int32_t *quads,
                             int count) {
    for (int done = 0; done < count; done += LANES) {
        // The last vector overlaps the one before it where it can, since a partial one is slow.
        int first = done + LANES > count && count >= LANES ? count - LANES : done;
        int lanes = lanes_of(count - first);
        Bits packed = {0};
        for (int plane = planes - 1; plane >= 0; plane--) {
            packed = packed << 8 | (Bits)words_load_bytes(from + plane * plane_step + first, lanes);
        }
        words_store_first(quads + first, (Words)packed, lanes);
    }
}

#endif
