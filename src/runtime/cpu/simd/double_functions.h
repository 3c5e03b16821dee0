// Functions of one double, with no branches, so that a loop over them becomes vectors. They sum
// Taylor series, as far as a float needs unless `is_precise`.
// docs/internals/cpu.md gives their errors.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_DOUBLE_FUNCTIONS_H
#define THIMBLE_RUNTIME_CPU_SIMD_DOUBLE_FUNCTIONS_H

#include <float.h>
#include <math.h>

// Adding it rounds a number below 2^51 to a whole one, which is then in the sum's low bits.
#define ROUNDER 0x1.8p52
#define HALF_TURN 0x1.921fb54442d18p1
// ln 2 and pi in two parts. The first has so few bits that its products below are exact.
#define LN2_FIRST 0x1.62e42feep-1
#define LN2_REST 0x1.a39ef35793c76p-33
#define HALF_TURN_FIRST 0x1.921fb54p1
#define HALF_TURN_REST 0x4.42d18469898ccp-31
#define LARGEST_ANGLE 0x1p24F // that those two parts reduce accurately

typedef union DoubleBits {
    double real;
    uint64_t bits;
} DoubleBits;

INLINE uint64_t bits_of(double x) {
    return (DoubleBits){.real = x}.bits;
}

INLINE double from_bits(uint64_t bits) {
    return (DoubleBits){.bits = bits}.real;
}

INLINE double multiply_add(double a, double b, double c) {
    return LANES > 1 ? fma(a, b, c) : a * b + c;
}

// The lowest power comes first. Even and odd powers are summed apart, which halves the wait.
INLINE double series(double x, const double *coefficients, int count) {
    double sums[2];
    sums[(count - 1) % 2] = coefficients[count - 1];
    sums[count % 2] = coefficients[count - 2];
    UNROLLED
    for (int i = count - 3; i >= 0; i--) {
        sums[i % 2] = multiply_add(sums[i % 2], x * x, coefficients[i]);
    }
    return multiply_add(sums[1], x, sums[0]);
}

