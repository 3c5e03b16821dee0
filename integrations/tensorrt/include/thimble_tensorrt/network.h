// INetworkDefinition: the calls that add layers.
#ifndef THIMBLE_TENSORRT_NETWORK_H
#define THIMBLE_TENSORRT_NETWORK_H

#include "control_flow.h"
#include "layers.h"
#include "plugin_layers.h"

namespace nvonnxparser {
class IParser;
}

namespace nvinfer1 {

class IBuilder;

using NetworkDefinitionCreationFlags = uint32_t;

enum class NetworkDefinitionCreationFlag : int32_t {
    kEXPLICIT_BATCH = 0,
    kSTRONGLY_TYPED = 1,
    kEXPLICIT_PRECISION = 2 // 1 in 8.x, where it has no effect
};

class INetworkDefinition : public thimble_tensorrt::Part {
  public:
    ~INetworkDefinition() override {
        thimble_trt_network_destroy(own_.network);
    }
    void destroy() noexcept {
        delete this;
    }

    THIMBLE_ERROR_RECORDER(own_.log)

    IBuilder &getBuilder() const noexcept {
        return builder_;
    }
    NetworkDefinitionCreationFlags getFlags() const noexcept {
        return flags_;
    }
    bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept {
        return (flags_ >> static_cast<uint32_t>(flag) & 1U) != 0;
    }
    bool hasImplicitBatchDimension() const noexcept {
        return get("has_implicit_batch").as<bool>();
    }
    bool hasExplicitPrecision() const noexcept {
        return false;
    }

    int32_t getNbLayers() const noexcept {
        return get("layers").count();
    }
    int32_t getNbInputs() const noexcept {
        return get("inputs").count();
    }
    int32_t getNbOutputs() const noexcept {
        return get("outputs").count();
    }
    ILayer *getLayer(int32_t index) const noexcept {
        return listed<ILayer>("layers", index);
    }
    ITensor *getInput(int32_t index) const noexcept {
        return listed<ITensor>("inputs", index);
    }
    ITensor *getOutput(int32_t index) const noexcept {
        return listed<ITensor>("outputs", index);
    }

    ITensor *addInput(const char *name, DataType type, const Dims &dims) noexcept {
        const ILayer *layer = add<ILayer>(THIMBLE_TRT_INPUT, {});
        ITensor *input = layer ? layer->getOutput(0) : nullptr;
        bool is_set = input && set_in(*input, "name", name) && set_in(*input, "data_type", type) &&
                      set_in(*input, "shape", dims);
        return is_set ? input : nullptr;
    }
    void markOutput(ITensor &tensor) noexcept {
        mark(tensor, true);
    }
    void unmarkOutput(ITensor &tensor) noexcept {
        mark(tensor, false);
    }
    bool markOutputForShapes(ITensor &tensor) noexcept {
        return mark(tensor, true);
    }
    bool unmarkOutputForShapes(ITensor &tensor) noexcept {
        return mark(tensor, false);
    }
    // What no output needs is left out anyway.
    void removeTensor(ITensor & /*tensor*/) noexcept {
    }
    bool markDebug(ITensor & /*tensor*/) noexcept {
        return own_.log.fail("Thimble has no debug tensors. Mark the tensor as an output");
    }
    bool isDebugTensor(const ITensor & /*tensor*/) const noexcept {
        return false;
    }
    bool setWeightsName(Weights weights, const char *name) noexcept {
        return own_.log.call(thimble_trt_network_name_weights, own_.network, weights.values, name);
    }
    // A refit builds the engine again, so with any of the flags for that it can change all weights.
    bool markWeightsRefittable(const char * /*name*/) noexcept {
        return true;
    }

    // ---- Over windows ----

