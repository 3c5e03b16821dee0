// IExecutionContext: one inference at a time.
#ifndef THIMBLE_TENSORRT_CONTEXT_H
#define THIMBLE_TENSORRT_CONTEXT_H

#include "engine.h"

namespace nvinfer1 {

class IExecutionContext : public thimble_tensorrt::Object {
  public:
    ~IExecutionContext() override {
        thimble_trt_context_destroy(context_);
    }

    // Not in TensorRT: waits for the queued runs, and fails if one of them did.
    bool waitForThimble() noexcept {
        return call(thimble_trt_context_wait);
    }

    THIMBLE_ERROR_RECORDER(log_)

    const ICudaEngine &getEngine() const noexcept {
        return engine_;
    }
    void setName(const char *name) noexcept {
        name_ = name ? name : "";
    }
    const char *getName() const noexcept {
        return name_.c_str();
    }

    int32_t getOptimizationProfile() const noexcept {
        return thimble_trt_context_profile(context_);
    }
    bool setOptimizationProfile(int32_t profile) noexcept {
        return call(thimble_trt_context_set_profile, profile);
    }
    bool setOptimizationProfileAsync(int32_t profile, cudaStream_t /*stream*/) noexcept {
        return call(thimble_trt_context_set_profile, profile);
    }

    void setDeviceMemoryV2(void *memory, int64_t bytes) noexcept {
        call(thimble_trt_context_set_memory, memory, static_cast<size_t>(bytes));
    }
    void setDeviceMemory(void *memory) noexcept {
        setDeviceMemoryV2(memory, engine_.getDeviceMemorySizeV2());
    }
    size_t updateDeviceMemorySizeForShapes() noexcept {
        int64_t bytes = 0;
        call(thimble_trt_context_memory, &bytes);
        return static_cast<size_t>(bytes);
    }

    void setProfiler(IProfiler *profiler) noexcept {
        profiler_ = profiler;
    }
    IProfiler *getProfiler() const noexcept {
        return profiler_;
    }
    void setEnqueueEmitsProfile(bool emits) noexcept {
        emits_profile_ = emits;
    }
    bool getEnqueueEmitsProfile() const noexcept {
        return emits_profile_;
    }
    bool reportToProfiler() const noexcept {
        auto report = [](void *profiler, const char *layer, double milliseconds) {
            static_cast<IProfiler *>(profiler)->reportLayerTime(layer,
                                                                static_cast<float>(milliseconds));
        };
        return profiler_ ? call(thimble_trt_context_time_layers, report, profiler_)
                         : log_.fail("No profiler is set");
    }

    void setDebugSync(bool logs_layers) noexcept {
        logs_layers_ = logs_layers;
    }
    bool getDebugSync() const noexcept {
        return logs_layers_;
    }
    bool setDebugListener(IDebugListener * /*listener*/) noexcept {
        return true;
    }
    bool setAllTensorsDebugState(bool /*is_on*/) noexcept {
        return true;
    }
    bool setTensorDebugState(const char *name, bool /*is_on*/) noexcept {
        return log_.fail(thimble_tensorrt::in_quotes(name) +
                         " is no debug tensor. Mark it as an output");
    }

    THIMBLE_IDLE_SETTING(ProfilingVerbosity, NvtxVerbosity, ProfilingVerbosity::kNONE,
                         "a run marks no NVTX ranges")
    THIMBLE_IDLE_SETTING(size_t, PersistentCacheLimit, 0, "nothing is kept in the L2 cache")
    THIMBLE_IDLE_SETTING(IGpuAllocator *, TemporaryStorageAllocator, nullptr,
                         "scratch is in the context's memory")

    void setAuxStreams(cudaStream_t * /*streams*/, int32_t /*count*/) noexcept {
        log_.no_effect("setAuxStreams", "a run uses one stream");
    }

    bool allInputDimensionsSpecified() const noexcept {
        return thimble_trt_context_missing_shapes(context_, 0, nullptr) == 0;
    }
    bool allInputShapesSpecified() const noexcept {
        return thimble_trt_context_missing_values(context_, 0, nullptr) == 0;
    }

    // ---- Tensors by name ----

    bool setInputShape(const char *name, const Dims &dims) noexcept {
        return set_shape(shared().find(name, log_), dims);
    }
    Dims getTensorShape(const char *name) const noexcept {
        return shape_of(shared().find(name, log_));
    }
    Dims getTensorStrides(const char *name) const noexcept {
        return strides_of(getTensorShape(name));
    }

    int64_t getMaxOutputSize(const char *name) const noexcept {
        int64_t bytes = -1;
        call_for(shared().find(name, log_), thimble_trt_context_max_output_bytes, &bytes);
        return bytes;
    }

