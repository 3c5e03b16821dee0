#include "support_toy.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_ELEMENTS = 131072
};

static thimble_device current_device;
static float input_values[MAX_ELEMENTS];

Toy toy_example(thimble_device device) {
    return (Toy){.device = device,
                 .step_count = 4,
                 .steps = {{TOY_INPUT, TOY_WEIGHT},
                           {0, 0, .bytes_per_row = 100},
                           {1, TOY_INPUT, .is_banded = true},
                           {2, 0}},
                 .spare_weights = 100};
}

Toy toy_streaming(thimble_device device, int table_rows) {
    return (Toy){.device = device,
                 .step_count = 3,
                 .steps = {{TOY_INPUT, TOY_STREAMED}, {0, TOY_ROWS}, {1, TOY_STREAMED}},
                 .table_rows = table_rows};
}

float toy_table_value(int64_t index) {
    return (float)(index + 1);
}

int64_t toy_listed_row(int table_rows, int64_t index) {
    return (index / 4 * 11 + index % 4) % (table_rows + 3) - 1;
}

void toy_write(const Toy *toy, const char *path) {
    thimble_error error;
    if (toy_try_write(toy, path, &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
}

thimble_engine *toy_load(const Toy *toy, const thimble_engine_options *options) {
    toy_write(toy, "toy.engine");
    thimble_engine *engine = NULL;
    thimble_error error;
    if (thimble_engine_load("toy.engine", options, &engine, &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
    return engine;
}

thimble_shape toy_shape(int64_t rows, int64_t columns) {
    return (thimble_shape){2, {rows, columns}};
}

thimble_tensor toy_input(int64_t rows, int64_t columns) {
    assert_true(rows * columns <= MAX_ELEMENTS);
    return (thimble_tensor){THIMBLE_FLOAT32, toy_shape(rows, columns), THIMBLE_HOST, input_values};
}

static float value_of(const Toy *toy, int value, int64_t i, float input, const float *results) {
    if (value >= 0) {
        return results[value];
    }
    if (value == TOY_STREAMED) {
        return toy_table_value(TOY_ROW_FLOATS + i);
    }
    if (value == TOY_ROWS) {
        int64_t row = toy_listed_row(toy->table_rows, i / TOY_ROW_FLOATS);
        bool is_in_table = row >= 0 && row < toy->table_rows;
        return is_in_table ? toy_table_value(row * TOY_ROW_FLOATS + i % TOY_ROW_FLOATS) : 0;
    }
    return value == TOY_INPUT ? input : TOY_LAST_WEIGHT;
}

bool toy_is_right(const Toy *toy, const float *input, const float *output, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float results[TOY_MAX_STEPS] = {0};
        for (int step = 0; step < toy->step_count; step++) {
            results[step] = value_of(toy, toy->steps[step].left, i, input[i], results) +
                            value_of(toy, toy->steps[step].right, i, input[i], results);
        }
        if (output[i] != results[toy->step_count - 1]) {
            return false;
        }
    }
    return true;
}

thimble_status fill_own_input(thimble_context *context, const thimble_tensor *input,
                              thimble_error *error) {
    void *buffer = NULL;
    TRY(thimble_context_input_buffer(context, 0, &input->shape, &buffer, error));
    if (buffer) {
        memcpy(buffer, input->data,
               (size_t)(input->shape.dims[0] * input->shape.dims[1]) * sizeof(float));
    }
    return THIMBLE_OK;
}

thimble_status toy_run(const Toy *toy, thimble_context *context, int64_t rows, int64_t columns,
                       thimble_error *error) {
    thimble_tensor input = toy_input(rows, columns);
    thimble_tensor output;
    TRY(toy->device == THIMBLE_DEVICE_CPU ? fill_own_input(context, &input, error)
                                          : thimble_context_set_input(context, 0, &input, error));
    TRY(thimble_context_run(context, NULL, error));
    TRY(thimble_context_get_output(context, 0, &output, error));
    bool has_shape =
        output.shape.rank == 2 && output.shape.dims[0] == rows && output.shape.dims[1] == columns;
    if (!has_shape || !toy_is_right(toy, input.data, output.data, rows * columns)) {
        fail_msg("the output is wrong at %dx%d", (int)rows, (int)columns);
    }
    return THIMBLE_OK;
}

void assert_toy_runs(const Toy *toy, thimble_context *context, int64_t rows, int64_t columns) {
    thimble_error error;
    if (toy_run(toy, context, rows, columns, &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
}

thimble_context *create_context(const thimble_engine *engine,
                                const thimble_context_options *options) {
    thimble_context *context = NULL;
    thimble_error error;
    if (thimble_context_create(engine, options, &context, &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
    return context;
}

thimble_memory predict_memory(const thimble_engine *engine, thimble_usage usage, int64_t rows,
                              int64_t columns) {
    thimble_shape shape = toy_shape(rows, columns);
    thimble_memory memory;
    usage.input_shapes = &shape;
    assert_ok(thimble_engine_predict(engine, &usage, &memory, NULL, NULL));
    return memory;
}

void enter_gpu(void) {
    assert_cuda(gpu.cuCtxPushCurrent_v2(gpu.context));
}

void leave_gpu(void) {
    CudaContext popped = NULL;
    assert_cuda(gpu.cuCtxPopCurrent_v2(&popped));
}

int toy_open_gpu(void **state) {
    for (int i = 0; i < MAX_ELEMENTS; i++) {
        input_values[i] = (float)(i % 997);
    }
    // So that every input and output is copied, whichever architecture it poses as.
    setenv("THIMBLE_STANDIN_INTEGRATED", "0", 1);
    gpu_open(state);
    leave_gpu();
    return 0;
}

int toy_close_gpu(void **state) {
    enter_gpu();
    return gpu_close(state);
}

int enter_cpu_test(void **state) {
    current_device = THIMBLE_DEVICE_CPU;
    return scratch_enter(state);
}

int enter_cuda_test(void **state) {
    current_device = THIMBLE_DEVICE_CUDA;
    return scratch_enter(state);
}

int leave_device_test(void **state) {
    CudaContext current = NULL;
    assert_cuda(gpu.cuCtxGetCurrent(&current));
    assert_null(current);
    return scratch_leave(state);
}

thimble_device device_under_test(void) {
    return current_device;
}

thimble_location location_under_test(void) {
    return current_device == THIMBLE_DEVICE_CUDA ? THIMBLE_DEVICE : THIMBLE_HOST;
}

uint32_t random_below(uint64_t *seed, uint32_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % limit;
}