    IConvolutionLayer *addConvolutionNd(ITensor &input, int64_t channels, const Dims &window,
                                        Weights kernel, Weights bias) noexcept {
        return add<IConvolutionLayer>(
            THIMBLE_TRT_CONVOLUTION, {&input},
            {{"channels", channels}, {"window", window}, {"kernel", kernel}, {"bias", bias}});
    }
    IConvolutionLayer *addConvolution(ITensor &input, int32_t channels, DimsHW window,
                                      Weights kernel, Weights bias) noexcept {
        return addConvolutionNd(input, channels, window, kernel, bias);
    }
    IDeconvolutionLayer *addDeconvolutionNd(ITensor &input, int64_t channels, const Dims &window,
                                            Weights kernel, Weights bias) noexcept {
        return add<IDeconvolutionLayer>(
            THIMBLE_TRT_DECONVOLUTION, {&input},
            {{"channels", channels}, {"window", window}, {"kernel", kernel}, {"bias", bias}});
    }
    IDeconvolutionLayer *addDeconvolution(ITensor &input, int32_t channels, DimsHW window,
                                          Weights kernel, Weights bias) noexcept {
        return addDeconvolutionNd(input, channels, window, kernel, bias);
    }
    IPoolingLayer *addPoolingNd(ITensor &input, PoolingType type, const Dims &window) noexcept {
        return add<IPoolingLayer>(THIMBLE_TRT_POOLING, {&input},
                                  {{"operation", type}, {"window", window}});
    }
    IPoolingLayer *addPooling(ITensor &input, PoolingType type, DimsHW window) noexcept {
        return addPoolingNd(input, type, window);
    }
    IPaddingLayer *addPaddingNd(ITensor &input, const Dims &before, const Dims &after) noexcept {
        return add<IPaddingLayer>(THIMBLE_TRT_PADDING, {&input},
                                  {{"pre_padding", before}, {"post_padding", after}});
    }
    IPaddingLayer *addPadding(ITensor &input, DimsHW before, DimsHW after) noexcept {
        return addPaddingNd(input, before, after);
    }
    ILRNLayer *addLRN(ITensor &input, int64_t size, float alpha, float beta, float k) noexcept {
        return add<ILRNLayer>(THIMBLE_TRT_LRN, {&input},
                              {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"k", k}});
    }
    IResizeLayer *addResize(ITensor &input) noexcept {
        return add<IResizeLayer>(THIMBLE_TRT_RESIZE, {&input});
    }
    IGridSampleLayer *addGridSample(ITensor &input, ITensor &grid) noexcept {
        return add<IGridSampleLayer>(THIMBLE_TRT_GRID_SAMPLE, {&input, &grid});
    }

    // ---- Arithmetic ----

