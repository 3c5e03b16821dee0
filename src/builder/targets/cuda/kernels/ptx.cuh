// All the inline PTX. tests/standin has a twin of this file for the host.
#ifndef THIMBLE_PTX_CUH
#define THIMBLE_PTX_CUH

#define DEVICE static __device__ __forceinline__

// A BF16 build's tensor cores take bfloat16 where the names below say halves.
#ifndef OPERANDS_ARE_BFLOAT16
#define OPERANDS_ARE_BFLOAT16 0
#endif
#if OPERANDS_ARE_BFLOAT16
#define OPERAND_TYPES "bf16.bf16"
#define OPERAND_PAIR "bf16x2"
#else
#define OPERAND_TYPES "f16.f16"
#define OPERAND_PAIR "f16x2"
#endif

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

#if __CUDA_ARCH__ >= 800
DEVICE unsigned convert_to_bfloats(float low, float high) {
    unsigned word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

// Two operands for tensor cores in one word, each at least 0. NaN stays, here and in the next.
DEVICE unsigned rectified_operands(float low, float high) {
    unsigned word;
    asm("cvt.rn.relu." OPERAND_PAIR ".f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

DEVICE unsigned min_of_operands(unsigned a, unsigned b) {
    unsigned word;
    asm("min.NaN." OPERAND_PAIR " %0, %1, %2;" : "=r"(word) : "r"(a), "r"(b));
    return word;
}
#endif

// a * b + c on two halves at once, from sm_53 on.
DEVICE unsigned multiply_add_halves(unsigned a, unsigned b, unsigned c) {
    unsigned result;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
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

// These two take subnormal numbers as 0, which makes each one instruction.
DEVICE float quick_reciprocal(float x) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

DEVICE float quick_power_of_two(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

// Within 2^-11. The instruction came with sm_75 and CUDA 11.
DEVICE float quick_tanh(float x) {
#if __CUDA_ARCH__ >= 750 && __CUDACC_VER_MAJOR__ >= 11
    float result;
    asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
#else
    return 1 - 2 * quick_reciprocal(1 + quick_power_of_two(x * 2.88539008F));
#endif
}

// ---- INT8. The left operand of a product may be unsigned; weights never are. ----

// To the nearest, and even on a tie. It saturates, and NaN gives 0.
DEVICE int round_to_int(float value) {
    int result;
    asm("cvt.rni.s32.f32 %0, %1;" : "=r"(result) : "f"(value));
    return result;
}

// Each of the selector's four hexadecimal digits picks one of the eight bytes.
DEVICE unsigned pick_bytes(unsigned low, unsigned high, unsigned selector) {
    return __byte_perm(low, high, selector);
}

// Four integers, each held within a byte's range. `a` goes to the lowest address.
template <bool IS_SIGNED> DEVICE unsigned pack_bytes(int a, int b, int c, int d) {
#if __CUDA_ARCH__ >= 750
#define PACK(type)                                                                                 \
    asm("{ .reg .b32 high; cvt.pack.sat." type ".s32.b32 high, %4, %3, 0;"                         \
        "cvt.pack.sat." type ".s32.b32 %0, %2, %1, high; }"                                        \
        : "=r"(word)                                                                               \
        : "r"(a), "r"(b), "r"(c), "r"(d))
    unsigned word;
    if (IS_SIGNED) {
        PACK("s8");
    } else {
        PACK("u8");
    }
    return word;
#else
    const int least = IS_SIGNED ? -128 : 0;
    const int most = least + 255;
    const unsigned low = pick_bytes(min(max(a, least), most), min(max(b, least), most), 0x40);
    const unsigned high = pick_bytes(min(max(c, least), most), min(max(d, least), most), 0x40);
    return pick_bytes(low, high, 0x5410);
#endif
}

// sum + the four products of two words' bytes, from sm_61 on.
template <bool IS_SIGNED> DEVICE int multiply_add_bytes(unsigned left, unsigned right, int sum) {
    if (IS_SIGNED) {
        asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
    } else {
        asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
    }
    return sum;
}

// ---- Packed weights ----

// sum + the products of two signed shorts and a word's low or high two unsigned bytes, from sm_61
// on.
template <bool IS_HIGH> DEVICE int multiply_add_shorts(unsigned shorts, unsigned bytes, int sum) {
    if (IS_HIGH) {
        asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts), "r"(bytes));
    } else {
        asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts), "r"(bytes));
    }
    return sum;
}

// For what will not be read again soon, and so should be the first to leave the caches.
DEVICE uint4 read_once(const uint4 *place) {
    uint4 words;
    asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(place));
    return words;
}

