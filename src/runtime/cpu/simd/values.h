// Finds the routine for an operation on values of any type.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_VALUES_H
#define THIMBLE_RUNTIME_CPU_SIMD_VALUES_H

#include "runtime/cpu/simd/doubles.h"
#include "runtime/cpu/simd/integers.h"

// As OP_CONVERT does it.
INLINE int64_t saturated(double x) {
    int64_t truncated = (int64_t)(fabs(x) < 0x1p63 ? x : 0);
    return truncated | (x >= 0x1p63 ? INT64_MAX : 0) | (x <= -0x1p63 ? INT64_MIN : 0);
}

ROUTINE(integers_to_floats, float, int64_t, a)
ROUTINE(integers_to_doubles, double, int64_t, a)
ROUTINE(floats_to_integers, int64_t, float, saturated(a))
ROUTINE(floats_to_doubles, double, float, a)
ROUTINE(doubles_to_integers, int64_t, double, saturated(a))
ROUTINE(doubles_to_floats, float, double, a)
ROUTINE(floats_to_small_integers, int64_t, float, (int32_t)a)
ROUTINE(small_integers_to_floats, float, int64_t, (int32_t)a)
ROUTINE(flags_to_floats, float, uint8_t, a != 0)
ROUTINE(less_to_flags, uint8_t, float, a < b)
ROUTINE(less_equal_to_flags, uint8_t, float, a <= b)
ROUTINE(equal_to_flags, uint8_t, float, a == b)
MIXED_ROUTINE(select_by_flags, float, uint8_t, float, a ? b : c)
MIXED_ROUTINE(select_floats, float, int64_t, float, a ? b : c)
ROUTINE(select_wide, int64_t, int64_t, a ? b : c) // doubles too, as bits

static Routine *find_routine(Operation op, int from, int to) {
    static Routine *const CONVERSIONS[REGISTER_TYPE_COUNT][REGISTER_TYPE_COUNT] = {
        [VALUE_INTEGER] = {NULL, integers_to_floats, integers_to_doubles},
        [VALUE_FLOAT] = {floats_to_integers, NULL, floats_to_doubles},
        [VALUE_DOUBLE] = {doubles_to_integers, doubles_to_floats, NULL},
        [VALUE_FLAG] = {NULL, flags_to_floats}};
    static Routine *const COMPARISONS[] = {[OP_LESS] = less_to_flags,
                                           [OP_LESS_EQUAL] = less_equal_to_flags,
                                           [OP_EQUAL] = equal_to_flags};
    static Routine *const *const OTHERS[] = {
        [VALUE_INTEGER] = INTEGER_ROUTINES,   [VALUE_FLOAT] = FLOAT_ROUTINES,
        [VALUE_DOUBLE] = DOUBLE_ROUTINES,     [VALUE_FLAG] = FLAG_ROUTINES,
        [VALUE_LOW_BYTE] = LOW_BYTE_ROUTINES, [VALUE_LOW_WORD] = LOW_WORD_ROUTINES};
    if (op == OP_SELECT && from == VALUE_FLAG) {
        return select_by_flags;
    }
    if (op == OP_SELECT) {
        return to == VALUE_FLOAT ? select_floats : select_wide;
    }
    if (from == VALUE_FLOAT && to == VALUE_FLAG) {
        return COMPARISONS[op];
    }
    return op == OP_CONVERT ? CONVERSIONS[from][to] : OTHERS[from][op];
}

// More instruction sets convert to 32 bits than to 64, and then nothing has to saturate.
static bool fit_32_bits(const View *floats, Extent extent) {
    bool fit = true;
    for (int row = 0; fit && row < extent.rows; row++) {
        fit = !any_exceeds((const float *)floats->data + row * floats->row_step, extent.columns,
                           0x1p30F);
    }
    return fit;
}

static bool apply_to_values(Operation op, int from, int to, const View *arguments, const View *out,
                            Extent extent) {
    if (op == OP_FLOOR_DIVIDE || op == OP_MODULO) {
        return divide_integers(op, arguments, out, extent);
    }
    if (from == VALUE_FLOAT && (op == OP_SIN || op == OP_COS || op == OP_TAN)) {
        apply_to_angles(op, arguments, out, extent);
        return true;
    }
    if (from == VALUE_FLOAT && op == OP_POWER) {
        raise_to_powers(arguments, out, extent);
        return true;
    }
    Routine *routine = find_routine(op, from, to);
    if (routine == floats_to_integers && fit_32_bits(arguments, distinct_part(arguments, extent))) {
        routine = floats_to_small_integers;
    }
    if (routine == integers_to_floats && are_within(arguments, extent, 1ULL << 31)) {
        routine = small_integers_to_floats;
    }
    if (routine) {
        Signature signature = {operation_arity(op), value_bytes(from),
                               value_bytes(op == OP_SELECT ? to : from), value_bytes(to)};
        run_routine(routine, signature, arguments, out, extent);
    }
    return routine != NULL;
}

static void fold_values(Operation step, ValueType type, const void *x, int count, Value *total) {
    if (type == VALUE_INTEGER) {
        total->integer = fold_integers(step, total->integer, x, count);
    } else {
        total->real = fold_doubles(step, total->real, x, count);
    }
}

#endif
