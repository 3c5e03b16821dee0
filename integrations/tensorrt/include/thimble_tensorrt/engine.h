// ICudaEngine: what a program can ask about an engine.
#ifndef THIMBLE_TENSORRT_ENGINE_H
#define THIMBLE_TENSORRT_ENGINE_H

#include "bridge.h"

#include <algorithm>
#include <atomic>

namespace thimble_tensorrt {

// An ICudaEngine and its contexts share one, so that a program may destroy them in any order.
struct SharedEngine : Object {
    SharedEngine(Log engine_log, thimble_trt_engine *loaded)
        : log(std::move(engine_log)), engine(loaded), info(*thimble_trt_engine_get_info(loaded)) {
    }
    ~SharedEngine() override {
        thimble_trt_engine_destroy(engine);
    }

    // These give -1, with a message, if there is none.
    int find(const char *name) const {
        return find(name, log);
    }
    int find(const char *name, const Log &callers) const {
        int tensor = -1;
        callers.call(thimble_trt_engine_find, engine, name, &tensor);
        return tensor;
    }
    int tensor_of_binding(int binding) {
        is_used_by_bindings = true;
        if (binding < 0 || binding >= info.binding_count) {
            log.fail("The engine has no binding " + std::to_string(binding));
            return -1;
        }
        return binding % info.tensor_count;
    }

    bool is_shape_tensor(int tensor) const {
        return thimble_trt_engine_values(engine, 0, tensor) != nullptr;
    }

    Log log;
    NarrowedValues narrowed;
    thimble_trt_engine *const engine;
    const thimble_trt_engine_info &info;
    std::atomic<bool> is_used_by_bindings{NV_TENSORRT_MAJOR < 10};
};

} // namespace thimble_tensorrt

namespace nvinfer1 {

class IEngineInspector;
class IExecutionContext;

using SerializationFlags = uint32_t;

enum class SerializationFlag : int32_t {
    kEXCLUDE_WEIGHTS,
    kEXCLUDE_LEAN_RUNTIME
};

class ISerializationConfig : public thimble_tensorrt::Object {
  public:
    bool setFlags(SerializationFlags flags) noexcept {
        flags_ = flags;
        return true;
    }
    SerializationFlags getFlags() const noexcept {
        return flags_;
    }
    bool setFlag(SerializationFlag flag) noexcept {
        return setFlags(flags_ | 1U << static_cast<uint32_t>(flag));
    }
    bool clearFlag(SerializationFlag flag) noexcept {
        return setFlags(flags_ & ~(1U << static_cast<uint32_t>(flag)));
    }
    bool getFlag(SerializationFlag flag) const noexcept {
        return (flags_ >> static_cast<uint32_t>(flag) & 1U) != 0;
    }

  private:
    SerializationFlags flags_ = 0;
};

class ICudaEngine : public thimble_tensorrt::Object {
  public:
    // Not in TensorRT: for calls such as thimble_engine_memory_use.
    const thimble_engine *getThimbleEngine() const noexcept {
        return shared_->info.engine;
    }

    inline IExecutionContext *
    createExecutionContext(ExecutionContextAllocationStrategy strategy =
                               ExecutionContextAllocationStrategy::kSTATIC) noexcept;
    IExecutionContext *createExecutionContextWithoutDeviceMemory() noexcept {
        return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
    }

    inline IEngineInspector *createEngineInspector() const noexcept;

    THIMBLE_ERROR_RECORDER(shared_->log)

    IHostMemory *serialize() const noexcept {
        thimble_tensorrt::Bytes bytes;
        const thimble_trt_sink sink = bytes.sink();
        bool is_copied = shared_->log.call(thimble_trt_engine_serialize, shared_->engine, &sink);
        return is_copied ? new (std::nothrow) IHostMemory(std::move(bytes)) : nullptr;
    }

    ISerializationConfig *createSerializationConfig() noexcept {
        return new (std::nothrow) ISerializationConfig;
    }
    IHostMemory *serializeWithConfig(const ISerializationConfig &config) const noexcept {
        if (config.getFlag(SerializationFlag::kEXCLUDE_WEIGHTS)) {
            shared_->log.no_effect("EXCLUDE_WEIGHTS", "an engine holds its weights");
        }
        return serialize();
    }

