// Products of row-major matrices that packed panels of floats do not serve.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_MATRICES_H
#define THIMBLE_RUNTIME_CPU_SIMD_MATRICES_H

#include "runtime/cpu/launch.h"
#include "runtime/cpu/simd/functions.h"

#include <string.h>

enum {
    WIDE_BYTES = LANES < 4 ? 16 : LANES * 4,
    WIDE_ROWS = ACCUMULATORS / TILE_VECTORS,
    FEWEST_WIDE_COLUMNS = 4,
    FEWEST_WIDE_PRODUCTS = 256 // for which packing a panel pays
};

// The integers are unsigned so that they wrap.
typedef double WideDoubles __attribute__((vector_size(WIDE_BYTES), aligned(4), may_alias));
typedef uint32_t WideWords __attribute__((vector_size(WIDE_BYTES), aligned(4), may_alias));
typedef uint64_t WideLongs __attribute__((vector_size(WIDE_BYTES), aligned(4), may_alias));

// ---- Floats: matrices that are tiny, or have one column ----

static float dot_product(const float *a, const float *b, int64_t depth) {
    Vector sums = vector_of(0);
    for (int64_t k = 0; k < depth; k += LANES) {
        int lanes = lanes_of(depth - k);
        sums = vector_multiply_add(vector_load_first(a + k, lanes), vector_load_first(b + k, lanes),
                                   sums);
    }
    return vector_sum(sums);
}

static void multiply_few_floats(const Matrices *matrices) {
    const Matrices m = *matrices;
    bool takes_dots = m.step == 1 && m.depth > 4;
    for (int64_t row = 0; row < m.rows; row++) {
        const float *left = (const float *)m.left + row * m.depth;
        float *result = (float *)m.result + row * m.step;
        if (takes_dots) {
            *result = dot_product(left, m.right, m.depth);
            continue;
        }
        for (int column = 0; column < m.columns; column += LANES) {
            int lanes = lanes_of(m.columns - column);
            Vector sums = vector_of(0);
            for (int64_t k = 0; k < m.depth; k++) {
                Vector right =
                    vector_load_first((const float *)m.right + k * m.step + column, lanes);
                sums = vector_multiply_add(vector_of(left[k]), right, sums);
            }
            vector_store_first(result + column, sums, lanes);
        }
    }
}

