"""The structs of include/thimble, field for field. A test compares them with the headers.

`ShapeRange` mirrors `thimble_shape_range`, and so on.
"""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)

MAX_RANK = 8
MAX_CHANNELS = 4
PATH_CAPACITY = 4096
UNKNOWN = -1
SIZE_TEXT_CAPACITY = 32

HOST = 0
DEVICE = 1
INPUT_OWNER_DEFAULT = 0
INPUT_OWNER_CALLER = 1
DEVICES = {"auto": 0, "cpu": 1, "cuda": 2}
PRECISIONS = {"model": 0, "fp32": 1, "fp16": 2, "int8": 3, "bf16": 4}
PIXEL_LAYOUTS = {"nhwc": 0, "nv12": 1, "i420": 2}
COLOR_SPACES = {"bt601": 0, "bt601_full": 1, "bt709": 2, "bt709_full": 3}
TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}

ROOM_TO_GROW = ("future", c_uint64 * 16)

# ---- runtime.h ----


class Error(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 4096))


WriteLog = CFUNCTYPE(None, c_void_p, c_int, c_char_p)


class Logger(Structure):
    _fields_ = (("write", WriteLog), ("user", c_void_p))


Allocate = CFUNCTYPE(c_void_p, c_void_p, c_int, c_size_t, c_size_t)
Release = CFUNCTYPE(None, c_void_p, c_int, c_void_p, c_size_t)


class Allocator(Structure):
    _fields_ = (("allocate", Allocate), ("release", Release), ("user", c_void_p))


class Shape(Structure):
    _fields_ = (("rank", c_int), ("dims", c_int64 * MAX_RANK))


class Tensor(Structure):
    _fields_ = (("type", c_int), ("shape", Shape), ("location", c_int), ("data", c_void_p))


class Plane(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rows", c_size_t),
        ("row_bytes", c_size_t),
        ("pitch", c_size_t),
    )


class Port(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("shape", Shape),
        ("dim_names", c_char_p * MAX_RANK),
    )


class GpuInfo(Structure):
    _fields_ = (
        ("name", c_char * 128),
        ("architecture", c_int),
        ("driver_version", c_int),
        ("multiprocessors", c_int),
        ("integrated", c_bool),
        ("memory_bytes", c_int64),
        ("clock_hertz", c_int64),
        ("memory_bytes_per_second", c_int64),
        ("cache_bytes", c_int64),
        ("future", c_uint64 * 15),
    )


class MemoryUse(Structure):
    _fields_ = (
        ("host_peak", c_int64),
        ("device_peak", c_int64),
        ("total_peak", c_int64),
        ("mapped", c_int64),
        ("host", c_int64),
        ("device", c_int64),
        ROOM_TO_GROW,
    )


class PoolOptions(Structure):
    _fields_ = (
        ("total_cap", c_int64),
        ("device_cap", c_int64),
        ("allocator", Allocator),
        ROOM_TO_GROW,
    )


class EngineOptions(Structure):
    _fields_ = (
        ("gpu", c_int),
        ("plan_only", c_bool),
        ("architecture", c_int),
        ("allocator", Allocator),
        ("logger", Logger),
        ("pool", c_void_p),
        ("plugin_count", c_int),
        ("plugins", c_void_p),
        ("copies_buffers", c_bool),
        ("exclusive_gpu", c_bool),
        ROOM_TO_GROW,
    )


class ShapeRange(Structure):
    _fields_ = (("min", Shape), ("opt", Shape), ("max", Shape))


class State(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("shape", Shape),
        ("axis", c_int),
        ("is_appended", c_bool),
        ("future", c_uint64 * 4),
    )


class EngineInfo(Structure):
    _fields_ = (
        ("device", c_int),
        ("precision", c_int),
        ("input_count", c_int),
        ("inputs", POINTER(Port)),
        ("output_count", c_int),
        ("outputs", POINTER(Port)),
        ("profile_count", c_int),
        ("ranges", POINTER(ShapeRange)),
        ("architecture_count", c_int),
        ("architectures", POINTER(c_int)),
        ("oldest_drivers", POINTER(c_int)),
        ("budget", c_int64),
        ("process_budget", c_int64),
        ("shares_buffers", c_bool),
        ("has_int8_weights", c_bool),
        ("has_int4_weights", c_bool),
        ("state_count", c_int),
        ("states", POINTER(State)),
        ("value_ranges", POINTER(ShapeRange)),
        ("unbounded_size_count", c_int),
        ("unbounded_sizes", POINTER(c_char_p)),
        ("optional_input_count", c_int),
    )


class Memory(Structure):
    _fields_ = (
        ("weights", c_int64),
        ("code", c_int64),
        ("activations", c_int64),
        ("io", c_int64),
        ("bookkeeping", c_int64),
        ("total", c_int64),
        ("host", c_int64),
        ("device", c_int64),
        ("streamed", c_int64),
        ("states", c_int64),
        ("future", c_uint64 * 15),
    )


class Usage(Structure):
    _fields_ = (
        ("input_shapes", POINTER(Shape)),
        ("threads", c_int),
        ("input_owner", c_int),
        ("input_location", c_int),
        ("caller_owns_outputs", c_bool),
        ("output_location", c_int),
        ("has_profile", c_bool),
        ("profile", c_int),
        ("reserved", c_bool),
        ("optional_input_shapes", POINTER(Shape)),
        ("future", c_uint64 * 15),
    )


