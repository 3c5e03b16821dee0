// Device memory, copies, streams and events, for a program that has no CUDA toolkit.
//
// A stream is a CUstream or cudaStream_t, and an event a CUevent or cudaEvent_t, so these calls mix
// with CUDA's own. Any thread may make them, and they leave the thread's CUDA context as it was.
// Every `error` argument may be NULL.
#ifndef THIMBLE_DEVICE_H
#define THIMBLE_DEVICE_H

#include <thimble/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- GPUs ----

// Holds a CUDA context. As for an engine or an arena, that is the thread's if it is on this GPU,
// and otherwise the GPU's primary one.
typedef struct thimble_gpu thimble_gpu;

THIMBLE_API thimble_status thimble_gpu_open(int ordinal, thimble_gpu **gpu, thimble_error *error);
// Release what was made with it first.
THIMBLE_API void thimble_gpu_close(thimble_gpu *gpu);

// The GPU of this thread's CUDA context, as cudaSetDevice chooses it. 0 if there is none.
THIMBLE_API int thimble_gpu_current(void);
// Fails if this thread is using another CUDA context, whose memory and streams would not mix.
THIMBLE_API thimble_status thimble_gpu_check_current(const thimble_gpu *gpu, thimble_error *error);
// Make its context current on this thread, and then put back whatever was.
THIMBLE_API thimble_status thimble_gpu_enter(const thimble_gpu *gpu, thimble_error *error);
THIMBLE_API void thimble_gpu_leave(const thimble_gpu *gpu);

// ---- Memory ----

// Aligned to 256, and never NULL, even for 0 bytes. No pool or budget counts it.
THIMBLE_API thimble_status thimble_gpu_allocate(const thimble_gpu *gpu, size_t bytes, void **memory,
                                                thimble_error *error);
// Waits for the GPU.
THIMBLE_API void thimble_gpu_free(const thimble_gpu *gpu, void *memory);
// THIMBLE_DEVICE for memory that only a GPU can read. Managed memory counts as the host's.
THIMBLE_API thimble_location thimble_gpu_locate(const void *address);

// Page-locks whole pages of the host's, so that their copies overlap with kernels. Some GPUs
// cannot.
THIMBLE_API thimble_status thimble_gpu_lock_pages(const thimble_gpu *gpu, void *memory,
                                                  size_t bytes, thimble_error *error);
THIMBLE_API void thimble_gpu_unlock_pages(const thimble_gpu *gpu, void *memory);

// These three only queue the copy.
THIMBLE_API thimble_status thimble_gpu_upload(const thimble_gpu *gpu, void *device,
                                              const void *host, size_t bytes, void *stream,
                                              thimble_error *error);
THIMBLE_API thimble_status thimble_gpu_download(const thimble_gpu *gpu, void *host,
                                                const void *device, size_t bytes, void *stream,
                                                thimble_error *error);
// From device memory to device memory that does not overlap it.
THIMBLE_API thimble_status thimble_gpu_copy(const thimble_gpu *gpu, void *to, const void *from,
                                            size_t bytes, void *stream, thimble_error *error);

// ---- Streams ----

// CUDA's legacy default stream. Here NULL means it too, but to thimble_context_run it does not.
#define THIMBLE_DEFAULT_STREAM ((void *)1)

// It does not take turns with the default stream.
THIMBLE_API thimble_status thimble_stream_create(const thimble_gpu *gpu, void **stream,
                                                 thimble_error *error);
THIMBLE_API void thimble_stream_destroy(const thimble_gpu *gpu, void *stream);
THIMBLE_API thimble_status thimble_stream_synchronize(const thimble_gpu *gpu, void *stream,
                                                      thimble_error *error);
// Makes the stream's later work wait for the event. The host does not wait.
THIMBLE_API thimble_status thimble_stream_wait_event(const thimble_gpu *gpu, void *stream,
                                                     void *event, thimble_error *error);
THIMBLE_API thimble_status thimble_stream_is_capturing(const thimble_gpu *gpu, void *stream,
                                                       bool *is_capturing, thimble_error *error);

// ---- Events ----

#define THIMBLE_EVENT_TIMED 1    // for thimble_event_elapsed
#define THIMBLE_EVENT_BLOCKING 2 // a thread that waits for it sleeps, and does not spin

THIMBLE_API thimble_status thimble_event_create(const thimble_gpu *gpu, int flags, void **event,
                                                thimble_error *error);
THIMBLE_API void thimble_event_destroy(const thimble_gpu *gpu, void *event);
THIMBLE_API thimble_status thimble_event_record(const thimble_gpu *gpu, void *event, void *stream,
                                                thimble_error *error);
THIMBLE_API thimble_status thimble_event_synchronize(const thimble_gpu *gpu, void *event,
                                                     thimble_error *error);
// Between two timed events that have happened.
THIMBLE_API thimble_status thimble_event_elapsed(const thimble_gpu *gpu, void *start, void *end,
                                                 double *milliseconds, thimble_error *error);

// ---- Code ----

// Gets a cubin and the assembler's report, which last for the call.
typedef void (*thimble_cubin_visitor)(void *user, const void *cubin, size_t size,
                                      const char *report);

// Has the driver turn PTX into a cubin for this GPU.
THIMBLE_API thimble_status thimble_gpu_assemble(const thimble_gpu *gpu, const char *ptx,
                                                thimble_cubin_visitor visit, void *user,
                                                thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
