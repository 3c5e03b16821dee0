// For tests that call the CUDA driver themselves: the stand-in, or with THIMBLE_TEST_GPU=1 a real
// one.
#ifndef THIMBLE_TESTS_SUPPORT_GPU_H
#define THIMBLE_TESTS_SUPPORT_GPU_H

#include "builder/targets/cuda/compiler/compiler.h"
#include "standin.h"
#include "support_scratch.h"

typedef struct Gpu {
    CUDA_CALLS(CUDA_CALL_AS_FIELD)
    CUDA_APPLICATION_CALLS(CUDA_CALL_AS_FIELD)
    StandinReadCounts *read_counts; // these two are NULL on a real GPU
    StandinFailCall *fail_call;
    CudaContext context;
    int architecture;
    Work *work;
    bool is_old; // the driver has only the calls of CUDA 10.2
} Gpu;

extern Gpu gpu;

#define assert_cuda(call) assert_int_equal(call, CUDA_OK)

// The exit status by which a test program tells CTest that it does not apply.
enum {
    SKIP_PROGRAM = 77
};

bool is_real_gpu(void);

// A group's set-up and tear-down. In between, the context is current. The tear-down frees what the
// functions below made.
int gpu_open(void **state);
int gpu_close(void **state);

// The text of a file in tests/unit/kernels.
const char *read_test_kernel(Work *work, const char *file_name);
CompileJob gpu_compile(const char *name, const char *source);
CudaFunction gpu_load_source(const char *name, const char *source);
// Loads the entry `name` from the file `name`.cu.
CudaFunction gpu_load(const char *name);

// Device memory with a copy of `data`, unless that is NULL.
CudaAddress gpu_upload(const void *data, size_t bytes);
// These two use the default stream, and a download waits for it.
void gpu_download(void *data, CudaAddress address, size_t bytes);
CudaResult gpu_launch(CudaFunction function, unsigned blocks, unsigned threads,
                      unsigned shared_bytes, void **parameters);

#endif