DEVICE uint2 read_once(const uint2 *place) {
    uint2 words;
    asm volatile("ld.global.cs.v2.u32 {%0, %1}, [%2];" : "=r"(words.x), "=r"(words.y) : "l"(place));
    return words;
}

DEVICE unsigned read_once(const unsigned *place) {
    unsigned word;
    asm volatile("ld.global.cs.u32 %0, [%1];" : "=r"(word) : "l"(place));
    return word;
}

// Keeps the compiler from unpacking them ahead of a loop, into many more registers.
DEVICE void keep_packed(unsigned &word) {
    asm volatile("" : "+r"(word));
}

DEVICE void keep_packed(uint2 &words) {
    asm volatile("" : "+r"(words.x), "+r"(words.y));
}

DEVICE void keep_packed(uint4 &words) {
    asm volatile("" : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w));
}

// ---- Programmatic dependent launch. These do nothing unless the launch starts early. ----

DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Asks the L2 for one of the first BLOCKS blocks' share of the bytes, which are aligned to 16.
template <int BYTES, int BLOCKS> DEVICE void prefetch_share(const void *bytes, unsigned block) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
    constexpr unsigned WHOLE = BYTES / 16 * 16;
    constexpr unsigned SHARE = (WHOLE / BLOCKS / 16384 + 1) * 16384;
    if (threadIdx.x == 0 && block < (WHOLE + SHARE - 1) / SHARE) {
        const char *first = (const char *)bytes + block * SHARE;
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first),
                     "r"(min(SHARE, WHOLE - block * SHARE)));
    }
#endif
}

// Until a thread has called it, it may touch only constants.
DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// ---- Threads ----

DEVICE void block_barrier() {
    __syncthreads();
}

// The word of the thread whose lane is this one's xor `mask`. The whole warp must call it.
DEVICE unsigned exchange_in_warp(unsigned word, int mask) {
    return __shfl_xor_sync(0xffffffffU, word, mask);
}

// Counts from 0 to `count` - 1, and leaves the counter 0 after that. With a barrier on each side,
// the block with the last ticket sees what all the others wrote before they took theirs.
DEVICE int take_ticket(int *counter, int count) {
#if __CUDA_ARCH__ >= 700
    int ticket;
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(ticket)
                 : "l"(counter), "r"(count - 1)
                 : "memory");
#else
    __threadfence();
    const int ticket = atomicInc((unsigned *)counter, count - 1);
    __threadfence();
#endif
    return ticket;
}

// ---- Shared memory ----

// The block's dynamic shared memory, aligned to 1024 bytes.
DEVICE char *shared_memory() {
    extern __shared__ __align__(1024) char block_memory[];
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

// A predicate, because a branch would keep the copy's arithmetic from mixing with products.
#define COPY_ASYNC(cache, size)                                                                    \
    asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %3, 0;"                                 \
                 "@wanted cp.async." cache ".shared.global [%0], [%1], " size ", %2; }"            \
                 :                                                                                 \
                 : "r"(destination), "l"(source), "r"(bytes), "r"((int)is_wanted))

// Starts to copy `bytes` (0 to 16) and to zero the rest of 16. Both addresses are aligned to 16.
DEVICE void copy_async(unsigned destination, const void *source, int bytes, bool is_wanted = true) {
    COPY_ASYNC("cg", "16");
}

// The same through the L1 cache, for data that the block will ask for again.
DEVICE void copy_async_cached(unsigned destination, const void *source, int bytes,
                              bool is_wanted = true) {
    COPY_ASYNC("ca", "16");
}

// The same for 8 bytes or none, between addresses that are aligned to 8.
DEVICE void copy_async_short(unsigned destination, const void *source, int bytes,
                             bool is_wanted = true) {
    COPY_ASYNC("ca", "8");
}

// Closes a group of this thread's copies.
DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;");
}

// Waits until at most PENDING of this thread's groups are unfinished.
template <int PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#endif

// ---- Tensor cores. The whole warp must call these. ----

