// Where later releases have some of NvInferRuntimePlugin.h.
#ifndef THIMBLE_NV_INFER_PLUGIN_BASE_H
#define THIMBLE_NV_INFER_PLUGIN_BASE_H

#include "NvInferRuntimePlugin.h"

#endif
