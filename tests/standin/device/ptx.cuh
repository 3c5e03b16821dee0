// The host's twin of src/builder/targets/cuda/kernels/ptx.cuh, which says what each function does.
// Those that involve other threads or shared memory are in executor/, behind `machine`.
#ifndef THIMBLE_PTX_CUH
#define THIMBLE_PTX_CUH

#include "language.cuh"

#define DEVICE static inline

#ifndef OPERANDS_ARE_BFLOAT16
#define OPERANDS_ARE_BFLOAT16 0
#endif

// ---- Floats ----

DEVICE float half_to_float(unsigned short bits) {
    return machine->half_to_float(bits);
}

DEVICE unsigned short float_to_half(float value) {
    return machine->float_to_half(value);
}

DEVICE unsigned floats_to_halves(float low, float high) {
    return float_to_half(low) | (unsigned)float_to_half(high) << 16;
}

DEVICE unsigned convert_to_bfloats(float low, float high) {
    const float values[] = {low, high};
    unsigned word = 0;
    for (int i = 0; i < 2; i++) {
        const unsigned bits = __float_as_uint(values[i]);
        word |= (isnan(values[i]) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16) << 16 * i;
    }
    return word;
}

DEVICE unsigned multiply_add_halves(unsigned a, unsigned b, unsigned c) {
    float sums[2];
    for (int i = 0; i < 2; i++) {
        sums[i] = fmaf(half_to_float(a >> 16 * i), half_to_float(b >> 16 * i),
                       half_to_float(c >> 16 * i));
    }
    return floats_to_halves(sums[0], sums[1]);
}

DEVICE float min_or_nan(float a, float b) {
    return a < b || isnan(a) ? a : b;
}

DEVICE float max_or_nan(float a, float b) {
    return a > b || isnan(a) ? a : b;
}

DEVICE unsigned rectified_operands(float low, float high) {
    return (OPERANDS_ARE_BFLOAT16 ? convert_to_bfloats : floats_to_halves)(max_or_nan(low, 0),
                                                                           max_or_nan(high, 0));
}

DEVICE unsigned min_of_operands(unsigned a, unsigned b) {
    float least[2];
    for (int i = 0; i < 2; i++) {
        least[i] =
            OPERANDS_ARE_BFLOAT16
                ? min_or_nan(__uint_as_float(a >> 16 * i << 16), __uint_as_float(b >> 16 * i << 16))
                : min_or_nan(half_to_float(a >> 16 * i), half_to_float(b >> 16 * i));
    }
    return (OPERANDS_ARE_BFLOAT16 ? convert_to_bfloats : floats_to_halves)(least[0], least[1]);
}

DEVICE float quick_divide(float a, float b) {
    return a / b;
}

DEVICE float quick_reciprocal(float x) {
    return 1 / x;
}

DEVICE float quick_power_of_two(float x) {
    return exp2f(x);
}

DEVICE float quick_tanh(float x) {
    return tanhf(x);
}

// ---- Bytes ----

DEVICE int round_to_int(float value) {
    return isnan(value) ? 0 : (int)fmin(fmax(rint((double)value), -2147483648.0), 2147483647.0);
}

