// IRuntime: from bytes to an engine.
#ifndef THIMBLE_TENSORRT_RUNTIME_H
#define THIMBLE_TENSORRT_RUNTIME_H

#include "engine.h"
#include "plugin_registry.h"

namespace nvinfer1 {

class IPluginFactory;

class IRuntime : public thimble_tensorrt::Object {
  public:
    explicit IRuntime(ILogger &logger) : log_(logger) {
    }

    // The last parameter is the plugin factory of 7.x, which 8.x no longer calls.
    ICudaEngine *deserializeCudaEngine(const void *bytes, size_t size,
                                       IPluginFactory * /*factory*/ = nullptr) noexcept {
        thimble_trt_engine_options options = {};
        options.bytes = bytes;
        options.size = size;
        return load(options);
    }
    ICudaEngine *deserializeCudaEngine(IStreamReader &reader) noexcept {
        struct Pieces {
            IStreamReader &reader;
            std::vector<char> piece;
        } pieces = {reader, std::vector<char>(1 << 20)};
        thimble_trt_engine_options options = {};
        options.user = &pieces;
        options.read = [](void *user, const void **piece) -> size_t {
            Pieces &own = *static_cast<Pieces *>(user);
            *piece = own.piece.data();
            int64_t size =
                own.reader.read(own.piece.data(), static_cast<int64_t>(own.piece.size()));
            return size > 0 ? static_cast<size_t>(size) : 0;
        };
        return load(options);
    }
    ICudaEngine *deserializeCudaEngine(IStreamReaderV2 &reader) noexcept {
        struct Plain : IStreamReader {
            int64_t read(void *destination, int64_t bytes) override {
                return source->read(destination, bytes, nullptr);
            }
            IStreamReaderV2 *source = nullptr;
        } plain;
        plain.source = &reader;
        return deserializeCudaEngine(plain);
    }

    THIMBLE_ERROR_RECORDER(log_)

    IPluginRegistry &getPluginRegistry() noexcept {
        return *::getPluginRegistry();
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

    THIMBLE_IDLE_SETTING(bool, EngineHostCodeAllowed, false,
                         "an engine never holds code for the host")
    THIMBLE_IDLE_SETTING(TempfileControlFlags, TempfileControlFlags, 0,
                         "an engine never holds code for the host")
    THIMBLE_IDLE_SETTING(int32_t, MaxThreads, 1, "an engine loads on one thread")

    void setTemporaryDirectory(const char * /*path*/) noexcept {
        log_.no_effect("setTemporaryDirectory", "the variable TMPDIR chooses that");
    }
    const char *getTemporaryDirectory() const noexcept {
        return nullptr;
    }
    IRuntime *loadRuntime(const char * /*path*/) noexcept {
        log_.fail("Thimble has one runtime, which opens the engines of earlier releases too");
        return nullptr;
    }

  private:
    ICudaEngine *load(thimble_trt_engine_options options) {
        if (dla_core_ >= 0) {
            log_.fail("Thimble does not use the DLA. Leave out setDLACore");
            return nullptr;
        }
        options.logger = log_.for_library();
        options.allocator = thimble_tensorrt::for_library(allocator_);
        thimble_trt_engine *engine = nullptr;
        log_.call(thimble_trt_engine_load, &options, &engine);
        return ICudaEngine::adopt(log_, engine);
    }

    thimble_tensorrt::Log log_;
    IGpuAllocator *allocator_ = nullptr;
    int32_t dla_core_ = -1;
};

inline IRuntime *createInferRuntime(ILogger &logger) noexcept {
    return new (std::nothrow) IRuntime(logger);
}

} // namespace nvinfer1

#endif
