#include "support_gpu.h"

#include "base/file.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

Gpu gpu;

bool is_real_gpu(void) {
    const char *value = getenv("THIMBLE_TEST_GPU");
    return value && strcmp(value, "1") == 0;
}

static void load_calls(void *library) {
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a parameter list.
#define LOAD_CALL(name, parameters)                                                                \
    gpu.name = (CudaResult(*) parameters)library_function(library, #name);                         \
    assert_non_null(gpu.name);
    // NOLINTEND(bugprone-macro-parentheses)
    CUDA_CALLS(LOAD_CALL)
    CUDA_APPLICATION_CALLS(LOAD_CALL)
#undef LOAD_CALL
    gpu.is_old = !library_function(library, "cuGraphInstantiateWithFlags");
    gpu.read_counts = (StandinReadCounts *)library_function(library, "standin_read_counts");
    gpu.fail_call = (StandinFailCall *)library_function(library, "standin_fail_call");
}

int gpu_open(void **state) {
    (void)state;
    void *library = library_open("libcuda.so.1");
    if (!library) {
        fail_msg("%s; run this through ctest or standin/with", library_error());
    }
    load_calls(library);
    assert_cuda(gpu.cuInit(0));
    assert_cuda(gpu.cuDevicePrimaryCtxRetain(&gpu.context, 0));
    assert_cuda(gpu.cuCtxPushCurrent_v2(gpu.context));
    int major = 0;
    int minor = 0;
    assert_cuda(gpu.cuDeviceGetAttribute(&major, CUDA_ATTRIBUTE_MAJOR, 0));
    assert_cuda(gpu.cuDeviceGetAttribute(&minor, CUDA_ATTRIBUTE_MINOR, 0));
    gpu.architecture = 10 * major + minor;
    gpu.work = work_create(NULL);
    return 0;
}

int gpu_close(void **state) {
    (void)state;
    work_destroy(gpu.work);
    CudaContext popped;
    assert_cuda(gpu.cuCtxPopCurrent_v2(&popped));
    assert_cuda(gpu.cuDevicePrimaryCtxRelease(0));
    return 0;
}

const char *read_test_kernel(Work *work, const char *file_name) {
    Source source;
    const char *path = work_format(work, "%s/%s", TEST_KERNEL_DIRECTORY, file_name);
    assert_int_equal(source_open(&source, path, NULL), THIMBLE_OK);
    char *text = work_allocate(work, source.size + 1, 1);
    assert_int_equal(source_read(&source, 0, text, source.size, NULL), THIMBLE_OK);
    source_close(&source);
    return text;
}

static void compile_job(void *job) {
    cuda_compile(gpu.work, (GpuChoice){gpu.architecture}, NULL, job, 1);
}

CompileJob gpu_compile(const char *name, const char *source) {
    CompileJob job = {name, source};
    thimble_error error;
    if (work_run(gpu.work, compile_job, &job, &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
    return job;
}

static void unload_module(void *module) {
    assert_cuda(gpu.cuModuleUnload(module));
}

CudaFunction gpu_load_source(const char *name, const char *source) {
    CudaModule module;
    CudaFunction function;
    assert_cuda(gpu.cuModuleLoadData(&module, gpu_compile(name, source).cubin));
    work_defer(gpu.work, unload_module, module);
    assert_cuda(gpu.cuModuleGetFunction(&function, module, name));
    return function;
}

CudaFunction gpu_load(const char *name) {
    return gpu_load_source(name, read_test_kernel(gpu.work, work_format(gpu.work, "%s.cu", name)));
}

static void free_memory(void *address) {
    assert_cuda(gpu.cuMemFree_v2((uintptr_t)address));
}

CudaAddress gpu_upload(const void *data, size_t bytes) {
    CudaAddress address;
    assert_cuda(gpu.cuMemAlloc_v2(&address, bytes));
    work_defer(gpu.work, free_memory, (void *)(uintptr_t)address);
    if (data) {
        assert_cuda(gpu.cuMemcpyHtoDAsync_v2(address, data, bytes, NULL));
        assert_cuda(gpu.cuStreamSynchronize(NULL));
    }
    return address;
}

void gpu_download(void *data, CudaAddress address, size_t bytes) {
    assert_cuda(gpu.cuMemcpyDtoHAsync_v2(data, address, bytes, NULL));
    assert_cuda(gpu.cuStreamSynchronize(NULL));
}

CudaResult gpu_launch(CudaFunction function, unsigned blocks, unsigned threads,
                      unsigned shared_bytes, void **parameters) {
    return gpu.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, NULL, parameters,
                              NULL);
}
