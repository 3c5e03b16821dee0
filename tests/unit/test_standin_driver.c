// The rules of the CUDA driver that the stand-in enforces.
#include "support_gpu.h"

#include "base/system.h"

#include <math.h>
#include <stdlib.h>

static CudaFunction scale;
static CudaStream stream;
static CudaStream other_stream;

// A launch that turns one number x into x * factor + addend.
typedef struct Step {
    CudaAddress address;
    double factor;
    double addend;
    long long count;
    void *parameters[4];
} Step;

static CudaKernelNode describe(Step *step) {
    step->count = 1;
    step->parameters[0] = &step->address;
    step->parameters[1] = &step->factor;
    step->parameters[2] = &step->count;
    step->parameters[3] = &step->addend;
    return (CudaKernelNode){scale, {1, 1, 1}, {1, 1, 1}, 0, step->parameters};
}

static CudaResult launch(CudaStream on, Step step) {
    void **parameters = describe(&step).parameters;
    return gpu.cuLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, on, parameters, NULL);
}

static CudaAddress upload(float value) {
    return gpu_upload(&value, sizeof value);
}

static float download(CudaStream on, CudaAddress address) {
    float value;
    assert_cuda(gpu.cuMemcpyDtoHAsync_v2(&value, address, sizeof value, on));
    assert_cuda(gpu.cuStreamSynchronize(on));
    return value;
}

static int pose_as_default(void **state) {
    (void)state;
    unsetenv("THIMBLE_STANDIN_MEMORY");
    unsetenv("THIMBLE_STANDIN_FAIL_RESULT");
    return setenv("THIMBLE_STANDIN_ARCH", "87", 1);
}

static int set_up(void **state) {
    pose_as_default(state);
    gpu_open(state);
    scale = gpu_load("scale");
    assert_cuda(gpu.cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING));
    assert_cuda(gpu.cuStreamCreate(&other_stream, CUDA_STREAM_NON_BLOCKING));
    return 0;
}

static int tear_down(void **state) {
    assert_cuda(gpu.cuStreamDestroy_v2(stream));
    assert_cuda(gpu.cuStreamDestroy_v2(other_stream));
    return gpu_close(state);
}

// ---- Contexts, memory and limits ----

static void allocate_on_this_thread(void *result) {
    CudaAddress address;
    *(CudaResult *)result = gpu.cuMemAlloc_v2(&address, 4);
}

static void a_context_is_current_on_one_thread(void **state) {
    (void)state;
    CudaResult result = CUDA_OK;
    Thread thread;
    assert_true(thread_start(&thread, allocate_on_this_thread, &result));
    thread_join(&thread);
    assert_int_equal(result, CUDA_INVALID_CONTEXT);
}

static void memory_is_counted_bounded_and_starts_as_nan(void **state) {
    (void)state;
    StandinCounts before = gpu.read_counts();
    CudaAddress address;
    assert_cuda(gpu.cuMemAlloc_v2(&address, 1000));
    assert_int_equal(address % 256, 0);
    assert_int_equal(gpu.read_counts().live_bytes, before.live_bytes + 1000);
    assert_true(isnan(download(stream, address + 996)));

    float value;
    assert_int_equal(gpu.cuMemcpyDtoHAsync_v2(&value, address + 997, 4, stream),
                     CUDA_INVALID_VALUE);
    assert_cuda(gpu.cuMemFree_v2(address));
    assert_int_equal(gpu.cuMemFree_v2(address), CUDA_INVALID_VALUE);
    assert_int_equal(gpu.read_counts().live_bytes, before.live_bytes);
    assert_int_equal(gpu.read_counts().allocations, before.allocations + 1);

    setenv("THIMBLE_STANDIN_MEMORY", "999", 1);
    assert_int_equal(gpu.cuMemAlloc_v2(&address, 1000), CUDA_OUT_OF_MEMORY);
}

static void the_nth_call_fails_once_or_from_then_on(void **state) {
    (void)state;
    int count;
    for (int persist = 0; persist < 2; persist++) {
        gpu.fail_call(2, persist);
        assert_cuda(gpu.cuDeviceGetCount(&count));
        assert_int_equal(gpu.cuDeviceGetCount(&count), CUDA_OUT_OF_MEMORY);
        assert_int_equal(gpu.cuDeviceGetCount(&count), persist ? CUDA_OUT_OF_MEMORY : CUDA_OK);
    }
    assert_cuda(gpu.cuMemFree_v2(0));
    gpu.fail_call(0, false);
    assert_int_equal(gpu.read_counts().injected_failures, 3);
}