DEVICE unsigned pick_bytes(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned word = 0;
    for (int i = 0; i < 4; i++) {
        word |= (unsigned)(bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
    }
    return word;
}

template <bool IS_SIGNED> DEVICE unsigned pack_bytes(int a, int b, int c, int d) {
    const int least = IS_SIGNED ? -128 : 0;
    const int values[] = {a, b, c, d};
    unsigned word = 0;
    for (int i = 0; i < 4; i++) {
        word |= (min(max(values[i], least), least + 255) & 0xffU) << 8 * i;
    }
    return word;
}

template <bool IS_SIGNED> DEVICE int multiply_add_bytes(unsigned left, unsigned right, int sum) {
    for (int shift = 0; shift < 32; shift += 8) {
        const int factor =
            IS_SIGNED ? (signed char)(left >> shift) : (unsigned char)(left >> shift);
        sum += factor * (signed char)(right >> shift);
    }
    return sum;
}

// ---- Packed weights ----

template <bool IS_HIGH> DEVICE int multiply_add_shorts(unsigned shorts, unsigned bytes, int sum) {
    const unsigned two = IS_HIGH ? bytes >> 16 : bytes;
    return sum + (short)shorts * (unsigned char)two +
           (short)(shorts >> 16) * (unsigned char)(two >> 8);
}

template <class Words> DEVICE Words read_once(const Words *place) {
    return *place;
}

template <class Words> DEVICE void keep_packed(Words &) {
}

// ---- Programmatic dependent launch. Kernels run one at a time here. ----

DEVICE void let_next_kernel_start() {
}

// It has no effect, but its bytes must exist and be aligned.
template <int BYTES, int BLOCKS> DEVICE void prefetch_share(const void *bytes, unsigned block) {
    if (threadIdx.x == 0 && block < BLOCKS) {
        const volatile uint4 *chunks = (const uint4 *)bytes;
        (void)(chunks[0].x + chunks[BYTES / 16 - 1].w);
    }
}

DEVICE void wait_for_earlier_kernels() {
}

// ---- Threads ----

DEVICE void block_barrier() {
    machine->block_barrier();
}

DEVICE unsigned exchange_in_warp(unsigned word, int mask) {
    return machine->exchange_in_warp(word, mask);
}

DEVICE int take_ticket(int *counter, int count) {
    const int ticket = *counter;
    *counter = (unsigned)ticket >= (unsigned)count - 1 ? 0 : ticket + 1;
    return ticket;
}

// ---- Shared memory ----

DEVICE char *shared_memory() {
    return machine->shared_memory;
}

DEVICE unsigned shared_address(const void *pointer) {
    return machine->shared_address(pointer);
}

#if __CUDA_ARCH__ >= 800

DEVICE void copy_async(unsigned destination, const void *source, int bytes, bool is_wanted = true) {
    if (is_wanted) {
        machine->copy_async(destination, source, bytes);
    }
}

DEVICE void copy_async_cached(unsigned destination, const void *source, int bytes,
                              bool is_wanted = true) {
    copy_async(destination, source, bytes, is_wanted);
}

DEVICE void copy_async_short(unsigned destination, const void *source, int bytes,
                             bool is_wanted = true) {
    if (is_wanted) {
        machine->copy_async_short(destination, source, bytes);
    }
}

DEVICE void commit_copies() {
    machine->commit_copies();
}

template <int PENDING> DEVICE void wait_for_copies() {
    machine->wait_for_copies(PENDING);
}

#endif

// ---- Tensor cores ----

DEVICE void multiply_quads(float (*sums)[4], unsigned left_low, unsigned left_high,
                           unsigned right_low, unsigned right_high) {
    const unsigned left[] = {left_low, left_high};
    const unsigned right[] = {right_low, right_high};
    machine->multiply_quads(sums[0], left, right);
}

// Any layout will do, so these take that of later GPUs.
DEVICE void load_left_square(unsigned *words, unsigned address) {
    const char *square = shared_memory() + (address - shared_address(shared_memory()));
    words[0] = ((const unsigned *)square)[threadIdx.x % 32];
    words[1] = ((const unsigned *)square)[threadIdx.x % 32 + 32];
}

DEVICE void load_right_square(unsigned *words, unsigned address) {
    load_left_square(words, address);
}

DEVICE void multiply_squares(int (*sums)[4], const unsigned *left, const unsigned *right) {
    for (int half = 0; half < 2; half++) {
        const unsigned rows[4] = {left[0], left[1]};
        const unsigned columns[2] = {right[half]};
        machine->multiply_byte_matrices(sums[half], rows, columns, true);
    }
}

DEVICE void store_square(unsigned address, int (*sums)[4], int stride) {
    if (address % 32 != 0 || stride % 8 != 0) {
        machine->fault("wmma.store is misaligned");
    }
    int *square = (int *)(shared_memory() + (address - shared_address(shared_memory())));
    const int lane = threadIdx.x % 32;
    for (int i = 0; i < 8; i++) {
        square[(lane / 4 + i / 2 % 2 * 8) * stride + i / 4 * 8 + lane % 4 * 2 + i % 2] =
            sums[i / 4][i % 4];
    }
}

#if __CUDA_ARCH__ >= 750

template <bool IS_SIGNED>
DEVICE void multiply_int8_matrices(int *sums, const unsigned *left, const unsigned *right) {
    machine->multiply_byte_matrices(sums, left, right, IS_SIGNED);
}

DEVICE void load_matrices(unsigned *words, unsigned address) {
    machine->load_matrices(words, address);
}

DEVICE void load_matrices_transposed(unsigned *words, unsigned address) {
    machine->load_matrices_transposed(words, address);
}

DEVICE void multiply_matrices(float *sums, const unsigned *left, const unsigned *right) {
    (OPERANDS_ARE_BFLOAT16 ? machine->multiply_bfloat_matrices
                           : machine->multiply_matrices)(sums, left, right);
}

DEVICE void multiply_shallow_matrices(float *sums, const unsigned *left, unsigned right) {
    const unsigned deep_left[] = {left[0], left[1], 0, 0};
    const unsigned deep_right[] = {right, 0};
    multiply_matrices(sums, deep_left, deep_right);
}

#endif

#if __CUDA_ARCH__ >= 900

// ---- Clusters. The stand-in learns of one at its first barrier. ----

#define CLUSTER_OF(blocks)

template <int BLOCKS> DEVICE void cluster_barrier() {
    machine->cluster_barrier(BLOCKS);
}

DEVICE const char *shared_memory_of(int rank) {
    return machine->shared_memory_of(rank);
}

// ---- Tensor cores, for a group of four warps ----

#define HAS_WGMMA

DEVICE void publish_copies() {
}

DEVICE void begin_products() {
}

template <int WIDTH> DEVICE void multiply_panels(float (*sums)[4], unsigned left, unsigned right) {
    machine->multiply_panels(sums[0], OPERANDS_ARE_BFLOAT16 ? PANEL_BFLOATS : PANEL_HALVES, WIDTH,
                             left, right);
}

template <int WIDTH, bool IS_SIGNED>
DEVICE void multiply_int8_panels(int (*sums)[4], unsigned left, unsigned right) {
    machine->multiply_panels(sums[0], IS_SIGNED ? PANEL_SIGNED_BYTES : PANEL_UNSIGNED_BYTES, WIDTH,
                             left, right);
}

DEVICE void commit_products() {
    machine->commit_products();
}

template <int PENDING> DEVICE void wait_for_products() {
    machine->wait_for_products(PENDING);
}

template <class Sum> DEVICE void fence_sum(Sum &) {
}

template <int LEFT> DEVICE void give_up_registers() {
}

template <int TOTAL> DEVICE void take_registers() {
}

// ---- Barriers in shared memory ----

struct Barrier {
    unsigned char arrivals;
    unsigned char pending;
    unsigned char phase;
    int bytes;
};

DEVICE Barrier &barrier_at(unsigned address) {
    return *(Barrier *)(shared_memory() + (address - shared_address(shared_memory())));
}

DEVICE void count_down(unsigned address, int arrivals, int bytes) {
    Barrier &barrier = barrier_at(address);
    if (barrier.pending < arrivals) {
        machine->fault("too many threads arrived at a barrier");
    }
    barrier.pending -= arrivals;
    barrier.bytes -= bytes;
    if (barrier.pending == 0 && barrier.bytes == 0) {
        barrier.pending = barrier.arrivals;
        barrier.phase ^= 1;
        machine->wake_all();
    }
}

DEVICE void start_barrier(unsigned barrier, int arrivals) {
    barrier_at(barrier) = {(unsigned char)arrivals, (unsigned char)arrivals, 0, 0};
}

DEVICE void wait_for_phase(unsigned barrier, unsigned phase) {
    while (barrier_at(barrier).phase == (phase & 1)) {
        machine->sleep();
    }
}

DEVICE void arrive_as_warp(unsigned barrier, bool is_wanted = true) {
    exchange_in_warp(0, 0); // lanes do not run in step here
    if (is_wanted && threadIdx.x % 32 == 0) {
        count_down(barrier, 1, 0);
    }
}

DEVICE void arrive_after_copies(unsigned barrier) {
    commit_copies();
    wait_for_copies<0>();
    count_down(barrier, 1, 0);
}

DEVICE void arrive_expecting(unsigned barrier, int bytes) {
    count_down(barrier, 1, -bytes);
}

// ---- The tensor memory accelerator. A map's first word is all that a kernel is given. ----

struct TensorMap {
    const void *description;
};

#define MAP_PARAMETER const TensorMap

DEVICE void prefetch_map(const TensorMap *) {
}

template <class... Corner>
DEVICE void copy_box(unsigned destination, const TensorMap *map, unsigned barrier, Corner... at) {
    const int corner[] = {(int)at...};
    count_down(barrier, 0, machine->copy_box(destination, map->description, corner, sizeof...(at)));
}

DEVICE void copy_pixels(unsigned destination, const TensorMap *map, unsigned barrier, int channel,
                        int x, int y, int image, unsigned short reach_x, unsigned short reach_y) {
    copy_box(destination, map, barrier, channel, x, y, image, reach_x, reach_y);
}

#endif

#endif
