// The sine, cosine and tangent of a float or a double. CUDA's own keep an array on the stack for
// large angles.
#ifndef THIMBLE_ANGLES_CUH
#define THIMBLE_ANGLES_CUH

#include "ptx.cuh"

struct Angle {
    int quadrant;
    float rest; // within about pi / 4 of 0
};

// Each piece of 2 / pi has 24 bits, so its product with a float is exact, and so is what remains of
// that after whole turns.
DEVICE Angle reduce_large_angle(float x) {
    const double pieces[] = {0.6366197466850281,     2.5682552973194106e-08, 2.937095214933759e-16,
                             3.2543794001732456e-23, 1.2089613708828537e-29, 5.667556795740071e-37,
                             2.6204031112097215e-44, 7.053957680880629e-52,  1.582624282116559e-58};
    int quadrant = 0;
    double rest = 0;
#pragma unroll
    for (const double piece : pieces) {
        const double quarters = x * piece;
        rest += quarters - 4 * rint(quarters / 4);
        quadrant += (int)rint(rest);
        rest -= rint(rest);
    }
    return {quadrant, (float)(rest * 1.5707963267948966)};
}

DEVICE Angle reduce_angle(float x) {
    if (!(fabsf(x) < 65536)) {
        return isfinite(x) ? reduce_large_angle(x) : Angle{0, x - x};
    }
    const float quarters = rintf(x * 0.636619772F);
    // The three add up to pi / 2.
    const float rest = fmaf(quarters, 4.371138829e-08F, fmaf(quarters, -1.570796371e+00F, x));
    return {(int)quarters, fmaf(quarters, 1.715124510e-15F, rest)};
}

// By Taylor's series.
DEVICE float sine_of(Angle angle, int more_quadrants) {
    const int quadrant = angle.quadrant + more_quadrants;
    const float x = angle.rest;
    const float s = x * x;
    const float odd = fmaf(fmaf(fmaf(1.0F / 362880, s, -1.0F / 5040), s, 1.0F / 120), s, -1.0F / 6);
    const float even =
        fmaf(fmaf(fmaf(-1.0F / 3628800, s, 1.0F / 40320), s, -1.0F / 720), s, 1.0F / 24);
    const float value = quadrant & 1 ? fmaf(fmaf(even, s, -0.5F), s, 1) : fmaf(odd * s, x, x);
    return quadrant & 2 ? -value : value;
}

DEVICE float stackless_sin(float x) {
    return sine_of(reduce_angle(x), 0);
}

DEVICE float stackless_cos(float x) {
    return sine_of(reduce_angle(x), 1);
}

DEVICE float stackless_tan(float x) {
    const Angle angle = reduce_angle(x);
    return sine_of(angle, 0) / sine_of(angle, 1);
}

// ---- Doubles ----

// An angle in half turns, as the sum of two numbers.
struct HalfTurns {
    double high;
    double low;
};

DEVICE void add_half_turns(HalfTurns &angle, double term) {
    term -= 2 * rint(term / 2);
    const double sum = angle.high + term;
    const double taken = sum - angle.high;
    angle.low += (angle.high - (sum - taken)) + (term - taken);
    angle.high = sum - 2 * rint(sum / 2);
}

// Each piece is the next 53 bits of 1 / pi, as a fraction. Its product with x is split exactly in
// two, so whole turns drop out without error. An ordinary angle needs three pieces.
DEVICE void stackless_sincos(double x, double &sine, double &cosine) {
    const double pieces[] = {
        0.31830988618379064, 0.3227502381170073,  0.41301737510836456,  0.30885148432533194,
        0.11473023103740487, 0.14230693930387472, 0.003069273488315316, 0.28301957055777915,
        0.5813541086982744,  0.32390906110104023, 0.8761811701083475,   0.3924187647251588,
        0.6441060892229294,  0.1571521741789178,  0.752731441962063,    0.17737064987678097,
        0.24767422059527044, 0.9546503075161987,  0.3551377927795719,   0.48582167965513845,
        0.32257982049473444, 0.6918876983766822};
    const double next_piece = 1.0 / (1LL << 53);
    const double negligible = 1e-33 * fmin(fabs(x), 1.0);
    HalfTurns angle = {0, 0};
#pragma unroll
    for (const double piece : pieces) {
        if (fabs(x) <= negligible) {
            break;
        }
        const double product = __dmul_rn(x, piece);
        add_half_turns(angle, product);
        add_half_turns(angle, fma(x, piece, -product));
        x *= next_piece;
    }
    double of_high[2];
    sincospi(angle.high, of_high, of_high + 1);
    const double rest = angle.low * 3.141592653589793;
    sine = fma(rest, of_high[1], of_high[0]);
    cosine = fma(-rest, of_high[0], of_high[1]);
}

DEVICE bool is_own_sine(double x) {
    return fabs(x) < 1e-9;
}

DEVICE double stackless_sin(double x) {
    double sine;
    double cosine;
    stackless_sincos(x, sine, cosine);
    return is_own_sine(x) ? x : sine;
}

DEVICE double stackless_cos(double x) {
    double sine;
    double cosine;
    stackless_sincos(x, sine, cosine);
    return cosine;
}

DEVICE double stackless_tan(double x) {
    double sine;
    double cosine;
    stackless_sincos(x, sine, cosine);
    return is_own_sine(x) ? x : sine / cosine;
}

#endif
