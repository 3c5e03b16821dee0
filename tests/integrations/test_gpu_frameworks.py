"""PyTorch and CuPy on a real GPU. Each stream is kept busy, so that a missing wait shows."""

import os
import subprocess
import sys

import numpy as np
import pytest
import thimble
import thimble.tensorrt as trt
from small_models import check_layer, parse, randn

if os.environ.get("THIMBLE_TEST_GPU") != "1":
    pytest.skip("needs a real GPU and THIMBLE_TEST_GPU=1", allow_module_level=True)

import cupy
import torch

BUSY_CYCLES = 200_000_000
SPIN = """extern "C" __global__ void spin(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}"""


def late_tensor(x):
    """Holds NaN until the current stream has been busy for a while."""
    source = torch.from_numpy(x).cuda()
    tensor = torch.full_like(source, float("nan"))
    torch.cuda.synchronize()
    torch.cuda._sleep(BUSY_CYCLES)
    return tensor.copy_(source)


def late_cupy_array(x):
    source = cupy.asarray(x)
    array = cupy.full_like(source, np.nan)
    cupy.cuda.Device().synchronize()
    cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(BUSY_CYCLES),))
    array[...] = source
    return array


def through_torch(outputs):
    return {name: torch.from_dlpack(array).cpu().numpy() for name, array in outputs.items()}


@pytest.mark.parametrize("runs_on", ["no stream", "the producer's", "another"])
def test_pytorch_streams(cuda_engine, runs_on):
    producer, consumer, other = (torch.cuda.Stream() for _ in range(3))
    stream = {"no stream": None, "the producer's": producer, "another": other}[runs_on]
    for seed in range(3):  # plain launches, then a graph, then its replay
        x = randn(5, 8, seed=seed)
        with torch.cuda.stream(producer):
            outputs = cuda_engine.run(late_tensor(x), stream=stream)
        with torch.cuda.stream(consumer):
            check_layer(through_torch(outputs), x)


def test_a_run_on_a_stream_does_not_wait_for_it(cuda_engine):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.ones(5, 8, device="cuda")
        for _ in range(4):
            cuda_engine.run(x, stream=stream)
        torch.cuda._sleep(10 * BUSY_CYCLES)
        total = torch.from_dlpack(cuda_engine.run(x, stream=stream)["total"])
        assert not stream.query()
        assert total.tolist() == [8] * 5


def test_pytorch_tensors_are_not_copied(cuda_engine):
    x = torch.from_numpy(randn(5, 8)).cuda()
    y = torch.zeros(5, 4, device="cuda")
    outputs = cuda_engine.run(x, out={"y": y}, stream=torch.cuda.current_stream())
    assert outputs["y"] is y
    total = torch.from_dlpack(outputs["total"])
    assert total.data_ptr() == outputs["total"].__cuda_array_interface__["data"][0]
    assert cuda_engine.memory_use.device <= cuda_engine.memory.device - 64 * 8 * 4
    del outputs
    cuda_engine.close()
    check_layer({"y": y.cpu().numpy(), "total": total.cpu().numpy()}, randn(5, 8))


def test_any_layout_of_a_tensor_works(cuda_engine):
    wide = torch.from_numpy(randn(8, 16)).cuda()
    misaligned = wide.flatten()[1:25].view(3, 8)
    for x in [wide.T, wide[:, ::2], misaligned, wide[:1, :8].expand(3, 8)]:
        check_layer(through_torch(cuda_engine.run(x)), x.cpu().numpy())
    for x in [wide.cpu().T, wide.cpu().view(16, 8).pin_memory()]:
        check_layer(cuda_engine.run(x), x.numpy())


def test_other_element_types_cross_over():
    model = parse(
        """(bfloat16[4] x) => (bfloat16[4] same, float16[4] narrow, bool[4] positive) {
            wide = Cast<to = 1>(x)
            same = Cast<to = 16>(wide)
            narrow = Cast<to = 10>(wide)
            positive = Greater(wide, zero)
        }""",
        zero=np.float32(0),
    )
    x = torch.tensor([1.5, -2, 0, 3], dtype=torch.bfloat16, device="cuda")
    outputs = thimble.load(model, device="cuda").run(x)
    for name, expected in {"same": x, "narrow": x.half(), "positive": x > 0}.items():
        torch.testing.assert_close(torch.from_dlpack(outputs[name]), expected, rtol=0, atol=0)