    IActivationLayer *addActivation(ITensor &input, ActivationType type) noexcept {
        return add<IActivationLayer>(THIMBLE_TRT_ACTIVATION, {&input}, {{"operation", type}});
    }
    IUnaryLayer *addUnary(ITensor &input, UnaryOperation operation) noexcept {
        return add<IUnaryLayer>(THIMBLE_TRT_UNARY, {&input}, {{"operation", operation}});
    }
    IElementWiseLayer *addElementWise(ITensor &a, ITensor &b,
                                      ElementWiseOperation operation) noexcept {
        return add<IElementWiseLayer>(THIMBLE_TRT_ELEMENTWISE, {&a, &b},
                                      {{"operation", operation}});
    }
    ISelectLayer *addSelect(ITensor &condition, ITensor &ifTrue, ITensor &ifFalse) noexcept {
        return add<ISelectLayer>(THIMBLE_TRT_SELECT, {&condition, &ifTrue, &ifFalse});
    }
    IParametricReLULayer *addParametricReLU(ITensor &input, ITensor &slope) noexcept {
        return add<IParametricReLULayer>(THIMBLE_TRT_PARAMETRIC_RELU, {&input, &slope});
    }
    IScaleLayer *addScale(ITensor &input, ScaleMode mode, Weights shift, Weights scale,
                          Weights power) noexcept {
        return add<IScaleLayer>(
            THIMBLE_TRT_SCALE, {&input},
            {{"mode", mode}, {"shift", shift}, {"scale", scale}, {"power", power}});
    }
    IScaleLayer *addScaleNd(ITensor &input, ScaleMode mode, Weights shift, Weights scale,
                            Weights power, int32_t axis) noexcept {
        IScaleLayer *layer = addScale(input, mode, shift, scale, power);
        return layer && set_in(*layer, "axis", axis) ? layer : nullptr;
    }
    IIdentityLayer *addIdentity(ITensor &input) noexcept {
        return add<IIdentityLayer>(THIMBLE_TRT_IDENTITY, {&input});
    }
    ICastLayer *addCast(ITensor &input, DataType type) noexcept {
        return add<ICastLayer>(THIMBLE_TRT_CAST, {&input}, {{"to_type", type}});
    }
    IQuantizeLayer *addQuantize(ITensor &input, ITensor &scale,
                                DataType type = DataType::kINT8) noexcept {
        return add<IQuantizeLayer>(THIMBLE_TRT_QUANTIZE, {&input, &scale}, {{"to_type", type}});
    }
    IDequantizeLayer *addDequantize(ITensor &input, ITensor &scale,
                                    DataType type = DataType::kFLOAT) noexcept {
        return add<IDequantizeLayer>(THIMBLE_TRT_DEQUANTIZE, {&input, &scale}, {{"to_type", type}});
    }
    IMatrixMultiplyLayer *addMatrixMultiply(ITensor &a, MatrixOperation first, ITensor &b,
                                            MatrixOperation second) noexcept {
        return add<IMatrixMultiplyLayer>(
            THIMBLE_TRT_MATRIX_MULTIPLY, {&a, &b},
            {{"first_operation", first}, {"second_operation", second}});
    }
    IFullyConnectedLayer *addFullyConnected(ITensor &input, int32_t channels, Weights kernel,
                                            Weights bias) noexcept {
        return add<IFullyConnectedLayer>(
            THIMBLE_TRT_FULLY_CONNECTED, {&input},
            {{"channels", channels}, {"kernel", kernel}, {"bias", bias}});
    }
    IEinsumLayer *addEinsum(ITensor *const *inputs, int32_t count, const char *equation) noexcept {
        return add<IEinsumLayer>(THIMBLE_TRT_EINSUM, list_of(inputs, count),
                                 {{"equation", equation}});
    }
    IRNNv2Layer *addRNNv2(ITensor &input, int32_t layers, int32_t size, int32_t length,
                          RNNOperation operation) noexcept {
        return add<IRNNv2Layer>(THIMBLE_TRT_RNN_V2, {&input},
                                {{"layer_count", layers},
                                 {"hidden_size", size},
                                 {"max_length", length},
                                 {"operation", operation}});
    }

    // ---- Along axes ----

    IReduceLayer *addReduce(ITensor &input, ReduceOperation operation, uint32_t axes,
                            bool keeps) noexcept {
        return add<IReduceLayer>(THIMBLE_TRT_REDUCE, {&input},
                                 {{"operation", operation}, {"axes", axes}, {"keeps_dims", keeps}});
    }
    ICumulativeLayer *addCumulative(ITensor &input, ITensor &axis, CumulativeOperation operation,
                                    bool exclusive, bool reverse) noexcept {
        return add<ICumulativeLayer>(
            THIMBLE_TRT_CUMULATIVE, {&input, &axis},
            {{"operation", operation}, {"is_exclusive", exclusive}, {"is_reversed", reverse}});
    }
    ISoftMaxLayer *addSoftMax(ITensor &input) noexcept {
        return add<ISoftMaxLayer>(THIMBLE_TRT_SOFTMAX, {&input});
    }
    IRaggedSoftMaxLayer *addRaggedSoftMax(ITensor &input, ITensor &bounds) noexcept {
        return add<IRaggedSoftMaxLayer>(THIMBLE_TRT_RAGGED_SOFTMAX, {&input, &bounds});
    }
    INormalizationLayer *addNormalization(ITensor &input, ITensor &scale, ITensor &bias,
                                          uint32_t axes) noexcept {
        return add<INormalizationLayer>(THIMBLE_TRT_NORMALIZATION, {&input, &scale, &bias},
                                        {{"axes", axes}});
    }
    ITopKLayer *addTopK(ITensor &input, TopKOperation operation, int32_t k,
                        uint32_t axes) noexcept {
        return add<ITopKLayer>(THIMBLE_TRT_TOPK, {&input},
                               {{"operation", operation}, {"k", k}, {"axes", axes}});
    }
    INonZeroLayer *addNonZero(ITensor &input) noexcept {
        return add<INonZeroLayer>(THIMBLE_TRT_NON_ZERO, {&input});
    }
    INMSLayer *addNMS(ITensor &boxes, ITensor &scores, ITensor &mostPerClass) noexcept {
        return add<INMSLayer>(THIMBLE_TRT_NMS, {&boxes, &scores, &mostPerClass});
    }

