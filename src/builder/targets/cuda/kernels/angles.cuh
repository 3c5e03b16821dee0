// The sine, cosine and tangent of a float. CUDA's own keep an array on the stack for large angles.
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

#endif
