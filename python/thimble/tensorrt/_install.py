"""Stands in for the `tensorrt` module, for programs and libraries that cannot be edited."""

from .._stand_in import stand_in_for


def install() -> None:
    """From now on, `import tensorrt` gives this module."""
    stand_in_for("tensorrt", "TensorRT")
