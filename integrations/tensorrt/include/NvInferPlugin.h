// NVIDIA's standard plugins, which here are operators. docs/plugins.md lists them.
#ifndef THIMBLE_NV_INFER_PLUGIN_H
#define THIMBLE_NV_INFER_PLUGIN_H

#include "NvInfer.h"
#include "NvInferPluginUtils.h"

// Their creators are always in the registry.
inline bool initLibNvInferPlugins(void * /*logger*/, const char * /*libNamespace*/) {
    return true;
}

#endif
