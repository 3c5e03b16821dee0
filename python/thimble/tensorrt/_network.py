"""A network, and the calls that add its layers. Each gives the layer, or None after an error."""

from __future__ import annotations

import ctypes
from typing import Any, Iterator, Sequence

from .._library import call, from_text, make_logger
from . import _core
from . import _layers as layers
from ._control_flow import IIfConditional, ILoop
from ._enums import DataType, NetworkDefinitionCreationFlag, to_mask
from ._logging import ILogger, log_to
from ._parts import Flag, Part, Parts, Text, Weights
from ._plugins import IPluginV2
from ._tensor import ILayer, ITensor

_EXPLICIT_BATCH, _EITHER_BATCH = 0, 2  # thimble_trt_batch


class _Input(ILayer, type=200): ...  # THIMBLE_TRT_INPUT


class INetworkDefinition(Part):
    has_implicit_batch_dimension = Flag("has_implicit_batch")
    has_explicit_precision = False
    _has_dynamic_ranges = Flag("has_dynamic_ranges")
    _failed_node = Text("failed_node")

    def __init__(self, builder: Any, flags: int) -> None:
        self._builder = builder
        self._flags = flags
        is_explicit = self.get_flag(NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
        options = _core.TrtNetworkOptions(
            make_logger(log_to(builder.logger)), _EXPLICIT_BATCH if is_explicit else _EITHER_BATCH
        )
        super().__init__(Parts(_core.create_network(options), builder.logger), 0)

    @property
    def builder(self) -> Any:
        return self._builder

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self._flags & to_mask([flag]))

    @property
    def num_layers(self) -> int:
        return self._count("layers")

    @property
    def num_inputs(self) -> int:
        return self._count("inputs")

    @property
    def num_outputs(self) -> int:
        return self._count("outputs")

    def get_layer(self, index: int) -> ILayer | None:
        """As in TensorRT, it is a plain ILayer until its `__class__` is set."""
        layer = self._listed("layers", index)
        return None if layer is None else ILayer(self._parts, layer._number)

    def get_input(self, index: int) -> ITensor | None:
        return self._listed("inputs", index)

    def get_output(self, index: int) -> ITensor | None:
        return self._listed("outputs", index)

    def __len__(self) -> int:
        return self.num_layers

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> ILayer | None:
        return self.get_layer(range(self.num_layers)[index])

    def __iter__(self) -> Iterator[ILayer | None]:
        return map(self.__getitem__, range(self.num_layers))

    def add_input(self, name: str, dtype: DataType, shape: Sequence[int]) -> ITensor | None:
        tensor = self._add(_Input).get_output(0)
        return tensor if tensor._store(name=name, dtype=dtype, shape=shape) else None

    def mark_output(self, tensor: ITensor) -> bool:
        return self._mark(tensor, True)

    def unmark_output(self, tensor: ITensor) -> bool:
        return self._mark(tensor, False)

    mark_output_for_shapes = mark_output
    unmark_output_for_shapes = unmark_output

    def _mark(self, tensor: ITensor, is_output: bool) -> bool:
        if self._number_of(tensor) < 0:
            self._parts.logger.log(ILogger.ERROR, "the tensor belongs to another network")
            return False
        return tensor._store(is_network_output=is_output)

    def remove_tensor(self, tensor: ITensor) -> None:
        """What no output needs is left out anyway."""

    def mark_debug(self, tensor: ITensor) -> bool:
        advice = "Thimble has no debug tensors. Mark the tensor as an output"
        self._parts.logger.log(ILogger.ERROR, advice)
        return False

    def is_debug_tensor(self, tensor: ITensor) -> bool:
        return False

    def mark_weights_refittable(self, name: str) -> bool:
        """A refit builds the engine again, so it can change all weights."""
        return True

    def set_weights_name(self, weights: Any, name: str) -> bool:
        address = Weights(weights)._for_library().data
        function = _core.builder().thimble_trt_network_name_weights
        return self._parts.call(function, address, from_text(name))

    # ---- Over windows ----

    def add_convolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sequence[int],
        kernel: Any,
        bias: Any = None,
    ) -> Any:
        return self._add(
            layers.IConvolutionLayer,
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_deconvolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sequence[int],
        kernel: Any,
        bias: Any = None,
    ) -> Any:
        return self._add(
            layers.IDeconvolutionLayer,
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_pooling_nd(self, input: ITensor, type: Any, window_size: Sequence[int]) -> Any:
        return self._add(layers.IPoolingLayer, [input], type=type, window_size_nd=window_size)

    def add_padding_nd(
        self, input: ITensor, pre_padding: Sequence[int], post_padding: Sequence[int]
    ) -> Any:
        return self._add(
            layers.IPaddingLayer, [input], pre_padding=pre_padding, post_padding=post_padding
        )

    def add_lrn(self, input: ITensor, window: int, alpha: float, beta: float, k: float) -> Any:
        return self._add(layers.ILRNLayer, [input], window_size=window, alpha=alpha, beta=beta, k=k)

    def add_resize(self, input: ITensor) -> Any:
        return self._add(layers.IResizeLayer, [input])

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> Any:
        return self._add(layers.IGridSampleLayer, [input, grid])

    add_convolution = add_convolution_nd
    add_deconvolution = add_deconvolution_nd
    add_pooling = add_pooling_nd
    add_padding = add_padding_nd

    # ---- Arithmetic ----

    def add_activation(self, input: ITensor, type: Any) -> Any:
        return self._add(layers.IActivationLayer, [input], type=type)

    def add_unary(self, input: ITensor, op: Any) -> Any:
        return self._add(layers.IUnaryLayer, [input], op=op)

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: Any) -> Any:
        return self._add(layers.IElementWiseLayer, [input1, input2], op=op)

    def add_select(self, condition: ITensor, then_input: ITensor, else_input: ITensor) -> Any:
        return self._add(layers.ISelectLayer, [condition, then_input, else_input])

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> Any:
        return self._add(layers.IParametricReLULayer, [input, slopes])

    def add_scale(
        self, input: ITensor, mode: Any, shift: Any = None, scale: Any = None, power: Any = None
    ) -> Any:
        return self._add(
            layers.IScaleLayer, [input], mode=mode, shift=shift, scale=scale, power=power
        )

    def add_scale_nd(
        self,
        input: ITensor,
        mode: Any,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int = 0,
    ) -> Any:
        return self._add(
            layers.IScaleLayer,
            [input],
            mode=mode,
            shift=shift,
            scale=scale,
            power=power,
            channel_axis=channel_axis,
        )

    def add_identity(self, input: ITensor) -> Any:
        return self._add(layers.IIdentityLayer, [input])

    def add_cast(self, input: ITensor, to_type: DataType) -> Any:
        return self._add(layers.ICastLayer, [input], to_type=to_type)

    def add_quantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.INT8
    ) -> Any:
        return self._add(layers.IQuantizeLayer, [input, scale], to_type=output_type)

    def add_dequantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.FLOAT
    ) -> Any:
        return self._add(layers.IDequantizeLayer, [input, scale], to_type=output_type)

    def add_matrix_multiply(self, input0: ITensor, op0: Any, input1: ITensor, op1: Any) -> Any:
        return self._add(layers.IMatrixMultiplyLayer, [input0, input1], op0=op0, op1=op1)

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> Any:
        return self._add(
            layers.IFullyConnectedLayer,
            [input],
            num_output_channels=num_outputs,
            kernel=kernel,
            bias=bias,
        )

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> Any:
        return self._add(layers.IEinsumLayer, inputs, equation=equation)

    def add_rnn_v2(
        self, input: ITensor, layer_count: int, hidden_size: int, max_seq_length: int, op: Any
    ) -> Any:
        return self._add(
            layers.IRNNv2Layer,
            [input],
            num_layers=layer_count,
            hidden_size=hidden_size,
            max_seq_length=max_seq_length,
            op=op,
        )

    # ---- Along axes ----

    def add_reduce(self, input: ITensor, op: Any, axes: int, keep_dims: bool) -> Any:
        return self._add(layers.IReduceLayer, [input], op=op, axes=axes, keep_dims=keep_dims)

    def add_cumulative(
        self, input: ITensor, axis: ITensor, op: Any, exclusive: bool, reverse: bool
    ) -> Any:
        return self._add(
            layers.ICumulativeLayer, [input, axis], op=op, exclusive=exclusive, reverse=reverse
        )

    def add_softmax(self, input: ITensor) -> Any:
        return self._add(layers.ISoftMaxLayer, [input])

    def add_ragged_softmax(self, input: ITensor, bounds: ITensor) -> Any:
        return self._add(layers.IRaggedSoftMaxLayer, [input, bounds])

    def add_normalization(
        self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int
    ) -> Any:
        return self._add(layers.INormalizationLayer, [input, scale, bias], axes=axesMask)

    def add_topk(self, input: ITensor, op: Any, k: int, axes: int) -> Any:
        return self._add(layers.ITopKLayer, [input], op=op, k=k, axes=axes)

    def add_non_zero(self, input: ITensor) -> Any:
        return self._add(layers.INonZeroLayer, [input])

    def add_nms(self, boxes: ITensor, scores: ITensor, max_output_boxes_per_class: ITensor) -> Any:
        return self._add(layers.INMSLayer, [boxes, scores, max_output_boxes_per_class])

    # ---- Moving elements ----

    def add_shuffle(self, input: ITensor) -> Any:
        return self._add(layers.IShuffleLayer, [input])

    def add_squeeze(self, input: ITensor, axes: ITensor) -> Any:
        return self._add(layers.ISqueezeLayer, [input, axes])

    def add_unsqueeze(self, input: ITensor, axes: ITensor) -> Any:
        return self._add(layers.IUnsqueezeLayer, [input, axes])

    def add_slice(
        self, input: ITensor, start: Sequence[int], shape: Sequence[int], stride: Sequence[int]
    ) -> Any:
        return self._add(layers.ISliceLayer, [input], start=start, shape=shape, stride=stride)

    def add_concatenation(self, inputs: Sequence[ITensor]) -> Any:
        return self._add(layers.IConcatenationLayer, inputs)

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> Any:
        return self._add(layers.IGatherLayer, [input, indices], axis=axis)

    def add_gather_v2(self, input: ITensor, indices: ITensor, mode: Any) -> Any:
        return self._add(layers.IGatherLayer, [input, indices], mode=mode)

    def add_scatter(self, data: ITensor, indices: ITensor, updates: ITensor, mode: Any) -> Any:
        return self._add(layers.IScatterLayer, [data, indices, updates], mode=mode)

    def add_one_hot(self, indices: ITensor, values: ITensor, depth: ITensor, axis: int) -> Any:
        return self._add(layers.IOneHotLayer, [indices, values, depth], axis=axis)

    def add_reverse_sequence(self, input: ITensor, sequence_lens: ITensor) -> Any:
        return self._add(layers.IReverseSequenceLayer, [input, sequence_lens])

    # ---- Sources and control flow ----

    def add_constant(self, shape: Sequence[int], weights: Any) -> Any:
        return self._add(layers.IConstantLayer, shape=shape, weights=weights)

    def add_shape(self, input: ITensor) -> Any:
        return self._add(layers.IShapeLayer, [input])

    def add_fill(self, shape: Sequence[int], op: Any, output_type: DataType | None = None) -> Any:
        return self._add(layers.IFillLayer, shape=shape, operation=op, to_type=output_type)

    def add_assertion(self, condition: ITensor, message: str) -> Any:
        return self._add(layers.IAssertionLayer, [condition], message=message)

    def add_loop(self) -> ILoop:
        return self._add(ILoop)

    def add_if_conditional(self) -> IIfConditional:
        return self._add(IIfConditional)

    # ---- Plugins ----

    def add_plugin_v2(self, inputs: Sequence[ITensor], plugin: IPluginV2) -> Any:
        return self._add_plugin(layers.IPluginV2Layer, inputs, (), plugin)

    def add_plugin_v3(
        self, inputs: Sequence[ITensor], shape_inputs: Sequence[ITensor], plugin: IPluginV2
    ) -> Any:
        return self._add_plugin(layers.IPluginV3Layer, inputs, shape_inputs, plugin)

    def _add_plugin(
        self,
        kind: type[Part],
        inputs: Sequence[ITensor],
        shapes: Sequence[ITensor],
        plugin: IPluginV2,
    ) -> Any:
        numbers = (ctypes.c_int * (len(inputs) + len(shapes)))(
            *map(self._number_of, [*inputs, *shapes])
        )
        copy, number = ctypes.c_void_p(), ctypes.c_int()
        call(_core.runtime().thimble_trt_plugin_clone, plugin._handle, copy)
        self._parts.held.append(plugin)
        add = _core.builder().thimble_trt_network_add_plugin
        self._parts.call(add, kind._type, copy, numbers, len(numbers), len(shapes), number)
        layer = self._parts.find(number.value)
        if layer is not None:
            layer.plugin = plugin
        return layer
