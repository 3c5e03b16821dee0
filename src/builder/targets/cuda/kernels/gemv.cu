// A matmul of a few rows, which takes as long as reading its weights does.
//
// A team of threads shares some columns, each thread with a few chunks of each. It asks for all of
// them at once and keeps them in registers, before it waits for the kernel that makes its input.
// With two matrices, the epilogue gets the sums of the same column of both, as a gate needs.
//
// Args has:
//   TEAM, STEPS       a team's threads, and the chunks that each has of a column
//   SQUAD             a power of two up to 32 that divides TEAM: the lanes that add by shuffles
//   COLUMNS           of a team; MATRICES times that is a power of two up to 32
//   MATRICES, CHUNKS  the second counts those of a column
//   CHUNK_WORDS       1, 2 or 4
//   BITS              of a weight: 4 or 8 for codes, 16 or 32 for floats
//   ZERO, IS_SIGNED   what is taken from each code, and whether its top bit is flipped first
//   HAS_SCALES, HAS_ZEROS
//   USES_SHORTS       see gemv_shorts.cuh
//   int rows(), int columns()
//   const void *weights(int matrix, int column)
//   float scale(int matrix, int column, int chunk), and likewise zero, which is counted from ZERO
// what gemv_input.cuh needs, and an epilogue whose loads are made early:
//   EPILOGUE_LOADS
//   void read_epilogue_constants(int column, float *loads)
//   void read_epilogue(int row, int column, float *loads)
//   void store(int row, int column, const float *sums, const float *loads)
#ifndef THIMBLE_GEMV_CU
#define THIMBLE_GEMV_CU

#include "gemv_input.cuh"
#include "gemv_shorts.cuh"

