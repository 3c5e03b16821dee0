// Functions of vectors. The polynomials are minimax fits; docs/internals/cpu.md gives their errors.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_FUNCTIONS_H
#define THIMBLE_RUNTIME_CPU_SIMD_FUNCTIONS_H

#include <float.h>
#include <math.h>

// ln 2 in two parts. The first has so few bits that its products with exponents are exact.
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F
#define LOG2_E 1.44269504F
#define QUARTER_TURN 1.57079633F

// How many of the `remaining` elements the next vector holds.
INLINE int lanes_of(ptrdiff_t remaining) {
    return remaining < LANES ? (int)remaining : LANES;
}

// A masked load is slower than a plain one.
INLINE Vector vector_load_some(const float *from, int count) {
    return count == LANES ? vector_load(from) : vector_load_first(from, count);
}

INLINE Vector vector_min(Vector a, Vector b) {
    return vector_select(vector_equal(b, b), vector_at_most(a, b), b);
}

INLINE Vector vector_max(Vector a, Vector b) {
    return vector_select(vector_equal(b, b), vector_at_least(a, b), b);
}

// It keeps a NaN in x.
INLINE Vector vector_clamp(Vector x, Vector low, Vector high) {
    return vector_at_most(vector_at_least(x, low), high);
}

// The highest power comes first.
INLINE Vector polynomial(Vector x, const float *coefficients, int count) {
    Vector sum = vector_of(coefficients[0]);
    UNROLLED
    for (int i = 1; i < count; i++) {
        sum = vector_multiply_add(sum, x, vector_of(coefficients[i]));
    }
    return sum;
}

// e^x = 2^n e^r, where r = x - n ln 2 is at most ln 2 / 2. This is e^r.
INLINE Vector exp_of_rest(Vector x, Vector n) {
    static const float NEAR_ZERO[] = {
        0.00138141913F, 0.00836891402F, 0.0416684076F, 0.166665196F, 0.49999994F, 1, 1};
    Vector r = vector_multiply_add(n, vector_of(-LN2_HIGH), x);
    r = vector_multiply_add(n, vector_of(-LN2_LOW), r);
    return polynomial(r, NEAR_ZERO, COUNT_OF(NEAR_ZERO));
}

// x is between -87 and 89. Above 88.3 it may give infinity too soon.
INLINE Vector exp_in_range(Vector x) {
    Vector n = vector_round(x * vector_of(LOG2_E));
    return vector_scale_once(exp_of_rest(x, n), n);
}

INLINE Vector vector_exp(Vector x) {
    // A masked softmax is full of these, and a result that underflows can cost 100 cycles.
    Mask is_zero = vector_less(x, vector_of(-104));
    x = vector_select(is_zero, vector_of(0), vector_at_most(x, vector_of(89)));
    Vector n = vector_round(x * vector_of(LOG2_E));
    return vector_select(is_zero, vector_of(0), vector_scale(exp_of_rest(x, n), n));
}

// ln x = n ln 2 + ln(1 + f), where 1 + f is between the square roots of 1/2 and 2.
INLINE Vector vector_log(Vector x) {
    static const float AFTER_LINEAR[] = {-0.0760404542F, 0.128990069F,  -0.132470772F,
                                         0.141828746F,   -0.166087642F, 0.200019136F,
                                         -0.250015914F,  0.333333254F,  -0.499999881F};
    Mask is_tiny = vector_less(x, vector_of(2 * FLT_MIN));
    Vector normal = vector_select(is_tiny, x * vector_of(0x1p25F), x);
    Vector n = vector_exponent(normal * vector_of(0.70710678F)) + vector_of(1);
    Vector f = vector_scale(normal, -n) - vector_of(1);
    n = vector_select(is_tiny, n - vector_of(25), n);

    Vector curve = f * f * polynomial(f, AFTER_LINEAR, COUNT_OF(AFTER_LINEAR));
    Vector small = vector_multiply_add(n, vector_of(LN2_LOW), curve) + f;
    Vector result = vector_multiply_add(n, vector_of(LN2_HIGH), small);
    result = vector_select(vector_equal(x, vector_of(INFINITY)), x, result);
    result = vector_select(vector_equal(x, vector_of(0)), vector_of(-INFINITY), result);
    return vector_select(vector_less_equal(vector_of(0), x), result, vector_of(NAN));
}

