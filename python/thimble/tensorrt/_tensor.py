"""ITensor and ILayer. What cannot be honoured in a setter is logged, and makes the build fail."""

from __future__ import annotations

from ._enums import DataType, TensorLocation
from ._layer_enums import LayerType
from ._parts import Field, Flag, Link, Part, Reals, Sizes, Text


class ITensor(Part, type=-1):
    shape = Sizes("shape")
    dtype = Field("data_type", DataType)
    allowed_formats = Field("formats")
    location = Field("location", TensorLocation)
    dynamic_range = Reals("dynamic_range", tuple)
    is_network_input = Flag("is_input")
    is_network_output = Flag("is_output")
    is_shape_tensor = Flag("is_shape")
    is_execution_tensor = property(lambda _self: True)
    broadcast_across_batch = property(lambda _self: False)

    def set_dynamic_range(self, min: float, max: float) -> bool:
        return self._store(dynamic_range=(min, max))

    def reset_dynamic_range(self) -> None:
        self.dynamic_range = None

    def set_dimension_name(self, index: int, name: str) -> None:
        Text("dimension_name", index=index).store(self, name)

    def get_dimension_name(self, index: int) -> str | None:
        return Text("dimension_name", index=index).__get__(self) or None


class ILayer(Part, type=LayerType.PLUGIN):
    type = Field("type", LayerType)
    metadata = Text("metadata")
    _precision = Field("precision", DataType)

    @property
    def num_inputs(self) -> int:
        return self._count("inputs")

    @property
    def num_outputs(self) -> int:
        return self._count("outputs")

    def get_input(self, index: int) -> ITensor | None:
        return self._listed("inputs", index)

    def get_output(self, index: int) -> ITensor | None:
        return self._listed("outputs", index)

    def set_input(self, index: int, tensor: ITensor) -> None:
        Link("input", index=index).store(self, tensor)

    @property
    def precision(self) -> DataType:
        return self._precision or DataType.FLOAT

    @precision.setter
    def precision(self, precision: DataType) -> None:
        self._precision = precision

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def set_output_type(self, index: int, dtype: DataType | None) -> None:
        Field("output_type", DataType, index).store(self, dtype)

    def reset_output_type(self, index: int) -> None:
        self.set_output_type(index, None)

    def output_type_is_set(self, index: int) -> bool:
        return Field("output_type", DataType, index).__get__(self) is not None

    def get_output_type(self, index: int) -> DataType:
        asked = Field("output_type", DataType, index).__get__(self)
        return asked or self._listed("outputs", index).dtype
