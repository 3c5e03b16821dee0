// Arithmetic on integers, and logic.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_INTEGERS_H
#define THIMBLE_RUNTIME_CPU_SIMD_INTEGERS_H

#include "runtime/cpu/simd/double_functions.h"
#include "runtime/cpu/simd/routines.h"

ROUTINE(add_integers, int64_t, int64_t, (uint64_t)a + (uint64_t)b)
ROUTINE(multiply_integers, int64_t, int64_t, (uint64_t)(a) * (uint64_t)(b))
ROUTINE(min_integers, int64_t, int64_t, a < b ? a : b)
ROUTINE(max_integers, int64_t, int64_t, a > b ? a : b)
ROUTINE(less_integers, int64_t, int64_t, a < b)
ROUTINE(equal_integers, int64_t, int64_t, a == b)
ROUTINE(and_integers, int64_t, int64_t, (a) & (b))
ROUTINE(or_integers, int64_t, int64_t, a | b)
ROUTINE(xor_integers, int64_t, int64_t, a ^ b)
ROUTINE(shift_left, uint64_t, uint64_t, (a << (b & 63)) & -(uint64_t)(b < 64))
ROUTINE(shift_right, uint64_t, uint64_t, (a >> (b & 63)) & -(uint64_t)(b < 64))
ROUTINE(shift_with_sign, int64_t, int64_t, a >> b)

static Routine *const INTEGER_ROUTINES[OPERATION_COUNT] = {
    [OP_ADD] = add_integers,       [OP_MULTIPLY] = multiply_integers,
    [OP_MIN] = min_integers,       [OP_MAX] = max_integers,
    [OP_LESS] = less_integers,     [OP_EQUAL] = equal_integers,
    [OP_AND] = and_integers,       [OP_OR] = or_integers,
    [OP_XOR] = xor_integers,       [OP_SHIFT_LEFT] = shift_left,
    [OP_SHIFT_RIGHT] = shift_right};

ROUTINE(and_flags, uint8_t, uint8_t, (a != 0) & (b != 0))
ROUTINE(or_flags, uint8_t, uint8_t, (a | b) != 0)
ROUTINE(xor_flags, uint8_t, uint8_t, (a != 0) ^ (b != 0))
ROUTINE(equal_flags, uint8_t, uint8_t, (a != 0) ^ (b == 0))

static Routine *const FLAG_ROUTINES[OPERATION_COUNT] = {
    [OP_AND] = and_flags, [OP_OR] = or_flags, [OP_XOR] = xor_flags, [OP_EQUAL] = equal_flags};

