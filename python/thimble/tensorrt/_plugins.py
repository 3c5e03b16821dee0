"""The registry, its creators and their plugins. The plugins themselves are compiled code."""

from __future__ import annotations

import ctypes
import itertools
from typing import Any, Iterable, List, NoReturn

import numpy as np

from .._errors import UnsupportedError
from .._library import FilePath, Handle, create, from_path, from_text, to_text
from . import _core
from ._core import runtime
from ._enums import Enumeration
from ._logging import ILogger, Logger, logs_errors
from ._values import Strict


class PluginFieldType(Enumeration):
    FLOAT16 = 0
    FLOAT32 = 1
    FLOAT64 = 2
    INT8 = 3
    INT16 = 4
    INT32 = 5
    CHAR = 6
    DIMS = 7
    UNKNOWN = 8
    BF16 = 9
    INT64 = 10


class TensorRTPhase(Enumeration):
    BUILD = 0
    RUNTIME = 1


class PluginField:
    def __init__(
        self, name: str = "", data: Any = None, type: PluginFieldType = PluginFieldType.UNKNOWN
    ) -> None:
        self.name = name
        self.type = type
        if isinstance(data, (str, bytes)):
            data = np.frombuffer(data.encode() if isinstance(data, str) else data, np.uint8)
        self.data = None if data is None else np.ascontiguousarray(data)

    @property
    def size(self) -> int:
        return 0 if self.data is None else self.data.size


class PluginFieldCollection(List[PluginField]):
    pass


class IPluginV2(Strict):
    """As a creator makes it, for a layer."""

    def __init__(self, handle: Handle, creator: IPluginCreator) -> None:
        self._handle = handle
        self._creator = creator

    @property
    def plugin_type(self) -> str:
        return self._creator.name

    @property
    def plugin_version(self) -> str:
        return self._creator.plugin_version

    @property
    def plugin_namespace(self) -> str:
        return self._creator.plugin_namespace

    def destroy(self) -> None:
        """It goes with its last reference."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            _refuse_python()


class IPluginV3(IPluginV2):
    pass


# So that a class which derives from one is told why it cannot.
IPluginV2Ext = IPluginV2DynamicExt = IPluginV2


def _refuse_python() -> NoReturn:
    raise UnsupportedError("a plugin cannot be written in Python. Compile one in C++, and load it")


class IPluginCreator(Strict):
    def __init__(self, creator: _core.TrtCreator, logger: ILogger) -> None:
        self._creator = creator
        self._logger = logger

    @property
    def name(self) -> str:
        return to_text(self._creator.identity.name)

    @property
    def plugin_version(self) -> str:
        return to_text(self._creator.identity.version)

    @property
    def plugin_namespace(self) -> str:
        return to_text(self._creator.identity.space)

    @property
    def field_names(self) -> PluginFieldCollection:
        fields = runtime().thimble_trt_creator_fields(self._creator)
        return PluginFieldCollection(
            PluginField(to_text(each.name), None, PluginFieldType(each.type))
            for each in fields.items[: fields.count]
        )

    @logs_errors(None)
    def create_plugin(
        self,
        name: str,
        field_collection: Iterable[PluginField],
        phase: TensorRTPhase = TensorRTPhase.BUILD,
    ) -> IPluginV2 | None:
        given = list(field_collection)
        # A plugin may keep pointers to these, and reads a string up to its zero.
        data = [each.data is not None and each.data.tobytes() + bytes(8) for each in given]
        items = (_core.TrtField * len(given))()
        for item, field, content in zip(items, given, data):
            item.name, item.type, item.length = from_text(field.name), int(field.type), field.size
            item.data = ctypes.cast(ctypes.c_char_p(content or None), ctypes.c_void_p)
        handle = create(
            runtime().thimble_trt_plugin_create,
            self._creator,
            from_text(name),
            _core.TrtFields(len(given), items),
            destroy=runtime().thimble_trt_plugin_destroy,
            needs=(items, data),
        )
        return (IPluginV3 if self._creator.is_v3 else IPluginV2)(handle, self)


class IPluginCreatorV3One(IPluginCreator):
    pass


class IPluginRegistry(Strict):
    """A view of the process's one registry, which a library's creators join as it is loaded."""

    def __init__(self) -> None:
        self._logger: ILogger = Logger()

    def _wrap(self, pointer: Any) -> IPluginCreator:
        kind = IPluginCreatorV3One if pointer.contents.is_v3 else IPluginCreator
        return kind(pointer.contents, self._logger)

    @property
    def all_creators(self) -> list[IPluginCreator]:
        pointers = map(runtime().thimble_trt_creator_at, itertools.count())
        return list(map(self._wrap, itertools.takewhile(bool, pointers)))

    @property
    def plugin_creator_list(self) -> list[IPluginCreator]:
        return [each for each in self.all_creators if type(each) is IPluginCreator]

    def get_creator(self, name: str, version: str, namespace: str = "") -> IPluginCreator | None:
        found = runtime().thimble_trt_find_creator(*map(from_text, (name, version, namespace)))
        return self._wrap(found) if found else None

    def get_plugin_creator(
        self, type: str, version: str, plugin_namespace: str = ""
    ) -> IPluginCreator | None:
        found = self.get_creator(type, version, plugin_namespace)
        return None if isinstance(found, IPluginCreatorV3One) else found

    def register_creator(self, creator: object, plugin_namespace: str = "") -> NoReturn:
        _refuse_python()

    @logs_errors(None)
    def load_library(self, plugin_path: FilePath) -> int | None:
        load = runtime().thimble_trt_load_library
        return create(load, from_path(plugin_path), destroy=lambda _library: None).address

    def deregister_library(self, handle: int) -> None:
        """It stays loaded, and its creators registered."""


_registry = IPluginRegistry()


def get_plugin_registry() -> IPluginRegistry:
    return _registry


def get_builder_plugin_registry(capability: object = None) -> IPluginRegistry:
    return _registry


def init_libnvinfer_plugins(logger: ILogger | None = None, namespace: str = "") -> bool:
    """The standard creators are always there, so this only chooses where errors go."""
    _registry._logger = logger or _registry._logger
    return True


def has_program_creators() -> bool:
    """If so, a build needs this process. Those come first, and a standard one has no user."""
    return bool(runtime().thimble_trt_creator_at(0).contents.user)
