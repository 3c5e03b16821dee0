// IBuilder: from a network and a configuration to an engine.
#ifndef THIMBLE_TENSORRT_BUILDER_H
#define THIMBLE_TENSORRT_BUILDER_H

#include "config.h"
#include "engine.h"
#include "network.h"
#include "plugin_registry.h"

namespace nvinfer1 {

class IBuilder : public thimble_tensorrt::Object {
  public:
    explicit IBuilder(ILogger &logger) : log_(logger) {
    }

    INetworkDefinition *createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept {
        std::unique_ptr<INetworkDefinition> network(new (std::nothrow)
                                                        INetworkDefinition(*this, log_, flags));
        return network && network->own_.network ? network.release() : nullptr;
    }
    IBuilderConfig *createBuilderConfig() noexcept {
        return new (std::nothrow) IBuilderConfig(log_);
    }
    IOptimizationProfile *createOptimizationProfile() noexcept {
        profiles_.emplace_back(new (std::nothrow) IOptimizationProfile(log_));
        return profiles_.back().get();
    }

    IHostMemory *buildSerializedNetwork(INetworkDefinition &network,
                                        IBuilderConfig &config) noexcept {
        thimble_tensorrt::Bytes bytes;
        const thimble_trt_sink sink = bytes.sink();
        bool is_built = build(network, config, thimble_trt_build, &sink);
        return is_built ? new (std::nothrow) IHostMemory(std::move(bytes)) : nullptr;
    }

    ICudaEngine *buildEngineWithConfig(INetworkDefinition &network,
                                       IBuilderConfig &config) noexcept {
        const thimble_trt_allocator allocator = thimble_tensorrt::for_library(allocator_);
        thimble_trt_engine *engine = nullptr;
        build(network, config, thimble_trt_build_engine, &allocator, &engine);
        return ICudaEngine::adopt(log_, engine);
    }

    // As in TensorRT, it asks only whether the configuration can be honoured.
    bool isNetworkSupported(const INetworkDefinition &network,
                            const IBuilderConfig &config) const noexcept {
        return build(
            network, config,
            [](thimble_trt_network *, const thimble_trt_config *own, thimble_error *error) {
                char cache[THIMBLE_PATH_CAPACITY];
                thimble_build_options options;
                return thimble_trt_build_options(own, cache, &options, error);
            });
    }

    // For the engines of buildEngineWithConfig.
    void setGpuAllocator(IGpuAllocator *allocator) noexcept {
        allocator_ = allocator;
    }
    ILogger *getLogger() const noexcept {
        return log_.logger();
    }

    THIMBLE_ERROR_RECORDER(log_)

    IPluginRegistry &getPluginRegistry() noexcept {
        return *::getPluginRegistry();
    }

    // These two save memory on any device, even one that computes no faster in them.
    bool platformHasFastFp16() const noexcept {
        return true;
    }
    bool platformHasFastInt8() const noexcept {
        return true;
    }
    bool platformHasTf32() const noexcept {
        return false;
    }
    int32_t getNbDLACores() const noexcept {
        return 0;
    }
    int32_t getMaxDLABatchSize() const noexcept {
        return 0;
    }

    void setMaxBatchSize(int32_t size) noexcept {
        max_batch_size_ = size;
    }
    int32_t getMaxBatchSize() const noexcept {
        return max_batch_size_;
    }
    void reset() noexcept {
        allocator_ = nullptr;
        max_batch_size_ = 1;
    }

    THIMBLE_IDLE_SETTING(int32_t, MaxThreads, 1, "kernels are compiled on every core")

  private:
    template <typename Function, typename... Arguments>
    bool build(const INetworkDefinition &network, const IBuilderConfig &config, Function function,
               Arguments... arguments) const {
        thimble_trt_config settings = {};
        settings.logger = log_.for_library();
        settings.gpu = thimble_gpu_current();
        settings.is_strongly_typed =
            network.getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
        settings.has_dynamic_ranges = network.get("has_dynamic_ranges").as<bool>();
        settings.max_batch_size = max_batch_size_;
        IBuilderConfig::Parts config_parts;
        if (!config.describe(settings, config_parts)) {
            return false;
        }
        thimble_trt_give_notices(&settings);
        return log_.call(function, network.own_.network, &settings, arguments...);
    }

    thimble_tensorrt::Log log_;
    IGpuAllocator *allocator_ = nullptr;
    int32_t max_batch_size_ = 1;
    std::vector<std::unique_ptr<IOptimizationProfile>> profiles_;
};

inline IBuilder *createInferBuilder(ILogger &logger) noexcept {
    return new (std::nothrow) IBuilder(logger);
}

inline IPluginRegistry *getBuilderPluginRegistry(EngineCapability /*capability*/) noexcept {
    return getPluginRegistry();
}

} // namespace nvinfer1

#endif
