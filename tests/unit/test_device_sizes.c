// A model whose sizes depend on its data is queued, replayed and captured like any other.
#include "support_gpu.h"
#include "support_onnx.h"

enum {
    LENGTH = 6
};

static void upload(CudaAddress address, const float *values, CudaStream stream) {
    assert_cuda(gpu.cuMemcpyHtoDAsync_v2(address, values, LENGTH * sizeof *values, stream));
}

static void assert_found(thimble_context *context, int64_t count, int64_t last) {
    thimble_tensor output;
    int64_t positions[LENGTH];
    assert_int_equal(thimble_context_get_output(context, 0, &output, NULL), THIMBLE_OK);
    assert_int_equal(output.shape.dims[1], count);
    gpu_download(positions, (uintptr_t)output.data, (size_t)count * sizeof *positions);
    assert_int_equal(positions[count - 1], last);
}

static void the_host_learns_the_size_only_when_it_asks(void **state) {
    (void)state;
    Proto graph = {0};
    graph_add_input(&graph, "x", THIMBLE_FLOAT32, "6");
    graph_add_node(&graph, "find", "NonZero", "x", "y", NULL);
    graph_add_output(&graph, "y");
    thimble_builder *builder = builder_of_graph(&graph);
    const thimble_build_options options = {.device = THIMBLE_DEVICE_CUDA};
    assert_int_equal(thimble_builder_build(builder, &options, "engine", NULL), THIMBLE_OK);
    thimble_builder_destroy(builder);

    thimble_engine *engine = NULL;
    thimble_context *context = NULL;
    CudaStream stream = NULL;
    assert_int_equal(thimble_engine_load("engine", NULL, &engine, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_create(engine, NULL, &context, NULL), THIMBLE_OK);
    assert_cuda(gpu.cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING));
    CudaAddress x = gpu_upload(NULL, LENGTH * sizeof(float));
    void *y = (void *)(uintptr_t)gpu_upload(NULL, LENGTH * sizeof(int64_t));
    thimble_tensor input = {THIMBLE_FLOAT32, {1, {LENGTH}}, THIMBLE_DEVICE, (void *)(uintptr_t)x};
    assert_int_equal(thimble_context_set_input(context, 0, &input, NULL), THIMBLE_OK);
    assert_int_equal(
        thimble_context_set_output(context, 0, y, LENGTH * sizeof(int64_t), THIMBLE_DEVICE, NULL),
        THIMBLE_OK);

    // The later rounds replay a graph.
    float values[LENGTH] = {0};
    for (int round = 0; round < 3; round++) {
        values[round + 1] = 1;
        upload(x, values, stream);
        assert_int_equal(thimble_context_run(context, stream, NULL), THIMBLE_OK);
        assert_found(context, round + 1, round + 1);
    }

    CudaGraph captured = NULL;
    CudaGraphExec executable = NULL;
    assert_cuda(gpu.cuStreamBeginCapture_v2(stream, 0));
    assert_int_equal(thimble_context_run(context, stream, NULL), THIMBLE_OK);
    assert_cuda(gpu.cuStreamEndCapture(stream, &captured));
    assert_cuda(gpu.cuGraphInstantiate(&executable, captured, NULL, NULL, 0));
    for (int place = 4; place < LENGTH; place++) {
        values[place] = 1;
        upload(x, values, stream);
        assert_cuda(gpu.cuGraphLaunch(executable, stream));
        assert_cuda(gpu.cuStreamSynchronize(stream));
        assert_found(context, place, place);
    }
    assert_cuda(gpu.cuGraphExecDestroy(executable));
    assert_cuda(gpu.cuGraphDestroy(captured));
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    assert_cuda(gpu.cuStreamDestroy_v2(stream));
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(the_host_learns_the_size_only_when_it_asks)};
    return cmocka_run_group_tests(tests, gpu_open, gpu_close);
}