    const char *getName() const noexcept {
        return "Thimble engine";
    }
    int32_t getNbLayers() const noexcept {
        return thimble_trt_engine_layer_count(shared_->engine);
    }
    ProfilingVerbosity getProfilingVerbosity() const noexcept {
        return ProfilingVerbosity::kDETAILED;
    }
    EngineCapability getEngineCapability() const noexcept {
        return EngineCapability::kSTANDARD;
    }
    int32_t getNbAuxStreams() const noexcept {
        return 0;
    }
    bool isDebugTensor(const char * /*name*/) const noexcept {
        return false;
    }
    // What a budget streams was settled when the engine was built.
    int64_t getStreamableWeightsSize() const noexcept {
        return 0;
    }
    int64_t getWeightStreamingBudgetV2() const noexcept {
        return 0;
    }
    int64_t getWeightStreamingScratchMemorySize() const noexcept {
        return 0;
    }
    int64_t getWeightStreamingAutomaticBudget() const noexcept {
        return 0;
    }
    bool setWeightStreamingBudgetV2(int64_t /*bytes*/) noexcept {
        return shared_->log.fail("Weights are streamed to meet setThimbleBudget, when building");
    }
    int32_t getNbOptimizationProfiles() const noexcept {
        return shared_->info.profile_count;
    }
    bool hasImplicitBatchDimension() const noexcept {
        return shared_->info.max_batch_size > 0;
    }
    int32_t getMaxBatchSize() const noexcept {
        return std::max(shared_->info.max_batch_size, 1);
    }
    bool isRefittable() const noexcept {
        return shared_->info.is_refittable;
    }

    int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept {
        int64_t bytes = 0;
        shared_->log.call(thimble_trt_engine_memory, shared_->engine, profile, &bytes);
        return bytes;
    }
    int64_t getDeviceMemorySizeV2() const noexcept {
        return getDeviceMemorySizeForProfileV2(THIMBLE_UNKNOWN);
    }
    size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept {
        return static_cast<size_t>(getDeviceMemorySizeForProfileV2(profile));
    }
    size_t getDeviceMemorySize() const noexcept {
        return static_cast<size_t>(getDeviceMemorySizeV2());
    }

    // ---- Tensors by name ----

    int32_t getNbIOTensors() const noexcept {
        return shared_->info.tensor_count;
    }
    const char *getIOTensorName(int32_t index) const noexcept {
        return index >= 0 && index < getNbIOTensors() ? shared_->info.tensors[index].name : nullptr;
    }
    TensorIOMode getTensorIOMode(const char *name) const noexcept {
        int tensor = -1;
        if (thimble_trt_engine_find(shared_->engine, name, &tensor, nullptr) != THIMBLE_OK) {
            return TensorIOMode::kNONE;
        }
        return tensor < shared_->info.input_count ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
    }
    Dims getTensorShape(const char *name) const noexcept {
        return shape_of(shared_->find(name));
    }
    DataType getTensorDataType(const char *name) const noexcept {
        return type_of(shared_->find(name));
    }
    Dims getProfileShape(const char *name, int32_t profile,
                         OptProfileSelector which) const noexcept {
        return profile_shape(shared_->find(name), profile, which);
    }
    const int32_t *getProfileTensorValues(const char *name, int32_t profile,
                                          OptProfileSelector which) const noexcept {
        return shared_->narrowed.of(profile_values(shared_->find(name), profile, which));
    }
    const int64_t *getProfileTensorValuesV2(const char *name, int32_t profile,
                                            OptProfileSelector which) const noexcept {
        const thimble_shape *values = profile_values(shared_->find(name), profile, which);
        return values ? values->dims : nullptr;
    }
    TensorLocation getTensorLocation(const char *name) const noexcept {
        return location_of(shared_->find(name));
    }

    // Every tensor is row-major.
    TensorFormat getTensorFormat(const char * /*name*/, int32_t /*profile*/ = 0) const noexcept {
        return TensorFormat::kLINEAR;
    }
    int32_t getTensorVectorizedDim(const char * /*name*/, int32_t /*profile*/ = 0) const noexcept {
        return -1;
    }
    int32_t getTensorComponentsPerElement(const char * /*name*/,
                                          int32_t /*profile*/ = 0) const noexcept {
        return 1;
    }
    int32_t getTensorBytesPerComponent(const char *name, int32_t /*profile*/ = 0) const noexcept {
        return bytes_of(shared_->find(name));
    }
    const char *getTensorFormatDesc(const char *name, int32_t /*profile*/ = 0) const noexcept {
        return describe_format(shared_->find(name));
    }
    bool isShapeInferenceIO(const char *name) const noexcept {
        return shared_->is_shape_tensor(shared_->find(name));
    }

    // ---- Bindings by number, as in 8.x ----

