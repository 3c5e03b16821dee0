// The parameters of standard plugins.
#ifndef THIMBLE_NV_INFER_PLUGIN_UTILS_H
#define THIMBLE_NV_INFER_PLUGIN_UTILS_H

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {
namespace plugin {

// Programs' own copies of BatchedNMS take these.
struct NMSParameters {
    bool shareLocation;
    int32_t backgroundLabelId;
    int32_t numClasses;
    int32_t topK;
    int32_t keepTopK;
    float scoreThreshold;
    float iouThreshold;
    bool isNormalized;
};

} // namespace plugin
} // namespace nvinfer1

#endif
