"""The structs and functions of the headers trt_*.h, which hold TensorRT's semantics.

`TrtSink` mirrors `thimble_trt_sink`, and so on. A test compares them with the headers.
"""

from __future__ import annotations

import ctypes
import functools
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

from .. import _abi, _library
from .._abi import ROOM_TO_GROW
from .._library import ERROR, HANDLE, LOGGER, NEW_HANDLE, POLL, SHAPE, STATUS, TEXTS

ADDRESSES = POINTER(c_void_p)

Reserve = CFUNCTYPE(c_void_p, c_void_p, c_size_t)
Allocate = CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)
Release = CFUNCTYPE(None, c_void_p, c_void_p)
ReadPiece = CFUNCTYPE(c_size_t, c_void_p, ADDRESSES)
Reallocate = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_void_p, c_size_t, c_size_t, c_void_p)
NotifyShape = CFUNCTYPE(None, c_void_p, c_char_p, SHAPE)
GetBatch = CFUNCTYPE(c_bool, c_void_p, c_int, TEXTS, POINTER(c_size_t), ADDRESSES)
WriteCache = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)
StartPhase = CFUNCTYPE(None, c_void_p, c_char_p, c_int)
CompleteStep = CFUNCTYPE(c_bool, c_void_p, c_char_p, c_int)
FinishPhase = CFUNCTYPE(None, c_void_p, c_char_p)
ReportTime = CFUNCTYPE(None, c_void_p, c_char_p, ctypes.c_double)

USER = ("user", c_void_p)


class TrtSink(Structure):
    _fields_ = (("allocate", Reserve), USER)


class TrtAllocator(Structure):
    _fields_ = (("allocate", Allocate), ("release", Release), USER)


class TrtEngineOptions(Structure):
    _fields_ = (
        ("bytes", c_void_p),
        ("size", c_size_t),
        ("read", ReadPiece),
        USER,
        ("logger", _abi.Logger),
        ("allocator", TrtAllocator),
        ROOM_TO_GROW,
    )


class TrtEngineInfo(Structure):
    _fields_ = (
        ("engine", c_void_p),
        ("location", c_int),
        ("gpu", c_int),
        ("input_count", c_int),
        ("tensor_count", c_int),
        ("tensors", POINTER(_abi.Port)),
        ("profile_count", c_int),
        ("binding_count", c_int),
        ("binding_names", TEXTS),
        ("max_batch_size", c_int),
        ("is_refittable", c_bool),
    )


class TrtContextOptions(Structure):
    _fields_ = (("strategy", c_int), ("needs_output_allocators", c_bool), ROOM_TO_GROW)


class TrtOutputAllocator(Structure):
    _fields_ = (("reallocate", Reallocate), ("notify_shape", NotifyShape), USER)


class TrtProfile(Structure):
    _fields_ = (
        ("entry_count", c_int),
        ("entries", POINTER(_abi.ProfileEntry)),
        ("value_count", c_int),
        ("values", POINTER(_abi.ProfileEntry)),
    )


class TrtCalibrator(Structure):
    _fields_ = (
        ("algorithm", c_int),
        ("get_batch", GetBatch),
        ("read_cache", ReadPiece),
        ("write_cache", WriteCache),
        USER,
        ("batch_size", c_int),
    )


class TrtMonitor(Structure):
    _fields_ = (
        ("start_phase", StartPhase),
        ("complete_step", CompleteStep),
        ("finish_phase", FinishPhase),
        USER,
    )


class TrtConfig(Structure):
    _fields_ = (
        ("logger", _abi.Logger),
        ("device", c_int),
        ("gpu", c_int),
        ("flags", c_uint64),
        ("workspace", c_uint64),
        ("optimization_level", c_int),
        ("hardware_compatibility_level", c_int),
        ("default_device_type", c_int),
        ("engine_capability", c_int),
        ("has_algorithm_selector", c_bool),
        ("is_strongly_typed", c_bool),
        ("has_dynamic_ranges", c_bool),
        ("max_batch_size", c_int),
        ("profile_count", c_int),
        ("profiles", POINTER(TrtProfile)),
        ("calibration_profile", POINTER(TrtProfile)),
        ("calibrator", POINTER(TrtCalibrator)),
        ("monitor", POINTER(TrtMonitor)),
        ("timings", c_char_p),
        ("timings_size", c_size_t),
        ("new_timings", TrtSink),
        ("budget", c_int64),
        ("keep_fp32_count", c_int),
        ("keep_fp32", TEXTS),
        ("bounds", c_char_p),
        ROOM_TO_GROW,
    )


