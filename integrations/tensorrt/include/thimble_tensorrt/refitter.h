// IRefitter: other weights for an engine that was built with kREFIT.
#ifndef THIMBLE_TENSORRT_REFITTER_H
#define THIMBLE_TENSORRT_REFITTER_H

#include "engine.h"
#include "tensor.h"

#include <thimble/trt_builder.h>

namespace nvonnxparser {
class IParserRefitter;
}

namespace nvinfer1 {

class IRefitter : public thimble_tensorrt::Object {
  public:
    IRefitter(ICudaEngine &engine, ILogger &logger) : engine_(engine.shared_), log_(logger) {
        const thimble_logger own = log_.for_library();
        log_.call(thimble_trt_refitter_create, engine_->engine, &own, &refitter_);
    }
    ~IRefitter() override {
        thimble_trt_refitter_destroy(refitter_);
    }

    THIMBLE_ERROR_RECORDER(log_)

    THIMBLE_IDLE_SETTING(int32_t, MaxThreads, 1, "kernels are compiled on every core")
    THIMBLE_IDLE_SETTING(bool, WeightsValidation, true, "a refit builds the engine again")

    ILogger *getLogger() const noexcept {
        return log_.logger();
    }

    bool setWeights(const char *layer, WeightsRole role, Weights weights) noexcept {
        return set(layer, static_cast<int>(role), weights);
    }
    bool setNamedWeights(const char *name, Weights weights,
                         TensorLocation = TensorLocation::kHOST) noexcept {
        return set(name, THIMBLE_UNKNOWN, weights);
    }
    bool refitCudaEngine() noexcept {
        return log_.call(thimble_trt_refitter_refit, refitter_);
    }
    bool refitCudaEngineAsync(cudaStream_t /*stream*/) noexcept {
        return refitCudaEngine();
    }

    // These give as many as there is room for, and return how many there are.
    int32_t getAll(int32_t room, const char **layers, WeightsRole *roles) noexcept {
        int count = 0;
        const thimble_trt_weights *all = thimble_trt_refitter_weights(refitter_, &count);
        for (int i = 0; i < count && i < room; i++) {
            if (layers) {
                layers[i] = all[i].layer;
            }
            if (roles) {
                roles[i] = static_cast<WeightsRole>(all[i].role);
            }
        }
        return count;
    }
    int32_t getAllWeights(int32_t room, const char **names) noexcept {
        int count = 0;
        int32_t named = 0;
        const thimble_trt_weights *all = thimble_trt_refitter_weights(refitter_, &count);
        for (int i = 0; i < count; i++) {
            if (all[i].name[0] && named++ < room && names) {
                names[named - 1] = all[i].name;
            }
        }
        return named;
    }
    // The engine keeps all its weights, so none is ever missing.
    int32_t getMissing(int32_t /*room*/, const char ** /*layers*/,
                       WeightsRole * /*roles*/) noexcept {
        return 0;
    }
    int32_t getMissingWeights(int32_t /*room*/, const char ** /*names*/) noexcept {
        return 0;
    }

    // They have no values while they are those of an ONNX model.
    Weights getNamedWeights(const char *name) const noexcept {
        int count = 0;
        const thimble_trt_weights *all = thimble_trt_refitter_weights(refitter_, &count);
        for (int i = 0; name && i < count; i++) {
            if (std::strcmp(all[i].name, name) == 0) {
                return thimble_tensorrt::Answer{all[i].values}.as<Weights>();
            }
        }
        return {DataType::kFLOAT, nullptr, -1};
    }
    Weights getWeightsPrototype(const char *name) const noexcept {
        const Weights weights = getNamedWeights(name);
        return {weights.type, nullptr, weights.count};
    }

  private:
    friend class nvonnxparser::IParserRefitter;
    friend IRefitter *createInferRefitter(ICudaEngine &engine, ILogger &logger) noexcept;

    bool set(const char *name, int role, const Weights &weights) {
        const thimble_trt_array values = thimble_tensorrt::PropertyValue(weights).array();
        return log_.call(thimble_trt_refitter_set, refitter_, name, role, &values);
    }

    std::shared_ptr<thimble_tensorrt::SharedEngine> engine_;
    thimble_tensorrt::Log log_;
    thimble_trt_refitter *refitter_ = nullptr;
};

inline IRefitter *createInferRefitter(ICudaEngine &engine, ILogger &logger) noexcept {
    std::unique_ptr<IRefitter> refitter(new (std::nothrow) IRefitter(engine, logger));
    return refitter && refitter->refitter_ ? refitter.release() : nullptr;
}

} // namespace nvinfer1

#endif
