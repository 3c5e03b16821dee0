"""Reads what a model says about itself and its outputs, which the builder has no use for."""

from __future__ import annotations

import contextlib
import dataclasses
import mmap
from typing import Iterator

from ._ports import TYPE_NAMES, Port
from ._protobuf import Message

# The field numbers of onnx.proto.
_MODEL_PRODUCER, _MODEL_DOMAIN, _MODEL_VERSION, _MODEL_DOC = 2, 4, 5, 6
_MODEL_GRAPH, _MODEL_PROPERTY = 7, 14
_PROPERTY_KEY, _PROPERTY_VALUE = 1, 2
_GRAPH_NAME, _GRAPH_DOC, _GRAPH_OUTPUT = 2, 10, 12
_VALUE_NAME, _VALUE_TYPE = 1, 2
_TYPE_TENSOR = 1
_TENSOR_ELEMENT, _TENSOR_SHAPE = 1, 2
_SHAPE_AXIS = 1
_AXIS_SIZE, _AXIS_NAME = 1, 2


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@contextlib.contextmanager
def _open(model: str | bytes) -> Iterator[Message]:
    if isinstance(model, bytes):
        yield Message(model, 0, len(model))
        return
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield Message(data, 0, len(data))


def read_metadata(source: str | bytes) -> ModelMetadata:
    with _open(source) as model:
        graph = model.message(_MODEL_GRAPH)
        return ModelMetadata(
            producer_name=model.text(_MODEL_PRODUCER),
            domain=model.text(_MODEL_DOMAIN),
            description=model.text(_MODEL_DOC),
            graph_name=graph.text(_GRAPH_NAME),
            graph_description=graph.text(_GRAPH_DOC),
            version=model.integer(_MODEL_VERSION, 0),
            custom_metadata_map={
                entry.text(_PROPERTY_KEY): entry.text(_PROPERTY_VALUE)
                for entry in model.messages(_MODEL_PROPERTY)
            },
        )


def read_outputs(source: str | bytes) -> list[Port]:
    with _open(source) as model:
        return [_to_port(value) for value in model.message(_MODEL_GRAPH).messages(_GRAPH_OUTPUT)]


def _to_port(value: Message) -> Port:
    name = value.text(_VALUE_NAME)
    tensor = value.message(_VALUE_TYPE).message(_TYPE_TENSOR)
    dtype = TYPE_NAMES.get(tensor.integer(_TENSOR_ELEMENT, 0), "unknown")
    if not tensor.messages(_TENSOR_SHAPE):
        return Port(name, dtype, None, ())
    axes = tensor.message(_TENSOR_SHAPE).messages(_SHAPE_AXIS)
    shape = tuple(max(axis.integer(_AXIS_SIZE, -1), -1) for axis in axes)
    return Port(name, dtype, shape, tuple(axis.text(_AXIS_NAME) for axis in axes))