    // ---- Moving elements ----

    IShuffleLayer *addShuffle(ITensor &input) noexcept {
        return add<IShuffleLayer>(THIMBLE_TRT_SHUFFLE, {&input});
    }
    ISqueezeLayer *addSqueeze(ITensor &input, ITensor &axes) noexcept {
        return add<ISqueezeLayer>(THIMBLE_TRT_SQUEEZE, {&input, &axes});
    }
    IUnsqueezeLayer *addUnsqueeze(ITensor &input, ITensor &axes) noexcept {
        return add<IUnsqueezeLayer>(THIMBLE_TRT_UNSQUEEZE, {&input, &axes});
    }
    ISliceLayer *addSlice(ITensor &input, const Dims &start, const Dims &size,
                          const Dims &stride) noexcept {
        return add<ISliceLayer>(THIMBLE_TRT_SLICE, {&input},
                                {{"start", start}, {"size", size}, {"stride", stride}});
    }
    IConcatenationLayer *addConcatenation(ITensor *const *inputs, int32_t count) noexcept {
        return add<IConcatenationLayer>(THIMBLE_TRT_CONCATENATION, list_of(inputs, count));
    }
    IGatherLayer *addGather(ITensor &data, ITensor &indices, int32_t axis) noexcept {
        return add<IGatherLayer>(THIMBLE_TRT_GATHER, {&data, &indices}, {{"axis", axis}});
    }
    IGatherLayer *addGatherV2(ITensor &data, ITensor &indices, GatherMode mode) noexcept {
        return add<IGatherLayer>(THIMBLE_TRT_GATHER, {&data, &indices}, {{"mode", mode}});
    }
    IScatterLayer *addScatter(ITensor &data, ITensor &indices, ITensor &updates,
                              ScatterMode mode) noexcept {
        return add<IScatterLayer>(THIMBLE_TRT_SCATTER, {&data, &indices, &updates},
                                  {{"mode", mode}});
    }
    IOneHotLayer *addOneHot(ITensor &indices, ITensor &values, ITensor &depth,
                            int32_t axis) noexcept {
        return add<IOneHotLayer>(THIMBLE_TRT_ONE_HOT, {&indices, &values, &depth},
                                 {{"axis", axis}});
    }
    IReverseSequenceLayer *addReverseSequence(ITensor &input, ITensor &lengths) noexcept {
        return add<IReverseSequenceLayer>(THIMBLE_TRT_REVERSE_SEQUENCE, {&input, &lengths});
    }

    // ---- Sources and control flow ----

    IConstantLayer *addConstant(const Dims &dims, Weights weights) noexcept {
        return add<IConstantLayer>(THIMBLE_TRT_CONSTANT, {},
                                   {{"shape", dims}, {"weights", weights}});
    }
    IShapeLayer *addShape(ITensor &input) noexcept {
        return add<IShapeLayer>(THIMBLE_TRT_SHAPE, {&input});
    }
    IFillLayer *addFill(const Dims &dims, FillOperation operation) noexcept {
        return add<IFillLayer>(THIMBLE_TRT_FILL, {}, {{"shape", dims}, {"operation", operation}});
    }
    IFillLayer *addFill(const Dims &dims, FillOperation operation, DataType type) noexcept {
        IFillLayer *layer = addFill(dims, operation);
        return layer && set_in(*layer, "to_type", type) ? layer : nullptr;
    }
    IAssertionLayer *addAssertion(ITensor &condition, const char *message) noexcept {
        return add<IAssertionLayer>(THIMBLE_TRT_ASSERTION, {&condition}, {{"message", message}});
    }
    ILoop *addLoop() noexcept {
        return add<ILoop>(THIMBLE_TRT_LOOP, {});
    }
    IIfConditional *addIfConditional() noexcept {
        return add<IIfConditional>(THIMBLE_TRT_CONDITIONAL, {});
    }