// Volta's: four groups of eight lanes each add (8x4) * (4x8) to their sums. A lane gives four
// halves of one row and of one column, and has 2 x 4 sums.
DEVICE void multiply_quads(float (*sums)[4], unsigned left_low, unsigned left_high,
                           unsigned right_low, unsigned right_high) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, "
                 "{%0, %1, %2, %3, %4, %5, %6, %7};"
                 : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[0][2]), "+f"(sums[0][3]),
                   "+f"(sums[1][0]), "+f"(sums[1][1]), "+f"(sums[1][2]), "+f"(sums[1][3])
                 : "r"(left_low), "r"(left_high), "r"(right_low), "r"(right_high));
}

// Xavier's, for signed bytes. An operand is 16 lines of 16 bytes, one after another in shared
// memory. How the operands and the 16 x 16 sums lie in the lanes is not documented.
DEVICE void load_left_square(unsigned *words, unsigned address) {
#define LOAD_SQUARE(form)                                                                          \
    asm volatile("wmma.load." form " {%0, %1}, [%2], 16;"                                          \
                 : "=r"(words[0]), "=r"(words[1])                                                  \
                 : "r"(address)                                                                    \
                 : "memory")
    LOAD_SQUARE("a.sync.aligned.row.m16n16k16.shared.s8");
}

DEVICE void load_right_square(unsigned *words, unsigned address) {
    LOAD_SQUARE("b.sync.aligned.col.m16n16k16.shared.s8");
}

DEVICE void multiply_squares(int (*sums)[4], const unsigned *left, const unsigned *right) {
    asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, "
                 "{%0, %1, %2, %3, %4, %5, %6, %7};"
                 : "+r"(sums[0][0]), "+r"(sums[0][1]), "+r"(sums[0][2]), "+r"(sums[0][3]),
                   "+r"(sums[1][0]), "+r"(sums[1][1]), "+r"(sums[1][2]), "+r"(sums[1][3])
                 : "r"(left[0]), "r"(left[1]), "r"(right[0]), "r"(right[1]));
}

// Row-major, with `stride` sums from one row to the next. Each row is aligned to 32 bytes.
DEVICE void store_square(unsigned address, int (*sums)[4], int stride) {
    asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.s32 [%0], "
                 "{%1, %2, %3, %4, %5, %6, %7, %8}, %9;" ::"r"(address),
                 "r"(sums[0][0]), "r"(sums[0][1]), "r"(sums[0][2]), "r"(sums[0][3]),
                 "r"(sums[1][0]), "r"(sums[1][1]), "r"(sums[1][2]), "r"(sums[1][3]), "r"(stride)
                 : "memory");
}

#if __CUDA_ARCH__ >= 750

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

// sums (16x8, 4 floats a lane) += left (16x8, 2 words a lane) * right (8x8, 1 word a lane)
DEVICE void multiply_shallow_matrices(float *sums, const unsigned *left, unsigned right) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." OPERAND_TYPES ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[0]), "r"(left[1]), "r"(right));
}

// sums (16x8, 4 floats a lane) += left (16x16, 4 words a lane) * right (16x8, 2 words a lane)
DEVICE void multiply_matrices(float *sums, const unsigned *left, const unsigned *right) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." OPERAND_TYPES ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),
                   "r"(right[1]));
#else
    multiply_shallow_matrices(sums, left, right[0]);
    multiply_shallow_matrices(sums, left + 2, right[1]);
#endif
}

// The same in INT8, so 32 deep.
template <bool IS_SIGNED>
DEVICE void multiply_int8_matrices(int *sums, const unsigned *left, const unsigned *right) {
#if __CUDA_ARCH__ >= 800
#define INT8_PRODUCT(type)                                                                         \
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." type ".s8.s32 "                          \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                      \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),          \
                   "r"(right[1]))
#else
#define INT8_PRODUCT(type)                                                                         \
    _Pragma("unroll") for (int i = 0; i < 4; i++) {                                                \
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 "                       \
                     "{%0, %1}, {%2}, {%3}, {%0, %1};"                                             \
                     : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])                            \
                     : "r"(left[i]), "r"(right[i / 2]));                                           \
    }
#endif
    if (IS_SIGNED) {
        INT8_PRODUCT("s8");
    } else {
        INT8_PRODUCT("u8");
    }
}

#endif

#if __CUDA_ARCH__ >= 900

// ---- Clusters: consecutive blocks that run together ----

// Goes before __launch_bounds__.
#define CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)

// Every thread of the cluster's BLOCKS must call it. It orders their shared memory. A plain release
// would also wait for stores to global memory, which newer compilers can leave out.
template <int BLOCKS> DEVICE void cluster_barrier() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;"
                 "barrier.cluster.arrive.relaxed.aligned;" ::
                     : "memory");
