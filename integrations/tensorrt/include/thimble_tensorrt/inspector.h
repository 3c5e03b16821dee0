// IEngineInspector: an engine's layers, which are its steps, as text.
#ifndef THIMBLE_TENSORRT_INSPECTOR_H
#define THIMBLE_TENSORRT_INSPECTOR_H

#include "context.h"

namespace nvinfer1 {

class IEngineInspector : public thimble_tensorrt::Object {
  public:
    explicit IEngineInspector(std::shared_ptr<thimble_tensorrt::SharedEngine> engine)
        : engine_(std::move(engine)), log_(engine_->log) {
    }

    THIMBLE_ERROR_RECORDER(log_)

    // Its profile is then the one that is described.
    bool setExecutionContext(const IExecutionContext *context) noexcept {
        context_ = context;
        return true;
    }
    const IExecutionContext *getExecutionContext() const noexcept {
        return context_;
    }

    // The text lasts until the next call.
    const char *getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept {
        const thimble_trt_sink sink = text_.sink();
        int profile = context_ ? context_->getOptimizationProfile() : 0;
        return log_.call(thimble_trt_engine_inspect, engine_->engine, profile, layer,
                         format == LayerInformationFormat::kJSON, &sink)
                   ? text_.data.get()
                   : nullptr;
    }
    const char *getEngineInformation(LayerInformationFormat format) const noexcept {
        return getLayerInformation(THIMBLE_UNKNOWN, format);
    }

  private:
    std::shared_ptr<thimble_tensorrt::SharedEngine> engine_;
    thimble_tensorrt::Log log_;
    const IExecutionContext *context_ = nullptr;
    mutable thimble_tensorrt::Bytes text_;
};

inline IEngineInspector *ICudaEngine::createEngineInspector() const noexcept {
    return new (std::nothrow) IEngineInspector(shared_);
}

} // namespace nvinfer1

#endif
