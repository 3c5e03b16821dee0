// One step as a kernel call: launched at once, or added to a graph.
#ifndef THIMBLE_RUNTIME_CUDA_LAUNCH_H
#define THIMBLE_RUNTIME_CUDA_LAUNCH_H

#include "format/cuda_launch.h"
#include "runtime/cuda/overlap.h"
#include "runtime/executor.h"

// The parameters point at the context's addresses and sizes, so use it before those change.
typedef struct KernelCall {
    CudaTensorMap maps[CUDA_MAX_MAPS];
    CudaKernelNode node;
    Overlap overlap;
    void *parameters[CUDA_MAX_PARAMETERS];
} KernelCall;

// Whether there is no kernel to run: the step is a fetch, or its grid is empty.
bool launch_is_empty(const Launch *launch);
thimble_status kernel_call_describe(const Launch *launch, KernelCall *call, thimble_error *error);
// It starts early only if it `follows_kernel` of the same run, since a copy may bring its weights.
thimble_status launch_on_stream(const Launch *launch, CudaStream stream, bool follows_kernel,
                                thimble_error *error);

// A graph whose kernels run one after the other. A zeroed one is empty.
typedef struct KernelChain {
    CudaGraph graph; // outlives instantiation, because its nodes name those of `executable`
    CudaGraphNode last;
    int length;
    CudaGraphExec executable;
} KernelChain;

thimble_status chain_append(KernelChain *chain, const Launch *launch, thimble_error *error);
// Leaves an empty chain without an executable.
thimble_status chain_instantiate(KernelChain *chain, const CudaDriver *driver,
                                 thimble_error *error);
thimble_status chain_launch(const KernelChain *chain, const CudaDriver *driver, CudaStream stream,
                            thimble_error *error);
void chain_destroy(KernelChain *chain, const CudaDriver *driver);

#endif
