// Where TensorRT has the parameters of its plugins for Caffe and UFF models.
#ifndef THIMBLE_NV_INFER_PLUGIN_UTILS_H
#define THIMBLE_NV_INFER_PLUGIN_UTILS_H

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {
namespace plugin {}
} // namespace nvinfer1

#endif
