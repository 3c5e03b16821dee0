// Arithmetic on doubles, and the functions of floats that are computed in doubles.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_DOUBLES_H
#define THIMBLE_RUNTIME_CPU_SIMD_DOUBLES_H

#include "runtime/cpu/simd/double_functions.h"
#include "runtime/cpu/simd/routines.h"

ROUTINE(add_doubles, double, double, a + b)
ROUTINE(subtract_doubles, double, double, a - b)
ROUTINE(multiply_doubles, double, double, (a) * (b))
ROUTINE(divide_doubles, double, double, a / b)
ROUTINE(min_doubles, double, double, (a < b) | isunordered(a, a) ? a : b)
ROUTINE(max_doubles, double, double, (a > b) | isunordered(a, a) ? a : b)
ROUTINE(less_doubles, int64_t, double, a < b)
ROUTINE(less_equal_doubles, int64_t, double, a <= b)
ROUTINE(equal_doubles, int64_t, double, a == b)
ROUTINE(negate_doubles, double, double, -a)
ROUTINE(abs_doubles, double, double, fabs(a))
ROUTINE(floor_doubles, double, double, floor(a))
ROUTINE(ceil_doubles, double, double, ceil(a))
ROUTINE(round_doubles, double, double, rint(a))
ROUTINE(sqrt_doubles, double, double, sqrt(a))
ROUTINE(exp_doubles, double, double, double_exp(a, true))
ROUTINE(log_doubles, double, double, double_log(a, true))
ROUTINE(sigmoid_doubles, double, double, 1 / (1 + double_exp(-a, true)))
ROUTINE(tanh_doubles, double, double, double_tanh(a))

static Routine *const DOUBLE_ROUTINES[OPERATION_COUNT] = {
    [OP_ADD] = add_doubles,           [OP_SUBTRACT] = subtract_doubles,
    [OP_MULTIPLY] = multiply_doubles, [OP_DIVIDE] = divide_doubles,
    [OP_MIN] = min_doubles,           [OP_MAX] = max_doubles,
    [OP_LESS] = less_doubles,         [OP_LESS_EQUAL] = less_equal_doubles,
    [OP_EQUAL] = equal_doubles,       [OP_NEGATE] = negate_doubles,
    [OP_ABS] = abs_doubles,           [OP_FLOOR] = floor_doubles,
    [OP_CEIL] = ceil_doubles,         [OP_ROUND] = round_doubles,
    [OP_SQRT] = sqrt_doubles,         [OP_EXP] = exp_doubles,
    [OP_LOG] = log_doubles,           [OP_SIGMOID] = sigmoid_doubles,
    [OP_TANH] = tanh_doubles};

FOLD(sum_of_doubles, double, add_doubles)
FOLD(product_of_doubles, double, multiply_doubles)
FOLD(least_of_doubles, double, min_doubles)
FOLD(greatest_of_doubles, double, max_doubles)

static double fold_doubles(Operation step, double total, const double *x, int count) {
    switch (step) {
    case OP_MIN:
        return least_of_doubles(total, x, count);
    case OP_MAX:
        return greatest_of_doubles(total, x, count);
    case OP_ADD:
        return sum_of_doubles(total, x, count);
    default:
        return product_of_doubles(total, x, count);
    }
}

// ---- Floats ----

ROUTINE(less_floats, int64_t, float, a < b)
ROUTINE(less_equal_floats, int64_t, float, a <= b)
ROUTINE(equal_floats, int64_t, float, a == b)
ROUTINE(log_of_sizes, double, float, double_log(fabsf(a), false))
MIXED_ROUTINE(pow_from_logs, float, double, float, float_pow(a, b, c))
ROUTINE(expm1_floats, float, float, double_expm1(a, false))
ROUTINE(sin_floats, float, float, shifted_sine(a, 0))
ROUTINE(cos_floats, float, float, shifted_sine(a, 0.5))
ROUTINE(tan_floats, float, float, float_tan(a))
ROUTINE(sinh_floats, float, float, float_sinh(a))
ROUTINE(cosh_floats, float, float, float_cosh(a))
ROUTINE(asinh_floats, float, float, float_asinh(a))
ROUTINE(acosh_floats, float, float, float_acosh(a))
ROUTINE(atanh_floats, float, float, float_atanh(a))

