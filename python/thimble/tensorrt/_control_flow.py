"""Loops, conditionals, and the layers that bound them."""

from __future__ import annotations

from typing import Any

from ._layer_enums import LayerType, LoopOutput, TripLimit
from ._parts import Field, Flag, Link, Part
from ._tensor import ILayer, ITensor


class ILoopBoundaryLayer(ILayer):
    loop = Link("owner")


class IRecurrenceLayer(ILoopBoundaryLayer, type=LayerType.RECURRENCE): ...


class ITripLimitLayer(ILoopBoundaryLayer, type=LayerType.TRIP_LIMIT):
    kind = Field("mode", TripLimit)


class IIteratorLayer(ILoopBoundaryLayer, type=LayerType.ITERATOR):
    axis = Field("axis")
    reverse = Flag("is_reversed")


class ILoopOutputLayer(ILoopBoundaryLayer, type=LayerType.LOOP_OUTPUT):
    axis = Field("axis")
    kind = Field("mode", LoopOutput)


class ILoop(Part, type=201):  # THIMBLE_TRT_LOOP
    def add_trip_limit(self, tensor: ITensor, kind: Any) -> Any:
        return self._add(ITripLimitLayer, [tensor], kind=kind)

    def add_recurrence(self, initial_value: ITensor) -> Any:
        return self._add(IRecurrenceLayer, [initial_value])

    def add_iterator(self, tensor: ITensor, axis: int = 0, reverse: bool = False) -> Any:
        return self._add(IIteratorLayer, [tensor], axis=axis, reverse=reverse)

    def add_loop_output(self, tensor: ITensor, kind: Any, axis: int = 0) -> Any:
        return self._add(ILoopOutputLayer, [tensor], kind=kind, axis=axis)


class IIfConditionalBoundaryLayer(ILayer):
    conditional = Link("owner")


class IConditionLayer(IIfConditionalBoundaryLayer, type=LayerType.CONDITION): ...


class IIfConditionalInputLayer(IIfConditionalBoundaryLayer, type=LayerType.CONDITIONAL_INPUT): ...


class IIfConditionalOutputLayer(IIfConditionalBoundaryLayer, type=LayerType.CONDITIONAL_OUTPUT): ...


class IIfConditional(Part, type=202):  # THIMBLE_TRT_CONDITIONAL
    def set_condition(self, condition: ITensor) -> Any:
        return self._add(IConditionLayer, [condition])

    def add_input(self, input: ITensor) -> Any:
        return self._add(IIfConditionalInputLayer, [input])

    def add_output(self, true_subgraph_output: ITensor, false_subgraph_output: ITensor) -> Any:
        return self._add(IIfConditionalOutputLayer, [true_subgraph_output, false_subgraph_output])


__all__ = [
    "IConditionLayer",
    "IIfConditional",
    "IIfConditionalBoundaryLayer",
    "IIfConditionalInputLayer",
    "IIfConditionalOutputLayer",
    "IIteratorLayer",
    "ILoop",
    "ILoopBoundaryLayer",
    "ILoopOutputLayer",
    "IRecurrenceLayer",
    "ITripLimitLayer",
]
