// Products of doubles and of integers. A block computes a square, from tiles in shared memory.
//
// Args has: THREADS, which is 256; Element; EACH, the side of a thread's own square;
//   bool LEFT_RUNS_DEEP, RIGHT_RUNS_DEEP: whether neighbours in memory are terms of one sum;
//   int rows(), columns(), depth();
//   Element left(int batch, int row, int depth), right(int batch, int column, int depth);
//   void store(int batch, int row, int column, Element sum)
#ifndef THIMBLE_WIDE_GEMM_CU
#define THIMBLE_WIDE_GEMM_CU

#include "body.cuh"

template <class Args> struct WideGemmBody {
    typedef typename Args::Element Element;
    enum : int {
        TEAM = 16, // threads along each side
        EACH = Args::EACH,
        SIDE = TEAM * EACH,
        FETCHES = 4,
        DEPTH = FETCHES * Args::THREADS / SIDE,
        PITCH = SIDE + 1 // spreads a column of the tile over the banks
    };

    template <bool RUNS_DEEP> static METHOD int line_of(int fetch) {
        const int at = fetch * Args::THREADS + threadIdx.x;
        return RUNS_DEEP ? at / DEPTH : at % SIDE;
    }

    template <bool RUNS_DEEP> static METHOD int term_of(int fetch) {
        const int at = fetch * Args::THREADS + threadIdx.x;
        return RUNS_DEEP ? at % DEPTH : at / SIDE;
    }

    int batch;
    int top;
    int first_column;
    Element next_left[FETCHES];
    Element next_right[FETCHES];

    METHOD void fetch(const Args &args, int first_term) {
#pragma unroll
        for (int i = 0; i < FETCHES; i++) {
            const int row = top + line_of<Args::LEFT_RUNS_DEEP != 0>(i);
            int term = first_term + term_of<Args::LEFT_RUNS_DEEP != 0>(i);
            next_left[i] =
                row < args.rows() && term < args.depth() ? args.left(batch, row, term) : 0;
            const int column = first_column + line_of<Args::RIGHT_RUNS_DEEP != 0>(i);
            term = first_term + term_of<Args::RIGHT_RUNS_DEEP != 0>(i);
            next_right[i] = column < args.columns() && term < args.depth()
                                ? args.right(batch, column, term)
                                : 0;
        }
    }

    template <bool RUNS_DEEP> static METHOD void place(const Element *fetched, Element *tile) {
#pragma unroll
        for (int i = 0; i < FETCHES; i++) {
            tile[term_of<RUNS_DEEP>(i) * PITCH + line_of<RUNS_DEEP>(i)] = fetched[i];
        }
    }

    static METHOD double multiply_add(double a, double b, double sum) {
        return fma(a, b, sum);
    }
    template <class Integer> static METHOD Integer multiply_add(Integer a, Integer b, Integer sum) {
        return a * b + sum;
    }

    METHOD void run(const Args &args, Element *left, Element *right) {
        const int y = threadIdx.x / TEAM;
        const int x = threadIdx.x % TEAM;
        Element sums[EACH * EACH] = {};
        fetch(args, 0);
        for (int first_term = 0; first_term < args.depth(); first_term += DEPTH) {
            place<Args::LEFT_RUNS_DEEP != 0>(next_left, left);
            place<Args::RIGHT_RUNS_DEEP != 0>(next_right, right);
            block_barrier();
            fetch(args, first_term + DEPTH);
#pragma unroll 8
            for (int k = 0; k < DEPTH; k++) {
#pragma unroll
                for (int i = 0; i < EACH * EACH; i++) {
                    sums[i] = multiply_add(left[k * PITCH + i / EACH * TEAM + y],
                                           right[k * PITCH + i % EACH * TEAM + x], sums[i]);
                }
            }
            block_barrier();
        }
#pragma unroll
        for (int i = 0; i < EACH * EACH; i++) {
            const int row = top + i / EACH * TEAM + y;
            const int column = first_column + i % EACH * TEAM + x;
            if (row < args.rows() && column < args.columns()) {
                args.store(batch, row, column, sums[i]);
            }
        }
    }
};

template <class Args> DEVICE void run_wide_gemm(const Args &args, unsigned block, char *shared) {
    typedef WideGemmBody<Args> Body;
    const unsigned across = (args.columns() + Body::SIDE - 1) / Body::SIDE;
    const unsigned down = (args.rows() + Body::SIDE - 1) / Body::SIDE;
    Body body;
    body.first_column = block % across * Body::SIDE;
    body.top = block / across % down * Body::SIDE;
    body.batch = block / across / down;
    typename Args::Element *tiles = reinterpret_cast<typename Args::Element *>(shared);
    body.run(args, tiles, tiles + Body::DEPTH * Body::PITCH);
}

#endif
