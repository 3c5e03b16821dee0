// All the inline PTX. tests/standin has a twin of this file for the host.
#ifndef THIMBLE_PTX_CUH
#define THIMBLE_PTX_CUH

#define DEVICE static __device__ __forceinline__

// ---- Floats ----

DEVICE float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned short float_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

// Two halves in one word, `low` at the lower address.
DEVICE unsigned floats_to_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
#else
    return float_to_half(low) | (unsigned)float_to_half(high) << 16;
#endif
}

// Unlike fminf and fmaxf, these pass NaN on.
DEVICE float min_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    float result;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
#else
    return a < b || a != a ? a : b;
#endif
}

DEVICE float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
#else
    return a > b || a != a ? a : b;
#endif
}

// Within 2 units in the last place, and without the subroutine that exact division calls.
DEVICE float quick_divide(float a, float b) {
    float result;
    asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

// ---- Threads ----

DEVICE void block_barrier() {
    __syncthreads();
}

// The word of the thread whose lane is this one's xor `mask`. The whole warp must call it.
DEVICE unsigned exchange_in_warp(unsigned word, int mask) {
    return __shfl_xor_sync(0xffffffffU, word, mask);
}

// ---- Shared memory ----

// The block's dynamic shared memory, aligned to 128 bytes.
DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char block_memory[];
    return block_memory;
}

// The form of address that the instructions below take. Byte offsets may be added to it.
DEVICE unsigned shared_address(const void *pointer) {
    unsigned address;
    asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }"
        : "=r"(address)
        : "l"(pointer));
    return address;
}

#if __CUDA_ARCH__ >= 800

// Starts to copy `bytes` (0 to 16) and to zero the rest of 16. Both addresses are aligned to 16.
DEVICE void copy_async(unsigned destination, const void *source, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source),
                 "r"(bytes));
}

// The same through the L1 cache, for data that the block will ask for again.
DEVICE void copy_async_cached(unsigned destination, const void *source, int bytes) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source),
                 "r"(bytes));
}

// Closes a group of this thread's copies.
DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;");
}

// Waits until at most PENDING of this thread's groups are unfinished.
template <int PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// ---- Tensor cores. The whole warp must call these. ----

// Loads four 8x8 matrices of halves. Lane i gives the address of row i % 8 of matrix i / 8.
DEVICE void load_matrices(unsigned *words, unsigned address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
}

DEVICE void load_matrices_transposed(unsigned *words, unsigned address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
}

// sums (16x8, 4 floats a lane) += left (16x16, 4 words a lane) * right (16x8, 2 words a lane)
DEVICE void multiply_matrices(float *sums, const unsigned *left, const unsigned *right) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),
                   "r"(right[1]));
}

#endif

#endif
