"""The classes of layer: TensorRT's name for each of a type's properties."""

from __future__ import annotations

from typing import Any

from . import _layer_enums as enums
from ._enums import DataType
from ._layer_enums import LayerType
from ._parts import Array, Field, Flag, Link, Real, Reals, Sizes, Text
from ._tensor import ILayer


class _WindowLayer(ILayer):
    stride_nd = stride = Sizes("stride")
    padding_nd = padding = Sizes("padding")
    pre_padding = Sizes("pre_padding")
    post_padding = Sizes("post_padding")
    padding_mode = Field("padding_mode", enums.PaddingMode)


class _KernelLayer(_WindowLayer):
    num_output_maps = Field("channels")
    num_groups = Field("groups")
    kernel_size_nd = kernel_size = Sizes("window")
    dilation_nd = dilation = Sizes("dilation")
    kernel = Array("kernel")
    bias = Array("bias")


class _QuantizationLayer(ILayer):
    axis = Field("axis")
    to_type = Field("to_type", DataType)


class IConvolutionLayer(_KernelLayer, type=LayerType.CONVOLUTION): ...


class IDeconvolutionLayer(_KernelLayer, type=LayerType.DECONVOLUTION): ...


class IQuantizeLayer(_QuantizationLayer, type=LayerType.QUANTIZE): ...


class IDequantizeLayer(_QuantizationLayer, type=LayerType.DEQUANTIZE): ...


class IIdentityLayer(ILayer, type=LayerType.IDENTITY): ...


class INonZeroLayer(ILayer, type=LayerType.NON_ZERO): ...


class IParametricReLULayer(ILayer, type=LayerType.PARAMETRIC_RELU): ...


class IRaggedSoftMaxLayer(ILayer, type=LayerType.RAGGED_SOFTMAX): ...


class ISelectLayer(ILayer, type=LayerType.SELECT): ...


class IShapeLayer(ILayer, type=LayerType.SHAPE): ...


class ISqueezeLayer(ILayer, type=LayerType.SQUEEZE): ...


class IUnsqueezeLayer(ILayer, type=LayerType.UNSQUEEZE): ...


class IActivationLayer(ILayer, type=LayerType.ACTIVATION):
    type = Field("operation", enums.ActivationType)
    alpha = Real("alpha")
    beta = Real("beta")


class IAssertionLayer(ILayer, type=LayerType.ASSERTION):
    message = Text("message")


class ICastLayer(ILayer, type=LayerType.CAST):
    to_type = Field("to_type", DataType)


class IConcatenationLayer(ILayer, type=LayerType.CONCATENATION):
    axis = Field("axis")


class IConstantLayer(ILayer, type=LayerType.CONSTANT):
    shape = Sizes("shape")
    weights = Array("weights")


class ICumulativeLayer(ILayer, type=LayerType.CUMULATIVE):
    op = Field("operation", enums.CumulativeOperation)
    exclusive = Flag("is_exclusive")
    reverse = Flag("is_reversed")


class IEinsumLayer(ILayer, type=LayerType.EINSUM):
    equation = Text("equation")


class IElementWiseLayer(ILayer, type=LayerType.ELEMENTWISE):
    op = Field("operation", enums.ElementWiseOperation)


class IFillLayer(ILayer, type=LayerType.FILL):
    shape = Sizes("shape")
    operation = Field("operation", enums.FillOperation)
    alpha = Real("alpha")
    beta = Real("beta")
    to_type = Field("to_type", DataType)


class IFullyConnectedLayer(ILayer, type=LayerType.FULLY_CONNECTED):
    num_output_channels = Field("channels")
    kernel = Array("kernel")
    bias = Array("bias")


class IGatherLayer(ILayer, type=LayerType.GATHER):
    axis = Field("axis")
    num_elementwise_dims = Field("shared_axes")
    mode = Field("mode", enums.GatherMode)


class IGridSampleLayer(ILayer, type=LayerType.GRID_SAMPLE):
    interpolation_mode = Field("interpolation", enums.InterpolationMode)
    align_corners = Flag("aligns_corners")
    sample_mode = Field("mode", enums.SampleMode)


class ILRNLayer(ILayer, type=LayerType.LRN):
    window_size = Field("size")
    alpha = Real("alpha")
    beta = Real("beta")
    k = Real("k")


class IMatrixMultiplyLayer(ILayer, type=LayerType.MATRIX_MULTIPLY):
    op0 = Field("first_operation", enums.MatrixOperation)
    op1 = Field("second_operation", enums.MatrixOperation)


class INMSLayer(ILayer, type=LayerType.NMS):
    bounding_box_format = Field("box_format", enums.BoundingBoxFormat)
    topk_box_limit = Field("box_limit")


class INormalizationLayer(ILayer, type=LayerType.NORMALIZATION):
    epsilon = Real("epsilon")
    axes = Field("axes")
    num_groups = Field("groups")
    compute_precision = Field("compute_precision", DataType)


class IOneHotLayer(ILayer, type=LayerType.ONE_HOT):
    axis = Field("axis")


class IPaddingLayer(ILayer, type=LayerType.PADDING):
    pre_padding_nd = pre_padding = Sizes("pre_padding")
    post_padding_nd = post_padding = Sizes("post_padding")


class IPoolingLayer(_WindowLayer, type=LayerType.POOLING):
    type = Field("operation", enums.PoolingType)
    window_size_nd = window_size = Sizes("window")
    blend_factor = Real("blend")
    average_count_excludes_padding = Flag("excludes_padding")


