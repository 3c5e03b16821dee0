// Runs of an engine at many shapes, each of which must always give the same bytes. The engine has
// one float32 input and a profile. Any failure ends the program.
#ifndef THIMBLE_BENCH_WORKLOAD_H
#define THIMBLE_BENCH_WORKLOAD_H

#include <thimble/runtime.h>

enum {
    WORKLOAD_SHAPES = 64
};

// Only read once it is made, so threads may share it.
typedef struct Workload {
    float *values;                         // each shape's input starts at its index
    thimble_shape shapes[WORKLOAD_SHAPES]; // the first is the largest
    uint64_t digests[WORKLOAD_SHAPES];     // of each one's outputs
    int output_count;
    int runs_in_a_row; // after a reset, so that states carry something over
} Workload;

void check(thimble_status status, const thimble_error *error);
// The same sequence every time.
uint32_t next_random(uint32_t *state);

thimble_engine *load_engine(const char *path);
thimble_context *create_context(const thimble_engine *engine, int threads);

Workload workload_create(const thimble_engine *engine, thimble_context *context);
void workload_run(const Workload *workload, thimble_context *context, int shape);
void workload_release(Workload *workload);

#endif