#else
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// The shared memory of one of the cluster's blocks, which must not end while it is being read.
DEVICE const char *shared_memory_of(int rank) {
    const char *memory;
    asm("mapa.u64 %0, %1, %2;" : "=l"(memory) : "l"(shared_memory()), "r"(rank));
    return memory;
}

#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HAS_WGMMA

// ---- Tensor cores, for a group of four warps. All 128 threads must call these. ----

// Lets products see this thread's finished copies, once a barrier has followed.
DEVICE void publish_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Lines of 128 bytes, swizzled, in groups of eight.
DEVICE unsigned long long describe_panel(unsigned address) {
    const unsigned long long layout = 1ULL << 62 | (1024ULL / 16) << 32 | 1ULL << 16;
    return layout | (address & 0x3ffff) / 16;
}

// `kind` is the constraint for a sum.
#define FOUR_SUMS(kind, n) kind(sums[n][0]), kind(sums[n][1]), kind(sums[n][2]), kind(sums[n][3])
#define SIXTEEN_SUMS(kind, n)                                                                      \
    FOUR_SUMS(kind, n), FOUR_SUMS(kind, (n) + 1), FOUR_SUMS(kind, (n) + 2), FOUR_SUMS(kind, (n) + 3)
#define SUMS_32 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define SUMS_64                                                                                    \
    SUMS_32 ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define SUMS_96                                                                                    \
    SUMS_64 ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define SUMS_128                                                                                   \
    SUMS_96 ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define SUMS_160                                                                                   \
    SUMS_128 ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81"
#define SUMS_192                                                                                   \
    SUMS_160 ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define SUMS_224                                                                                   \
    SUMS_192 ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "      \
             "%111, %112, %113"
#define SUMS_256                                                                                   \
    SUMS_224 ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, "    \
             "%127, %128, %129"
#define OPERANDS_32(kind) SIXTEEN_SUMS(kind, 0)
#define OPERANDS_64(kind) OPERANDS_32(kind), SIXTEEN_SUMS(kind, 4)
#define OPERANDS_96(kind) OPERANDS_64(kind), SIXTEEN_SUMS(kind, 8)
#define OPERANDS_128(kind) OPERANDS_96(kind), SIXTEEN_SUMS(kind, 12)
#define OPERANDS_160(kind) OPERANDS_128(kind), SIXTEEN_SUMS(kind, 16)
#define OPERANDS_192(kind) OPERANDS_160(kind), SIXTEEN_SUMS(kind, 20)
#define OPERANDS_224(kind) OPERANDS_192(kind), SIXTEEN_SUMS(kind, 24)
#define OPERANDS_256(kind) OPERANDS_224(kind), SIXTEEN_SUMS(kind, 28)
#define PRODUCT_OF_WIDTH(width, types, flags, kind)                                                \
    if (WIDTH == (width)) {                                                                        \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #width types " {" SUMS_##width            \
                     "}, %0, %1, " flags ";"                                                       \
                     : "+l"(left_panel), "+l"(right_panel), OPERANDS_##width(kind));               \
    }
#define GROUP_PRODUCT(types, flags, kind)                                                          \
    static_assert(WIDTH % 32 == 0 && WIDTH <= 256, "one of the widths below");                     \
    unsigned long long left_panel = describe_panel(left);                                          \
    unsigned long long right_panel = describe_panel(right);                                        \
    PRODUCT_OF_WIDTH(32, types, flags, kind)                                                       \
    PRODUCT_OF_WIDTH(64, types, flags, kind)                                                       \
    PRODUCT_OF_WIDTH(96, types, flags, kind)                                                       \
    PRODUCT_OF_WIDTH(128, types, flags, kind)                                                      \
    PRODUCT_OF_WIDTH(160, types, flags, kind)                                                      \
    PRODUCT_OF_WIDTH(192, types, flags, kind)                                                      \
    PRODUCT_OF_WIDTH(224, types, flags, kind)                                                      \
    PRODUCT_OF_WIDTH(256, types, flags, kind)