class TrtNetworkOptions(Structure):
    _fields_ = (
        ("logger", _abi.Logger),
        ("batch", c_int),
        ("has_int32_shapes", c_bool),
        ROOM_TO_GROW,
    )


class TrtField(Structure):
    _fields_ = (("name", c_char_p), ("data", c_void_p), ("type", c_int), ("length", c_int))


class TrtFields(Structure):
    _fields_ = (("count", c_int), ("items", POINTER(TrtField)))


class TrtIdentity(Structure):
    _fields_ = (("name", c_char_p), ("version", c_char_p), ("space", c_char_p))


class TrtCreator(Structure):
    _fields_ = (
        ("identity", TrtIdentity),
        ("is_v3", c_bool),
        ("list_fields", c_void_p),
        ("create", c_void_p),
        USER,
    )


CREATOR = POINTER(TrtCreator)


class TrtArray(Structure):
    _fields_ = (("type", c_int), ("count", c_int64), ("data", c_void_p))


class TrtWeights(Structure):
    _fields_ = (("layer", c_char_p), ("role", c_int), ("name", c_char_p), ("values", TrtArray))


ARRAY = POINTER(TrtArray)
NUMBERS = POINTER(c_int)
SINK = POINTER(TrtSink)
CONFIG = POINTER(TrtConfig)
COUNT = POINTER(c_int64)

# The result, and then the parameters.
RUNTIME_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "thimble_trt_data_type": (c_int, c_int),
    "thimble_trt_element_type": (c_int, c_int),
    "thimble_trt_error_code": (c_int, c_int),
    "thimble_trt_describe_format": (c_char_p, c_int),
    "thimble_trt_check_type": (STATUS, c_char_p, c_int, ERROR),
    "thimble_trt_engine_load": (STATUS, POINTER(TrtEngineOptions), NEW_HANDLE, ERROR),
    "thimble_trt_engine_destroy": (None, HANDLE),
    "thimble_trt_engine_serialize": (STATUS, HANDLE, SINK, ERROR),
    "thimble_trt_engine_get_info": (POINTER(TrtEngineInfo), HANDLE),
    "thimble_trt_engine_find": (STATUS, HANDLE, c_char_p, POINTER(c_int), ERROR),
    "thimble_trt_engine_range": (STATUS, HANDLE, c_int, c_int, POINTER(_abi.ShapeRange), ERROR),
    "thimble_trt_engine_values": (POINTER(_abi.ShapeRange), HANDLE, c_int, c_int),
    "thimble_trt_engine_memory": (STATUS, HANDLE, c_int, COUNT, ERROR),
    "thimble_trt_engine_layer_count": (c_int, HANDLE),
    "thimble_trt_engine_inspect": (STATUS, HANDLE, c_int, c_int, c_bool, SINK, ERROR),
    "thimble_trt_context_create": (STATUS, HANDLE, POINTER(TrtContextOptions), NEW_HANDLE, ERROR),
    "thimble_trt_context_destroy": (None, HANDLE),
    "thimble_trt_context_set_profile": (STATUS, HANDLE, c_int, ERROR),
    "thimble_trt_context_profile": (c_int, HANDLE),
    "thimble_trt_context_set_memory": (STATUS, HANDLE, c_void_p, c_size_t, ERROR),
    "thimble_trt_context_memory": (STATUS, HANDLE, COUNT, ERROR),
    "thimble_trt_context_set_shape": (STATUS, HANDLE, c_int, SHAPE, ERROR),
    "thimble_trt_context_set_batch": (STATUS, HANDLE, c_int, ERROR),
    "thimble_trt_context_missing_shapes": (c_int, HANDLE, c_int, TEXTS),
    "thimble_trt_context_set_values": (STATUS, HANDLE, c_int, SHAPE, ERROR),
    "thimble_trt_context_values": (STATUS, HANDLE, c_int, SHAPE, ERROR),
    "thimble_trt_context_missing_values": (c_int, HANDLE, c_int, TEXTS),
    "thimble_trt_context_shape": (STATUS, HANDLE, c_int, SHAPE, ERROR),
    "thimble_trt_context_max_output_bytes": (STATUS, HANDLE, c_int, COUNT, ERROR),
    "thimble_trt_context_set_address": (STATUS, HANDLE, c_int, c_void_p, ERROR),
    "thimble_trt_context_address": (c_void_p, HANDLE, c_int),
    "thimble_trt_context_set_bindings": (STATUS, HANDLE, ADDRESSES, c_int, ERROR),
    "thimble_trt_context_set_output_allocator": (
        STATUS,
        HANDLE,
        c_int,
        POINTER(TrtOutputAllocator),
        ERROR,
    ),
    "thimble_trt_context_run": (STATUS, HANDLE, c_void_p, c_void_p, POLL, ERROR),
    "thimble_trt_context_wait": (STATUS, HANDLE, ERROR),
    "thimble_trt_context_log_layers": (None, HANDLE),
    "thimble_trt_context_time_layers": (STATUS, HANDLE, ReportTime, c_void_p, ERROR),
    "thimble_trt_creator_at": (CREATOR, c_int),
    "thimble_trt_find_creator": (CREATOR, c_char_p, c_char_p, c_char_p),
    "thimble_trt_creator_fields": (TrtFields, CREATOR),
    "thimble_trt_plugin_create": (STATUS, CREATOR, c_char_p, TrtFields, NEW_HANDLE, ERROR),
    "thimble_trt_plugin_clone": (STATUS, HANDLE, NEW_HANDLE, ERROR),
    "thimble_trt_plugin_destroy": (None, HANDLE),
}

