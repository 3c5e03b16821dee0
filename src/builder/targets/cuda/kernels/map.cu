// A map with no reduction: a thread computes ROUNDS short vectors of outputs, THREADS apart.
//
// Args has:
//   THREADS, ROUNDS
//   int rows()
//   void compute_row(int row)
#ifndef THIMBLE_MAP_CU
#define THIMBLE_MAP_CU

#include "body.cuh"

template <class Args> DEVICE void run_map(const Args &args, unsigned block, char * /*shared*/) {
    const int first = block * Args::ROUNDS * Args::THREADS + threadIdx.x;
    if (first + (Args::ROUNDS - 1) * Args::THREADS < args.rows()) {
#pragma unroll // with no branch between them, the rounds' reads overlap
        for (int round = 0; round < Args::ROUNDS; round++) {
            args.compute_row(first + round * Args::THREADS);
        }
    } else if (Args::ROUNDS > 1) {
#pragma unroll 1
        for (int row = first; row < args.rows(); row += Args::THREADS) {
            args.compute_row(row);
        }
    }
}

#endif