// Starts sums (64 x WIDTH; 16 rows a warp, as multiply_matrices has them) += left (64x16) * right
// (WIDTH x 16, transposed). Both lie in panels of 128 bytes, as panels.cuh lays them out.
template <int WIDTH> DEVICE void multiply_panels(float (*sums)[4], unsigned left, unsigned right) {
    GROUP_PRODUCT("k16.f32." OPERAND_TYPES, "1, 1, 1, 0, 0", "+f")
}

// The same in INT8, so 32 deep.
template <int WIDTH, bool IS_SIGNED>
DEVICE void multiply_int8_panels(int (*sums)[4], unsigned left, unsigned right) {
    if (IS_SIGNED) {
        GROUP_PRODUCT("k32.s32.s8.s8", "1", "+r")
    } else {
        GROUP_PRODUCT("k32.s32.u8.s8", "1", "+r")
    }
}

// Closes a group of products.
DEVICE void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING groups are unfinished.
template <int PENDING> DEVICE void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving its own use of a sum across this point.
DEVICE void fence_sum(float &sum) {
    asm volatile("" : "+f"(sum)::"memory");
}

DEVICE void fence_sum(int &sum) {
    asm volatile("" : "+r"(sum)::"memory");
}

// For each thread, from or to the block's other groups.
template <int LEFT> DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LEFT));
}

template <int TOTAL> DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(TOTAL));
}

// ---- Barriers of 8 bytes in shared memory. A phase ends when all have arrived. ----

DEVICE void start_barrier(unsigned barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

// Until that phase has ended. It must be the barrier's present one or the one before; the first
// is 0.
DEVICE void wait_for_phase(unsigned barrier, unsigned phase) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], "
                 "%1; @!done bra again; }"
                 :
                 : "r"(barrier), "r"(phase & 1)
                 : "memory");
}

// One arrival for the whole warp.
DEVICE void arrive_as_warp(unsigned barrier, bool is_wanted = true) {
    asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %1, 0;"
                 "@wanted mbarrier.arrive.shared::cta.b64 _, [%0]; }"
                 :
                 : "r"(barrier), "r"((int)(is_wanted && threadIdx.x % 32 == 0))
                 : "memory");
}

// The arrival comes when this thread's calls of copy_async have landed.
DEVICE void arrive_after_copies(unsigned barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// The phase then lasts until boxes of this many bytes have landed.
DEVICE void arrive_expecting(unsigned barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// ---- The tensor memory accelerator ----

struct __align__(64) TensorMap {
    unsigned long long opaque[16];
};

#define MAP_PARAMETER const __grid_constant__ TensorMap

DEVICE void prefetch_map(const TensorMap *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// Starts to copy the box with this corner, innermost axis first. What lies outside is 0.
#define COPY_BOX(rank, corner, ...)                                                                \
    asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::"    \
                 "bytes [%0], [%1, {" corner "}], [%2];"                                           \
                 :                                                                                 \
                 : "r"(destination), "l"(map), "r"(barrier), __VA_ARGS__                           \
                 : "memory")

DEVICE void copy_box(unsigned destination, const TensorMap *map, unsigned barrier, int a, int b) {
    COPY_BOX("2d", "%3, %4", "r"(a), "r"(b));
}

DEVICE void copy_box(unsigned destination, const TensorMap *map, unsigned barrier, int a, int b,
                     int c, int d, int e) {
    COPY_BOX("5d", "%3, %4, %5, %6, %7", "r"(a), "r"(b), "r"(c), "r"(d), "r"(e));
}

// The same for an im2col map: its pixels from (x, y) of an image on, each moved by a tap's reach.
DEVICE void copy_pixels(unsigned destination, const TensorMap *map, unsigned barrier, int channel,
                        int x, int y, int image, unsigned short reach_x, unsigned short reach_y) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::"
                 "bytes [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};"
                 :
                 : "r"(destination), "l"(map), "r"(barrier), "r"(channel), "r"(x), "r"(y),
                   "r"(image), "h"(reach_x), "h"(reach_y)
                 : "memory");
}

#endif

#endif
