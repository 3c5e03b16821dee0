// The types that building and running share, and the plugins.
#ifndef THIMBLE_NV_INFER_RUNTIME_COMMON_H
#define THIMBLE_NV_INFER_RUNTIME_COMMON_H

#include "NvInferRuntimePlugin.h"

#endif
