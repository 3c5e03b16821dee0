// Thimble behind TensorRT's C++ API: building engines, and running them. See docs/migrating.md.
#ifndef THIMBLE_NV_INFER_H
#define THIMBLE_NV_INFER_H

#include "NvInferRuntime.h"
#include "thimble_tensorrt/builder.h"
#include "thimble_tensorrt/refitter.h"

#endif
