// A map with no reduction: one thread for each short vector of outputs.
// Given: THREADS, ROWS and compute_row.
extern "C" __global__ void __launch_bounds__(THREADS, 1) map(PARAMETERS) {
    const int row = blockIdx.x * THREADS + threadIdx.x;
    if (row < ROWS) {
        compute_row(ARGUMENTS, row);
    }
}