    // The number of inputs that still lack a shape or values, or -1 if those do not go together.
    int32_t inferShapes(int32_t capacity, const char **names) noexcept {
        int missing = thimble_trt_context_missing_shapes(context_, capacity, names);
        int room = capacity - missing;
        missing += thimble_trt_context_missing_values(context_, room,
                                                      room > 0 ? names + missing : nullptr);
        return missing > 0 || shape_of(shared().info.input_count).nbDims >= 0 ? missing : -1;
    }

    bool setTensorAddress(const char *name, void *address) noexcept {
        return call_for(shared().find(name, log_), thimble_trt_context_set_address, address);
    }
    bool setInputTensorAddress(const char *name, const void *address) noexcept {
        return call_for(find(name, TensorIOMode::kINPUT), thimble_trt_context_set_address,
                        const_cast<void *>(address));
    }
    bool setOutputTensorAddress(const char *name, void *address) noexcept {
        return call_for(find(name, TensorIOMode::kOUTPUT), thimble_trt_context_set_address,
                        address);
    }
    const void *getTensorAddress(const char *name) const noexcept {
        return thimble_trt_context_address(context_, shared().find(name, log_));
    }
    void *getOutputTensorAddress(const char *name) const noexcept {
        return thimble_trt_context_address(context_, find(name, TensorIOMode::kOUTPUT));
    }

    bool setOutputAllocator(const char *name, IOutputAllocator *allocator) noexcept {
        const thimble_trt_output_allocator calls = {reallocate, notify_shape, allocator};
        int tensor = shared().find(name, log_);
        if (!call_for(tensor, thimble_trt_context_set_output_allocator,
                      allocator ? &calls : nullptr)) {
            return false;
        }
        allocators_[tensor] = allocator;
        return true;
    }
    IOutputAllocator *getOutputAllocator(const char *name) const noexcept {
        int tensor = find(name, TensorIOMode::kOUTPUT);
        return tensor < 0 ? nullptr : allocators_[tensor];
    }

    // It is recorded at the end of the run.
    bool setInputConsumedEvent(cudaEvent_t event) noexcept {
        consumed_ = event;
        return true;
    }

    cudaEvent_t getInputConsumedEvent() const noexcept {
        return consumed_;
    }

    bool enqueueV3(cudaStream_t stream) noexcept {
        return run(handle_of(stream), consumed_, emits_profile_);
    }

    bool executeV2(void *const *bindings) noexcept {
        return take_addresses(bindings) && run(nullptr, nullptr, true);
    }

    // ---- Bindings by number, as in 8.x ----

    bool setBindingDimensions(int32_t binding, Dims dims) noexcept {
        return set_shape(shared().tensor_of_binding(binding), dims);
    }
    Dims getBindingDimensions(int32_t binding) const noexcept {
        return shape_of(shared().tensor_of_binding(binding));
    }
    Dims getStrides(int32_t binding) const noexcept {
        return strides_of(getBindingDimensions(binding));
    }

    bool setInputShapeBinding(int32_t binding, const int32_t *values) noexcept {
        int tensor = shared().tensor_of_binding(binding);
        const thimble_shape_range *range = thimble_trt_engine_values(shared().engine, 0, tensor);
        thimble_shape given = {range && values ? range->min.rank : 0, {}};
        std::copy(values, values + given.rank, given.dims);
        return call_for(tensor, thimble_trt_context_set_values, &given);
    }
    bool getShapeBinding(int32_t binding, int32_t *values) const noexcept {
        thimble_shape held;
        if (!call_for(shared().tensor_of_binding(binding), thimble_trt_context_values, &held)) {
            return false;
        }
        std::transform(held.dims, held.dims + held.rank, values,
                       [](int64_t value) { return static_cast<int32_t>(value); });
        return true;
    }

    bool enqueueV2(void *const *bindings, cudaStream_t stream, cudaEvent_t *consumed) noexcept {
        shared().is_used_by_bindings = true;
        return take_addresses(bindings) &&
               run(handle_of(stream), consumed ? *consumed : nullptr, emits_profile_);
    }
    bool enqueue(int32_t batch, void *const *bindings, cudaStream_t stream,
                 cudaEvent_t *consumed) noexcept {
        return call(thimble_trt_context_set_batch, batch) && enqueueV2(bindings, stream, consumed);
    }
    bool execute(int32_t batch, void *const *bindings) noexcept {
        shared().is_used_by_bindings = true;
        return call(thimble_trt_context_set_batch, batch) && executeV2(bindings);
    }

  private:
    friend class ICudaEngine;

    explicit IExecutionContext(const std::shared_ptr<thimble_tensorrt::SharedEngine> &engine)
        : engine_(engine), log_(engine->log),
          allocators_(static_cast<size_t>(engine->info.tensor_count)) {
    }

    thimble_tensorrt::SharedEngine &shared() const {
        return *engine_.shared_;
    }

