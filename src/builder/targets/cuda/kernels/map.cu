// A map with no reduction: one thread for each short vector of outputs.
//
// Args has:
//   THREADS
//   int rows()
//   void compute_row(int row)
#ifndef THIMBLE_MAP_CU
#define THIMBLE_MAP_CU

#include "body.cuh"

template <class Args> DEVICE void run_map(const Args &args, unsigned block, char * /*shared*/) {
    const int row = block * Args::THREADS + threadIdx.x;
    if (row < args.rows()) {
        args.compute_row(row);
    }
}

#endif
