// NVIDIA's standard creators and their plugins. In a network, such a plugin is an ordinary
// operator.
#ifndef THIMBLE_TENSORRT_STANDARD_PLUGINS_H
#define THIMBLE_TENSORRT_STANDARD_PLUGINS_H

#include "plugin_v2.h"

#include <map>
#include <mutex>

namespace thimble_tensorrt {

class StandardPlugin final : public nvinfer1::IPluginV2 {
  public:
    explicit StandardPlugin(thimble_trt_plugin *owned) : core(owned, thimble_trt_plugin_destroy) {
        thimble_trt_plugin_node(owned, &node_);
    }

    int32_t getTensorRTVersion() const noexcept override {
        return version_of(nvinfer1::PluginVersion::kTHIMBLE_STANDARD);
    }
    const char *getPluginType() const noexcept override {
        return node_.op_type;
    }
    const char *getPluginVersion() const noexcept override {
        return "1";
    }
    const char *getPluginNamespace() const noexcept override {
        return "";
    }
    int32_t getNbOutputs() const noexcept override {
        return node_.output_count;
    }
    StandardPlugin *clone() const noexcept override {
        return new (std::nothrow) StandardPlugin(*this);
    }
    void destroy() noexcept override {
        delete this;
    }

    const std::shared_ptr<const thimble_trt_plugin> core;

  private:
    using Dims = nvinfer1::Dims;

    // It has no code of its own to call.
    void setPluginNamespace(const char *) noexcept override {
    }
    Dims getOutputDimensions(int32_t, const Dims *, int32_t) noexcept override {
        return no_dims();
    }
    bool supportsFormat(nvinfer1::DataType, nvinfer1::PluginFormat) const noexcept override {
        return false;
    }
    void configureWithFormat(const Dims *, int32_t, const Dims *, int32_t, nvinfer1::DataType,
                             nvinfer1::PluginFormat, int32_t) noexcept override {
    }
    int32_t initialize() noexcept override {
        return 0;
    }
    void terminate() noexcept override {
    }
    size_t getWorkspaceSize(int32_t) const noexcept override {
        return 0;
    }
    int32_t enqueue(int32_t, const void *const *, void *const *, void *,
                    cudaStream_t) noexcept override {
        return 1;
    }
    size_t getSerializationSize() const noexcept override {
        return 0;
    }
    void serialize(void *) const noexcept override {
    }

    thimble_node node_;
};

class StandardCreator final : public nvinfer1::IPluginCreator {
  public:
    explicit StandardCreator(const thimble_trt_creator *creator)
        : creator_(creator), fields_(to_collection(thimble_trt_creator_fields(creator))) {
    }

    // The one object that stands for it.
    static StandardCreator *of(const thimble_trt_creator *creator) {
        static std::mutex lock;
        static std::map<const thimble_trt_creator *, StandardCreator> all;
        const std::lock_guard<std::mutex> guard(lock);
        return &all.emplace(creator, StandardCreator(creator)).first->second;
    }

    const char *getPluginName() const noexcept override {
        return creator_->identity.name;
    }
    const char *getPluginVersion() const noexcept override {
        return creator_->identity.version;
    }
    const char *getPluginNamespace() const noexcept override {
        return creator_->identity.space;
    }
    void setPluginNamespace(const char *) noexcept override {
    }
    const nvinfer1::PluginFieldCollection *getFieldNames() noexcept override {
        return &fields_;
    }
    nvinfer1::IPluginV2 *
    createPlugin(const char *layer,
                 const nvinfer1::PluginFieldCollection *fields) noexcept override {
        thimble_trt_plugin *made = nullptr;
        thimble_trt_plugin_create(creator_, layer, for_library(fields), &made, nullptr);
        StandardPlugin *plugin = made ? new (std::nothrow) StandardPlugin(made) : nullptr;
        if (!plugin) {
            thimble_trt_plugin_destroy(made);
        }
        return plugin;
    }
    nvinfer1::IPluginV2 *deserializePlugin(const char *, const void *, size_t) noexcept override {
        return nullptr;
    }

  private:
    const thimble_trt_creator *creator_;
    nvinfer1::PluginFieldCollection fields_;
};

} // namespace thimble_tensorrt

#endif
