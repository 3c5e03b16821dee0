// A map with reductions: a team of threads for each row, which take its terms in turn.
//
// Args has what team.cuh needs, and:
//   int rows()
//   void compute_row(int row, int member, bool is_stored, char *shared), which calls join_team
#ifndef THIMBLE_REDUCE_CU
#define THIMBLE_REDUCE_CU

#include "team.cuh"

template <class Args> DEVICE void run_reduce(const Args &args, unsigned block, char *shared) {
    constexpr int TEAM = Args::TEAM;
    constexpr int STRIDE = Args::TEAM_STRIDE;
    const int member = threadIdx.x / STRIDE % TEAM;
    const int team = STRIDE == 1 ? threadIdx.x / TEAM : threadIdx.x % STRIDE;
    const int row = block * (Args::THREADS / TEAM) + team;
    // A team past the end repeats the last row and stores nothing, so that it meets every barrier.
    args.compute_row(smaller(row, args.rows() - 1), member, row < args.rows(), shared);
}

#endif
