// Runs on a GPU draw new numbers, however they are launched.
#include "support_gpu.h"
#include "support_onnx.h"

enum {
    LENGTH = 4,
    RUNS = 4 // the later ones replay a graph
};

typedef struct Noise {
    thimble_engine *engine;
    thimble_context *context;
    CudaStream stream;
    CudaAddress output;
} Noise;

static Noise open_noise(void) {
    Proto graph = {0};
    graph_add_input(&graph, "x", THIMBLE_FLOAT32, "4");
    graph_add_node(&graph, "noise", "RandomUniformLike", "x", "y", NULL);
    graph_add_output(&graph, "y");
    thimble_builder *builder = builder_of_graph(&graph);
    const thimble_build_options options = {.device = THIMBLE_DEVICE_CUDA};
    assert_int_equal(thimble_builder_build(builder, &options, "engine", NULL), THIMBLE_OK);
    thimble_builder_destroy(builder);

    const size_t bytes = LENGTH * sizeof(float);
    Noise noise = {.output = gpu_upload(NULL, bytes)};
    assert_int_equal(thimble_engine_load("engine", NULL, &noise.engine, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_create(noise.engine, NULL, &noise.context, NULL), THIMBLE_OK);
    assert_cuda(gpu.cuStreamCreate(&noise.stream, CUDA_STREAM_NON_BLOCKING));
    void *input = (void *)(uintptr_t)gpu_upload(NULL, bytes);
    thimble_tensor x = {THIMBLE_FLOAT32, {1, {LENGTH}}, THIMBLE_DEVICE, input};
    assert_int_equal(thimble_context_set_input(noise.context, 0, &x, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_set_output(noise.context, 0, (void *)(uintptr_t)noise.output,
                                                bytes, THIMBLE_DEVICE, NULL),
                     THIMBLE_OK);
    return noise;
}

static void queue_run(const Noise *noise) {
    assert_int_equal(thimble_context_run(noise->context, noise->stream, NULL), THIMBLE_OK);
}

static void restart(const Noise *noise) {
    assert_int_equal(thimble_context_set_seed(noise->context, 7, NULL), THIMBLE_OK);
}

static void download(const Noise *noise, float *values) {
    assert_cuda(gpu.cuStreamSynchronize(noise->stream));
    gpu_download(values, noise->output, LENGTH * sizeof(float));
}

static void every_launch_goes_on_with_the_sequence(void **state) {
    (void)state;
    Noise noise = open_noise();
    float expected[RUNS][LENGTH];
    float actual[LENGTH];
    restart(&noise);
    for (int run = 0; run < RUNS; run++) {
        queue_run(&noise);
        download(&noise, expected[run]);
        assert_true(run == 0 || expected[run][0] != expected[run - 1][0]);
    }

    queue_run(&noise); // it must not draw after the restart
    restart(&noise);
    for (int run = 0; run < RUNS; run++) {
        queue_run(&noise);
    }
    download(&noise, actual);
    assert_memory_equal(actual, expected[RUNS - 1], sizeof actual);

    restart(&noise);
    CudaGraph graph = NULL;
    CudaGraphExec executable = NULL;
    assert_cuda(gpu.cuStreamBeginCapture_v2(noise.stream, 0));
    queue_run(&noise);
    assert_cuda(gpu.cuStreamEndCapture(noise.stream, &graph));
    assert_cuda(gpu.cuGraphInstantiate(&executable, graph, NULL, NULL, 0));
    for (int run = 0; run < RUNS; run++) {
        assert_cuda(gpu.cuGraphLaunch(executable, noise.stream));
        download(&noise, actual);
        assert_memory_equal(actual, expected[run], sizeof actual);
    }
    assert_cuda(gpu.cuGraphExecDestroy(executable));
    assert_cuda(gpu.cuGraphDestroy(graph));
    thimble_context_destroy(noise.context);
    thimble_engine_destroy(noise.engine);
    assert_cuda(gpu.cuStreamDestroy_v2(noise.stream));
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(every_launch_goes_on_with_the_sequence)};
    return cmocka_run_group_tests(tests, gpu_open, gpu_close);
}