def test_pytorch_can_capture_a_run(cuda_engine):
    x = torch.zeros(5, 8, device="cuda")
    out = {"y": torch.empty(5, 4, device="cuda"), "total": torch.empty(5, device="cuda")}
    cuda_engine.run(x, out=out)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        cuda_engine.run(x, out=out, stream=torch.cuda.current_stream())
    x.copy_(torch.from_numpy(randn(5, 8)))
    graph.replay()
    check_layer({name: tensor.cpu().numpy() for name, tensor in out.items()}, randn(5, 8))


@pytest.mark.parametrize("is_same_stream", [True, False])
def test_cupy_streams(cuda_engine, is_same_stream):
    producer, consumer, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(3))
    for seed in range(3):
        x = randn(8, 8, seed=seed)
        with producer:
            given = late_cupy_array(x)
            if seed == 2:
                given, x = given.T, x.T
            outputs = cuda_engine.run(given, stream=producer if is_same_stream else other)
        with consumer:
            arrays = {name: cupy.from_dlpack(array) for name, array in outputs.items()}
            check_layer({name: array.get() for name, array in arrays.items()}, x)
        assert arrays["y"].data.ptr == outputs["y"].__cuda_array_interface__["data"][0]


def test_tensorrt_programs_run_on_pytorchs_memory_and_streams(engine_files):
    class Allocator(trt.IGpuAllocator):
        def allocate(self, size, alignment, flags):
            block = torch.empty(size, dtype=torch.uint8, device="cuda")
            blocks[block.data_ptr()] = block
            return block.data_ptr()

        def deallocate(self, memory):
            return blocks.pop(memory) is not None

    blocks = {}
    runtime = trt.Runtime(trt.Logger())
    runtime.gpu_allocator = Allocator()
    engine = runtime.deserialize_cuda_engine(engine_files("cuda").read_bytes())
    context = engine.create_execution_context()
    assert blocks
    assert context.set_input_shape("x", torch.Size([5, 8]))
    stream = torch.cuda.Stream()
    for seed, style in enumerate([8, 10]):
        with torch.cuda.stream(stream):
            x = late_tensor(randn(5, 8, seed=seed))
            shapes = {name: tuple(context.get_tensor_shape(name)) for name in ("y", "total")}
            out = {name: torch.empty(shape, device="cuda") for name, shape in shapes.items()}
            addresses = [tensor.data_ptr() for tensor in (x, *out.values())]
            if style == 8:
                assert context.execute_async_v2(addresses, stream.cuda_stream)
            else:
                assert all(map(context.set_tensor_address, engine, addresses))
                assert context.execute_async_v3(stream.cuda_stream)
            results = {name: tensor.cpu().numpy() for name, tensor in out.items()}
        check_layer(results, randn(5, 8, seed=seed))
    del context, engine
    assert not blocks


SHARING = """
import ctypes, sys, torch, thimble
driver = ctypes.CDLL("libcuda.so.1")

def state():
    context, stack = ctypes.c_void_p(), ctypes.c_size_t()
    assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
    assert driver.cuCtxGetLimit(ctypes.byref(stack), 0) == 0
    return context.value, stack.value, torch.cuda.current_stream()

def work():
    steps = torch.linspace(0, 1, 4096, device="cuda")
    return (steps * 1e9).double().sin().sort().values.cumsum(0)[-1].item()

early = thimble.load(sys.argv[1]) if sys.argv[2] == "thimble" else None
x = torch.ones(5, 8, device="cuda")
result, before = work(), state()
with early or thimble.load(sys.argv[1]) as engine:
    total = torch.from_dlpack(engine.run(x)["total"])
    assert state() == before
    engine.release_device()
    assert engine.run(x)["total"].numpy().tolist() == [8] * 5
assert state() == before
assert abs(work() - result) < 1e-9
print(total.tolist())  # it is freed while Python exits
"""


def test_pytorch_is_not_disturbed_whichever_starts_first(engine_files):
    command = [sys.executable, "-c", SHARING, engine_files("cuda")]
    processes = [
        subprocess.Popen([*command, first], stdout=subprocess.PIPE, text=True)
        for first in ("thimble", "torch")
    ]
    results = [(process.communicate()[0], process.returncode) for process in processes]
    assert results == [(f"{[8.0] * 5}\n", 0)] * 2
