"""Entries for the operators that ONNX Runtime's optimiser writes."""

from __future__ import annotations

from .cases import ROWS, add_ops, normal
from .layers import per_channel

add_ops(
    "com.microsoft.SkipLayerNormalization",
    ROWS,
    lambda n: [normal(1, n, 768), normal(1, n, 768), *per_channel(3, 768)],
)
add_ops(
    "com.microsoft.SkipSimplifiedLayerNormalization",
    ROWS,
    lambda n: [normal(1, n, 768), normal(1, n, 768), *per_channel(1, 768)],
)