static void launches_keep_to_the_limits(void **state) {
    (void)state;
    Step step = {upload(0)};
    void **parameters = describe(&step).parameters;
    assert_cuda(gpu_launch(scale, 1, 64, 48 * 1024, parameters));
    assert_int_equal(gpu_launch(scale, 1, 65, 0, parameters), CUDA_INVALID_VALUE);
    assert_int_equal(gpu_launch(scale, 0, 64, 0, parameters), CUDA_INVALID_VALUE);
    assert_int_equal(gpu_launch(scale, 1, 64, 48 * 1024 + 1, parameters), CUDA_INVALID_VALUE);

    const int attribute = CUDA_FUNCTION_MAX_DYNAMIC_SHARED;
    assert_int_equal(gpu.cuFuncSetAttribute(scale, attribute, 164 * 1024), CUDA_INVALID_VALUE);
    assert_cuda(gpu.cuFuncSetAttribute(scale, attribute, 163 * 1024));
    assert_cuda(gpu_launch(scale, 1, 64, 163 * 1024, parameters));
    setenv("THIMBLE_STANDIN_ARCH", "86", 1);
    assert_int_equal(gpu.cuFuncSetAttribute(scale, attribute, 100 * 1024), CUDA_INVALID_VALUE);
}

static CudaResult load_as(const char *architecture, const void *image) {
    setenv("THIMBLE_STANDIN_ARCH", architecture, 1);
    CudaModule module;
    CudaResult result = gpu.cuModuleLoadData(&module, image);
    if (result == CUDA_OK) {
        CudaFunction function;
        assert_cuda(gpu.cuModuleGetFunction(&function, module, "scale"));
        assert_int_equal(gpu.cuModuleGetFunction(&function, module, "other"), CUDA_NOT_FOUND);
        assert_cuda(gpu.cuModuleUnload(module));
        assert_int_equal(gpu.cuModuleUnload(module), CUDA_INVALID_HANDLE);
    }
    return result;
}

static void code_loads_only_where_it_would_run(void **state) {
    (void)state;
    gpu.architecture = 86;
    CompileJob job = gpu_compile("scale", read_test_kernel(gpu.work, "scale.cu"));
    assert_cuda(load_as("86", job.cubin));
    assert_cuda(load_as("89", job.cubin));
    assert_int_equal(load_as("80", job.cubin), CUDA_NO_BINARY_FOR_GPU);
    assert_int_equal(load_as("87", job.cubin), CUDA_NO_BINARY_FOR_GPU);
    assert_int_equal(load_as("90", job.cubin), CUDA_NO_BINARY_FOR_GPU);
    assert_cuda(load_as("90", job.ptx));
    assert_int_equal(load_as("80", job.ptx), CUDA_INVALID_PTX);
    assert_int_equal(load_as("86", "\177ELF"), CUDA_INVALID_IMAGE);
}

// ---- Streams and events ----

static void work_waits_until_it_is_needed(void **state) {
    (void)state;
    CudaAddress x = upload(0);
    float value = 5;
    assert_cuda(gpu.cuMemcpyHtoDAsync_v2(x, &value, sizeof value, stream));
    value = -1;
    assert_cuda(launch(stream, (Step){x, 2}));
    assert_cuda(gpu.cuMemcpyDtoHAsync_v2(&value, x, sizeof value, stream));
    assert_true(download(other_stream, x) == 0);
    assert_true(download(NULL, x) == 0);
    assert_true(value == -1);
    assert_cuda(gpu.cuStreamSynchronize(stream));
    assert_true(value == 10);
}

static void a_fill_takes_its_turn(void **state) {
    (void)state;
    CudaAddress x = upload(1);
    assert_cuda(launch(stream, (Step){x, 1, 5}));
    assert_cuda(gpu.cuMemsetD8Async(x, 0, sizeof(float), stream));
    assert_cuda(launch(stream, (Step){x, 1, 2}));
    assert_int_equal(gpu.cuMemsetD8Async(x, 0, 5, stream), CUDA_INVALID_VALUE);
    assert_true(download(stream, x) == 2);
}