    template <typename Function, typename... Arguments>
    bool call(Function function, Arguments... arguments) const {
        return log_.call(function, context_, arguments...);
    }
    // A tensor of -1 has been reported already.
    template <typename Function, typename Argument>
    bool call_for(int tensor, Function function, Argument argument) const {
        return tensor >= 0 && call(function, tensor, argument);
    }

    int find(const char *name, TensorIOMode mode) const {
        int tensor = shared().find(name, log_);
        bool wants_input = mode == TensorIOMode::kINPUT;
        if (tensor >= 0 && wants_input != (tensor < shared().info.input_count)) {
            log_.fail(thimble_tensorrt::in_quotes(name) +
                      (wants_input ? " is not an input" : " is not an output"));
            return -1;
        }
        return tensor;
    }

    bool set_shape(int tensor, const Dims &dims) {
        const thimble_shape shape = thimble_tensorrt::to_shape(dims);
        return call_for(tensor, thimble_trt_context_set_shape, &shape);
    }
    Dims shape_of(int tensor) const {
        using namespace thimble_tensorrt;
        thimble_shape shape;
        return call_for(tensor, thimble_trt_context_shape, &shape) ? to_dims(shape) : no_dims();
    }

    static Dims strides_of(const Dims &shape) {
        if (!thimble_tensorrt::is_known(thimble_tensorrt::to_shape(shape))) {
            return thimble_tensorrt::no_dims();
        }
        Dims strides = shape;
        DimSize stride = 1;
        for (int axis = shape.nbDims - 1; axis >= 0; axis--) {
            strides.d[axis] = stride;
            stride *= shape.d[axis];
        }
        return strides;
    }

    bool take_addresses(void *const *bindings) {
        const thimble_trt_engine_info &info = shared().info;
        return call(thimble_trt_context_set_bindings, bindings,
                    shared().is_used_by_bindings ? info.binding_count : info.tensor_count);
    }

    // To Thimble a null stream is the context's own, so the default stream goes by its handle.
    static void *handle_of(cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        return stream ? static_cast<void *>(stream) : reinterpret_cast<void *>(2);
#else
        return stream ? static_cast<void *>(stream) : THIMBLE_DEFAULT_STREAM;
#endif
    }

    // TensorRT 8 made every int64 an int32, and a C++ program has its buffers' types compiled in.
    bool check_types() const {
        const thimble_trt_engine_info &info = shared().info;
        for (int i = 0; shared().is_used_by_bindings && i < info.tensor_count; i++) {
            if (info.tensors[i].type == THIMBLE_INT64 && !shared().is_shape_tensor(i)) {
                return log_.fail(
                    thimble_tensorrt::in_quotes(info.tensors[i].name) +
                    " is int64, which a program for TensorRT 8 takes to be int32. Make it int32 "
                    "in the model or, for an input, with setType. Or use 64-bit buffers and only "
                    "the calls of TensorRT 10");
            }
        }
        return true;
    }

    bool run(void *stream, cudaEvent_t consumed, bool emits_profile) {
        if (!check_types() || !call(thimble_trt_context_run, stream, consumed, nullptr)) {
            return false;
        }
        if (logs_layers_ && !stream) {
            thimble_trt_context_log_layers(context_);
        }
        return !profiler_ || !emits_profile || reportToProfiler();
    }

    static void *reallocate(void *allocator, const char *name, void *memory, size_t bytes,
                            size_t alignment, void *stream) {
        return static_cast<IOutputAllocator *>(allocator)->reallocateOutputAsync(
            name, memory, bytes, alignment,
            stream == handle_of(nullptr) ? nullptr : static_cast<cudaStream_t>(stream));
    }
    static void notify_shape(void *allocator, const char *name, const thimble_shape *shape) {
        static_cast<IOutputAllocator *>(allocator)->notifyShape(name,
                                                                thimble_tensorrt::to_dims(*shape));
    }

    ICudaEngine engine_;
    thimble_tensorrt::Log log_;
    thimble_trt_context *context_ = nullptr;
    std::vector<IOutputAllocator *> allocators_;
    std::string name_;
    IProfiler *profiler_ = nullptr;
    bool emits_profile_ = true;
    bool logs_layers_ = false;
    cudaEvent_t consumed_ = nullptr;
};

inline IExecutionContext *
ICudaEngine::createExecutionContext(ExecutionContextAllocationStrategy strategy) noexcept {
    std::unique_ptr<IExecutionContext> context(new (std::nothrow) IExecutionContext(shared_));
    thimble_trt_context_options options = {};
    options.strategy = static_cast<thimble_trt_strategy>(strategy);
    bool is_made = context && shared_->log.call(thimble_trt_context_create, shared_->engine,
                                                &options, &context->context_);
    return is_made ? context.release() : nullptr;
}

} // namespace nvinfer1

#endif
