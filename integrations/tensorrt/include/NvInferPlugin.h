// Thimble has none of TensorRT's plugins. A model that needs one fails to parse, and is told so.
#ifndef THIMBLE_NV_INFER_PLUGIN_H
#define THIMBLE_NV_INFER_PLUGIN_H

#include "NvInfer.h"

inline bool initLibNvInferPlugins(void *logger, const char * /*libNamespace*/) {
    if (logger) {
        thimble_tensorrt::Log(*static_cast<nvinfer1::ILogger *>(logger))
            .no_effect("initLibNvInferPlugins", "Thimble has none of TensorRT's plugins");
    }
    return true;
}

#endif
