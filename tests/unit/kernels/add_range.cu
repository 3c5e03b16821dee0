// sum = left + right over [begin, end). With a stride of 0, right is the one element at
// `right_base`.
extern "C" __global__ void __launch_bounds__(32, 1)
    add_range(const float *left, const float *right, float *sum, long long begin, long long end,
              long long right_base, long long right_stride) {
    const long long i = begin + blockIdx.x * 32LL + threadIdx.x;
    if (i < end) {
        sum[i] = left[i] + right[right_base + i * right_stride];
    }
}
