// A map with reductions: a team of threads for each row, which take its terms in turn.
// Given: what team.cuh needs, ROWS and compute_row.
extern "C" __global__ void __launch_bounds__(THREADS, 1) reduce(PARAMETERS) {
    const int member = threadIdx.x / TEAM_STRIDE % TEAM;
    const int team = TEAM_STRIDE == 1 ? threadIdx.x / TEAM : threadIdx.x % TEAM_STRIDE;
    const int row = blockIdx.x * (THREADS / TEAM) + team;
    // A team past the end repeats the last row and stores nothing, so that it meets every barrier.
    compute_row(ARGUMENTS, smaller(row, ROWS - 1), member, row < ROWS);
}
