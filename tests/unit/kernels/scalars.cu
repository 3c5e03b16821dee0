#include "ptx.cuh"

// Applies the scalar functions to in = {3, -4, NaN, 2049, 1e38}.
extern "C" __global__ void __launch_bounds__(32, 1) scalars(const float *in, float *out) {
    prefetch_share<5 * sizeof(float), 1>(in, blockIdx.x);
    *out++ = min_or_nan(in[0], in[1]);
    *out++ = max_or_nan(in[0], in[1]);
    *out++ = isnan(min_or_nan(in[0], in[2])) && isnan(min_or_nan(in[2], in[0]));
    *out++ = isnan(max_or_nan(in[0], in[2])) && isnan(max_or_nan(in[2], in[0]));
    *out++ = max(in[2], in[0]);
    *out++ = quick_divide(in[0], in[1]);
    *out++ = quick_reciprocal(in[1]) + quick_power_of_two(in[0]) + quick_tanh(-in[3]);
    *out++ = __fdividef(in[4], in[4] + in[0]);
    *out++ = half_to_float(float_to_half(in[3]));
    *out++ = half_to_float(floats_to_halves(in[0], in[1]) >> 16);
    *out++ = sqrtf(fabsf(in[1])) + floor(in[0] / 2);
    *out++ = (float)min((long long)in[1], 1LL << 40);
    *out++ = (float)__longlong_as_double(__double_as_longlong(in[0]) + (1LL << 52));
    *out++ = (float)multiply_add_shorts<false>(0xfffe0003, 0x80070205, (int)in[0]);
    *out++ = (float)multiply_add_shorts<true>(0xfffe0003, 0x80070205, (int)in[0]);
#if __CUDA_ARCH__ >= 800
    const unsigned rectified = rectified_operands(in[1], in[0]);
    const unsigned limited = min_of_operands(rectified_operands(in[2], in[3]), rectified);
    *out++ = half_to_float(rectified);
    *out++ = half_to_float(limited >> 16);
    *out++ = isnan(half_to_float(limited));
#endif
}