class PredictionDetails(Structure):
    _fields_ = (
        ("input_shapes", POINTER(Shape)),
        ("output_shapes", POINTER(Shape)),
        ("threads", POINTER(c_int)),
        ("visit_step", c_void_p),
        ("visit_buffer", c_void_p),
        ("user", c_void_p),
        ROOM_TO_GROW,
    )


class ArenaOptions(Structure):
    _fields_ = (
        ("location", c_int),
        ("gpu", c_int),
        ("memory", c_void_p),
        ("bytes", c_size_t),
        ("allocator", Allocator),
        ("pool", c_void_p),
        ROOM_TO_GROW,
    )


class ContextOptions(Structure):
    _fields_ = (
        ("threads", c_int),
        ("has_profile", c_bool),
        ("profile", c_int),
        ("arena", c_void_p),
        ("ignores_overflow", c_bool),
        ("future", c_uint64 * 15),
    )


class OutputRequest(Structure):
    _fields_ = (("user", c_void_p), ("output", c_int), ("shape", Shape), ("bytes", c_size_t))


AllocateOutput = CFUNCTYPE(c_void_p, POINTER(OutputRequest))


class OutputAllocator(Structure):
    _fields_ = (("allocate", AllocateOutput), ("user", c_void_p), ("location", c_int))


GoesOn = CFUNCTYPE(c_bool, c_void_p)


class Poll(Structure):
    _fields_ = (("goes_on", GoesOn), ("user", c_void_p))


class Call(Structure):
    _fields_ = (
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("has_new_shapes", c_bool),
        ROOM_TO_GROW,
    )


# ---- plugin.h ----


class Plugin(Structure):
    _fields_ = (
        ("interface_version", c_int),
        ("domain", c_char_p),
        ("name", c_char_p),
        ("version", c_int),
        ("describe", c_void_p),
        ("run", c_void_p),
        ("user", c_void_p),
        ("enqueue", c_void_p),
        ("configure", c_void_p),
        ("create", c_void_p),
        ("destroy", c_void_p),
        ("clone", c_void_p),
        ("future", c_uint64 * 11),
    )


# ---- builder.h ----


class BuilderOptions(Structure):
    _fields_ = (
        ("logger", Logger),
        ("plugin_count", c_int),
        ("plugins", c_void_p),
        ROOM_TO_GROW,
    )


class InputFormat(Structure):
    _fields_ = (
        ("layout", c_int),
        ("color_space", c_int),
        ("swaps_red_and_blue", c_bool),
        ("mean", c_float * MAX_CHANNELS),
        ("scale", c_float * MAX_CHANNELS),
        ROOM_TO_GROW,
    )


class ProfileEntry(Structure):
    _fields_ = (("input", c_char_p), ("range", ShapeRange))


ReadSample = CFUNCTYPE(c_int, c_void_p, c_int, c_int, POINTER(Tensor), POINTER(Error))


class Samples(Structure):
    _fields_ = (("count", c_int), ("read", ReadSample), ("user", c_void_p))


ReportProgress = CFUNCTYPE(c_bool, c_void_p, c_char_p, c_int64, c_int64)


class Progress(Structure):
    _fields_ = (("report", ReportProgress), ("user", c_void_p))


class BuildOptions(Structure):
    _fields_ = (
        ("device", c_int),
        ("gpu", c_int),
        ("architecture_count", c_int),
        ("architectures", POINTER(c_int)),
        ("multiprocessors", POINTER(c_int)),
        ("cuda_version", c_int),
        ("portable", c_bool),
        ("precision", c_int),
        ("weights_int8", c_bool),
        ("weights_int4", c_bool),
        ("keep_fp32_count", c_int),
        ("keep_fp32", POINTER(c_char_p)),
        ("samples", POINTER(Samples)),
        ("calibration_method", c_int),
        ("calibration_cache", c_char_p),
        ("budget", c_int64),
        ("process_budget", c_int64),
        ("scratch_limit", c_int64),
        ("no_streaming", c_bool),
        ("threads", c_int),
        ("tune", c_bool),
        ("timing_cache", c_char_p),
        ("cache_directory", c_char_p),
        ("progress", Progress),
        ("trusts_cache", c_bool),
        ("only_finds", c_bool),
        ("future", c_uint64 * 15),
    )


class CachedEngine(Structure):
    _fields_ = (
        ("path", c_char * PATH_CAPACITY),
        ("was_cached", c_bool),
        ("is_temporary", c_bool),
        ("size", c_int64),
        ("descriptor", c_int),
        ("is_open", c_bool),
        ("future", c_uint64 * 14),
    )


class ProviderChoices(Structure):
    _fields_ = (
        ("device_cap", c_int64),
        ("fewest_nodes", c_int),
        ("excluded_operators", c_char * 1024),
        ROOM_TO_GROW,
    )


# ---- graph.h ----


class Property(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class Metadata(Structure):
    _fields_ = (
        ("ir_version", c_int64),
        ("producer_name", c_char_p),
        ("producer_version", c_char_p),
        ("domain", c_char_p),
        ("model_version", c_int64),
        ("doc_string", c_char_p),
        ("graph_name", c_char_p),
        ("graph_doc_string", c_char_p),
        ("property_count", c_int),
        ("properties", POINTER(Property)),
        ("opset_count", c_int),
        ("opsets", c_void_p),
    )
