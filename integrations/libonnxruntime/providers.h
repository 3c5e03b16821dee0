// Execution providers. Each of those below is Thimble, on the CPU or on a GPU.
#ifndef THIMBLE_LIBONNXRUNTIME_PROVIDERS_H
#define THIMBLE_LIBONNXRUNTIME_PROVIDERS_H

#include "session_options.h"

#define CPU_PROVIDER "CPUExecutionProvider"
#define CUDA_PROVIDER "CUDAExecutionProvider"
#define TENSORRT_PROVIDER "TensorrtExecutionProvider"

// `provider` outlives the options. One for a GPU is refused if there is none, which is when
// programs fall back to the CPU.
OrtStatus *append_provider(OrtSessionOptions *options, const char *provider,
                           const OrtKeyValuePairs *given);

#endif
