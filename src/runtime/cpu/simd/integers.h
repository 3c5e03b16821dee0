// Arithmetic on 64-bit integers, and logic on bytes.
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

// ---- Division ----
//
// No instruction set divides vectors of integers. Below 2^50 doubles do: their rounded quotient
// has the same floor.

enum {
    SMALL_BITS = 50
};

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

// What a view holds of a strip, without its repeats.
INLINE Extent distinct_part(const View *view, Extent extent) {
    return (Extent){view->row_step ? extent.rows : 1, view->column_step ? extent.columns : 1};
}

static bool are_small(const View *view, Extent extent) {
    extent = distinct_part(view, extent);
    uint64_t bits = 0;
    for (int row = 0; row < extent.rows; row++) {
        const uint64_t *x = (const uint64_t *)view->data + row * view->row_step;
        VECTORIZED_INTO(|, bits)
        for (int i = 0; i < extent.columns; i++) {
            bits |= x[i] + (1ULL << SMALL_BITS);
        }
    }
    return bits >> (SMALL_BITS + 1) == 0;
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
    if (!are_small(&arguments[0], extent) || !are_small(&arguments[1], extent)) {
        return false;
    }
    run_routine(op == OP_MODULO ? modulo_small : floor_divide_small, signature, arguments, out,
                extent);
    return true;
}

// ---- Reductions ----

// Integers may be joined in any order.
static int64_t fold_integers(Operation step, int64_t total, const int64_t *x, int count) {
    uint64_t wrapping = (uint64_t)total;
    switch (step) {
    case OP_MIN:
        VECTORIZED_INTO(min, total)
        for (int i = 0; i < count; i++) {
            total = x[i] < total ? x[i] : total;
        }
        return total;
    case OP_MAX:
        VECTORIZED_INTO(max, total)
        for (int i = 0; i < count; i++) {
            total = x[i] > total ? x[i] : total;
        }
        return total;
    case OP_ADD:
        VECTORIZED_INTO(+, wrapping)
        for (int i = 0; i < count; i++) {
            wrapping += (uint64_t)x[i];
        }
        return (int64_t)wrapping;
    default:
        VECTORIZED_INTO(*, wrapping)
        for (int i = 0; i < count; i++) {
            wrapping *= (uint64_t)x[i];
        }
        return (int64_t)wrapping;
    }
}

static bool all_hold(const View *conditions, Extent extent) {
    extent = distinct_part(conditions, extent);
    if (conditions->row_step == extent.columns) {
        extent = (Extent){1, extent.rows * extent.columns};
    }
    uint64_t fails = 0;
    for (int row = 0; row < extent.rows && !fails; row++) {
        const int64_t *x = (const int64_t *)conditions->data + row * conditions->row_step;
        VECTORIZED_INTO(|, fails)
        for (int i = 0; i < extent.columns; i++) {
            fails |= x[i] == 0;
        }
    }
    return !fails;
}

#endif