// 1 + x loses low bits of x; the derivative of the logarithm puts them back.
INLINE Vector vector_log1p(Vector x) {
    Vector sum = vector_of(1) + x;
    Vector correction = (x - (sum - vector_of(1))) / sum;
    Mask is_number = vector_equal(correction, correction);
    return vector_log(sum) + vector_select(is_number, correction, vector_of(0));
}

INLINE Vector vector_sigmoid(Vector x) {
    Vector exponent = vector_clamp(-x, vector_of(-30), vector_of(89));
    return vector_of(1) / (vector_of(1) + exp_in_range(exponent));
}

INLINE Vector vector_tanh(Vector x) {
    static const float NEAR_ZERO[] = {-0.00571704283F, 0.0206505861F, -0.0537434965F, 0.133314908F,
                                      -0.333332837F};
    Vector size = vector_at_most(vector_abs(x), vector_of(10));
    Vector square = size * size;
    Vector curve = square * polynomial(square, NEAR_ZERO, COUNT_OF(NEAR_ZERO));
    Vector near = vector_multiply_add(size, curve, size);
    Vector far = vector_of(1) - vector_of(2) / (exp_in_range(size + size) + vector_of(1));
    return vector_with_sign(vector_select(vector_less(size, vector_of(0.625F)), near, far), x);
}

INLINE Vector vector_erf(Vector x) {
    static const float NEAR_ZERO[] = {7.88912294e-05F, -0.000802084222F, 0.00518953567F,
                                      -0.0268544443F,  0.112836003F,     -0.37612626F,
                                      0.128379166F};
    // ln(1 - erf(1 + t))
    static const float LOG_OF_TAIL[] = {0.000115247713F, -0.00148661912F, 0.00931543298F,
                                        -0.0410916284F,  -0.843236029F,   -2.63895583F,
                                        -1.84960568F};
    Vector size = vector_at_most(vector_abs(x), vector_of(4));
    Vector curve = polynomial(size * size, NEAR_ZERO, COUNT_OF(NEAR_ZERO));
    Vector near = vector_multiply_add(size, curve, size);
    Vector log_of_tail = polynomial(size - vector_of(1), LOG_OF_TAIL, COUNT_OF(LOG_OF_TAIL));
    Vector far = vector_of(1) - exp_in_range(log_of_tail);
    return vector_with_sign(vector_select(vector_less(size, vector_of(1)), near, far), x);
}

// x + x^3 P(x^2)
INLINE Vector odd_polynomial(Vector x, Vector square, const float *coefficients, int count) {
    return vector_multiply_add(x * square, polynomial(square, coefficients, count), x);
}

INLINE Vector vector_atan(Vector x) {
    static const float UP_TO_ONE[] = {0.0029206241F, -0.0163676757F, 0.0432114862F, -0.0755218565F,
                                      0.106659926F,  -0.142110527F,  0.199937731F,  -0.333331525F};
    Vector size = vector_abs(x);
    Mask is_steep = vector_less(vector_of(1), size);
    Vector t = vector_select(is_steep, vector_of(1) / size, size);
    Vector angle = odd_polynomial(t, t * t, UP_TO_ONE, COUNT_OF(UP_TO_ONE));
    return vector_with_sign(vector_select(is_steep, vector_of(QUARTER_TURN) - angle, angle), x);
}

// asin(size), or where size `is_large`, which is above 1/2, half of acos(size).
INLINE Vector small_arc(Vector size, Mask is_large) {
    static const float UP_TO_HALF[] = {0.0421669483F, 0.0241791662F, 0.0454704426F, 0.0749529749F,
                                       0.166667521F};
    Vector square = vector_select(is_large, (vector_of(1) - size) * vector_of(0.5F), size * size);
    return odd_polynomial(vector_select(is_large, vector_sqrt(square), size), square, UP_TO_HALF,
                          COUNT_OF(UP_TO_HALF));
}

INLINE Vector vector_asin(Vector x) {
    Mask is_large = vector_less(vector_of(0.5F), vector_abs(x));
    Vector arc = small_arc(vector_abs(x), is_large);
    return vector_with_sign(vector_select(is_large, vector_of(QUARTER_TURN) - (arc + arc), arc), x);
}

INLINE Vector vector_acos(Vector x) {
    Mask is_large = vector_less(vector_of(0.5F), vector_abs(x));
    Vector arc = vector_with_sign(small_arc(vector_abs(x), is_large), x);
    Vector start =
        vector_select(vector_less(x, vector_of(0)), vector_of(2 * QUARTER_TURN), vector_of(0));
    return vector_select(is_large, start + (arc + arc), vector_of(QUARTER_TURN) - arc);
}

#endif
