// What the stand-in driver offers a C test beyond runtime/cuda/driver.h. Find the functions with
// library_function in "libcuda.so.1".
#ifndef THIMBLE_STANDIN_STANDIN_H
#define THIMBLE_STANDIN_STANDIN_H

#include "runtime/cuda/driver.h"

// ---- As in a real driver ----

// Not used by Thimble, but by tests that play a program which uses CUDA itself.
// clang-format off
#define CUDA_APPLICATION_CALLS(X)                                                                  \
    X(cuCtxCreate_v2, (CudaContext *context, unsigned flags, CudaDevice device))                   \
    X(cuCtxSetCurrent, (CudaContext context))                                                      \
    X(cuCtxSynchronize, (void))                                                                    \
    X(cuMemGetInfo_v2, (size_t *free_bytes, size_t *total_bytes))                                  \
    X(cuStreamBeginCapture_v2, (CudaStream stream, int mode))                                      \
    X(cuStreamEndCapture, (CudaStream stream, CudaGraph *graph))
// clang-format on

enum {
    CUDA_INVALID_VALUE = 1,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_INVALID_DEVICE = 101,
    CUDA_INVALID_HANDLE = 400,
    CUDA_ILLEGAL_STATE = 401,
    CUDA_NOT_FOUND = 500,
    CUDA_NOT_READY = 600,
    CUDA_CAPTURE_UNSUPPORTED = 900,
    CUDA_CAPTURE_INVALIDATED = 901,
    CUDA_CAPTURE_ISOLATION = 905,
    CUDA_CAPTURE_IMPLICIT = 906,
    CUDA_CAPTURED_EVENT = 907
};

// ---- Only in the stand-in ----

// Since the process began, or as things stand.
#define STANDIN_COUNTERS(X)                                                                        \
    X(calls)             /* that could have been made to fail */                                   \
    X(injected_failures) /* calls that were */                                                     \
    X(allocations)                                                                                 \
    X(live_allocations)                                                                            \
    X(live_bytes)                                                                                  \
    X(peak_bytes)                                                                                  \
    X(pinned_bytes)                                                                                \
    X(live_objects) /* modules, streams, events, graphs and executable graphs */                   \
    X(context_references)                                                                          \
    X(stack_limit)                                                                                 \
    X(launches)          /* by cuLaunchKernel */                                                   \
    X(early_starts)      /* launches and graph edges that allow one */                             \
    X(most_shared_bytes) /* of any launch */                                                       \
    X(kernels_run)                                                                                 \
    X(graph_instantiations)                                                                        \
    X(graph_launches)                                                                              \
    X(node_updates)                                                                                \
    X(synchronizations)                                                                            \
    X(bytes_to_device)                                                                             \
    X(bytes_to_host)

#define STANDIN_COUNTER_AS_FIELD(name) long long name;

typedef struct StandinCounts {
    STANDIN_COUNTERS(STANDIN_COUNTER_AS_FIELD)
} StandinCounts;

typedef StandinCounts StandinReadCounts(void);
StandinReadCounts standin_read_counts;

// Makes the nth call from now, counting from 1, fail, and with `persist` every
// later one. 0 stops it. Calls that release something are not counted and never fail.
typedef void StandinFailCall(long long nth, bool persist);
StandinFailCall standin_fail_call;

#endif
