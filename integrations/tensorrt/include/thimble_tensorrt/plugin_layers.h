// The layers that plugins compute.
#ifndef THIMBLE_TENSORRT_PLUGIN_LAYERS_H
#define THIMBLE_TENSORRT_PLUGIN_LAYERS_H

#include "plugin_registry.h"
#include "tensor.h"

namespace thimble_tensorrt {

template <typename Plugin> class PluginLayer : public nvinfer1::ILayer {
  public:
    // The program's own. The layer has a clone.
    Plugin &getPlugin() noexcept {
        return *plugin_;
    }

  private:
    friend class nvinfer1::INetworkDefinition;

    Plugin *plugin_ = nullptr;
};

} // namespace thimble_tensorrt

namespace nvinfer1 {

class IPluginV2Layer : public thimble_tensorrt::PluginLayer<IPluginV2> {};
class IPluginV3Layer : public thimble_tensorrt::PluginLayer<IPluginV3> {};

} // namespace nvinfer1

#endif