static void fmod_floats(const Row *row) {
    const float *as = row->arguments[0];
    const float *bs = row->arguments[1];
    for (ptrdiff_t i = 0; i < row->count; i++) {
        ((float *)row->out)[i] = (float)float_fmod(as[i * row->steps[0]], bs[i * row->steps[1]]);
    }
}

static Routine *const FLOAT_ROUTINES[OPERATION_COUNT] = {
    [OP_LESS] = less_floats,   [OP_LESS_EQUAL] = less_equal_floats,
    [OP_EQUAL] = equal_floats, [OP_REMAINDER] = fmod_floats,
    [OP_EXPM1] = expm1_floats, [OP_SIN] = sin_floats,
    [OP_COS] = cos_floats,     [OP_TAN] = tan_floats,
    [OP_SINH] = sinh_floats,   [OP_COSH] = cosh_floats,
    [OP_ASINH] = asinh_floats, [OP_ACOSH] = acosh_floats,
    [OP_ATANH] = atanh_floats};

// In two loops, since one would be a chain too long for the processor to overlap its turns.
static void raise_to_powers(const View *arguments, const View *out, Extent extent) {
    enum {
        CHUNK = 256
    };
    _Alignas(64) double logarithms[CHUNK];
    for (ptrdiff_t y = 0; y < extent.rows; y++) {
        for (ptrdiff_t i = 0; i < extent.columns; i += CHUNK) {
            View parts[] = {{logarithms, 0, 1}, arguments[0], arguments[1], *out};
            for (size_t k = 1; k < COUNT_OF(parts); k++) {
                parts[k].data =
                    float_at(parts[k].data, y * parts[k].row_step + i * parts[k].column_step);
            }
            Extent part = {1, extent.columns - i < CHUNK ? (int)(extent.columns - i) : CHUNK};
            run_routine(log_of_sizes, (Signature){1, sizeof(float), 0, sizeof(double)}, &parts[1],
                        &parts[0], part);
            run_routine(pow_from_logs, (Signature){3, sizeof(double), sizeof(float), sizeof(float)},
                        parts, &parts[3], part);
        }
    }
}

typedef union FloatBits {
    float real;
    int32_t bits;
} FloatBits;

// A NaN does too. Without their signs, floats are in the order of their bits.
static bool any_exceeds(const float *x, int count, float limit) {
    int32_t limit_bits = 0;
    memcpy(&limit_bits, &limit, sizeof limit);
    int32_t margins = 0;
    VECTORIZED_INTO(|, margins)
    for (int i = 0; i < count; i++) {
        margins |= limit_bits - ((FloatBits){x[i]}.bits & INT32_MAX);
    }
    return margins < 0;
}

// The C library takes the large angles and no others, so a result never depends on its neighbours.
static void apply_to_angles(Operation op, const View *angles, const View *out, Extent extent) {
    for (int y = 0; y < extent.rows; y++) {
        const float *x = (const float *)angles->data + y * angles->row_step;
        float *results = (float *)out->data + y * out->row_step;
        int count = any_exceeds(x, extent.columns, LARGEST_ANGLE) ? 1 : extent.columns;
        for (int i = 0; i < extent.columns; i += count) {
            if (fabsf(x[i]) > LARGEST_ANGLE) {
                Value angle = {.real = x[i]};
                results[i] = (float)operation_apply(op, VALUE_FLOAT, VALUE_FLOAT, &angle).real;
            } else {
                FLOAT_ROUTINES[op](&(Row){{x + i, x + i, x + i}, {1}, results + i, count});
            }
        }
    }
}

#endif
