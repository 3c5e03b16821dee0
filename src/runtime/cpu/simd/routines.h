// Loops over elements of any type. Each is plain C, which the compiler turns into the variant's
// vectors, a block at a time.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_ROUTINES_H
#define THIMBLE_RUNTIME_CPU_SIMD_ROUTINES_H

#include <string.h>

enum {
    BLOCK = LANES < 4 ? 4 : LANES, // elements of 4 or 8 bytes
    BYTE_BLOCK = 4 * BLOCK,
    REPEATED_WORDS = BYTE_BLOCK / 2, // hold any block: no routine has both bytes and 8-byte values
    FOLD_LANES = 2 * BLOCK,
    MAX_ARGUMENTS = 3
};

// An argument with a step of 0 is one block, which repeats.
typedef struct Row {
    const void *arguments[MAX_ARGUMENTS];
    ptrdiff_t steps[MAX_ARGUMENTS];
    void *out;
    int count;
} Row;

typedef void Routine(const Row *row);

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types.
// `result` is an expression in a, b and c. The output may be in the place of an argument.
#define MIXED_ROUTINE(name, Out, A, B, result)                                                     \
    INLINE Out name##_one(A a, B b, B c) {                                                         \
        (void)b, (void)c;                                                                          \
        return (Out)(result);                                                                      \
    }                                                                                              \
    static void name(const Row *shared_row) {                                                      \
        enum {                                                                                     \
            COUNT = sizeof(Out) == 1 || sizeof(A) == 1 ? BYTE_BLOCK : BLOCK                        \
        };                                                                                         \
        const Row row = *shared_row;                                                               \
        const A *as = row.arguments[0];                                                            \
        const B *bs = row.arguments[1];                                                            \
        const B *cs = row.arguments[2];                                                            \
        Out *out = row.out;                                                                        \
        int left = row.count;                                                                      \
        for (; left >= COUNT; left -= COUNT, out += COUNT) {                                       \
            VECTORIZED                                                                             \
            for (int k = 0; k < COUNT; k++) {                                                      \
                out[k] = name##_one(as[k], bs[k], cs[k]);                                          \
            }                                                                                      \
            as += row.steps[0] * COUNT;                                                            \
            bs += row.steps[1] * COUNT;                                                            \
            cs += row.steps[2] * COUNT;                                                            \
        }                                                                                          \
        for (int k = 0; k < left; k++) {                                                           \
            out[k] = name##_one(as[k], bs[k], cs[k]);                                              \
        }                                                                                          \
    }

#define ROUTINE(name, Out, In, result) MIXED_ROUTINE(name, Out, In, In, result)

// Joins `count` elements to a total, with a routine's operation. The order depends on the count
// alone.
#define FOLD(name, Element, routine)                                                               \
    static Element name(Element total, const Element *x, int count) {                              \
        int i = 0;                                                                                 \
        if (count >= 2 * FOLD_LANES) {                                                             \
            Element lanes[FOLD_LANES];                                                             \
            memcpy(lanes, x, sizeof lanes);                                                        \
            for (i = FOLD_LANES; i + FOLD_LANES <= count; i += FOLD_LANES) {                       \
                VECTORIZED                                                                         \
                for (int k = 0; k < FOLD_LANES; k++) {                                             \
                    lanes[k] = routine##_one(lanes[k], x[i + k], 0);                               \
                }                                                                                  \
            }                                                                                      \
            for (int k = 0; k < FOLD_LANES; k++) {                                                 \
                total = routine##_one(total, lanes[k], 0);                                         \
            }                                                                                      \
        }                                                                                          \
        for (; i < count; i++) {                                                                   \
            total = routine##_one(total, x[i], 0);                                                 \
        }                                                                                          \
        return total;                                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

INLINE uint64_t repeated_bits(const void *element, size_t size) {
    if (size == sizeof(uint64_t)) {
        uint64_t bits = 0;
        memcpy(&bits, element, sizeof bits);
        return bits;
    }
    if (size == sizeof(uint32_t)) {
        uint32_t bits = 0;
        memcpy(&bits, element, sizeof bits);
        return bits * (UINT64_MAX / UINT32_MAX);
    }
    return *(const uint8_t *)element * (UINT64_MAX / UINT8_MAX);
}

// The sizes of elements: of the first argument, of the others and of the result.
typedef struct Signature {
    int arity;
    size_t first;
    size_t others;
    size_t result;
} Signature;

OUTLINE void run_routine(Routine *routine, Signature signature, const View *arguments,
                         const View *out, Extent extent) {
    _Alignas(64) uint64_t blocks[MAX_ARGUMENTS][REPEATED_WORDS];
    Row row = {.count = extent.columns};
    for (int y = 0; y < extent.rows; y++) {
        UNROLLED
        for (int k = 0; k < MAX_ARGUMENTS; k++) {
            if (k > 0 && k >= signature.arity) {
                row.arguments[k] = row.arguments[0];
                continue;
            }
            size_t size = k == 0 ? signature.first : signature.others;
            const void *start = element_at(arguments[k].data, y * arguments[k].row_step, size);
            row.steps[k] = arguments[k].column_step;
            row.arguments[k] = row.steps[k] ? start : blocks[k];
            if (!row.steps[k] && (y == 0 || arguments[k].row_step)) {
                uint64_t bits = repeated_bits(start, size);
                VECTORIZED
                for (int i = 0; i < REPEATED_WORDS; i++) {
                    blocks[k][i] = bits;
                }
            }
        }
        row.out = element_at(out->data, y * out->row_step, signature.result);
        routine(&row);
    }
}

#endif