// ---- Other types ----

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define DEFINE_PRODUCT(name, Element, Wide, MULTIPLY_ADD)                                          \
    static void name##_one_by_one(const Matrices *m) {                                             \
        const Element *right = m->right;                                                           \
        for (int64_t row = 0; row < m->rows; row++) {                                              \
            const Element *left = (const Element *)m->left + row * m->depth;                       \
            for (int column = 0; column < m->columns; column++) {                                  \
                Element sum = 0;                                                                   \
                for (int64_t k = 0; k < m->depth; k++) {                                           \
                    sum += left[k] * right[k * m->step + column];                                  \
                }                                                                                  \
                ((Element *)m->result)[row * m->step + column] = sum;                              \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void name##_tile(const Matrices *m, const WideChunk *chunk, int64_t row) {              \
        const Element *left[WIDE_ROWS];                                                            \
        Wide sums[WIDE_ROWS][TILE_VECTORS];                                                        \
        UNROLLED                                                                                   \
        for (int i = 0; i < WIDE_ROWS; i++) {                                                      \
            left[i] = (const Element *)m->left + smaller(row + i, m->rows - 1) * m->depth;         \
            UNROLLED                                                                               \
            for (int j = 0; j < TILE_VECTORS; j++) {                                               \
                sums[i][j] = (Wide){0};                                                            \
            }                                                                                      \
        }                                                                                          \
        const Wide *right = m->panel;                                                              \
        for (int64_t k = chunk->begin; k < chunk->end; k++, right += TILE_VECTORS) {               \
            UNROLLED                                                                               \
            for (int i = 0; i < WIDE_ROWS; i++) {                                                  \
                Wide x = left[i][k] - (Wide){0};                                                   \
                UNROLLED                                                                           \
                for (int j = 0; j < TILE_VECTORS; j++) {                                           \
                    sums[i][j] = MULTIPLY_ADD(x, right[j], sums[i][j]);                            \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        UNROLLED                                                                                   \
        for (int i = 0; i < WIDE_ROWS; i++) {                                                      \
            if (row + i >= m->rows) {                                                              \
                continue;                                                                          \
            }                                                                                      \
            Element *result = (Element *)m->result + (row + i) * m->step + chunk->column;          \
            Wide spare[TILE_VECTORS];                                                              \
            bool is_whole = chunk->bytes == WIDE_LINE_BYTES;                                       \
            Wide *line = is_whole ? (Wide *)result : memset(spare, 0, sizeof spare);               \
            if (!is_whole && chunk->begin > 0) {                                                   \
                memcpy(spare, result, chunk->bytes);                                               \
            }                                                                                      \
            UNROLLED                                                                               \
            for (int j = 0; j < TILE_VECTORS; j++) {                                               \
                if (chunk->begin > 0) {                                                            \
                    sums[i][j] += line[j];                                                         \
                }                                                                                  \
                line[j] = sums[i][j];                                                              \
            }                                                                                      \
            if (!is_whole) {                                                                       \
                memcpy(result, spare, chunk->bytes);                                               \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void name(const Matrices *m) {                                                          \
        if (is_worth_packing(m)) {                                                                 \
            multiply_in_panels(m, sizeof(Element), name##_tile);                                   \
        } else {                                                                                   \
            name##_one_by_one(m);                                                                  \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

enum {
    WIDE_LINE_BYTES = TILE_VECTORS * WIDE_BYTES,
    WIDE_CHUNK = CPU_WEIGHT_BLOCK_BYTES / (WIDE_LINE_BYTES > 128 ? WIDE_LINE_BYTES : 128)
};

// What the panel holds of the right side.
typedef struct WideChunk {
    int64_t begin;
    int64_t end;
    int column;
    size_t bytes; // of a row
} WideChunk;

INLINE void copy_wide_line(void *to, const void *from, size_t bytes) {
    if (bytes == WIDE_LINE_BYTES) {
        memcpy(to, from, WIDE_LINE_BYTES);
    } else {
        memcpy(to, from, bytes);
    }
}

// It goes by the whole matrices, so that how they are shared out cannot change a sum.
static bool is_worth_packing(const Matrices *m) {
    return m->step >= FEWEST_WIDE_COLUMNS && m->step * m->depth >= FEWEST_WIDE_PRODUCTS;
}

static void multiply_in_panels(const Matrices *m, size_t size,
                               void (*tile)(const Matrices *, const WideChunk *, int64_t)) {
    int width = (int)(WIDE_LINE_BYTES / size);
    for (WideChunk chunk = {0}; chunk.begin < m->depth; chunk.begin = chunk.end) {
        chunk.end = smaller(chunk.begin + WIDE_CHUNK, m->depth);
        for (chunk.column = 0; chunk.column < m->columns; chunk.column += width) {
            chunk.bytes = size * (size_t)smaller(width, m->columns - chunk.column);
            if (chunk.bytes < WIDE_LINE_BYTES) {
                memset(m->panel, 0, (size_t)(chunk.end - chunk.begin) * WIDE_LINE_BYTES);
            }
            for (int64_t k = chunk.begin; k < chunk.end; k++) {
                copy_wide_line((char *)m->panel + (k - chunk.begin) * WIDE_LINE_BYTES,
                               (const char *)m->right + (k * m->step + chunk.column) * size,
                               chunk.bytes);
            }
            for (int64_t row = 0; row < m->rows; row += WIDE_ROWS) {
                tile(m, &chunk, row);
            }
        }
    }
}

#define PLAIN_MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#if !defined(DOUBLES_MULTIPLY_ADD)
#define DOUBLES_MULTIPLY_ADD PLAIN_MULTIPLY_ADD
#endif

DEFINE_PRODUCT(matmul_doubles, double, WideDoubles, DOUBLES_MULTIPLY_ADD)
DEFINE_PRODUCT(matmul_words, uint32_t, WideWords, PLAIN_MULTIPLY_ADD)
DEFINE_PRODUCT(matmul_longs, uint64_t, WideLongs, PLAIN_MULTIPLY_ADD)

static void multiply_matrices(thimble_type type, const Matrices *matrices) {
    if (type == THIMBLE_FLOAT32) {
        multiply_few_floats(matrices);
    } else if (type == THIMBLE_FLOAT64) {
        matmul_doubles(matrices);
    } else if (type == THIMBLE_INT32) {
        matmul_words(matrices);
    } else {
        matmul_longs(matrices);
    }
}

#endif
