"""All the entries."""

from . import (  # noqa: F401 (they add theirs)
    contrib,
    elementwise,
    fused,
    hard,
    indexing,
    layers,
    noise,
    plugins,
    sequences,
)
from .cases import ENTRIES

__all__ = ["ENTRIES"]
