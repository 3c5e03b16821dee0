"""The enumerations of layers. The C library takes their numbers as they are."""

from __future__ import annotations

from typing import Any

from ._enums import Enumeration


def _numbered(name: str, members: str) -> Any:
    """Members count from 0, or on from one that is written NAME=NUMBER."""
    numbers: dict[str, int] = {}
    number = -1
    for member in members.split():
        word, _, given = member.partition("=")
        numbers[word] = number = int(given) if given else number + 1
    kind: Any = Enumeration
    return kind(name, numbers, module=__name__)


LayerType = _numbered(
    "LayerType",
    "CONVOLUTION CAST ACTIVATION POOLING LRN SCALE SOFTMAX DECONVOLUTION CONCATENATION "
    "ELEMENTWISE PLUGIN UNARY PADDING SHUFFLE REDUCE TOPK GATHER MATRIX_MULTIPLY RAGGED_SOFTMAX "
    "CONSTANT IDENTITY PLUGIN_V2 SLICE SHAPE PARAMETRIC_RELU RESIZE TRIP_LIMIT RECURRENCE "
    "ITERATOR LOOP_OUTPUT SELECT FILL QUANTIZE DEQUANTIZE CONDITION CONDITIONAL_INPUT "
    "CONDITIONAL_OUTPUT SCATTER EINSUM ASSERTION ONE_HOT NON_ZERO GRID_SAMPLE NMS "
    "REVERSE_SEQUENCE NORMALIZATION PLUGIN_V3 SQUEEZE UNSQUEEZE CUMULATIVE FULLY_CONNECTED=100 "
    "RNN_V2",
)
ActivationType = _numbered(
    "ActivationType",
    "RELU SIGMOID TANH LEAKY_RELU ELU SELU SOFTSIGN SOFTPLUS CLIP HARD_SIGMOID SCALED_TANH "
    "THRESHOLDED_RELU GELU_ERF GELU_TANH",
)
PaddingMode = _numbered(
    "PaddingMode",
    "EXPLICIT_ROUND_DOWN EXPLICIT_ROUND_UP SAME_UPPER SAME_LOWER CAFFE_ROUND_DOWN CAFFE_ROUND_UP",
)
PoolingType = _numbered("PoolingType", "MAX AVERAGE MAX_AVERAGE_BLEND")
ScaleMode = _numbered("ScaleMode", "UNIFORM CHANNEL ELEMENTWISE")
ElementWiseOperation = _numbered(
    "ElementWiseOperation", "SUM PROD MAX MIN SUB DIV POW FLOOR_DIV AND OR XOR EQUAL GREATER LESS"
)
UnaryOperation = _numbered(
    "UnaryOperation",
    "EXP LOG SQRT RECIP ABS NEG SIN COS TAN SINH COSH ASIN ACOS ATAN ASINH ACOSH ATANH CEIL FLOOR "
    "ERF NOT SIGN ROUND ISINF ISNAN",
)
ReduceOperation = _numbered("ReduceOperation", "SUM PROD MAX MIN AVG")
CumulativeOperation = _numbered("CumulativeOperation", "SUM")
TopKOperation = _numbered("TopKOperation", "MAX MIN")
MatrixOperation = _numbered("MatrixOperation", "NONE TRANSPOSE VECTOR")
GatherMode = _numbered("GatherMode", "DEFAULT ELEMENT ND")
ScatterMode = _numbered("ScatterMode", "ELEMENT ND")
SampleMode = _numbered("SampleMode", "STRICT_BOUNDS WRAP CLAMP FILL REFLECT DEFAULT=0")
InterpolationMode = _numbered("InterpolationMode", "NEAREST LINEAR CUBIC")
ResizeCoordinateTransformation = _numbered(
    "ResizeCoordinateTransformation", "ALIGN_CORNERS ASYMMETRIC HALF_PIXEL"
)
ResizeSelector = _numbered("ResizeSelector", "FORMULA UPPER")
ResizeRoundMode = _numbered("ResizeRoundMode", "HALF_UP HALF_DOWN FLOOR CEIL")
FillOperation = _numbered("FillOperation", "LINSPACE RANDOM_UNIFORM RANDOM_NORMAL")
BoundingBoxFormat = _numbered("BoundingBoxFormat", "CORNER_PAIRS CENTER_SIZES")
TripLimit = _numbered("TripLimit", "COUNT WHILE")
LoopOutput = _numbered("LoopOutput", "LAST_VALUE CONCATENATE REVERSE")
RNNOperation = _numbered("RNNOperation", "RELU TANH LSTM GRU")
RNNDirection = _numbered("RNNDirection", "UNIDIRECTION BIDIRECTION")
RNNInputMode = _numbered("RNNInputMode", "LINEAR SKIP")
RNNGateType = _numbered("RNNGateType", "INPUT OUTPUT FORGET UPDATE RESET CELL HIDDEN")
WeightsRole = _numbered("WeightsRole", "KERNEL BIAS SHIFT SCALE CONSTANT ANY")

# Their names in 8.x.
SliceMode = SampleMode
ResizeMode = InterpolationMode

__all__ = [
    "ActivationType",
    "BoundingBoxFormat",
    "CumulativeOperation",
    "ElementWiseOperation",
    "FillOperation",
    "GatherMode",
    "InterpolationMode",
    "LayerType",
    "LoopOutput",
    "MatrixOperation",
    "PaddingMode",
    "PoolingType",
    "RNNDirection",
    "RNNGateType",
    "RNNInputMode",
    "RNNOperation",
    "ReduceOperation",
    "ResizeCoordinateTransformation",
    "ResizeMode",
    "ResizeRoundMode",
    "ResizeSelector",
    "SampleMode",
    "ScaleMode",
    "ScatterMode",
    "SliceMode",
    "TopKOperation",
    "TripLimit",
    "UnaryOperation",
    "WeightsRole",
]
