"""Opens a model through a Python front end, once for each request. See test_front_ends.py."""

import logging
import os
import sys
from pathlib import Path

FRONT_END, DEVICE, MODEL, *REQUESTS = sys.argv[1:]
TIMINGS = Path("timings/thimble.timing")
WORKSPACES = {"no_workspace_limit": 0, "tiny_workspace": 1}
PROVIDER_OPTIONS = {
    "plain": {},
    "bf16": {"trt_bf16_enable": "1"},
    "no_cache": {"trt_engine_cache_enable": "0"},
    "stream": {"user_compute_stream": "4096"},
    "timing_cache": {"trt_timing_cache_enable": "1", "trt_timing_cache_path": "timings"},
    **{name: {"trt_max_workspace_size": str(size)} for name, size in WORKSPACES.items()},
}


def python(request):
    import thimble

    options = {
        "no_cache": {"cache": False},
        "timing_cache": {"tune": True, "timing_cache": TIMINGS},
    }.get(request, {})
    thimble.load(MODEL, device=DEVICE, scratch_limit=WORKSPACES.get(request), **options)


def python_tensorrt(request):
    import thimble.tensorrt as trt

    logger = trt.Logger()
    builder = trt.Builder(logger)
    network, config = builder.create_network(), builder.create_builder_config()
    assert trt.OnnxParser(network, logger).parse_from_file(MODEL)
    if request == "bf16":
        config.set_flag(trt.BuilderFlag.BF16)
    elif request == "no_cache":
        config.set_flag(trt.BuilderFlag.DISABLE_COMPILATION_CACHE)
    elif request in WORKSPACES:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACES[request])
    elif request == "timing_cache":
        config.builder_optimization_level = 4
        timings = TIMINGS.read_bytes() if TIMINGS.exists() else b""
        assert config.set_timing_cache(config.create_timing_cache(timings), False)
    plan = builder.build_serialized_network(network, config)
    assert plan
    assert trt.Runtime(logger).deserialize_cuda_engine(plan)
    if request == "timing_cache":
        TIMINGS.write_bytes(config.get_timing_cache().serialize())


def python_onnxruntime(request):
    import thimble.onnxruntime as ort

    provider = "CPUExecutionProvider" if DEVICE == "cpu" else "TensorrtExecutionProvider"
    ort.InferenceSession(MODEL, providers=[(provider, PROVIDER_OPTIONS[request])])


def provider(request):
    import onnxruntime as ort

    name = "ThimbleExecutionProvider"
    if not any(device.ep_name == name for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(name, os.environ["PROVIDER_LIBRARY"])
    session = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    session.add_provider_for_devices(devices, {"device": DEVICE, **PROVIDER_OPTIONS[request]})
    ort.InferenceSession(MODEL, session, enable_fallback=False)


logging.basicConfig()
for each in REQUESTS:
    globals()[FRONT_END](each)
