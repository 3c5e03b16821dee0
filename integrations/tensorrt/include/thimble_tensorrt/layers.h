// The classes of layer: TensorRT's name for each of a type's properties.
#ifndef THIMBLE_TENSORRT_LAYERS_H
#define THIMBLE_TENSORRT_LAYERS_H

#include "tensor.h"

namespace thimble_tensorrt {

using nvinfer1::Dims;
using nvinfer1::DimsHW;

struct WindowLayer : nvinfer1::ILayer {
    THIMBLE_PROPERTY(Dims, StrideNd, "stride")
    THIMBLE_PROPERTY(DimsHW, Stride, "stride")
    THIMBLE_PROPERTY(Dims, PaddingNd, "padding")
    THIMBLE_PROPERTY(DimsHW, Padding, "padding")
    THIMBLE_PROPERTY(Dims, PrePadding, "pre_padding")
    THIMBLE_PROPERTY(Dims, PostPadding, "post_padding")
    THIMBLE_PROPERTY(nvinfer1::PaddingMode, PaddingMode, "padding_mode")
};

struct KernelLayer : WindowLayer {
    THIMBLE_PROPERTY(nvinfer1::DimSize, NbOutputMaps, "channels")
    THIMBLE_PROPERTY(nvinfer1::DimSize, NbGroups, "groups")
    THIMBLE_PROPERTY(Dims, KernelSizeNd, "window")
    THIMBLE_PROPERTY(DimsHW, KernelSize, "window")
    THIMBLE_PROPERTY(Dims, DilationNd, "dilation")
    THIMBLE_PROPERTY(DimsHW, Dilation, "dilation")
    THIMBLE_PROPERTY(nvinfer1::Weights, KernelWeights, "kernel")
    THIMBLE_PROPERTY(nvinfer1::Weights, BiasWeights, "bias")
};

struct QuantizationLayer : nvinfer1::ILayer {
    THIMBLE_PROPERTY(int32_t, Axis, "axis")
    THIMBLE_PROPERTY(nvinfer1::DataType, ToType, "to_type")
};

} // namespace thimble_tensorrt

namespace nvinfer1 {

class IConvolutionLayer : public thimble_tensorrt::KernelLayer {};
class IDeconvolutionLayer : public thimble_tensorrt::KernelLayer {};
class IQuantizeLayer : public thimble_tensorrt::QuantizationLayer {};
class IDequantizeLayer : public thimble_tensorrt::QuantizationLayer {};
class IIdentityLayer : public ILayer {};
class INonZeroLayer : public ILayer {};
class IParametricReLULayer : public ILayer {};
class IRaggedSoftMaxLayer : public ILayer {};
class ISelectLayer : public ILayer {};
class IShapeLayer : public ILayer {};
class ISqueezeLayer : public ILayer {};
class IUnsqueezeLayer : public ILayer {};

class IActivationLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(ActivationType, ActivationType, "operation")
    THIMBLE_PROPERTY(float, Alpha, "alpha")
    THIMBLE_PROPERTY(float, Beta, "beta")
};

class IAssertionLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(const char *, Message, "message")
};

class ICastLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(DataType, ToType, "to_type")
};

class IConcatenationLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(int32_t, Axis, "axis")
};

class IConstantLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(Dims, Dimensions, "shape")
    THIMBLE_PROPERTY(Weights, Weights, "weights")
};

class ICumulativeLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(CumulativeOperation, Operation, "operation")
    THIMBLE_PROPERTY(bool, Exclusive, "is_exclusive")
    THIMBLE_PROPERTY(bool, Reverse, "is_reversed")
};

class IEinsumLayer : public ILayer {
  public:
    bool setEquation(const char *equation) noexcept {
        return set("equation", equation);
    }
    const char *getEquation() const noexcept {
        return get("equation").as<const char *>();
    }
};

class IElementWiseLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(ElementWiseOperation, Operation, "operation")
};

class IFillLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(Dims, Dimensions, "shape")
    THIMBLE_PROPERTY(FillOperation, Operation, "operation")
    THIMBLE_PROPERTY(double, Alpha, "alpha")
    THIMBLE_PROPERTY(double, Beta, "beta")
    THIMBLE_PROPERTY(DataType, ToType, "to_type")

    void setAlphaInt64(int64_t alpha) noexcept {
        setAlpha(static_cast<double>(alpha));
    }
    void setBetaInt64(int64_t beta) noexcept {
        setBeta(static_cast<double>(beta));
    }
};

class IFullyConnectedLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(int32_t, NbOutputChannels, "channels")
    THIMBLE_PROPERTY(Weights, KernelWeights, "kernel")
    THIMBLE_PROPERTY(Weights, BiasWeights, "bias")
};

class IGatherLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(int32_t, GatherAxis, "axis")
    THIMBLE_PROPERTY(int32_t, NbElementWiseDims, "shared_axes")
    THIMBLE_PROPERTY(GatherMode, Mode, "mode")
};

class IGridSampleLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(InterpolationMode, InterpolationMode, "interpolation")
    THIMBLE_PROPERTY(bool, AlignCorners, "aligns_corners")

    bool setSampleMode(SampleMode mode) noexcept {
        return set("mode", mode);
    }
    SampleMode getSampleMode() const noexcept {
        return get("mode").as<SampleMode>();
    }
};

class ILRNLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(DimSize, WindowSize, "size")
    THIMBLE_PROPERTY(float, Alpha, "alpha")
    THIMBLE_PROPERTY(float, Beta, "beta")
    THIMBLE_PROPERTY(float, K, "k")
};

class IMatrixMultiplyLayer : public ILayer {
  public:
    void setOperation(int32_t index, MatrixOperation operation) noexcept {
        set(index ? "second_operation" : "first_operation", operation);
    }
    MatrixOperation getOperation(int32_t index) const noexcept {
        return get(index ? "second_operation" : "first_operation").as<MatrixOperation>();
    }
};

class INMSLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(BoundingBoxFormat, BoundingBoxFormat, "box_format")
    THIMBLE_PROPERTY(int32_t, TopKBoxLimit, "box_limit")
};

class INormalizationLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(float, Epsilon, "epsilon")
    THIMBLE_PROPERTY(uint32_t, Axes, "axes")
    THIMBLE_PROPERTY(DimSize, NbGroups, "groups")
    THIMBLE_PROPERTY(DataType, ComputePrecision, "compute_precision")
};

class IOneHotLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(int32_t, Axis, "axis")
};

class IPaddingLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(Dims, PrePaddingNd, "pre_padding")
    THIMBLE_PROPERTY(Dims, PostPaddingNd, "post_padding")
    THIMBLE_PROPERTY(DimsHW, PrePadding, "pre_padding")
    THIMBLE_PROPERTY(DimsHW, PostPadding, "post_padding")
};

class IPoolingLayer : public thimble_tensorrt::WindowLayer {
  public:
    THIMBLE_PROPERTY(PoolingType, PoolingType, "operation")
    THIMBLE_PROPERTY(Dims, WindowSizeNd, "window")
    THIMBLE_PROPERTY(DimsHW, WindowSize, "window")
    THIMBLE_PROPERTY(float, BlendFactor, "blend")
    THIMBLE_PROPERTY(bool, AverageCountExcludesPadding, "excludes_padding")
};

class IReduceLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(ReduceOperation, Operation, "operation")
    THIMBLE_PROPERTY(uint32_t, ReduceAxes, "axes")
    THIMBLE_PROPERTY(bool, KeepDimensions, "keeps_dims")
};

class IResizeLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(Dims, OutputDimensions, "shape")
    THIMBLE_PROPERTY(InterpolationMode, ResizeMode, "interpolation")
    THIMBLE_PROPERTY(InterpolationMode, InterpolationMode, "interpolation")
    THIMBLE_PROPERTY(ResizeCoordinateTransformation, CoordinateTransformation, "transformation")
    THIMBLE_PROPERTY(ResizeSelector, SelectorForSinglePixel, "selector")
    THIMBLE_PROPERTY(ResizeRoundMode, NearestRounding, "rounding")
    THIMBLE_PROPERTY(float, CubicCoeff, "cubic_coefficient")
    THIMBLE_PROPERTY(bool, ExcludeOutside, "excludes_outside")

    void setScales(const float *scales, int32_t count) noexcept {
        set("scales", {scales, count});
    }
    // Their number, or -1 if they do not fit.
    int32_t getScales(int32_t room, float *scales) const noexcept {
        const thimble_tensorrt::Answer own = get("scales");
        for (int32_t i = 0; scales && i < own.count() && i < room; i++) {
            scales[i] = static_cast<float>(own.real(i));
        }
        return scales && room < own.count() ? -1 : own.count();
    }
    void setAlignCorners(bool aligns) noexcept {
        setCoordinateTransformation(aligns ? ResizeCoordinateTransformation::kALIGN_CORNERS
                                           : ResizeCoordinateTransformation::kASYMMETRIC);
    }
    bool getAlignCorners() const noexcept {
        return getCoordinateTransformation() == ResizeCoordinateTransformation::kALIGN_CORNERS;
    }
};

class IReverseSequenceLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(int32_t, BatchAxis, "batch_axis")
    THIMBLE_PROPERTY(int32_t, SequenceAxis, "sequence_axis")
};

class IRNNv2Layer : public ILayer {
  public:
    THIMBLE_PROPERTY(int32_t, LayerCount, "layer_count")
    THIMBLE_PROPERTY(int32_t, HiddenSize, "hidden_size")
    THIMBLE_PROPERTY(int32_t, MaxSeqLength, "max_length")
    THIMBLE_PROPERTY(RNNOperation, Operation, "operation")
    THIMBLE_PROPERTY(RNNDirection, Direction, "direction")
    THIMBLE_PROPERTY(RNNInputMode, InputMode, "input_mode")

    void setHiddenState(ITensor &state) noexcept {
        setInput(1, state);
    }
    void setCellState(ITensor &state) noexcept {
        setInput(2, state);
    }
    void setSequenceLengths(ITensor &lengths) noexcept {
        setInput(3, lengths);
    }
    ITensor *getHiddenState() const noexcept {
        return getInput(1);
    }
    ITensor *getCellState() const noexcept {
        return getInput(2);
    }
    ITensor *getSequenceLengths() const noexcept {
        return getInput(3);
    }
    int32_t getDataLength() const noexcept {
        const Dims dims = getInput(0)->getDimensions();
        return dims.nbDims > 0 ? static_cast<int32_t>(dims.d[dims.nbDims - 1]) : -1;
    }
    void setWeightsForGate(int32_t layer, RNNGateType gate, bool isW, Weights weights) noexcept {
        set("gate_weights", weights, THIMBLE_TRT_GATE_INDEX(layer, static_cast<int>(gate), isW));
    }
    void setBiasForGate(int32_t layer, RNNGateType gate, bool isW, Weights bias) noexcept {
        set("gate_bias", bias, THIMBLE_TRT_GATE_INDEX(layer, static_cast<int>(gate), isW));
    }
};

class IScaleLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(ScaleMode, Mode, "mode")
    THIMBLE_PROPERTY(int32_t, ChannelAxis, "axis")
    THIMBLE_PROPERTY(Weights, Shift, "shift")
    THIMBLE_PROPERTY(Weights, Scale, "scale")
    THIMBLE_PROPERTY(Weights, Power, "power")
};

class IScatterLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(ScatterMode, Mode, "mode")
    THIMBLE_PROPERTY(int32_t, Axis, "axis")
};

class IShuffleLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(Permutation, FirstTranspose, "first_transpose")
    THIMBLE_PROPERTY(Dims, ReshapeDimensions, "shape")
    THIMBLE_PROPERTY(Permutation, SecondTranspose, "second_transpose")
    THIMBLE_PROPERTY(bool, ZeroIsPlaceholder, "zero_is_placeholder")
};

class ISliceLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(Dims, Start, "start")
    THIMBLE_PROPERTY(Dims, Size, "size")
    THIMBLE_PROPERTY(Dims, Stride, "stride")
    THIMBLE_PROPERTY(Dims, Axes, "axes")
    THIMBLE_PROPERTY(SampleMode, Mode, "mode")
};

class ISoftMaxLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(uint32_t, Axes, "axes")
};

class ITopKLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(TopKOperation, Operation, "operation")
    THIMBLE_PROPERTY(int32_t, K, "k")
    THIMBLE_PROPERTY(uint32_t, ReduceAxes, "axes")
};

class IUnaryLayer : public ILayer {
  public:
    THIMBLE_PROPERTY(UnaryOperation, Operation, "operation")
};

} // namespace nvinfer1

#endif