    // ---- Plugins ----

    IPluginV2Layer *addPluginV2(ITensor *const *inputs, int32_t count, IPluginV2 &plugin) noexcept {
        return add_plugin<IPluginV2Layer>(THIMBLE_TRT_PLUGIN_V2, plugin, list_of(inputs, count),
                                          {});
    }
    IPluginV3Layer *addPluginV3(ITensor *const *inputs, int32_t count, ITensor *const *shapeInputs,
                                int32_t shapeCount, IPluginV3 &plugin) noexcept {
        return add_plugin<IPluginV3Layer>(THIMBLE_TRT_PLUGIN_V3, plugin, list_of(inputs, count),
                                          list_of(shapeInputs, shapeCount));
    }

  private:
    friend class IBuilder;
    friend class nvonnxparser::IParser;

    INetworkDefinition(IBuilder &builder, const thimble_tensorrt::Log &log,
                       NetworkDefinitionCreationFlags flags)
        : own_(log), builder_(builder), flags_(flags) {
        parts_ = &own_;
        thimble_trt_network_options options = {};
        options.logger = log.for_library();
        options.has_int32_shapes = NV_TENSORRT_MAJOR < 10;
        if (!getFlag(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH)) {
            options.batch =
                NV_TENSORRT_MAJOR < 10 ? THIMBLE_TRT_IMPLICIT_BATCH : THIMBLE_TRT_EITHER_BATCH;
        }
        log.call(thimble_trt_network_create, &options, &own_.network);
    }

    template <typename Layer, typename Plugin>
    Layer *add_plugin(thimble_trt_layer_type type, Plugin &plugin, std::vector<const Part *> inputs,
                      const std::vector<const Part *> &shapes) {
        inputs.insert(inputs.end(), shapes.begin(), shapes.end());
        const std::vector<int> ids = ids_of(inputs);
        thimble_trt_plugin *copy = nullptr;
        thimble_error error;
        int id = 0;
        if (thimble_tensorrt::copy_plugin(&plugin, &copy, &error) != THIMBLE_OK) {
            own_.log.fail(error.message, error.status);
        } else if (own_.log.call(thimble_trt_network_add_plugin, own_.network, type, copy,
                                 ids.data(), static_cast<int>(ids.size()),
                                 static_cast<int>(shapes.size()), &id)) {
            static_cast<Layer *>(own_.find(id))->plugin_ = &plugin;
        }
        return static_cast<Layer *>(own_.find(id));
    }

    bool mark(ITensor &tensor, bool is_output) {
        return id_of(&tensor) < 0 ? own_.log.fail("The tensor belongs to another network")
                                  : set_in(tensor, "is_output", is_output);
    }
    static std::vector<const Part *> list_of(ITensor *const *tensors, int32_t count) {
        return {tensors, tensors + (tensors && count > 0 ? count : 0)};
    }

    thimble_tensorrt::Parts own_;
    IBuilder &builder_;
    NetworkDefinitionCreationFlags flags_;
};

} // namespace nvinfer1

