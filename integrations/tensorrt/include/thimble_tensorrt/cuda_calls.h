// The little that these headers ask of the program's CUDA runtime. Without its header there is
// only GPU 0, and no events.
#ifndef THIMBLE_TENSORRT_CUDA_CALLS_H
#define THIMBLE_TENSORRT_CUDA_CALLS_H

#include <cstring>

#if __has_include(<cuda_runtime_api.h>)

#include <cuda_runtime_api.h>

namespace thimble_tensorrt {

// A failure must not be left for the program's next cudaGetLastError.
inline bool cuda_succeeded(cudaError_t result) {
    if (result != cudaSuccess) {
        cudaGetLastError();
    }
    return result == cudaSuccess;
}

inline int current_gpu() {
    int gpu = 0;
    return cuda_succeeded(cudaGetDevice(&gpu)) ? gpu : 0;
}

inline bool is_device_memory(const void *address) {
    cudaPointerAttributes attributes;
    return cuda_succeeded(cudaPointerGetAttributes(&attributes, address)) &&
           attributes.type == cudaMemoryTypeDevice;
}

inline bool record_event(cudaEvent_t event, cudaStream_t stream) {
    return cuda_succeeded(cudaEventRecord(event, stream));
}

inline bool wait_for_stream(cudaStream_t stream) {
    return cuda_succeeded(cudaStreamSynchronize(stream));
}

inline bool copy_to_host(void *to, const void *from, size_t bytes, bool /*has_gpu*/) {
    if (!is_device_memory(from)) {
        std::memcpy(to, from, bytes);
        return true;
    }
    return cuda_succeeded(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, nullptr)) &&
           wait_for_stream(nullptr);
}

} // namespace thimble_tensorrt

#else

typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;

namespace thimble_tensorrt {

inline int current_gpu() {
    return 0;
}

inline bool is_device_memory(const void * /*address*/) {
    return false;
}

inline bool record_event(cudaEvent_t /*event*/, cudaStream_t /*stream*/) {
    return false;
}

inline bool wait_for_stream(cudaStream_t /*stream*/) {
    return false;
}

// With a GPU the address may be the device's, and there is no telling.
inline bool copy_to_host(void *to, const void *from, size_t bytes, bool has_gpu) {
    if (!has_gpu) {
        std::memcpy(to, from, bytes);
    }
    return !has_gpu;
}

} // namespace thimble_tensorrt

#endif

namespace thimble_tensorrt {

// To Thimble a null stream is the context's own, so the default stream goes by its handle.
inline void *stream_handle(cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream ? static_cast<void *>(stream) : reinterpret_cast<void *>(2);
#else
    return stream ? static_cast<void *>(stream) : reinterpret_cast<void *>(1);
#endif
}

} // namespace thimble_tensorrt

#endif