BUILDER_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "thimble_trt_give_notices": (None, CONFIG),
    "thimble_trt_build_options": (STATUS, CONFIG, c_char_p, POINTER(_abi.BuildOptions), ERROR),
    "thimble_trt_merge_timings": (
        STATUS,
        c_char_p,
        c_size_t,
        c_char_p,
        c_size_t,
        LOGGER,
        SINK,
        ERROR,
    ),
    "thimble_trt_parser_error_code": (c_int, c_int, c_bool),
    "thimble_trt_network_create": (STATUS, POINTER(TrtNetworkOptions), NEW_HANDLE, ERROR),
    "thimble_trt_network_destroy": (None, HANDLE),
    "thimble_trt_network_parse": (STATUS, HANDLE, c_char_p, c_size_t, c_char_p, ERROR),
    "thimble_trt_network_add_plugin": (
        STATUS,
        HANDLE,
        c_int,
        HANDLE,
        NUMBERS,
        c_int,
        c_int,
        NUMBERS,
        ERROR,
    ),
    "thimble_trt_network_add": (STATUS, HANDLE, c_int, c_int, NUMBERS, c_int, NUMBERS, ERROR),
    "thimble_trt_network_get": (STATUS, HANDLE, c_int, c_char_p, c_int, ARRAY, ERROR),
    "thimble_trt_network_set": (STATUS, HANDLE, c_int, c_char_p, c_int, ARRAY, ERROR),
    "thimble_trt_network_name_weights": (STATUS, HANDLE, c_void_p, c_char_p, ERROR),
    "thimble_trt_network_save": (STATUS, HANDLE, c_bool, SINK, ERROR),
    "thimble_trt_network_restore": (STATUS, HANDLE, c_void_p, c_size_t, ERROR),
    "thimble_trt_build": (STATUS, HANDLE, CONFIG, SINK, ERROR),
    "thimble_trt_refitter_create": (STATUS, HANDLE, LOGGER, NEW_HANDLE, ERROR),
    "thimble_trt_refitter_destroy": (None, HANDLE),
    "thimble_trt_refitter_weights": (POINTER(TrtWeights), HANDLE, NUMBERS),
    "thimble_trt_refitter_set": (STATUS, HANDLE, c_char_p, c_int, ARRAY, ERROR),
    "thimble_trt_refitter_parse": (STATUS, HANDLE, c_char_p, c_size_t, c_char_p, ERROR),
    "thimble_trt_refitter_refit": (STATUS, HANDLE, ERROR),
}


@functools.lru_cache(maxsize=None)
def runtime() -> ctypes.CDLL:
    return _library.declare(_library.runtime(), RUNTIME_FUNCTIONS)


@functools.lru_cache(maxsize=None)
def builder() -> ctypes.CDLL:
    return _library.declare(_library.builder(), BUILDER_FUNCTIONS)


def create_network(options: TrtNetworkOptions) -> _library.Handle:
    create, destroy = builder().thimble_trt_network_create, builder().thimble_trt_network_destroy
    return _library.create(create, options, destroy=destroy, needs=options)
