// The few calls of the CUDA runtime that the test programs make, over the driver's, so that they
// run on the stand-in GPU and need no toolkit.
#ifndef THIMBLE_TESTS_CUDA_RUNTIME_API_H
#define THIMBLE_TESTS_CUDA_RUNTIME_API_H

#include <cstddef>
#include <dlfcn.h>

typedef int cudaError_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
typedef struct CUgraph_st *cudaGraph_t;
typedef struct CUgraphExec_st *cudaGraphExec_t;

enum {
    cudaSuccess = 0,
    cudaMemcpyHostToDevice = 1,
    cudaMemcpyDeviceToHost = 2,
    cudaStreamCaptureModeGlobal = 0
};

class StandinRuntime {
  public:
    static StandinRuntime &get() {
        static StandinRuntime runtime;
        return runtime;
    }

    template <typename... Arguments> cudaError_t call(const char *name, Arguments... arguments) {
        return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver_, name))(arguments...);
    }

  private:
    StandinRuntime() : driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
        if (call("cuInit", 0) == cudaSuccess &&
            call("cuDevicePrimaryCtxRetain", &context_, 0) == cudaSuccess) {
            call("cuCtxSetCurrent", context_);
        }
    }
    ~StandinRuntime() {
        if (context_) {
            call("cuDevicePrimaryCtxRelease", 0);
        }
    }

    void *driver_;
    void *context_ = nullptr;
};

inline cudaError_t cudaMalloc(void **memory, size_t bytes) {
    return StandinRuntime::get().call("cuMemAlloc_v2", memory, bytes);
}
inline cudaError_t cudaFree(void *memory) {
    return StandinRuntime::get().call("cuMemFree_v2", memory);
}
inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind,
                                   cudaStream_t stream) {
    bool is_upload = kind == cudaMemcpyHostToDevice;
    return StandinRuntime::get().call(is_upload ? "cuMemcpyHtoDAsync_v2" : "cuMemcpyDtoHAsync_v2",
                                      to, from, bytes, stream);
}
inline cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    return StandinRuntime::get().call("cuStreamCreate", stream, 0);
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return StandinRuntime::get().call("cuStreamDestroy_v2", stream);
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return StandinRuntime::get().call("cuStreamSynchronize", stream);
}
inline cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return StandinRuntime::get().call("cuEventCreate", event, 0);
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return StandinRuntime::get().call("cuEventDestroy_v2", event);
}
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return StandinRuntime::get().call("cuEventRecord", event, stream);
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return StandinRuntime::get().call("cuEventSynchronize", event);
}
inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode) {
    return StandinRuntime::get().call("cuStreamBeginCapture_v2", stream, mode);
}
inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return StandinRuntime::get().call("cuStreamEndCapture", stream, graph);
}
inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                                 unsigned long long flags) {
    return StandinRuntime::get().call("cuGraphInstantiateWithFlags", executable, graph, flags);
}
inline cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return StandinRuntime::get().call("cuGraphLaunch", executable, stream);
}
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return StandinRuntime::get().call("cuGraphExecDestroy", executable);
}
inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return StandinRuntime::get().call("cuGraphDestroy", graph);
}

#endif
