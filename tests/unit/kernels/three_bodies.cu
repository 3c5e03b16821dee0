// out = relu(x * first) * second, in one kernel: a GEMM, a map, and a GEMM of another tile. A block
// takes 64 rows through all three. The structs are written from what each body says that it needs.
#include "ptx.cuh"

#include "gemm.cu"
#include "map.cu"
#include "reduce.cu"
#if __CUDA_ARCH__ >= 750
#include "attention.cu"
#include "conv_patch.cu"
#endif

// Both operands lie along the depth.
template <int COLUMNS, int DEPTH, int TILE, int STEP, int WARPS_ACROSS> struct Linear {
    const float *left;
    const float *right;
    float *result;
    int row_count;

    enum : int {
        THREADS = 128,
        TILE_M = TILE,
        TILE_N = TILE,
        TILE_K = STEP,
        CHUNK_LENGTH = 4,
        WARPS_M = WARPS_ACROSS,
        WARPS_N = WARPS_ACROSS,
        WARPS_K = 4 / (WARPS_M * WARPS_N),
        IS_IN_PARTS = WARPS_K > 1,
        STAGES = 2,
        SPLIT = 1,
        RUN = 2,
        STORE_LANES = 1,
        COLUMNS_ARE_WHOLE = COLUMNS % TILE == 0,
        ROWS_ARE_WHOLE = false,
        IS_BATCHED = false,
        IS_INT8 = false,
        CHUNKS_ARE_PLAIN = 0,
        SWEPT_TILES = 0,
        STATISTICS = 0,
        IS_ACTIVATED = false,
        COPIES_AHEAD = false,
        WEIGHTS_COME_FIRST = false,
        EARLY_VALUES = 0,
        STORES_DOWN_COLUMNS = false,
        LEFT_IS_SIGNED = false,
        LEFT_IS_REREAD = false,
        LEFT_IS_READ_DOWN = false,
        RIGHT_IS_READ_DOWN = false,
        RIGHT_IS_NARROW = false,
        RIGHT_RUNS_ACROSS = false
    };

    DEVICE constexpr Arithmetic arithmetic() {
        return Arithmetic::FLOAT32;
    }
    METHOD int rows() const {
        return row_count;
    }
    METHOD int columns() const {
        return COLUMNS;
    }
    METHOD int depth_tiles() const {
        return DEPTH / STEP;
    }
    METHOD Chunk left_chunk(int, int row, int depth) const {
        return {left + row * DEPTH + 4 * depth, 16};
    }
    METHOD Chunk right_chunk(int, int column, int depth) const {
        return {right + column * DEPTH + 4 * depth, 16};
    }
    METHOD void start_sums(Spot, int, float *sums) const {
        sums[0] = 0;
    }
    METHOD void store_sums(Spot spot, int column, const float *sums) const {
        result[spot.row * COLUMNS + column] = sums[0];
    }
};

struct Relu {
    float *values;
    int count;

    enum : int {
        THREADS = 128,
        ROUNDS = 1
    };

    METHOD int rows() const {
        return count;
    }
    METHOD void compute_row(int row) const {
        values[row] = fmaxf(values[row], 0);
    }
};

// `hidden` is read after it is written, so it must not go through the read-only cache.
extern "C" __global__ void __launch_bounds__(128, 1)
    three_bodies(const float *__restrict__ x, const float *__restrict__ first,
                 const float *__restrict__ second, float *hidden, float *out, long long rows) {
    run_gemm(Linear<64, 32, 64, 16, 2>{x, first, hidden, (int)rows}, blockIdx.x, shared_memory());
    block_barrier();
    for (int i = 0; i < 32; i++) {
        run_map(Relu{hidden, 64 * (int)rows}, 32 * blockIdx.x + i, shared_memory());
    }
    for (int i = 0; i < 2; i++) {
        block_barrier();
        run_gemm(Linear<20, 64, 32, 32, 1>{hidden, second, out, (int)rows}, 2 * blockIdx.x + i,
                 shared_memory() + 1024);
    }
}
