// The integer operations that indices and conditions use, on the compiler's own vectors.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_INTEGERS_H
#define THIMBLE_RUNTIME_CPU_SIMD_INTEGERS_H

#include <string.h>

enum {
    INTEGER_LANES = (LANES + 1) / 2
};

typedef int64_t Integers __attribute__((vector_size(INTEGER_LANES * sizeof(int64_t))));
typedef uint64_t Wrapping __attribute__((vector_size(INTEGER_LANES * sizeof(int64_t))));

// A comparison of vectors gives -1 where it holds. The divisor must be a power of two, 2^shift.
#define INTEGER_OPERATIONS(X)                                                                      \
    X(OP_ADD, (Integers)((Wrapping)a + (Wrapping)b))                                               \
    X(OP_MULTIPLY, (Integers)((Wrapping)a * (Wrapping)b))                                          \
    X(OP_MIN, b ^ ((a ^ b) & (a < b)))                                                             \
    X(OP_MAX, a ^ ((a ^ b) & (a < b)))                                                             \
    X(OP_LESS, -(a < b))                                                                           \
    X(OP_EQUAL, -(a == b))                                                                         \
    X(OP_AND, (a) & (b))                                                                           \
    X(OP_OR, a | b)                                                                                \
    X(OP_XOR, a ^ b)                                                                               \
    X(OP_FLOOR_DIVIDE, a >> shift)                                                                 \
    X(OP_MODULO, (a) & (b - 1))

INLINE Integers operate_on_integers(Operation op, Integers a, Integers b, int shift) {
#define RETURN_INTEGERS(operation, result)                                                         \
    case operation:                                                                                \
        return result;
    switch (op) {
        INTEGER_OPERATIONS(RETURN_INTEGERS)
    default:
        return a;
    }
}

INLINE Integers integers_of(int64_t value) {
    return (Integers){0} + value;
}

INLINE Integers load_integers(const int64_t *row, ptrdiff_t step, ptrdiff_t column) {
    Integers values = integers_of(*row);
    if (step) {
        memcpy(&values, row + column, sizeof values);
    }
    return values;
}

INLINE void operate_on_integer_rows(Operation op, View a, View b, View out, Extent extent,
                                    int shift) {
    for (int row = 0; row < extent.rows; row++) {
        const int64_t *as = (const int64_t *)a.data + row * a.row_step;
        const int64_t *bs = (const int64_t *)b.data + row * b.row_step;
        int64_t *results = (int64_t *)out.data + row * out.row_step;
        ptrdiff_t i = 0;
        for (; i + INTEGER_LANES <= extent.columns; i += INTEGER_LANES) {
            Integers result = operate_on_integers(op, load_integers(as, a.column_step, i),
                                                  load_integers(bs, b.column_step, i), shift);
            memcpy(results + i, &result, sizeof result);
        }
        for (; i < extent.columns; i++) {
            results[i] = operate_on_integers(op, integers_of(as[i * a.column_step]),
                                             integers_of(bs[i * b.column_step]), shift)[0];
        }
    }
}

static bool apply_to_integers(Operation op, const View *arguments, const View *out, Extent extent) {
    int shift = 0;
    if (op == OP_FLOOR_DIVIDE || op == OP_MODULO) {
        int64_t divisor = *(const int64_t *)arguments[1].data;
        if (arguments[1].row_step || arguments[1].column_step || divisor <= 0 ||
            (divisor & (divisor - 1)) != 0) {
            return false;
        }
        shift = __builtin_ctzll((uint64_t)divisor);
    }
#define APPLY_TO_INTEGERS(operation, result)                                                       \
    case operation:                                                                                \
        operate_on_integer_rows(operation, arguments[0], arguments[1], *out, extent, shift);       \
        return true;
    switch (op) {
        INTEGER_OPERATIONS(APPLY_TO_INTEGERS)
    default:
        return false;
    }
}

#endif
