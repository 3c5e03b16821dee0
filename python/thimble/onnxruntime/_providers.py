"""Turns a list of execution providers into the settings of a build."""

from __future__ import annotations

from ctypes import c_char_p
from logging import WARNING
from typing import Any, Mapping, NamedTuple, Sequence

from .. import _abi
from .._errors import ArgumentError, DeviceError
from .._gpu import gpu_info
from .._library import builder, call, from_text, log_to_logging, make_logger, with_notices
from .._settings import Setting, Settings
from .._sharing import Pool
from ._settings import SessionOptions, logger, note_idle

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"


def get_all_providers() -> list[str]:
    return [TENSORRT, CUDA, CPU]


def get_available_providers() -> list[str]:
    try:
        gpu_info()
    except DeviceError:
        return [CPU]
    return get_all_providers()


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def choose_providers(
    providers: Sequence[Any] | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> dict[str, dict[str, str]]:
    """Those that are available, with their options. As in ONNX Runtime, the CPU comes last."""
    if isinstance(providers, str):
        providers = [providers]
    if provider_options and len(provider_options) != len(providers or ()):
        raise ArgumentError("`provider_options` must have one entry for each of `providers`")
    chosen: dict[str, dict[str, str]] = {}
    for index, provider in enumerate(providers or get_available_providers()):
        name, options = (provider, {}) if isinstance(provider, str) else provider
        if name == CPU or name in get_available_providers():
            defaults = {} if name == CPU else {"device_id": 0}
            given = {**defaults, **options, **(provider_options[index] if provider_options else {})}
            texts = {key: str(value) for key, value in given.items() if value is not None}
            chosen.setdefault(name, texts)
        elif not chosen:
            with_notices(logger.log)(WARNING, f"{name} is not available here; trying the next")
    chosen.setdefault(CPU, {})
    return chosen


class Choices(NamedTuple):
    settings: list[Setting]
    profiles: list[Setting]
    """Apart, since a build for fixed shapes leaves them out."""
    loading: dict[str, Any]
    """Keywords of Engine."""


def read_options(provider: str, given: Mapping[str, str], session: SessionOptions) -> Choices:
    texts, threads = {**given, **session._entries}, max(session.intra_op_num_threads, 0)
    keys = (c_char_p * len(texts))(*map(from_text, texts))
    values = (c_char_p * len(texts))(*map(from_text, texts.values()))
    settings, rest = Settings([("threads", str(threads))]), _abi.ProviderChoices()
    arguments = (keys, values, len(texts), make_logger(log_to_logging), settings.handle, rest)
    call(builder().thimble_provider_read_options, from_text(provider), *arguments)
    # No other provider is there to leave nodes to.
    note_idle(["trt_min_subgraph_size"] if rest.fewest_nodes else [])
    note_idle(["trt_op_types_to_exclude"] if rest.excluded_operators else [])
    pairs = settings.pairs()
    loading = {
        "device": dict(pairs)["device"],
        "threads": settings.build_options().threads,
        "pool": Pool(device_cap=rest.device_cap) if rest.device_cap else None,
    }
    profiles = [pair for pair in pairs if pair[0] == "profiles"]
    return Choices([pair for pair in pairs if pair not in profiles], profiles, loading)
