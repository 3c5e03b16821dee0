// How a CUDA context's own host buffers reach the GPU: in place on a Jetson, and pinned elsewhere.
#include "support_toy.h"

#include <stdlib.h>

enum {
    ROWS = 8,
    COLUMNS = 16,
    LARGE_ROWS = 256,
    LARGE_COLUMNS = 256
};

static const thimble_usage OWN_INPUT = {.input_owner = THIMBLE_INPUT_OWNER_CONTEXT};

static void pose_as_integrated(const char *value) {
    if (is_real_gpu()) {
        skip();
    }
    setenv("THIMBLE_STANDIN_INTEGRATED", value, 1);
}

static void assert_runs_in_own_buffers(const Toy *toy, thimble_context *context, int64_t rows,
                                       int64_t columns) {
    thimble_tensor input = toy_input(rows, columns);
    thimble_tensor output;
    assert_ok(fill_own_input(context, &input, NULL));
    assert_ok(thimble_context_run(context, NULL, NULL));
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));
    assert_true(toy_is_right(toy, input.data, output.data, rows * columns));
}

static void a_jetson_holds_each_input_and_output_once(void **state) {
    (void)state;
    pose_as_integrated("1");
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    thimble_memory memory = predict_memory(engine, OWN_INPUT, ROWS, COLUMNS);
    assert_int_equal(memory.io, 2 * sizeof(float[ROWS][COLUMNS]));

    StandinCounts before = gpu.read_counts();
    for (int run = 0; run < 3; run++) {
        assert_runs_in_own_buffers(&toy, context, ROWS, COLUMNS);
    }
    assert_int_equal(gpu.read_counts().bytes_to_device, before.bytes_to_device);
    assert_int_equal(gpu.read_counts().bytes_to_host, before.bytes_to_host);
    thimble_memory_use use = thimble_engine_memory_use(engine);
    assert_int_equal(use.total_peak + use.mapped, memory.total);

    assert_runs_in_own_buffers(&toy, context, LARGE_ROWS, LARGE_COLUMNS);
    assert_ok(thimble_engine_release_device(engine, NULL));
    assert_runs_in_own_buffers(&toy, context, LARGE_ROWS, LARGE_COLUMNS);
    assert_int_equal(gpu.read_counts().pinned_bytes, 0);
    assert_toy_runs(&toy, context, ROWS, COLUMNS);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_jetson_runs_on_the_default_stream(void **state) {
    (void)state;
    pose_as_integrated("1");
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    thimble_tensor input = toy_input(ROWS, COLUMNS);
    thimble_tensor output;
    for (int run = 0; run < 3; run++) {
        assert_ok(fill_own_input(context, &input, NULL));
        assert_ok(thimble_context_run(context, (void *)CUDA_STREAM_LEGACY, NULL));
        assert_ok(thimble_context_get_output(context, 0, &output, NULL));
        assert_true(toy_is_right(&toy, input.data, output.data, (int64_t)ROWS * COLUMNS));
    }
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_failed_run_gives_the_buffers_back_to_the_host(void **state) {
    (void)state;
    pose_as_integrated("1");
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_runs_in_own_buffers(&toy, context, ROWS, COLUMNS);
    int failures = 0;
    for (int call = 1; call < 12; call++) {
        gpu.fail_call(call, false);
        failures += thimble_context_run(context, NULL, NULL) != THIMBLE_OK;
        gpu.fail_call(0, false);
        assert_runs_in_own_buffers(&toy, context, ROWS, COLUMNS);
    }
    assert_true(failures >= 4);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void large_buffers_are_pinned_once_their_shapes_repeat(void **state) {
    (void)state;
    pose_as_integrated("0");
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_runs_in_own_buffers(&toy, context, LARGE_ROWS, LARGE_COLUMNS);
    assert_int_equal(gpu.read_counts().pinned_bytes, 0);
    assert_runs_in_own_buffers(&toy, context, LARGE_ROWS, LARGE_COLUMNS);
    assert_int_equal(gpu.read_counts().pinned_bytes, 2 * sizeof(float[LARGE_ROWS][LARGE_COLUMNS]));
    assert_runs_in_own_buffers(&toy, context, ROWS, COLUMNS);
    assert_int_equal(gpu.read_counts().pinned_bytes, 0);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_jetson_holds_each_input_and_output_once),
        SCRATCH_TEST(a_jetson_runs_on_the_default_stream),
        SCRATCH_TEST(a_failed_run_gives_the_buffers_back_to_the_host),
        SCRATCH_TEST(large_buffers_are_pinned_once_their_shapes_repeat),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
