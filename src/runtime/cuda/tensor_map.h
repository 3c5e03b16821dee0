// The descriptors through which Hopper's tensor memory accelerator reads an operand.
#ifndef THIMBLE_RUNTIME_CUDA_TENSOR_MAP_H
#define THIMBLE_RUNTIME_CUDA_TENSOR_MAP_H

#include "runtime/executor.h"

// `words` are the map's within the step's. It holds the operand's present address and sizes.
thimble_status tensor_map_encode(const Launch *launch, const uint32_t *words, CudaTensorMap *map,
                                 thimble_error *error);

#endif
