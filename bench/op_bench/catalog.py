"""All the entries."""

from . import contrib, elementwise, fused, hard, indexing, layers, noise, sequences  # noqa: F401 (they add theirs)
from .cases import ENTRIES

__all__ = ["ENTRIES"]