#define WRAPPING_ROUTINES(TABLE, name, Element)                                                    \
    ROUTINE(add_##name, Element, Element, a + b)                                                   \
    ROUTINE(multiply_##name, Element, Element, (a) * (b))                                          \
    ROUTINE(and_##name, Element, Element, (a) & (b))                                               \
    ROUTINE(or_##name, Element, Element, a | b)                                                    \
    ROUTINE(xor_##name, Element, Element, a ^ b)                                                   \
    static Routine *const TABLE[OPERATION_COUNT] = {[OP_ADD] = add_##name,                         \
                                                    [OP_MULTIPLY] = multiply_##name,               \
                                                    [OP_AND] = and_##name,                         \
                                                    [OP_OR] = or_##name,                           \
                                                    [OP_XOR] = xor_##name};

WRAPPING_ROUTINES(LOW_BYTE_ROUTINES, low_bytes, uint8_t)
WRAPPING_ROUTINES(LOW_WORD_ROUTINES, low_words, uint32_t)

// ---- Division ----
//
// No instruction set divides vectors of integers. Below 2^50 doubles do: their rounded quotient
// has the same floor.

#define SMALL_LIMIT (1ULL << 50)

INLINE double small_as_double(int64_t x) {
    return from_bits(bits_of(ROUNDER) + (uint64_t)x) - ROUNDER;
}

INLINE int64_t divide_small(Operation op, int64_t a, int64_t b) {
    double quotient = floor(small_as_double(a) / small_as_double(b));
    double result = op == OP_MODULO ? small_as_double(a) - quotient * small_as_double(b) : quotient;
    return (int64_t)((bits_of(result + ROUNDER) - bits_of(ROUNDER)) & -(uint64_t)(b != 0));
}

ROUTINE(floor_divide_small, int64_t, int64_t, divide_small(OP_FLOOR_DIVIDE, a, b))
ROUTINE(modulo_small, int64_t, int64_t, divide_small(OP_MODULO, a, b))
ROUTINE(wrap_indices, int64_t, int64_t, a + (b & -(int64_t)(a < 0)))

// What a view holds of a strip, without its repeats.
INLINE Extent distinct_part(const View *view, Extent extent) {
    return (Extent){view->row_step ? extent.rows : 1, view->column_step ? extent.columns : 1};
}

// Whether all are from -limit to limit - 1.
static bool are_within(const View *view, Extent extent, uint64_t limit) {
    extent = distinct_part(view, extent);
    uint64_t bits = 0;
    for (int row = 0; row < extent.rows; row++) {
        const uint64_t *x = (const uint64_t *)view->data + row * view->row_step;
        VECTORIZED_INTO(|, bits)
        for (int i = 0; i < extent.columns; i++) {
            bits |= (x[i] + limit) | (limit - 1 - x[i]);
        }
    }
    return bits >> 63 == 0;
}

static bool divide_integers(Operation op, const View *arguments, const View *out, Extent extent) {
    const Signature signature = {2, sizeof(int64_t), sizeof(int64_t), sizeof(int64_t)};
    int64_t divisor = *(const int64_t *)arguments[1].data;
    bool is_constant = !arguments[1].row_step && !arguments[1].column_step;
    if (is_constant && divisor > 0 && (divisor & (divisor - 1)) == 0) {
        int64_t bits = op == OP_MODULO ? divisor - 1 : __builtin_ctzll((uint64_t)divisor);
        run_routine(op == OP_MODULO ? and_integers : shift_with_sign, signature,
                    (View[]){arguments[0], {&bits}}, out, extent);
        return true;
    }
    if (is_constant && divisor > 0 && op == OP_MODULO &&
        are_within(&arguments[0], extent, (uint64_t)divisor)) {
        run_routine(wrap_indices, signature, arguments, out, extent);
        return true;
    }
    if (!are_within(&arguments[0], extent, SMALL_LIMIT) ||
        !are_within(&arguments[1], extent, SMALL_LIMIT)) {
        return false;
    }
    run_routine(op == OP_MODULO ? modulo_small : floor_divide_small, signature, arguments, out,
                extent);
    return true;
}

// ---- Reductions ----

FOLD(sum_of_integers, int64_t, add_integers)
FOLD(product_of_integers, int64_t, multiply_integers)
FOLD(least_of_integers, int64_t, min_integers)
FOLD(greatest_of_integers, int64_t, max_integers)

static int64_t fold_integers(Operation step, int64_t total, const int64_t *x, int count) {
    switch (step) {
    case OP_MIN:
        return least_of_integers(total, x, count);
    case OP_MAX:
        return greatest_of_integers(total, x, count);
    case OP_ADD:
        return sum_of_integers(total, x, count);
    default:
        return product_of_integers(total, x, count);
    }
}

static bool all_hold(const View *conditions, Extent extent) {
    enum {
        LOOKED_AT_ONCE = 128
    };
    extent = distinct_part(conditions, extent);
    if (conditions->row_step == extent.columns) {
        extent = (Extent){1, extent.rows * extent.columns};
    }
    uint64_t fails = 0;
    for (int row = 0; row < extent.rows && !fails; row++) {
        const int64_t *x = (const int64_t *)conditions->data + row * conditions->row_step;
        for (int first = 0; first < extent.columns && !fails; first += LOOKED_AT_ONCE) {
            int end = (int)smaller(first + LOOKED_AT_ONCE, extent.columns);
            VECTORIZED_INTO(|, fails)
            for (int i = first; i < end; i++) {
                fails |= x[i] == 0;
            }
        }
    }
    return !fails;
}

#endif