class IReduceLayer(ILayer, type=LayerType.REDUCE):
    op = Field("operation", enums.ReduceOperation)
    axes = Field("axes")
    keep_dims = Flag("keeps_dims")


class IResizeLayer(ILayer, type=LayerType.RESIZE):
    shape = Sizes("shape")
    scales = Reals("scales", list)
    resize_mode = interpolation_mode = Field("interpolation", enums.InterpolationMode)
    coordinate_transformation = Field("transformation", enums.ResizeCoordinateTransformation)
    selector_for_single_pixel = Field("selector", enums.ResizeSelector)
    nearest_rounding = Field("rounding", enums.ResizeRoundMode)
    cubic_coeff = Real("cubic_coefficient")
    exclude_outside = Flag("excludes_outside")

    @property
    def align_corners(self) -> bool:
        return self.coordinate_transformation is enums.ResizeCoordinateTransformation.ALIGN_CORNERS

    @align_corners.setter
    def align_corners(self, aligns: bool) -> None:
        name = "ALIGN_CORNERS" if aligns else "ASYMMETRIC"
        self.coordinate_transformation = enums.ResizeCoordinateTransformation[name]


class IReverseSequenceLayer(ILayer, type=LayerType.REVERSE_SEQUENCE):
    batch_axis = Field("batch_axis")
    sequence_axis = Field("sequence_axis")


class IRNNv2Layer(ILayer, type=LayerType.RNN_V2):
    num_layers = Field("layer_count")
    hidden_size = Field("hidden_size")
    max_seq_length = Field("max_length")
    op = Field("operation", enums.RNNOperation)
    direction = Field("direction", enums.RNNDirection)
    input_mode = Field("input_mode", enums.RNNInputMode)
    hidden_state = Link("input", index=1)
    cell_state = Link("input", index=2)
    seq_lengths = Link("input", index=3)

    def set_weights_for_gate(self, layer_index: int, gate: Any, is_w: bool, weights: Any) -> None:
        _gate("gate_weights", layer_index, gate, is_w).store(self, weights)

    def set_bias_for_gate(self, layer_index: int, gate: Any, is_w: bool, bias: Any) -> None:
        _gate("gate_bias", layer_index, gate, is_w).store(self, bias)


def _gate(key: str, layer: int, gate: Any, is_for_input: bool) -> Array:
    return Array(key, index=16 * layer + 2 * int(gate) + is_for_input)  # THIMBLE_TRT_GATE_INDEX


class IScaleLayer(ILayer, type=LayerType.SCALE):
    mode = Field("mode", enums.ScaleMode)
    channel_axis = Field("axis")
    shift = Array("shift")
    scale = Array("scale")
    power = Array("power")


class IScatterLayer(ILayer, type=LayerType.SCATTER):
    mode = Field("mode", enums.ScatterMode)
    axis = Field("axis")


class IShuffleLayer(ILayer, type=LayerType.SHUFFLE):
    first_transpose = Sizes("first_transpose")
    reshape_dims = Sizes("shape")
    second_transpose = Sizes("second_transpose")
    zero_is_placeholder = Flag("zero_is_placeholder")


class ISliceLayer(ILayer, type=LayerType.SLICE):
    start = Sizes("start")
    shape = Sizes("size")
    stride = Sizes("stride")
    axes = Sizes("axes")
    mode = Field("mode", enums.SampleMode)


class ISoftMaxLayer(ILayer, type=LayerType.SOFTMAX):
    axes = Field("axes")


class ITopKLayer(ILayer, type=LayerType.TOPK):
    op = Field("operation", enums.TopKOperation)
    k = Field("k")
    axes = Field("axes")


class IUnaryLayer(ILayer, type=LayerType.UNARY):
    op = Field("operation", enums.UnaryOperation)


class IPluginV2Layer(ILayer, type=LayerType.PLUGIN_V2):
    plugin: Any = None


class IPluginV3Layer(ILayer, type=LayerType.PLUGIN_V3):
    plugin: Any = None


__all__ = [
    "IActivationLayer",
    "IAssertionLayer",
    "ICastLayer",
    "IConcatenationLayer",
    "IConstantLayer",
    "IConvolutionLayer",
    "ICumulativeLayer",
    "IDeconvolutionLayer",
    "IDequantizeLayer",
    "IEinsumLayer",
    "IElementWiseLayer",
    "IFillLayer",
    "IFullyConnectedLayer",
    "IGatherLayer",
    "IGridSampleLayer",
    "IIdentityLayer",
    "ILRNLayer",
    "IMatrixMultiplyLayer",
    "INMSLayer",
    "INonZeroLayer",
    "INormalizationLayer",
    "IOneHotLayer",
    "IPaddingLayer",
    "IParametricReLULayer",
    "IPluginV2Layer",
    "IPluginV3Layer",
    "IPoolingLayer",
    "IQuantizeLayer",
    "IRNNv2Layer",
    "IRaggedSoftMaxLayer",
    "IReduceLayer",
    "IResizeLayer",
    "IReverseSequenceLayer",
    "IScaleLayer",
    "IScatterLayer",
    "ISelectLayer",
    "IShapeLayer",
    "IShuffleLayer",
    "ISliceLayer",
    "ISoftMaxLayer",
    "ISqueezeLayer",
    "ITopKLayer",
    "IUnaryLayer",
    "IUnsqueezeLayer",
]
