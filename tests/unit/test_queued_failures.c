// When a run that was only queued reports its failure.
#include "support_gpu.h"
#include "support_onnx.h"

enum {
    TABLE_ROWS = 4
};

typedef struct Lookup {
    thimble_engine *engine;
    thimble_context *context;
    CudaStream stream;
} Lookup;

static void set_on_device(const Lookup *lookup, int input, thimble_type type, const void *data,
                          int64_t count) {
    CudaAddress address = gpu_upload(data, (size_t)count * thimble_type_size(type));
    thimble_tensor tensor = {type, {1, {count}}, THIMBLE_DEVICE, (void *)(uintptr_t)address};
    assert_int_equal(thimble_context_set_input(lookup->context, input, &tensor, NULL), THIMBLE_OK);
}

static Lookup open_lookup(void) {
    Proto graph = {0};
    graph_add_input(&graph, "table", THIMBLE_FLOAT32, "4");
    graph_add_input(&graph, "id", THIMBLE_INT64, "1");
    graph_add_node(&graph, "embed", "Gather", "table id", "y", NULL);
    graph_add_output(&graph, "y");
    thimble_builder *builder = builder_of_graph(&graph);
    const thimble_build_options options = {.device = THIMBLE_DEVICE_CUDA};
    assert_int_equal(thimble_builder_build(builder, &options, "engine", NULL), THIMBLE_OK);
    thimble_builder_destroy(builder);

    Lookup lookup = {0};
    assert_int_equal(thimble_engine_load("engine", NULL, &lookup.engine, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_create(lookup.engine, NULL, &lookup.context, NULL),
                     THIMBLE_OK);
    assert_cuda(gpu.cuStreamCreate(&lookup.stream, CUDA_STREAM_NON_BLOCKING));
    set_on_device(&lookup, 0, THIMBLE_FLOAT32, (float[TABLE_ROWS]){1, 2, 3, 4}, TABLE_ROWS);
    void *output = (void *)(uintptr_t)gpu_upload(NULL, sizeof(float));
    assert_int_equal(
        thimble_context_set_output(lookup.context, 0, output, sizeof(float), THIMBLE_DEVICE, NULL),
        THIMBLE_OK);
    return lookup;
}

static void close_lookup(const Lookup *lookup) {
    thimble_context_destroy(lookup->context);
    thimble_engine_destroy(lookup->engine);
    assert_cuda(gpu.cuStreamDestroy_v2(lookup->stream));
}

static thimble_status run(const Lookup *lookup, int64_t id, CudaStream stream,
                          thimble_error *error) {
    set_on_device(lookup, 1, THIMBLE_INT64, &id, 1);
    return thimble_context_run(lookup->context, stream, error);
}

static void waiting_reports_it_once(void **state) {
    (void)state;
    Lookup lookup = open_lookup();
    thimble_error error;
    // The later rounds replay a graph.
    for (int round = 0; round < 3; round++) {
        assert_int_equal(run(&lookup, TABLE_ROWS, lookup.stream, NULL), THIMBLE_OK);
        assert_int_equal(thimble_context_wait(lookup.context, &error), THIMBLE_ERROR_INDEX);
        assert_contains(error.message, "\"embed\": the index 4 is out of range");
        assert_int_equal(thimble_context_wait(lookup.context, NULL), THIMBLE_OK);
        assert_int_equal(run(&lookup, 1, lookup.stream, NULL), THIMBLE_OK);
        assert_int_equal(thimble_context_wait(lookup.context, NULL), THIMBLE_OK);
    }
    close_lookup(&lookup);
}

static void a_caller_who_never_asks_hears_from_the_next_run(void **state) {
    (void)state;
    Lookup lookup = open_lookup();
    thimble_error error;
    assert_int_equal(run(&lookup, -9, lookup.stream, NULL), THIMBLE_OK);
    assert_int_equal(run(&lookup, 0, NULL, &error), THIMBLE_ERROR_INDEX);
    assert_contains(error.message, "index -9");
    assert_contains(error.message, "earlier run");

    assert_int_equal(run(&lookup, 7, lookup.stream, NULL), THIMBLE_OK);
    assert_cuda(gpu.cuStreamSynchronize(lookup.stream));
    assert_int_equal(run(&lookup, 0, lookup.stream, &error), THIMBLE_ERROR_INDEX);
    assert_contains(error.message, "earlier run");
    assert_int_equal(run(&lookup, 0, NULL, NULL), THIMBLE_OK);
    close_lookup(&lookup);
}

static void a_failed_run_leaves_no_outputs_and_the_next_is_right(void **state) {
    (void)state;
    Lookup lookup = open_lookup();
    thimble_tensor output;
    assert_int_equal(run(&lookup, 7, NULL, NULL), THIMBLE_ERROR_INDEX);
    assert_int_equal(thimble_context_get_output(lookup.context, 0, &output, NULL),
                     THIMBLE_ERROR_ARGUMENT);
    assert_int_equal(run(&lookup, 2, NULL, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_get_output(lookup.context, 0, &output, NULL), THIMBLE_OK);
    float value = 0;
    gpu_download(&value, (uintptr_t)output.data, sizeof value);
    assert_true(value == 3);
    close_lookup(&lookup);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(waiting_reports_it_once),
        SCRATCH_TEST(a_caller_who_never_asks_hears_from_the_next_run),
        SCRATCH_TEST(a_failed_run_leaves_no_outputs_and_the_next_is_right),
    };
    return cmocka_run_group_tests(tests, gpu_open, gpu_close);
}