static void a_failed_wait_leaves_no_work_behind(void **state) {
    (void)state;
    float value = 0;
    assert_cuda(gpu.cuMemcpyDtoHAsync_v2(&value, upload(1), sizeof value, stream));
    setenv("THIMBLE_STANDIN_FAIL_RESULT", "700", 1);
    gpu.fail_call(1, false);
    assert_int_equal(gpu.cuStreamSynchronize(stream), 700);
    assert_true(value == 1);
}

static void an_event_orders_the_work_before_it(void **state) {
    (void)state;
    CudaAddress x = upload(1);
    CudaEvent event;
    assert_cuda(gpu.cuEventCreate(&event, 0));
    assert_cuda(launch(stream, (Step){x, 2}));
    assert_cuda(gpu.cuEventRecord(event, stream));
    assert_cuda(launch(stream, (Step){x, 3}));
    assert_cuda(gpu.cuStreamWaitEvent(other_stream, event, 0));

    float milliseconds;
    assert_int_equal(gpu.cuEventElapsedTime(&milliseconds, event, event), CUDA_NOT_READY);
    assert_true(download(other_stream, x) == 2);
    assert_cuda(gpu.cuEventElapsedTime(&milliseconds, event, event));

    assert_cuda(gpu.cuEventRecord(event, stream));
    assert_cuda(gpu.cuEventSynchronize(event));
    assert_true(download(other_stream, x) == 6);
    assert_cuda(gpu.cuEventDestroy_v2(event));
}

static void blocking_streams_take_turns_with_the_default_one(void **state) {
    (void)state;
    CudaAddress x = upload(1);
    CudaStream blocking;
    assert_cuda(gpu.cuStreamCreate(&blocking, 0));
    assert_cuda(launch(NULL, (Step){x, 2}));
    assert_cuda(launch(blocking, (Step){x, 1, 1}));
    assert_cuda(gpu.cuStreamDestroy_v2(blocking));
    assert_int_equal(launch(blocking, (Step){x}), CUDA_INVALID_HANDLE);
    assert_true(download(NULL, x) == 3);
}

// ---- Graphs and capture ----

// Doubles x and then adds 1, if the second node is told to follow the first.
static float run_two_nodes(size_t dependency_count) {
    CudaAddress x = upload(5);
    Step steps[] = {{x, 2}, {x, 1, 1}};
    CudaKernelNode kernels[] = {describe(&steps[0]), describe(&steps[1])};
    CudaGraph graph;
    CudaGraphNode nodes[2];
    CudaGraphExec executable;
    assert_cuda(gpu.cuGraphCreate(&graph, 0));
    assert_cuda(gpu.cuGraphAddKernelNode(&nodes[0], graph, NULL, 0, &kernels[0]));
    assert_cuda(gpu.cuGraphAddKernelNode(&nodes[1], graph, nodes, dependency_count, &kernels[1]));
    assert_cuda(gpu.cuGraphInstantiate(&executable, graph, NULL, NULL, 0));
    assert_cuda(gpu.cuGraphDestroy(graph));
    assert_cuda(gpu.cuGraphLaunch(executable, stream));
    assert_cuda(gpu.cuGraphExecDestroy(executable));
    return download(stream, x);
}

static void only_dependencies_order_a_graph(void **state) {
    (void)state;
    assert_true(run_two_nodes(1) == 11);
    assert_true(run_two_nodes(0) == 12);
}

static void an_update_affects_later_launches_only(void **state) {
    (void)state;
    Step step = {upload(1), 2};
    CudaKernelNode kernel = describe(&step);
    CudaGraph graph;
    CudaGraphNode node;
    CudaGraphExec executable;
    assert_cuda(gpu.cuGraphCreate(&graph, 0));
    assert_cuda(gpu.cuGraphAddKernelNode(&node, graph, NULL, 0, &kernel));
    step.factor = 5;
    assert_cuda(gpu.cuGraphInstantiate(&executable, graph, NULL, NULL, 0));
    assert_cuda(gpu.cuGraphLaunch(executable, stream));
    assert_cuda(gpu.cuGraphExecKernelNodeSetParams(executable, node, &kernel));
    assert_cuda(gpu.cuGraphLaunch(executable, stream));
    assert_true(download(stream, step.address) == 10);

    assert_cuda(gpu.cuGraphDestroy(graph));
    assert_int_equal(gpu.cuGraphExecKernelNodeSetParams(executable, node, &kernel),
                     CUDA_INVALID_HANDLE);
    assert_cuda(gpu.cuGraphExecDestroy(executable));
}

