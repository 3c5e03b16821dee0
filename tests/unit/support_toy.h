// Engines whose plans a test spells out, so that it decides every size and lifetime.
//
// A toy has a float input "x" and an output "y", both [rows, columns], and each step adds two
// earlier values.
#ifndef THIMBLE_TESTS_SUPPORT_TOY_H
#define THIMBLE_TESTS_SUPPORT_TOY_H

#include "format/plan.h"
#include "support_gpu.h"

enum {
    TOY_MAX_STEPS = 24,
    TOY_MAX_PROFILES = 3,
    TOY_MAX_TARGETS = 3,
    TOY_BAND = 50 // elements in each round of a banded step
};

// What a step can read, besides the result of an earlier step, which is that step's index.
enum {
    TOY_INPUT = -1,
    // These only on the right.
    TOY_WEIGHT = -2,   // the last weight, which is TOY_LAST_WEIGHT
    TOY_STREAMED = -3, // the streamed table, but for its first row
    TOY_ROWS = -4      // the rows of that table which toy_listed_row names
};

#define TOY_LAST_WEIGHT 0.5F

enum {
    TOY_ROW_FLOATS = 75
};

// The streamed table, and a list of rows with runs, jumps and some that are outside the table.
float toy_table_value(int64_t index);
int64_t toy_listed_row(int table_rows, int64_t index);

typedef struct ToyStep {
    int left;
    int right;
    // The result's buffer has this much unused room. Profile p adds p bytes more for each row.
    int bytes_per_row;
    int bytes_per_column;
    bool is_banded; // runs in a repeat
} ToyStep;

typedef struct ToyProfile {
    int64_t min_rows;
    int64_t max_rows;
    int64_t max_columns;
} ToyProfile;

typedef struct Toy {
    thimble_device device;
    int step_count; // the last step writes the output
    ToyStep steps[TOY_MAX_STEPS];
    int profile_count; // 0 means one with no bounds
    ToyProfile profiles[TOY_MAX_PROFILES];
    int column_multiple; // a constraint, unless 0
    int spare_weights;   // unused ones, before the last
    int table_rows;      // of the streamed table; the input has at most one row fewer
    uint64_t budget;
    uint64_t process_budget;
    int shared_bytes;
    // 0 means the GPU's own, with real code. Others get `architecture` bytes of dummy cubin, and 10
    // times as many of PTX.
    int architectures[TOY_MAX_TARGETS];
    bool lacks_cubin;
    void (*tamper)(Plan *plan); // called before the plan is written
} Toy;

// Four steps, one of them banded, with a skip connection.
Toy toy_example(thimble_device device);

// Fetches in each way, inside repeats and outside.
Toy toy_streaming(thimble_device device, int table_rows);

thimble_status toy_try_write(const Toy *toy, const char *path, thimble_error *error);
void toy_write(const Toy *toy, const char *path);
// Writes "toy.engine" and loads it.
thimble_engine *toy_load(const Toy *toy, const thimble_engine_options *options);

thimble_shape toy_shape(int64_t rows, int64_t columns);
// The same values every time, in host memory that lasts.
thimble_tensor toy_input(int64_t rows, int64_t columns);
bool toy_is_right(const Toy *toy, const float *input, const float *output, int64_t count);
thimble_status fill_own_input(thimble_context *context, const thimble_tensor *input,
                              thimble_error *error);
// Runs as the default usage says. If that succeeds, it asserts that the output is right.
thimble_status toy_run(const Toy *toy, thimble_context *context, int64_t rows, int64_t columns,
                       thimble_error *error);
void assert_toy_runs(const Toy *toy, thimble_context *context, int64_t rows, int64_t columns);

thimble_context *create_context(const thimble_engine *engine,
                                const thimble_context_options *options);
// What an engine with one context on host memory should take, all told.
thimble_memory predict_memory(const thimble_engine *engine, thimble_usage usage, int64_t rows,
                              int64_t columns);

// A group's set-up and tear-down. They keep the CUDA context alive but not current, so that a test
// fails if the runtime forgets to enter it.
int toy_open_gpu(void **state);
int toy_close_gpu(void **state);
void enter_gpu(void);
void leave_gpu(void);

// Lists a test once for each back end. It finds its device with device_under_test.
#define ON_BOTH_DEVICES(test)                                                                      \
    {#test " on the CPU", test, enter_cpu_test, leave_device_test, NULL}, {                        \
#test " on CUDA", test, enter_cuda_test, leave_device_test, NULL                           \
    }

int enter_cpu_test(void **state);
int enter_cuda_test(void **state);
int leave_device_test(void **state);
thimble_device device_under_test(void);
thimble_location location_under_test(void);

#define assert_ok(call) assert_int_equal(call, THIMBLE_OK)

// The same sequence for a seed on every platform.
uint32_t random_below(uint64_t *seed, uint32_t limit);

#endif
