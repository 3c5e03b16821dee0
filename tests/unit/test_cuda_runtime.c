// What only the CUDA back end does: streams, graphs, capture, and the choice of code.
#include "support_toy.h"

#include <stdlib.h>

enum {
    ROWS = 4,
    COLUMNS = 40,
    ELEMENTS = ROWS * COLUMNS,
    BYTES = ELEMENTS * sizeof(float),
    ROUNDS = (ELEMENTS + TOY_BAND - 1) / TOY_BAND,
    LAUNCHES = 3 + ROUNDS
};

static Toy toy;
static thimble_engine *engine;
static thimble_context *context;
static CudaStream streams[2];

static int open_example(void **state) {
    enter_cuda_test(state);
    toy = toy_example(THIMBLE_DEVICE_CUDA);
    engine = toy_load(&toy, &(thimble_engine_options){.copies_buffers = true});
    context = create_context(engine, NULL);
    enter_gpu();
    assert_cuda(gpu.cuStreamCreate(&streams[0], CUDA_STREAM_NON_BLOCKING));
    assert_cuda(gpu.cuStreamCreate(&streams[1], CUDA_STREAM_NON_BLOCKING));
    return 0;
}

static int close_example(void **state) {
    assert_cuda(gpu.cuStreamDestroy_v2(streams[0]));
    assert_cuda(gpu.cuStreamDestroy_v2(streams[1]));
    leave_gpu();
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    return leave_device_test(state);
}

#define EXAMPLE_TEST(test) cmocka_unit_test_setup_teardown(test, open_example, close_example)

// On a real GPU nothing is counted, but the results are still checked.
static StandinCounts read_counts(void) {
    return gpu.read_counts ? gpu.read_counts() : (StandinCounts){0};
}

#define assert_counted(before, counter, expected)                                                  \
    assert_int_equal(read_counts().counter - (before).counter, gpu.read_counts ? (expected) : 0)

// Different for each `variant`.
static const float *input_values(int variant) {
    return (const float *)toy_input(1, 1).data + (ptrdiff_t)4 * variant;
}

static void bind_input(thimble_context *target, int variant, int64_t rows) {
    thimble_tensor input = toy_input(rows, COLUMNS);
    size_t bytes = (size_t)rows * COLUMNS * sizeof(float);
    input.location = THIMBLE_DEVICE;
    input.data = (void *)(uintptr_t)gpu_upload(input_values(variant), bytes);
    assert_ok(thimble_context_set_input(target, 0, &input, NULL));
}

static CudaAddress bind_output(thimble_context *target, size_t bytes) {
    CudaAddress output = gpu_upload(NULL, bytes);
    void *data = (void *)(uintptr_t)output;
    assert_ok(thimble_context_set_output(target, 0, data, bytes, THIMBLE_DEVICE, NULL));
    return output;
}

static void assert_output(CudaAddress output, int variant, CudaStream stream) {
    float values[ELEMENTS];
    assert_cuda(gpu.cuStreamSynchronize(stream));
    gpu_download(values, output, BYTES);
    assert_true(toy_is_right(&toy, input_values(variant), values, ELEMENTS));
}

static void a_graph_is_made_on_the_second_run_at_the_same_shapes(void **state) {
    (void)state;
    StandinCounts before = read_counts();
    assert_toy_runs(&toy, context, ROWS, COLUMNS);
    assert_counted(before, launches, LAUNCHES);
    assert_counted(before, graph_instantiations, 0);
    for (int i = 0; i < 3; i++) {
        assert_toy_runs(&toy, context, ROWS, COLUMNS);
    }
    assert_counted(before, launches, LAUNCHES);
    assert_counted(before, graph_instantiations, 1);
    assert_counted(before, graph_launches, 3);
    assert_counted(before, node_updates, 0);
    assert_counted(before, allocations, 2);

    // The same bytes, but other shapes.
    assert_toy_runs(&toy, context, COLUMNS, ROWS);
    assert_counted(before, launches, 2 * LAUNCHES);
    assert_counted(before, graph_launches, 3);
}

static void new_pointers_update_only_the_nodes_that_use_them(void **state) {
    (void)state;
    bind_input(context, 0, ROWS);
    CudaAddress first = bind_output(context, BYTES);
    assert_ok(thimble_context_run(context, streams[0], NULL));
    assert_ok(thimble_context_run(context, streams[0], NULL));

    StandinCounts before = read_counts();
    bind_input(context, 1, ROWS);
    assert_ok(thimble_context_run(context, streams[0], NULL));
    assert_counted(before, node_updates, 1 + ROUNDS);
    CudaAddress second = bind_output(context, BYTES);
    assert_ok(thimble_context_run(context, streams[0], NULL));
    assert_counted(before, node_updates, 2 + ROUNDS);
    assert_counted(before, graph_instantiations, 0);
    assert_output(first, 1, streams[0]);
    assert_output(second, 1, streams[0]);
}