static void captured_work_runs_with_its_graph(void **state) {
    (void)state;
    CudaAddress x = upload(0);
    float in = 0;
    float out = 0;
    int status;
    CudaGraph graph;
    assert_cuda(gpu.cuStreamBeginCapture_v2(stream, 0));
    assert_cuda(gpu.cuStreamIsCapturing(stream, &status));
    assert_int_not_equal(status, CUDA_CAPTURE_NONE);
    assert_cuda(gpu.cuMemcpyHtoDAsync_v2(x, &in, sizeof in, stream));
    assert_cuda(launch(stream, (Step){x, 2, 1}));
    assert_cuda(gpu.cuMemcpyDtoHAsync_v2(&out, x, sizeof out, stream));
    assert_cuda(gpu.cuStreamEndCapture(stream, &graph));
    assert_true(download(stream, x) == 0);

    CudaGraphExec executable;
    assert_cuda(gpu.cuGraphInstantiate(&executable, graph, NULL, NULL, 0));
    in = 20;
    assert_cuda(gpu.cuGraphLaunch(executable, stream));
    assert_cuda(gpu.cuStreamSynchronize(stream));
    assert_true(out == 41);
    assert_cuda(gpu.cuGraphExecDestroy(executable));
    assert_cuda(gpu.cuGraphDestroy(graph));
}

static void assert_capture_is_spoiled(CudaResult actual, CudaResult expected) {
    assert_int_equal(actual, expected);
    CudaGraph graph;
    assert_int_equal(gpu.cuStreamEndCapture(stream, &graph), CUDA_CAPTURE_INVALIDATED);
}

static void waiting_or_allocating_spoils_a_capture(void **state) {
    (void)state;
    assert_cuda(gpu.cuStreamBeginCapture_v2(stream, 0));
    assert_capture_is_spoiled(gpu.cuStreamSynchronize(stream), CUDA_CAPTURE_UNSUPPORTED);

    CudaAddress address;
    assert_cuda(gpu.cuStreamBeginCapture_v2(stream, 0));
    assert_capture_is_spoiled(gpu.cuMemAlloc_v2(&address, 4), CUDA_CAPTURE_UNSUPPORTED);

    CudaEvent event;
    assert_cuda(gpu.cuEventCreate(&event, CUDA_EVENT_NO_TIMING));
    assert_cuda(gpu.cuEventRecord(event, other_stream));
    assert_cuda(gpu.cuStreamBeginCapture_v2(stream, 0));
    assert_capture_is_spoiled(gpu.cuStreamWaitEvent(stream, event, 0), CUDA_CAPTURE_ISOLATION);
    assert_cuda(gpu.cuEventDestroy_v2(event));
}

#define DRIVER_TEST(test) cmocka_unit_test_teardown(test, pose_as_default)

int main(void) {
    if (is_real_gpu()) {
        return SKIP_PROGRAM;
    }
    const struct CMUnitTest tests[] = {
        DRIVER_TEST(a_context_is_current_on_one_thread),
        DRIVER_TEST(memory_is_counted_bounded_and_starts_as_nan),
        DRIVER_TEST(the_nth_call_fails_once_or_from_then_on),
        DRIVER_TEST(launches_keep_to_the_limits),
        DRIVER_TEST(code_loads_only_where_it_would_run),
        DRIVER_TEST(work_waits_until_it_is_needed),
        DRIVER_TEST(a_fill_takes_its_turn),
        DRIVER_TEST(a_failed_wait_leaves_no_work_behind),
        DRIVER_TEST(an_event_orders_the_work_before_it),
        DRIVER_TEST(blocking_streams_take_turns_with_the_default_one),
        DRIVER_TEST(only_dependencies_order_a_graph),
        DRIVER_TEST(an_update_affects_later_launches_only),
        DRIVER_TEST(captured_work_runs_with_its_graph),
        DRIVER_TEST(waiting_or_allocating_spoils_a_capture),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
