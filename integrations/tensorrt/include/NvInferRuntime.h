// Running engines. A program that uses no more than this needs only libthimble.
#ifndef THIMBLE_NV_INFER_RUNTIME_H
#define THIMBLE_NV_INFER_RUNTIME_H

#include "NvInferRuntimeCommon.h"
#include "thimble_tensorrt/inspector.h"
#include "thimble_tensorrt/runtime.h"

#endif
