// IRuntime: from bytes to an engine.
#ifndef THIMBLE_TENSORRT_RUNTIME_H
#define THIMBLE_TENSORRT_RUNTIME_H

#include "engine.h"

namespace nvinfer1 {

class IRuntime : public thimble_tensorrt::Object {
  public:
    explicit IRuntime(ILogger &logger) : log_(logger) {
    }

    // The last parameter is the plugin factory of 8.x, which is always null.
    ICudaEngine *deserializeCudaEngine(const void *bytes, size_t size,
                                       std::nullptr_t /*factory*/ = nullptr) noexcept {
        if (dla_core_ >= 0) {
            log_.fail("Thimble does not use the DLA. Leave out setDLACore");
            return nullptr;
        }
        thimble_trt_engine_options options = {};
        options.bytes = bytes;
        options.size = size;
        options.logger = log_.for_library();
        options.allocator = thimble_tensorrt::for_library(allocator_);
        thimble_trt_engine *engine = nullptr;
        log_.call(thimble_trt_engine_load, &options, &engine);
        return ICudaEngine::adopt(log_, engine);
    }

    void setGpuAllocator(IGpuAllocator *allocator) noexcept {
        allocator_ = allocator;
    }
    ILogger *getLogger() const noexcept {
        return log_.logger();
    }

    int32_t getNbDLACores() const noexcept {
        return 0;
    }
    void setDLACore(int32_t core) noexcept {
        dla_core_ = core;
    }
    int32_t getDLACore() const noexcept {
        return dla_core_;
    }

    void setEngineHostCodeAllowed(bool /*allowed*/) noexcept {
        log_.no_effect("setEngineHostCodeAllowed", "an engine never holds code for the host");
    }

  private:
    thimble_tensorrt::Log log_;
    IGpuAllocator *allocator_ = nullptr;
    int32_t dla_core_ = -1;
};

inline IRuntime *createInferRuntime(ILogger &logger) noexcept {
    return new (std::nothrow) IRuntime(logger);
}

} // namespace nvinfer1

#endif