static void a_long_repeat_gets_a_new_graph_for_new_pointers(void **state) {
    (void)state;
    enum {
        MANY_ROWS = 100
    };
    CudaAddress output = bind_output(context, sizeof(float) * MANY_ROWS * COLUMNS);
    StandinCounts before = read_counts();
    for (int variant = 0; variant < 3; variant++) {
        bind_input(context, variant, MANY_ROWS);
        assert_ok(thimble_context_run(context, NULL, NULL));
        assert_output(output, variant, NULL);
    }
    assert_counted(before, graph_instantiations, 2);
}

static void a_run_on_device_buffers_only_queues_its_work(void **state) {
    (void)state;
    bind_input(context, 0, ROWS);
    CudaAddress output = bind_output(context, BYTES);
    StandinCounts before = read_counts();
    assert_ok(thimble_context_run(context, streams[0], NULL));
    assert_counted(before, synchronizations, 0);
    assert_counted(before, kernels_run, 0);
    assert_counted(before, bytes_to_device, 0);

    // Releasing waits, though the stream is the caller's.
    assert_ok(thimble_engine_release_device(engine, NULL));
    assert_counted(before, kernels_run, LAUNCHES);
    assert_output(output, 0, streams[0]);
}

static void runs_in_a_shared_arena_are_ordered_across_streams(void **state) {
    (void)state;
    thimble_arena *arena = NULL;
    assert_ok(thimble_arena_create(&(thimble_arena_options){THIMBLE_DEVICE}, &arena, NULL));
    thimble_context *sharers[2];
    CudaAddress outputs[2];
    for (int i = 0; i < 2; i++) {
        sharers[i] = create_context(engine, &(thimble_context_options){.arena = arena});
        bind_input(sharers[i], i, ROWS);
        outputs[i] = bind_output(sharers[i], BYTES);
    }
    StandinCounts before = read_counts();
    assert_ok(thimble_context_run(sharers[0], streams[0], NULL));
    assert_ok(thimble_context_run(sharers[1], streams[1], NULL));
    assert_counted(before, synchronizations, 0);
    assert_cuda(gpu.cuStreamSynchronize(streams[1]));
    assert_counted(before, kernels_run, 2 * LAUNCHES);
    for (int i = 0; i < 2; i++) {
        assert_output(outputs[i], i, streams[1]);
        thimble_context_destroy(sharers[i]);
    }
    thimble_arena_destroy(arena);
}

static void a_graph_is_dropped_when_another_context_moves_the_arena(void **state) {
    (void)state;
    thimble_arena *arena = NULL;
    assert_ok(thimble_arena_create(&(thimble_arena_options){THIMBLE_DEVICE}, &arena, NULL));
    thimble_context *small = create_context(engine, &(thimble_context_options){.arena = arena});
    thimble_context *large = create_context(engine, &(thimble_context_options){.arena = arena});
    assert_toy_runs(&toy, small, ROWS, COLUMNS);
    assert_toy_runs(&toy, small, ROWS, COLUMNS);
    assert_toy_runs(&toy, large, ROWS + 1, COLUMNS);

    StandinCounts before = read_counts();
    assert_toy_runs(&toy, small, ROWS, COLUMNS);
    assert_counted(before, graph_launches, 0);
    assert_toy_runs(&toy, small, ROWS, COLUMNS);
    assert_counted(before, graph_instantiations, 1);
    thimble_context_destroy(small);
    thimble_context_destroy(large);
    thimble_arena_destroy(arena);
}

static thimble_status capture_run(CudaGraph *graph, thimble_error *error) {
    assert_cuda(gpu.cuStreamBeginCapture_v2(streams[0], 0));
    thimble_status status = thimble_context_run(context, streams[0], error);
    assert_cuda(gpu.cuStreamEndCapture(streams[0], graph));
    if (status != THIMBLE_OK) {
        assert_cuda(gpu.cuGraphDestroy(*graph));
    }
    return status;
}

static void a_run_can_be_captured_into_the_callers_graph(void **state) {
    (void)state;
    CudaGraph graph = NULL;
    thimble_error error;
    assert_toy_runs(&toy, context, ROWS, COLUMNS);
    assert_int_equal(capture_run(&graph, &error), THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "must be a device buffer");

    bind_input(context, 0, ROWS);
    bind_output(context, BYTES);
    assert_int_equal(capture_run(&graph, &error), THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "Run once at these shapes before the capture");
    assert_ok(thimble_context_run(context, streams[0], NULL));
    assert_cuda(gpu.cuStreamSynchronize(streams[0]));

    bind_input(context, 1, ROWS);
    CudaAddress output = bind_output(context, BYTES);
    StandinCounts before = read_counts();
    assert_ok(capture_run(&graph, NULL));
    assert_counted(before, graph_instantiations, 0);
    CudaGraphExec executable = NULL;
    assert_cuda(gpu.cuGraphInstantiate(&executable, graph, NULL, NULL, 0));
    assert_cuda(gpu.cuGraphLaunch(executable, streams[1]));
    assert_output(output, 1, streams[1]);
    assert_cuda(gpu.cuGraphExecDestroy(executable));
    assert_cuda(gpu.cuGraphDestroy(graph));

    assert_ok(thimble_engine_release_device(engine, NULL));
    assert_int_equal(capture_run(&graph, &error), THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "has released its device memory");
}

