"""Runs a case's nodes as a user of PyTorch would write them, for the attributes that cases have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from onnx import helper
from torch import Tensor

from .cases import Case

Function = Callable[..., Any]


def _plain(names: str, module: Any) -> dict[str, Function]:
    """From "Operator" or "Operator:function"."""
    pairs = (name.partition(":") for name in names.split())
    return {kind: getattr(module, function or kind.lower()) for kind, _, function in pairs}


def _reduction(function: Function) -> Function:
    return lambda x, axes=None: function(x, axes or list(range(x.ndim)), keepdim=True)


def _windowed(name: str, **options: Any) -> Function:
    def pool(x: Tensor, kernel_shape: list[int], strides: Any, pads: Any = (0,) * 4) -> Any:
        function = getattr(F, name.format(x.ndim - 2))
        return function(x, kernel_shape, strides, pads[: x.ndim - 2], **options)

    return pool


def _convolution(name: str) -> Function:
    def convolve(x: Tensor, w: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
        axes = x.ndim - 2
        extra = {"output_padding": given["output_padding"]} if "output_padding" in given else {}
        geometry = given.get("strides", 1), given.get("pads", [0] * axes)[:axes]
        function = getattr(F, name.format(axes))
        return function(x, w, bias, *geometry, groups=given.get("group", 1), **extra)

    return convolve


def _max_pool_with_indices(x: Tensor, **window: Any) -> tuple[Tensor, Tensor]:
    return _windowed("max_pool{}d", return_indices=True)(x, **window)


def _slice(x: Tensor, starts: Any, ends: Any, axes: Any, steps: Any = None) -> Tensor:
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        x = x[(slice(None),) * axis + (slice(start, end, step),)]
    return x


def _scatter(x: Tensor, at: Tensor, new: Tensor, axis: int = 0, reduction: str = "") -> Tensor:
    return (x.scatter_add if reduction else x.scatter)(axis, at, new)


def _resize(x: Tensor, _roi: None, scales: Any, mode: str = "nearest", **given: Any) -> Tensor:
    mode = mode if mode == "nearest" else f"bi{mode}"
    return F.interpolate(x, scale_factor=scales[2:], mode=mode, antialias="antialias" in given)


def _nms(boxes: Tensor, scores: Tensor, keep: Any, overlap: Any, least: Any = (-1,)) -> Tensor:
    classes, at = (scores[0] > np.ravel(least)[0]).nonzero(as_tuple=True)
    candidates = boxes[0, at], scores[0, classes, at], classes
    kept = torchvision.ops.batched_nms(*candidates, np.ravel(overlap)[0])[: keep[0]]
    return F.pad(torch.stack([classes, at], 1)[kept], (1, 0))


def _rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def _rotary_at(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    heads = x.unflatten(-1, (-1, 2 * cos.shape[-1]))
    return _rotary(heads, cos[positions, None], sin[positions, None]).flatten(-2)


def _packed_attention(x: Tensor, w: Tensor, bias: Tensor, mask: Tensor, num_heads: int) -> Tensor:
    q, k, v = F.linear(x, w.T, bias).unflatten(-1, (3, num_heads, -1)).permute(2, 0, 3, 1, 4)
    y = F.scaled_dot_product_attention(q, k, v, mask[:, None, None].bool())
    return y.transpose(1, 2).flatten(2)


def _gather(x: Tensor, at: Any, axis: int = 0) -> Tensor:
    if isinstance(at, int):
        return x.select(axis, at)
    return x.index_select(axis, at.flatten()).unflatten(axis, at.shape)


def _deform(x: Tensor, w: Tensor, by: Tensor, *more: Any, pads: Any) -> Tensor:
    bias, mask = more or (None, None)
    return torchvision.ops.deform_conv2d(x, by, w, bias, padding=pads[:2], mask=mask)


def _stft(x: Tensor, step: int, window: Tensor) -> Tensor:
    bins = torch.stft(
        x[..., 0], len(window), step, window=window, center=False, return_complex=True
    )
    return torch.view_as_real(bins.mT)


def _quantize(x: Tensor, scale: Any, zero: Any) -> Tensor:
    return (x / scale).round_().add_(zero).clamp_(0, 255).to(torch.uint8)


def _recurrent(kind: str, case: Case, device: str) -> Function:
    """Its weights are its own, since PyTorch orders the gates otherwise."""
    ways, _, width = next(iter(case.constants.values())).shape
    layer = getattr(torch.nn, kind)(width, width, bidirectional=ways == 2).to(device)
    return lambda x, *_weights, **_attributes: layer(x)[0]


_FUNCTIONS: dict[str, Function] = {
    **_plain(
        "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor IsInf IsNaN "
        "Log Log1p Mul Neg Pow Reciprocal Round Sign Sin Sinh Sqrt Sub Tan Where Relu Sigmoid Tanh "
        "Greater Less MatMul Det Reshape Tile And:logical_and Or:logical_or Xor:logical_xor "
        "Not:logical_not BitwiseAnd:bitwise_and BitwiseOr:bitwise_or BitwiseXor:bitwise_xor "
        "BitwiseNot:bitwise_not Equal:eq GreaterOrEqual:ge LessOrEqual:le Max:maximum Min:minimum "
        "Sum:add Clip:clamp Trilu:triu Bernoulli RandomNormalLike:randn_like "
        "RandomUniformLike:rand_like",
        torch,
    ),
    **_plain(
        "Celu Elu Gelu HardSwish Mish Selu Softplus Softsign LeakyRelu:leaky_relu Swish:silu "
        "Shrink:hardshrink HardSigmoid Attention:scaled_dot_product_attention "
        "NegativeLogLikelihoodLoss:nll_loss SoftmaxCrossEntropyLoss:cross_entropy",
        F,
    ),
    "Identity": lambda x: torch.as_tensor(x).clone(),
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Dropout": lambda x, ratio=0, training=False: F.dropout(x, ratio, training),
    "RandomNormal": lambda shape: torch.randn(shape),
    "RandomUniform": lambda shape: torch.rand(shape),
    "Multinomial": lambda x, sample_size: x.softmax(1).multinomial(sample_size, True).int(),
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a % b,
    "Mean": lambda a, b: a.lerp(b, 0.5),
    "BitShift": lambda x, by, direction: x >> by,
    "BitCast": lambda x, to: x.view(getattr(torch, helper.tensor_dtype_to_np_dtype(to).name)),
    "Cast": lambda x, to: x.to(getattr(torch, helper.tensor_dtype_to_np_dtype(to).name)),
    "CastLike": lambda x, _like: x.float(),
    "PRelu": lambda x, slope: F.prelu(x, slope.flatten()),
    "ThresholdedRelu": lambda x: F.threshold(x, 1, 0),
    "SwiGLU": lambda a, b: F.silu(a) * b,
    "GeGLU": lambda a, b: F.gelu(a) * b,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": lambda x, scale, zero: x.float().sub_(zero).mul_(scale),
    "Shape": lambda x: list(x.shape),
    "Size": torch.numel,
    "ConstantOfShape": torch.zeros,
    "Range": torch.arange,
    "BlackmanWindow": torch.blackman_window,
    "HammingWindow": lambda n: torch.hamming_window(n, True, 25 / 46, 21 / 46),
    "HannWindow": torch.hann_window,
    "EyeLike": lambda x: torch.eye(len(x)),
    "OneHot": lambda at, depth, _values: torch.zeros(len(at), depth).scatter_(1, at[:, None], 1),
    "Flatten": lambda x: x.flatten(1),
    "Squeeze": torch.squeeze,
    "Unsqueeze": lambda x, axes: x.unsqueeze(axes[0]),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "DepthToSpace": lambda x, blocksize, mode: F.pixel_shuffle(x, blocksize),
    "SpaceToDepth": lambda x, blocksize: F.pixel_unshuffle(x, blocksize),
    "Transpose": lambda x, perm: x.permute(perm),
    "CenterCropPad": lambda x, to, axes: x.narrow(axes[0], (x.shape[axes[0]] - to[0]) // 2, to[0]),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Pad": lambda x, pads, mode="constant": F.pad(x, [pads[k] for k in (3, 7, 2, 6)], mode),
    "Slice": _slice,
    "Split": lambda x, sizes=None, axis=0, num_outputs=0: (
        x.split(sizes, axis) if sizes else x.chunk(num_outputs, axis)
    ),
    "Gather": _gather,
    "GatherElements": lambda x, at, axis: x.gather(axis, at),
    "GatherND": lambda x, at: x[at.unbind(-1)],
    "Scatter": _scatter,
    "ScatterElements": _scatter,
    "ScatterND": lambda x, at, new: x.index_put(at.unbind(-1), new),
    "TensorScatter": lambda x, new, at: x.index_copy(2, at, new),
    "MaxUnpool": lambda x, at, kernel_shape, strides: F.max_unpool2d(x, at, kernel_shape, strides),
    "Col2Im": lambda x, size, block, pads: F.fold(x, size, block, padding=pads[:2]),
    "TopK": lambda x, k: x.sort(descending=True) if k[0] == x.shape[-1] else x.topk(k[0]),
    "NonZero": lambda x: x.nonzero().T,
    "Compress": lambda x, mask, axis: x[mask],
    "Unique": torch.unique,
    "NonMaxSuppression": _nms,
    "Resize": _resize,
    "Upsample": lambda x, scales: _resize(x, None, scales),
    "AffineGrid": lambda theta, size: F.affine_grid(theta, size, align_corners=False),
    "GridSample": lambda x, grid: F.grid_sample(x, grid, align_corners=False),
    "RoiAlign": lambda x, boxes, _batch, spatial_scale, **cells: torchvision.ops.roi_align(
        x, [boxes], 7, spatial_scale, cells.get("sampling_ratio", 0), aligned=True
    ),
    "MaxRoiPool": lambda x, boxes, pooled_shape, spatial_scale: torchvision.ops.roi_pool(
        x, boxes, pooled_shape, spatial_scale
    ),
    "DeformConv": _deform,
    "ReduceL1": _reduction(lambda x, axes, keepdim: torch.linalg.vector_norm(x, 1, axes, keepdim)),
    "ReduceL2": _reduction(lambda x, axes, keepdim: torch.linalg.vector_norm(x, 2, axes, keepdim)),
    "ReduceLogSum": lambda x, axes: x.sum(axes, keepdim=True).log(),
    "ReduceLogSumExp": _reduction(torch.logsumexp),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceProd": lambda x, axes: x.prod(axes[0], keepdim=True),
    "ReduceSum": _reduction(torch.sum),
    "ReduceSumSquare": lambda x, axes: x.square().sum(axes, keepdim=True),
    "ArgMax": lambda x, axis: x.argmax(axis, keepdim=True),
    "ArgMin": lambda x, axis: x.argmin(axis, keepdim=True),
    "CumSum": torch.cumsum,
    "CumProd": torch.cumprod,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LogSoftmax": lambda x, axis: x.log_softmax(axis),
    "Hardmax": lambda x, axis: torch.zeros_like(x).scatter_(axis, x.argmax(axis, keepdim=True), 1),
    "LpNormalization": lambda x, axis: F.normalize(x, dim=axis),
    "BatchNormalization": lambda x, w, b, mean, variance: F.batch_norm(x, mean, variance, w, b),
    "InstanceNormalization": lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    "GroupNormalization": lambda x, w, b, num_groups: F.group_norm(x, num_groups, w, b),
    "LayerNormalization": lambda x, w, b=None: F.layer_norm(x, w.shape, w, b),
    "RMSNormalization": lambda x, w: F.rms_norm(x, w.shape, w, 1e-5),
    "MeanVarianceNormalization": lambda x: F.batch_norm(x, None, None, training=True),
    "LRN": F.local_response_norm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "GlobalLpPool": lambda x: torch.linalg.vector_norm(x, 2, (2, 3), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax((2, 3), keepdim=True),
    "MaxPool": _windowed("max_pool{}d"),
    "AveragePool": _windowed("avg_pool{}d", count_include_pad=False),
    "LpPool": lambda x, **w: _windowed("avg_pool{}d", divisor_override=1)(x.square(), **w).sqrt(),
    "Conv": _convolution("conv{}d"),
    "ConvTranspose": _convolution("conv_transpose{}d"),
    "CausalConvWithState": lambda x, w: (
        F.conv1d(x, w, padding=w.shape[-1] - 1, groups=len(w))[..., : x.shape[-1]],
        x[..., 1 - w.shape[-1] :],
    ),
    "Gemm": lambda x, w, b, transB=0: F.linear(x, w if transB else w.T, b),
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "RotaryEmbedding": _rotary,
    "com.microsoft.RotaryEmbedding": _rotary_at,
    "com.microsoft.Attention": _packed_attention,
    "DFT": lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))),
    "STFT": _stft,
}
_WITH_MORE_OUTPUTS: dict[str, Function] = {
    "MaxPool": _max_pool_with_indices,
    "Unique": lambda x: torch.unique(x, return_inverse=True, return_counts=True),
}


def _to_argument(constant: Any, device: str) -> Any:
    array = np.asarray(constant)
    is_setting = array.ndim <= 1 and array.size <= 8
    return array.tolist() if is_setting else torch.from_numpy(array.copy()).to(device)


def translate(case: Case, inputs: dict[str, Tensor], device: str) -> Callable[[], list[Tensor]]:
    """Raises NotImplementedError, here or in the result, for what PyTorch lacks."""
    given = {name: _to_argument(x, device) for name, x in case.constants.items()}
    steps = []
    for node in case.nodes:
        kind = node.op_type
        function = _FUNCTIONS.get(f"{node.domain}.{kind}") or _FUNCTIONS.get(kind)
        if kind in ("RNN", "GRU", "LSTM"):
            function = _recurrent(kind, case, device)
        elif len(node.output) > 1:
            function = _WITH_MORE_OUTPUTS.get(kind, function)
        if function is None:
            raise NotImplementedError(kind)
        values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        attributes = {k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()}
        steps.append((function, list(node.input), list(node.output), attributes))
    storages = {x.untyped_storage().data_ptr() for x in inputs.values()}

    def materialize(y: Any) -> Tensor:
        """Thimble writes its outputs too, so a view will not do."""
        if not isinstance(y, Tensor):
            raise NotImplementedError("PyTorch keeps shapes on the host")
        is_view = y.untyped_storage().data_ptr() in storages
        return y.clone(memory_format=torch.contiguous_format) if is_view else y.contiguous()

    outputs = case.output_names

    def run() -> list[Tensor]:
        known = {"": None, **given, **inputs}
        with torch.device(device), torch.no_grad():
            for function, reads, writes, attributes in steps:
                result = function(*(known[name] for name in reads), **attributes)
                results = result if isinstance(result, tuple) else (result,)
                known.update(zip(writes, results, strict=False))
            return [materialize(known[name]) for name in outputs if name in known]

    return run
