// The left side of gemv.cu. A plain one is read where it lies. Each block normalises a row for
// itself, into shared memory, which is sooner done than another launch.
//
// Args has:
//   PIECE, PIECES   the elements that are read at once, and how many such a row has
//   TOTALS          the sums of a normalisation, each of which may use those before; 0 for none
//   INPUT_LOADS     what an element is computed from
//   void read_input(int row, int piece, float *loads): PIECE of each, or without TOTALS the
//   elements
// and with TOTALS, where `loads` points at an element's first:
//   void read_input_constants(int piece, float *loads)
//   float term(int total, const float *loads, const float *totals); term TOTALS is the element
#ifndef THIMBLE_GEMV_INPUT_CUH
#define THIMBLE_GEMV_INPUT_CUH

#include "team.cuh"

template <class Args> struct GemvInput {
    enum : int {
        PIECE = Args::PIECE,
        CHUNK_PIECES = Args::CHUNK_WORDS * 32 / Args::BITS / PIECE,
        PADDED_PIECES = Args::CHUNKS * CHUNK_PIECES,
        TURNS = Args::TOTALS > 0 ? (PADDED_PIECES + Args::THREADS - 1) / Args::THREADS : 1,
        WARPS = Args::THREADS / 32,
        ROW_BYTES = Args::TOTALS > 0 ? PADDED_PIECES *PIECE * 4 : 0,
        SHARED_BYTES = ROW_BYTES + Args::TOTALS * WARPS * 4
    };

    typedef float Loads[TURNS][Args::INPUT_LOADS * PIECE];

    DEVICE void read_constants(When<false> /*normalises*/, const Args &, Loads) {
    }

    DEVICE void prepare(When<false>, const Args &, int, Loads, char *) {
    }

    DEVICE void read(When<false>, const Args &args, int row, int chunk, int piece, const char *,
                     float *elements) {
        args.read_input(row, chunk * CHUNK_PIECES + piece, elements);
    }

    DEVICE int piece_of(int turn) {
        return turn * Args::THREADS + threadIdx.x;
    }

    // Neighbouring threads have neighbouring chunks, and so find their fours side by side.
    DEVICE int place_of_four(int chunk, int piece, int four) {
        return (piece * (PIECE / 4) + four) * Args::CHUNKS + chunk;
    }

    DEVICE void read_constants(When<true>, const Args &args, Loads loads) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            if (piece_of(turn) < Args::PIECES) {
                args.read_input_constants(piece_of(turn), loads[turn]);
            }
        }
    }

    DEVICE float sum_of_block(float sum, float *of_warps) {
#pragma unroll
        for (int mask = 16; mask > 0; mask /= 2) {
            sum += exchange(sum, mask);
        }
        if (threadIdx.x % 32 == 0) {
            of_warps[threadIdx.x / 32] = sum;
        }
        block_barrier();
        sum = of_warps[0];
#pragma unroll
        for (int warp = 1; warp < WARPS; warp++) {
            sum += of_warps[warp];
        }
        return sum;
    }

    DEVICE void prepare(When<true>, const Args &args, int row, Loads loads, char *shared) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            if (piece_of(turn) < Args::PIECES) {
                args.read_input(row, piece_of(turn), loads[turn]);
            }
        }
        float totals[Args::TOTALS] = {};
#pragma unroll
        for (int total = 0; total < Args::TOTALS; total++) {
            float sum = 0;
#pragma unroll
            for (int i = 0; i < TURNS * PIECE; i++) {
                const float term = args.term(total, loads[i / PIECE] + i % PIECE, totals);
                sum += piece_of(i / PIECE) < Args::PIECES ? term : 0;
            }
            totals[total] = sum_of_block(sum, (float *)(shared + ROW_BYTES) + total * WARPS);
        }
#pragma unroll
        for (int i = 0; i < TURNS * PIECE; i += 4) {
            const int piece = piece_of(i / PIECE);
            float four[4];
#pragma unroll
            for (int k = 0; k < 4; k++) {
                const float element =
                    args.term(Args::TOTALS, loads[i / PIECE] + i % PIECE + k, totals);
                four[k] = piece < Args::PIECES ? element : 0;
            }
            if (piece < PADDED_PIECES) {
                const int place =
                    place_of_four(piece / CHUNK_PIECES, piece % CHUNK_PIECES, i % PIECE / 4);
                ((uint4 *)shared)[place] = words_of(four[0], four[1], four[2], four[3]);
            }
        }
        block_barrier();
    }

    DEVICE void read(When<true>, const Args &, int, int chunk, int piece, const char *shared,
                     float *elements) {
#pragma unroll
        for (int four = 0; four < PIECE / 4; four++) {
            const uint4 words = ((const uint4 *)shared)[place_of_four(chunk, piece, four)];
#pragma unroll
            for (int k = 0; k < 4; k++) {
                elements[4 * four + k] = float_in(words, k);
            }
        }
    }
};

#endif