static void run_once(const Toy *other) {
    thimble_engine *other_engine = toy_load(other, NULL);
    thimble_context *other_context = create_context(other_engine, NULL);
    assert_toy_runs(other, other_context, ROWS, COLUMNS);
    assert_toy_runs(other, other_context, ROWS, COLUMNS);
    thimble_context_destroy(other_context);
    thimble_engine_destroy(other_engine);
}

static void kernels_get_large_shared_memory_or_say_what_to_rebuild(void **state) {
    (void)state;
    toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy.shared_bytes = (gpu.architecture >= 70 ? 64 : 48) * 1024;
    run_once(&toy);

    thimble_error error;
    toy.shared_bytes = 1 << 20;
    toy_write(&toy, "toy.engine");
    assert_int_equal(thimble_engine_load("toy.engine", NULL, &engine, &error),
                     THIMBLE_ERROR_DEVICE);
    assert_contains(error.message, "could not give a kernel its shared memory");
    assert_contains(error.message, "Rebuild it with `arch=");
}

static void ptx_serves_where_there_is_no_cubin(void **state) {
    (void)state;
    toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy.lacks_cubin = true;
    run_once(&toy);
}

static void the_best_code_for_each_gpu_is_chosen(void **state) {
    (void)state;
    // A dummy cubin has as many bytes as its architecture's number, and its PTX ten times as many.
    static const int choices[][2] = {{0, 86},  {72, 72},  {75, 720}, {80, 80},
                                     {86, 86}, {87, 860}, {89, 86},  {90, 860}};
    toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy.architectures[0] = 86;
    toy.architectures[1] = 72;
    toy.architectures[2] = 80;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        thimble_engine_options options = {.plan_only = true, .architecture = choices[i][0]};
        engine = toy_load(&toy, &options);
        assert_int_equal(predict_memory(engine, (thimble_usage){0}, 1, 1).code, choices[i][1]);
        thimble_engine_destroy(engine);
    }

    thimble_error error;
    toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy.architectures[0] = 199;
    toy_write(&toy, "toy.engine");
    assert_int_equal(thimble_engine_load("toy.engine", NULL, &engine, &error),
                     THIMBLE_ERROR_DEVICE);
    assert_contains(error.message, "toy.engine has code for sm_199, which");
    assert_contains(error.message, "Rebuild it with `arch=sm_");
    thimble_engine_options options = {.gpu = 99};
    assert_int_equal(thimble_engine_load("toy.engine", &options, &engine, &error),
                     THIMBLE_ERROR_DEVICE);
    assert_contains(error.message, "there is no GPU 99");
}

static void a_green_context_has_only_its_share_of_the_multiprocessors(void **state) {
    (void)state;
    if (!gpu.read_counts || gpu.is_old) {
        skip();
    }
    thimble_gpu_info whole;
    thimble_gpu_info share;
    assert_ok(thimble_gpu_query(0, &whole, NULL));
    setenv("THIMBLE_STANDIN_SHARE", "3", 1);
    assert_ok(thimble_gpu_query(0, &share, NULL));
    unsetenv("THIMBLE_STANDIN_SHARE");
    assert_true(whole.multiprocessors > 3);
    assert_int_equal(share.multiprocessors, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(a_graph_is_made_on_the_second_run_at_the_same_shapes),
        EXAMPLE_TEST(new_pointers_update_only_the_nodes_that_use_them),
        EXAMPLE_TEST(a_long_repeat_gets_a_new_graph_for_new_pointers),
        EXAMPLE_TEST(a_run_on_device_buffers_only_queues_its_work),
        EXAMPLE_TEST(runs_in_a_shared_arena_are_ordered_across_streams),
        EXAMPLE_TEST(a_graph_is_dropped_when_another_context_moves_the_arena),
        EXAMPLE_TEST(a_run_can_be_captured_into_the_callers_graph),
        EXAMPLE_TEST(a_green_context_has_only_its_share_of_the_multiprocessors),
        SCRATCH_TEST(kernels_get_large_shared_memory_or_say_what_to_rebuild),
        SCRATCH_TEST(ptx_serves_where_there_is_no_cubin),
        SCRATCH_TEST(the_best_code_for_each_gpu_is_chosen),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