template <class Args> struct GemvBody {
    typedef GemvInput<Args> Input;
    enum : int {
        STEPS = Args::STEPS,
        COLUMNS = Args::COLUMNS,
        SUMS = Args::MATRICES * COLUMNS,
        SQUAD = Args::SQUAD,
        TEAMS = Args::THREADS / Args::TEAM, // any further threads only keep their warp company
        BLOCK_COLUMNS = TEAMS * COLUMNS,
        IN_WORD = 32 / Args::BITS,
        LIFT = 72 // of what meets subnormal codes, so inputs from 2^-49 to 2^56 keep their digits
    };
    static_assert(SUMS <= 32 && (SUMS & (SUMS - 1)) == 0, "a squad halves its sums at each turn");

    typedef Either<Args::CHUNK_WORDS == 4, uint4, Either<Args::CHUNK_WORDS == 2, uint2, unsigned>>
        Words;

    struct Weights {
        Words words[STEPS][SUMS];
        float scales[STEPS][SUMS];
        float zeros[STEPS][SUMS];
    };

    DEVICE int chunk_of(int step) {
        return step * Args::TEAM + threadIdx.x % Args::TEAM;
    }

    DEVICE bool has_chunk(int step) {
        return (step + 1) * Args::TEAM <= Args::CHUNKS || chunk_of(step) < Args::CHUNKS;
    }

    DEVICE void read_weights(const Args &args, int first_column, Weights &weights) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
#pragma unroll
            for (int i = 0; i < SUMS && has_chunk(step); i++) {
                const int matrix = i / COLUMNS;
                const int column = smaller(first_column + i % COLUMNS, args.columns() - 1);
                const int chunk = chunk_of(step);
                weights.words[step][i] =
                    read_once((const Words *)args.weights(matrix, column) + chunk);
                weights.scales[step][i] = args.scale(matrix, column, chunk);
                weights.zeros[step][i] = args.zero(matrix, column, chunk);
            }
        }
    }

    DEVICE float power_of_two(int exponent) {
        return __int_as_float((127 + exponent) << 23);
    }

    // Converting is slow. A code of 8 bits becomes the low bits of a large float. One of 4 bits is
    // only masked, which leaves a subnormal float: the code times 2^(shift - 149).
    DEVICE float weight_in(Words words, int index) {
        constexpr unsigned TWO_TO_THE_23 = 0x4b000000;
        const unsigned word = word_in(words, index / IN_WORD);
        if (Args::BITS == 4) {
            return __uint_as_float((index % 8 < 4 ? word : word >> 16) & 15U << index % 4 * 4);
        }
        if (Args::BITS == 8) {
            const unsigned codes = Args::IS_SIGNED ? word ^ 0x80808080 : word;
            return __uint_as_float(pick_bytes(codes, TWO_TO_THE_23, 0x7440 + index % 4)) -
                   (__uint_as_float(TWO_TO_THE_23) + Args::ZERO);
        }
        return Args::BITS == 16 ? short_float_in(words, index) : float_in(words, index);
    }

    DEVICE void add_step(When<true> /*uses shorts*/, const Args &args, int row, int step,
                         const Weights &weights, const char *shared, float *sums) {
        float inputs[Input::CHUNK_PIECES * Args::PIECE];
#pragma unroll
        for (int piece = 0; piece < Input::CHUNK_PIECES; piece++) {
            Input::read(When<(Args::TOTALS > 0)>(), args, row, chunk_of(step), piece, shared,
                        inputs + piece * Args::PIECE);
        }
        const RoundedChunk<Args::CHUNK_WORDS> input(inputs);
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            float steps = (float)input.times(weights.words[step][i], Args::ZERO);
            steps = Args::HAS_ZEROS ? steps - weights.zeros[step][i] * (float)input.sum : steps;
            sums[i] += steps * input.scale * weights.scales[step][i];
        }
    }

    DEVICE void add_step(When<false>, const Args &args, int row, int step, const Weights &weights,
                         const char *shared, float *sums) {
        float products[SUMS] = {};
        float input_sum = 0;
#pragma unroll
        for (int piece = 0; piece < Input::CHUNK_PIECES; piece++) {
            float inputs[Args::PIECE];
            Input::read(When<(Args::TOTALS > 0)>(), args, row, chunk_of(step), piece, shared,
                        inputs);
#pragma unroll
            for (int lane = 0; lane < Args::PIECE; lane++) {
                input_sum += inputs[lane];
                const float input = Args::BITS == 4
                                        ? inputs[lane] * power_of_two(LIFT - lane % 4 * 4)
                                        : inputs[lane];
#pragma unroll
                for (int i = 0; i < SUMS; i++) {
                    const float weight =
                        weight_in(weights.words[step][i], piece * Args::PIECE + lane);
                    products[i] = fmaf(weight, input, products[i]);
                }
            }
        }
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            float steps = Args::BITS == 4
                              ? fmaf(products[i], power_of_two(149 - LIFT), -Args::ZERO * input_sum)
                              : products[i];
            steps = Args::HAS_ZEROS ? steps - weights.zeros[step][i] * input_sum : steps;
            sums[i] += Args::HAS_SCALES ? steps * weights.scales[step][i] : steps;
        }
    }

    // At each turn a lane hands half of its sums to its partner, so few cross the squad.
    DEVICE void share_sums(float *sums, float *of_squads) {
        constexpr int LEFT = SUMS > SQUAD ? SUMS / SQUAD : 1;
        const unsigned lane = threadIdx.x % SQUAD;
#pragma unroll
        for (int turn = 0; SQUAD >> turn > 1; turn++) {
            const int mask = SQUAD / 2 >> turn;
            const int kept = SUMS / 2 >> turn;
#pragma unroll
            for (int i = 0; i < kept; i++) {
                const float given = lane & mask ? sums[i] : sums[i + kept];
                sums[i] = (lane & mask ? sums[i + kept] : sums[i]) + exchange(given, mask);
            }
            if (kept == 0) {
                sums[0] += exchange(sums[0], mask);
            }
        }
#pragma unroll
        for (int i = 0; i < LEFT && lane * SUMS % SQUAD == 0; i++) {
            of_squads[threadIdx.x * SUMS / SQUAD + i] = sums[i];
        }
    }

    // Of the block's column that has this thread's number.
    DEVICE void join_squads(const float *of_squads, float *sums) {
        constexpr int SQUADS = Args::TEAM / SQUAD;
        const float *first =
            of_squads + threadIdx.x / COLUMNS * SQUADS * SUMS + threadIdx.x % COLUMNS;
#pragma unroll
        for (int matrix = 0; matrix < Args::MATRICES; matrix++) {
            sums[matrix] = first[matrix * COLUMNS];
#pragma unroll
            for (int squad = 1; squad < SQUADS; squad++) {
                sums[matrix] += first[squad * SUMS + matrix * COLUMNS];
            }
        }
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        const int column = block * BLOCK_COLUMNS + threadIdx.x;
        const bool stores = threadIdx.x < BLOCK_COLUMNS && column < args.columns();
        const int team = smaller<int>(threadIdx.x / Args::TEAM, TEAMS - 1);
        float *of_squads = (float *)(shared + Input::SHARED_BYTES);
        Weights weights = {};
        typename Input::Loads input_loads = {};
        float epilogue_loads[Args::EPILOGUE_LOADS + 1] = {};
        read_weights(args, block * BLOCK_COLUMNS + team * COLUMNS, weights);
        Input::read_constants(When<(Args::TOTALS > 0)>(), args, input_loads);
        if (stores) {
            args.read_epilogue_constants(column, epilogue_loads);
        }
        wait_for_earlier_kernels();

#pragma unroll 1
        for (int row = 0; row < args.rows(); row++) {
            if (row > 0) {
                block_barrier();
            }
            if (stores) {
                args.read_epilogue(row, column, epilogue_loads);
            }
            Input::prepare(When<(Args::TOTALS > 0)>(), args, row, input_loads, shared);
            float sums[SUMS] = {};
#pragma unroll
            for (int step = 0; step < STEPS; step++) {
                if (has_chunk(step)) {
#pragma unroll
                    for (int i = 0; i < SUMS; i++) {
                        keep_packed(weights.words[step][i]);
                    }
                    add_step(When<Args::USES_SHORTS>(), args, row, step, weights, shared, sums);
                }
            }
            share_sums(sums, of_squads);
            block_barrier();
            if (stores) {
                join_squads(of_squads, sums);
                args.store(row, column, sums, epilogue_loads);
            }
        }
    }
};

template <class Args> DEVICE void run_gemv(const Args &args, unsigned block, char *shared) {
    GemvBody<Args>::run(args, block, shared);
}

#endif
