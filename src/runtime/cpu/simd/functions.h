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

enum {
    // A function is a long chain of operations that each wait for the last, and a processor looks
    // only so far ahead. So the busiest are written for several vectors abreast, in place.
    MOST_ABREAST = 4
};

#define FOR_EACH_ABREAST UNROLLED for (int k = 0; k < vectors; k++)

// The highest power comes first.
INLINE void polynomials(Vector *x, int vectors, const float *coefficients, int count) {
    Vector sums[MOST_ABREAST];
    FOR_EACH_ABREAST {
        sums[k] = vector_of(coefficients[0]);
    }
    UNROLLED
    for (int i = 1; i < count; i++) {
        FOR_EACH_ABREAST {
            sums[k] = vector_multiply_add(sums[k], x[k], vector_of(coefficients[i]));
        }
    }
    FOR_EACH_ABREAST {
        x[k] = sums[k];
    }
}

INLINE Vector polynomial(Vector x, const float *coefficients, int count) {
    polynomials(&x, 1, coefficients, count);
    return x;
}

// e^x = 2^n e^r, where r = x - n ln 2 is at most ln 2 / 2. This gives e^r.
INLINE void exps_of_rest(Vector *x, const Vector *n, int vectors) {
    static const float NEAR_ZERO[] = {
        0.00138141913F, 0.00836891402F, 0.0416684076F, 0.166665196F, 0.49999994F, 1, 1};
    FOR_EACH_ABREAST {
        Vector r = vector_multiply_add(n[k], vector_of(-LN2_HIGH), x[k]);
        x[k] = vector_multiply_add(n[k], vector_of(-LN2_LOW), r);
    }
    polynomials(x, vectors, NEAR_ZERO, COUNT_OF(NEAR_ZERO));
}

INLINE Vector exp_of_rest(Vector x, Vector n) {
    exps_of_rest(&x, &n, 1);
    return x;
}

// x is between -87 and 89. Above 88.3 it may give infinity too soon.
INLINE void exps_in_range(Vector *x, int vectors) {
    Vector n[MOST_ABREAST];
    FOR_EACH_ABREAST {
        n[k] = vector_round(x[k] * vector_of(LOG2_E));
    }
    exps_of_rest(x, n, vectors);
    FOR_EACH_ABREAST {
        x[k] = vector_scale_once(x[k], n[k]);
    }
}

INLINE Vector exp_in_range(Vector x) {
    exps_in_range(&x, 1);
    return x;
}

INLINE void exps(Vector *x, int vectors) {
    // A masked softmax is full of zeros, and a result that underflows can cost 100 cycles.
    const Vector least = vector_of(-104);
    Vector y[MOST_ABREAST];
    Vector n[MOST_ABREAST];
    FOR_EACH_ABREAST {
        Vector limited = vector_at_most(x[k], vector_of(89));
        y[k] = vector_select(vector_less(x[k], least), vector_of(0), limited);
        n[k] = vector_round(y[k] * vector_of(LOG2_E));
    }
    exps_of_rest(y, n, vectors);
    FOR_EACH_ABREAST {
        x[k] = vector_select(vector_less(x[k], least), vector_of(0), vector_scale(y[k], n[k]));
    }
}

INLINE Vector vector_exp(Vector x) {
    exps(&x, 1);
    return x;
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

INLINE void sigmoids(Vector *x, int vectors) {
    Vector y[MOST_ABREAST];
    FOR_EACH_ABREAST {
        y[k] = vector_clamp(-x[k], vector_of(-30), vector_of(89));
    }
    exps_in_range(y, vectors);
    FOR_EACH_ABREAST {
        x[k] = vector_of(1) / (vector_of(1) + y[k]);
    }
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

INLINE void erfs(Vector *x, int vectors) {
    static const float NEAR_ZERO[] = {7.88912294e-05F, -0.000802084222F, 0.00518953567F,
                                      -0.0268544443F,  0.112836003F,     -0.37612626F,
                                      0.128379166F};
    // ln(1 - erf(1 + t))
    static const float LOG_OF_TAIL[] = {0.000115247713F, -0.00148661912F, 0.00931543298F,
                                        -0.0410916284F,  -0.843236029F,   -2.63895583F,
                                        -1.84960568F};
    Vector tails[MOST_ABREAST];
    Vector curves[MOST_ABREAST];
    FOR_EACH_ABREAST {
        tails[k] = vector_at_most(vector_abs(x[k]), vector_of(4)) - vector_of(1);
    }
    polynomials(tails, vectors, LOG_OF_TAIL, COUNT_OF(LOG_OF_TAIL));
    exps_in_range(tails, vectors);
    FOR_EACH_ABREAST {
        curves[k] = x[k] * x[k];
    }
    polynomials(curves, vectors, NEAR_ZERO, COUNT_OF(NEAR_ZERO));
    FOR_EACH_ABREAST {
        Vector size = vector_abs(x[k]);
        Vector near = vector_multiply_add(size, curves[k], size);
        Vector far = vector_of(1) - tails[k];
        x[k] = vector_with_sign(vector_select(vector_less(size, vector_of(1)), near, far), x[k]);
    }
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