namespace thimble_tensorrt {

// Of the class that a program may cast it to.
inline Part *new_part(int64_t type) {
#define THIMBLE_CLASS(name, Class)                                                                 \
    case THIMBLE_TRT_##name:                                                                       \
        return new nvinfer1::Class;
    switch (type) {
        THIMBLE_CLASS(CONVOLUTION, IConvolutionLayer)
        THIMBLE_CLASS(CAST, ICastLayer)
        THIMBLE_CLASS(ACTIVATION, IActivationLayer)
        THIMBLE_CLASS(POOLING, IPoolingLayer)
        THIMBLE_CLASS(LRN, ILRNLayer)
        THIMBLE_CLASS(SCALE, IScaleLayer)
        THIMBLE_CLASS(SOFTMAX, ISoftMaxLayer)
        THIMBLE_CLASS(DECONVOLUTION, IDeconvolutionLayer)
        THIMBLE_CLASS(CONCATENATION, IConcatenationLayer)
        THIMBLE_CLASS(ELEMENTWISE, IElementWiseLayer)
        THIMBLE_CLASS(UNARY, IUnaryLayer)
        THIMBLE_CLASS(PADDING, IPaddingLayer)
        THIMBLE_CLASS(SHUFFLE, IShuffleLayer)
        THIMBLE_CLASS(REDUCE, IReduceLayer)
        THIMBLE_CLASS(TOPK, ITopKLayer)
        THIMBLE_CLASS(GATHER, IGatherLayer)
        THIMBLE_CLASS(MATRIX_MULTIPLY, IMatrixMultiplyLayer)
        THIMBLE_CLASS(RAGGED_SOFTMAX, IRaggedSoftMaxLayer)
        THIMBLE_CLASS(CONSTANT, IConstantLayer)
        THIMBLE_CLASS(IDENTITY, IIdentityLayer)
        THIMBLE_CLASS(SLICE, ISliceLayer)
        THIMBLE_CLASS(SHAPE, IShapeLayer)
        THIMBLE_CLASS(PARAMETRIC_RELU, IParametricReLULayer)
        THIMBLE_CLASS(RESIZE, IResizeLayer)
        THIMBLE_CLASS(TRIP_LIMIT, ITripLimitLayer)
        THIMBLE_CLASS(RECURRENCE, IRecurrenceLayer)
        THIMBLE_CLASS(ITERATOR, IIteratorLayer)
        THIMBLE_CLASS(LOOP_OUTPUT, ILoopOutputLayer)
        THIMBLE_CLASS(SELECT, ISelectLayer)
        THIMBLE_CLASS(FILL, IFillLayer)
        THIMBLE_CLASS(QUANTIZE, IQuantizeLayer)
        THIMBLE_CLASS(DEQUANTIZE, IDequantizeLayer)
        THIMBLE_CLASS(CONDITION, IConditionLayer)
        THIMBLE_CLASS(CONDITIONAL_INPUT, IIfConditionalInputLayer)
        THIMBLE_CLASS(CONDITIONAL_OUTPUT, IIfConditionalOutputLayer)
        THIMBLE_CLASS(SCATTER, IScatterLayer)
        THIMBLE_CLASS(EINSUM, IEinsumLayer)
        THIMBLE_CLASS(ASSERTION, IAssertionLayer)
        THIMBLE_CLASS(ONE_HOT, IOneHotLayer)
        THIMBLE_CLASS(NON_ZERO, INonZeroLayer)
        THIMBLE_CLASS(GRID_SAMPLE, IGridSampleLayer)
        THIMBLE_CLASS(NMS, INMSLayer)
        THIMBLE_CLASS(REVERSE_SEQUENCE, IReverseSequenceLayer)
        THIMBLE_CLASS(NORMALIZATION, INormalizationLayer)
        THIMBLE_CLASS(SQUEEZE, ISqueezeLayer)
        THIMBLE_CLASS(UNSQUEEZE, IUnsqueezeLayer)
        THIMBLE_CLASS(CUMULATIVE, ICumulativeLayer)
        THIMBLE_CLASS(FULLY_CONNECTED, IFullyConnectedLayer)
        THIMBLE_CLASS(RNN_V2, IRNNv2Layer)
        THIMBLE_CLASS(PLUGIN_V2, IPluginV2Layer)
        THIMBLE_CLASS(PLUGIN_V3, IPluginV3Layer)
        THIMBLE_CLASS(LOOP, ILoop)
        THIMBLE_CLASS(CONDITIONAL, IIfConditional)
    case -1:
        return new nvinfer1::ITensor;
    default:
        return new nvinfer1::ILayer;
    }
#undef THIMBLE_CLASS
}

inline Part *Parts::find(int64_t id) {
    if (id <= 0) {
        return nullptr;
    }
    objects.resize(std::max(objects.size(), static_cast<size_t>(id) + 1));
    std::unique_ptr<Part> &object = objects[static_cast<size_t>(id)];
    if (!object) {
        Answer type = {};
        log.call(thimble_trt_network_get, network, static_cast<int>(id), "type", 0, &type.array);
        object.reset(new_part(type.integer()));
        object->parts_ = this;
        object->id_ = static_cast<int>(id);
    }
    return object.get();
}

} // namespace thimble_tensorrt

#endif