// It keeps a NaN in x.
INLINE double within(double x, double low, double high) {
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

INLINE double nearest_whole(double x) {
    return (x + ROUNDER) - ROUNDER;
}

INLINE double two_to_the(double whole) {
    return from_bits(bits_of(whole + (ROUNDER + 1023)) << 52);
}

// e^x = 2^exponent (1 + excess)
typedef struct Exponential {
    double exponent;
    double excess;
} Exponential;

INLINE Exponential split_exponential(double x, bool is_precise) {
    static const double AFTER_LINEAR[] = {1.0 / 2,        1.0 / 6,         1.0 / 24,
                                          1.0 / 120,      1.0 / 720,       1.0 / 5040,
                                          1.0 / 40320,    1.0 / 362880,    1.0 / 3628800,
                                          1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    double n = nearest_whole(x * 0x1.71547652b82fep0);
    double r = multiply_add(n, -LN2_REST, multiply_add(n, -LN2_FIRST, x));
    return (Exponential){n, multiply_add(r * r, series(r, AFTER_LINEAR, is_precise ? 12 : 7), r)};
}

INLINE double double_exp(double x, bool is_precise) {
    if (!is_precise) {
        Exponential e = split_exponential(within(x, -200, 200), false);
        return (1 + e.excess) * two_to_the(e.exponent);
    }
    // In two steps, since the whole power may not be a double.
    Exponential e = split_exponential(within(x, -746, 710), true);
    double half = nearest_whole(e.exponent * 0.5);
    return (1 + e.excess) * two_to_the(half) * two_to_the(e.exponent - half);
}

// It stops growing far beyond the largest float.
INLINE double double_expm1(double x, bool is_precise) {
    Exponential e = split_exponential(within(x, -200, 200), is_precise);
    double power = two_to_the(e.exponent);
    return copysign(multiply_add(e.excess, power, power - 1), x);
}

// ln x = n ln 2 + 2 atanh(f / (2 + f)), where 1 + f is between the square roots of 1/2 and 2.
INLINE double double_log(double x, bool is_precise) {
    static const double ODD_RECIPROCALS[] = {1.0 / 3,  1.0 / 5,  1.0 / 7,  1.0 / 9,  1.0 / 11,
                                             1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21};
    const uint64_t root_of_half = bits_of(0x1.6a09e667f3bcdp-1);
    bool is_tiny = is_precise && x < DBL_MIN;
    uint64_t bits = bits_of(x * (is_tiny ? 0x1p54 : 1)) + (bits_of(1) - root_of_half);
    double n = from_bits(bits_of(ROUNDER) + (bits >> 52)) - (ROUNDER + 1023) - (is_tiny ? 54 : 0);
    double f = from_bits((bits & ((1ULL << 52) - 1)) + root_of_half) - 1;
    double s = f / (2 + f);
    double curve = s * s * series(s * s, ODD_RECIPROCALS, is_precise ? 10 : 6);
    double small = multiply_add(s, multiply_add(curve, 2, -f), n * LN2_REST) + f;
    double result = multiply_add(n, LN2_FIRST, small);
    double below = x == 0 ? -INFINITY : NAN;
    result = x > 0 ? result : below;
    return x == INFINITY ? x : result;
}

INLINE double double_tanh(double x) {
    double excess = double_expm1(2 * fabs(x), true);
    return copysign(excess / (excess + 2), x);
}

// ---- The rest take floats, and are accurate enough to round to one ----

// sin(x + shift * pi), for a shift of 0 or 1/2.
INLINE double shifted_sine(double x, double shift) {
    static const double OVER_X[] = {
        1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
    double rounded = multiply_add(x, 1 / HALF_TURN, shift) + ROUNDER;
    double n = rounded - ROUNDER - shift;
    double r = multiply_add(n, -HALF_TURN_REST, multiply_add(n, -HALF_TURN_FIRST, x));
    return from_bits(bits_of(r * series(r * r, OVER_X, 7)) ^ bits_of(rounded) << 63);
}

INLINE double float_tan(double x) {
    return shifted_sine(x, 0) / shifted_sine(x, 0.5);
}

INLINE double float_sinh(double x) {
    double excess = double_expm1(fabs(x), false);
    return copysign(0.5 * (excess + excess / (excess + 1)), x);
}

INLINE double float_cosh(double x) {
    double power = double_exp(fabs(x), false);
    return 0.5 * power + 0.5 / power;
}

// Below this, asinh and atanh round to their argument, which a logarithm near 1 would lose.
#define LINEAR_BELOW 0x1p-14

INLINE double float_asinh(double x) {
    double size = double_log(fabs(x) + sqrt(x * x + 1), false);
    return fabs(x) < LINEAR_BELOW ? x : copysign(size, x);
}

INLINE double float_acosh(double x) {
    double result = double_log(x + sqrt(x * x - 1), false);
    return x < 1 ? NAN : result;
}

INLINE double float_atanh(double x) {
    double result = 0.5 * double_log((1 + x) / (1 - x), false);
    return fabs(x) < LINEAR_BELOW ? x : result;
}

// Takes the logarithm of |x|.
INLINE float float_pow(double logarithm, float x, float y) {
    // A factor of 0 wins over an infinity or a NaN.
    double exponent = (logarithm == 0 ? 0 : (double)y) * (y == 0 ? 0 : logarithm);
    float size = (float)double_exp(exponent, false);
    float if_whole = floorf(0.5F * y) == 0.5F * y ? size : copysignf(size, x);
    float if_negative = x == -INFINITY ? size : NAN;
    float if_fraction = x < 0 ? if_negative : size;
    return floorf(y) == y ? if_whole : if_fraction;
}

// With a quotient this small, every step is exact.
INLINE double float_fmod(double x, double y) {
    double quotient = x / y;
    bool is_exact = fabs(quotient) < 0x1p28 && fabs(y) < INFINITY;
    return is_exact ? copysign(x - (double)(int32_t)quotient * y, x) : fmod(x, y);
}

#endif
