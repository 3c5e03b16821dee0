// The name that NvInferRuntimeBase.h had before 8.6.
#ifndef THIMBLE_NV_INFER_RUNTIME_COMMON_H
#define THIMBLE_NV_INFER_RUNTIME_COMMON_H

#include "NvInferRuntimeBase.h"

#endif
