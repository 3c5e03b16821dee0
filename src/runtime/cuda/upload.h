// Brings an engine's kernels and weights from its file to the device.
#ifndef THIMBLE_RUNTIME_CUDA_UPLOAD_H
#define THIMBLE_RUNTIME_CUDA_UPLOAD_H

#include "runtime/engine.h"

size_t cuda_engine_bytes(const thimble_engine *engine);
thimble_status cuda_upload_engine(const thimble_engine *engine, thimble_error *error);
void cuda_unload_modules(const thimble_engine *engine);

CudaFunction cuda_function_of(const thimble_engine *engine, uint32_t kernel);

#endif