    int32_t getNbBindings() const noexcept {
        shared_->is_used_by_bindings = true;
        return shared_->info.binding_count;
    }
    int32_t getBindingIndex(const char *name) const noexcept {
        for (int binding = 0; name && binding < getNbBindings(); binding++) {
            if (std::strcmp(shared_->info.binding_names[binding], name) == 0) {
                return binding;
            }
        }
        return shared_->find(name);
    }
    const char *getBindingName(int32_t binding) const noexcept {
        return shared_->tensor_of_binding(binding) < 0 ? nullptr
                                                       : shared_->info.binding_names[binding];
    }
    bool bindingIsInput(int32_t binding) const noexcept {
        int tensor = shared_->tensor_of_binding(binding);
        return tensor >= 0 && tensor < shared_->info.input_count;
    }
    Dims getBindingDimensions(int32_t binding) const noexcept {
        return shape_of(shared_->tensor_of_binding(binding));
    }
    DataType getBindingDataType(int32_t binding) const noexcept {
        return type_of(shared_->tensor_of_binding(binding));
    }
    Dims getProfileDimensions(int32_t binding, int32_t profile,
                              OptProfileSelector which) const noexcept {
        return profile_shape(shared_->tensor_of_binding(binding), profile, which);
    }
    const int32_t *getProfileShapeValues(int32_t profile, int32_t binding,
                                         OptProfileSelector which) const noexcept {
        int tensor = shared_->tensor_of_binding(binding);
        return shared_->narrowed.of(profile_values(tensor, profile, which));
    }
    TensorLocation getLocation(int32_t binding) const noexcept {
        return location_of(binding % shared_->info.tensor_count);
    }
    TensorFormat getBindingFormat(int32_t /*binding*/) const noexcept {
        return TensorFormat::kLINEAR;
    }
    int32_t getBindingVectorizedDim(int32_t /*binding*/) const noexcept {
        return -1;
    }
    int32_t getBindingComponentsPerElement(int32_t /*binding*/) const noexcept {
        return 1;
    }
    int32_t getBindingBytesPerComponent(int32_t binding) const noexcept {
        return bytes_of(shared_->tensor_of_binding(binding));
    }
    const char *getBindingFormatDesc(int32_t binding) const noexcept {
        return describe_format(shared_->tensor_of_binding(binding));
    }
    bool isShapeBinding(int32_t binding) const noexcept {
        return shared_->is_shape_tensor(shared_->tensor_of_binding(binding));
    }
    bool isExecutionBinding(int32_t binding) const noexcept {
        int tensor = shared_->tensor_of_binding(binding);
        return tensor >= 0 && !shared_->is_shape_tensor(tensor);
    }

  private:
    friend class IBuilder;
    friend class IExecutionContext;
    friend class IRefitter;
    friend class IRuntime;

    explicit ICudaEngine(std::shared_ptr<thimble_tensorrt::SharedEngine> shared)
        : shared_(std::move(shared)) {
    }

    // Null if `engine` is.
    static ICudaEngine *adopt(const thimble_tensorrt::Log &log, thimble_trt_engine *engine) {
        using thimble_tensorrt::SharedEngine;
        return engine ? new (std::nothrow) ICudaEngine(std::make_shared<SharedEngine>(log, engine))
                      : nullptr;
    }

    // In these, a tensor of -1 has been reported already.
    Dims shape_of(int tensor) const {
        using namespace thimble_tensorrt;
        return tensor < 0 ? no_dims() : to_dims(shared_->info.tensors[tensor].shape);
    }

    DataType type_of(int tensor) const {
        return tensor < 0 ? DataType::kFLOAT
                          : thimble_tensorrt::to_data_type(shared_->info.tensors[tensor].type);
    }

    int32_t bytes_of(int tensor) const {
        return tensor < 0
                   ? 0
                   : static_cast<int32_t>(thimble_type_size(shared_->info.tensors[tensor].type));
    }

    const char *describe_format(int tensor) const {
        return tensor < 0 ? nullptr
                          : thimble_trt_describe_format(shared_->info.tensors[tensor].type);
    }

    TensorLocation location_of(int tensor) const {
        bool is_on_host =
            shared_->info.location == THIMBLE_HOST || shared_->is_shape_tensor(tensor);
        return is_on_host ? TensorLocation::kHOST : TensorLocation::kDEVICE;
    }

    const thimble_shape *profile_values(int tensor, int profile, OptProfileSelector which) const {
        const thimble_shape_range *range =
            thimble_trt_engine_values(shared_->engine, profile, tensor);
        return range ? &(range->*thimble_tensorrt::member_for(which)) : nullptr;
    }

    Dims profile_shape(int tensor, int profile, OptProfileSelector which) const {
        using namespace thimble_tensorrt;
        thimble_shape_range range;
        bool exists = tensor >= 0 && shared_->log.call(thimble_trt_engine_range, shared_->engine,
                                                       profile, tensor, &range);
        return exists ? to_dims(range.*member_for(which)) : no_dims();
    }

    std::shared_ptr<thimble_tensorrt::SharedEngine> shared_;
};

} // namespace nvinfer1

#endif
