"""Arrays on the GPU. The stand-in runs work only when waited for, so a missing wait shows."""

import gc
import weakref

import numpy as np
import pytest
import small_models
import thimble
from small_models import check_layer, randn
from thimble import DeviceArray, _dlpack


class Interfaced:
    """An array of Numba's kind, known only through __cuda_array_interface__."""

    def __init__(self, address, shape, **more):
        self.shape = shape
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": "<f4",
            "shape": shape,
            **more,
        }


def on_host(outputs):
    return {name: array.numpy() for name, array in outputs.items()}


def address_of(array, stream=None):
    return _dlpack.read(array.__dlpack__(stream=stream)).address


def test_outputs_are_where_the_inputs_are_unless_told_otherwise(cuda_engine):
    x = randn(3, 8)
    on_device = DeviceArray.from_numpy(x)
    check_layer(on_host(cuda_engine.run(on_device)), x)
    check_layer(cuda_engine.run(on_device, location="host"), x)
    check_layer(on_host(cuda_engine.run(x, location="device")), x)
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(on_device)


@pytest.mark.parametrize("dtype", ["float16", "bool", "int64", "uint8", "float64"])
def test_a_capsule_describes_the_array_and_keeps_it_alive(dtype, driver):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    capsule = DeviceArray.from_numpy(values).__dlpack__()
    gc.collect()
    layout = _dlpack.read(capsule)
    assert (layout.dtype, layout.shape) == (dtype, (2, 3))
    np.testing.assert_array_equal(driver.read(layout.address, (2, 3), dtype), values)


def test_a_consumers_stream_waits_for_the_run(cuda_engine, driver):
    producer, consumer = driver.stream(), driver.stream()
    x = randn(3, 8)
    outputs = cuda_engine.run(DeviceArray.from_numpy(x), stream=producer)
    read = {
        name: driver.read(address_of(array, consumer), array.shape, stream=consumer)
        for name, array in outputs.items()
    }
    check_layer(read, x)


def test_a_run_waits_for_the_producers_stream(cuda_engine, driver):
    producer = driver.stream()
    x = randn(3, 8)
    given = Interfaced(driver.upload(x, producer), x.shape, stream=producer)
    check_layer(on_host(cuda_engine.run(given, stream=driver.stream())), x)


def test_inputs_are_kept_until_their_run_has_finished(cuda_engine, driver):
    stream = driver.stream()
    given = DeviceArray.from_numpy(randn(3, 8))
    reference = weakref.ref(given)
    cuda_engine.run(given, stream=stream)
    del given
    assert reference() is not None
    for _ in range(2):
        cuda_engine.run(DeviceArray.from_numpy(randn(3, 8)), stream=stream)
    assert reference() is None


def test_an_output_is_reused_only_once_nothing_needs_it(cuda_engine, driver):
    stream = driver.stream()
    first, second = randn(3, 8), randn(3, 8, seed=2)
    kept = cuda_engine.run(DeviceArray.from_numpy(first), stream=stream)
    addresses = set()
    for _ in range(6):
        outputs = cuda_engine.run(DeviceArray.from_numpy(second), stream=stream)
        addresses.add(address_of(outputs["y"], stream))
    assert len(addresses) == 2
    check_layer(on_host(kept), first)
    check_layer(on_host(outputs), second)


def test_an_output_that_another_stream_still_reads_is_not_overwritten(cuda_engine, driver):
    producer, consumer = driver.stream(), driver.stream()
    first, second = DeviceArray.from_numpy(randn(3, 8)), DeviceArray.from_numpy(randn(3, 8, seed=2))
    y = cuda_engine.run(first, stream=producer)["y"]
    read = driver.queue_read(address_of(y, consumer), y.shape, stream=consumer)
    del y
    cuda_engine.run(second, stream=producer)["y"].numpy()
    driver.wait(consumer)
    np.testing.assert_array_equal(read, cuda_engine.run(randn(3, 8))["y"])


def test_a_run_can_be_captured_into_the_callers_buffers(cuda_engine, driver):
    stream = driver.stream()
    addresses = [driver.allocate(256) for _ in range(3)]
    x, y, total = map(Interfaced, addresses, [(3, 8), (3, 4), (3,)])
    out = {"y": y, "total": total}
    driver.write(addresses[0], randn(3, 8), stream)
    cuda_engine.run(x, out=out, stream=stream)

    def work():
        with pytest.raises(thimble.ArgumentError, match="must have every output"):
            cuda_engine.run(x, stream=stream)
        cuda_engine.run(x, out=out, stream=stream)

    launch = driver.capture(stream, work)
    driver.write(addresses[0], randn(3, 8, seed=2), stream)
    launch()
    read = {
        name: driver.read(address, array.shape, stream=stream)
        for (name, array), address in zip(out.items(), addresses[1:])
    }
    check_layer(read, randn(3, 8, seed=2))


def test_device_arrays_that_cannot_be_used_are_refused(cuda_engine, engine_files, driver):
    address = driver.allocate(1024)
    for given in [Interfaced(address + 4, (3, 8)), Interfaced(address, (3, 8), strides=(4, 12))]:
        with pytest.raises(thimble.ArgumentError, match="dense and aligned"):
            cuda_engine.run(given)
    with pytest.raises(thimble.ArgumentError, match="for the CPU"):
        thimble.load(engine_files("cpu")).run(Interfaced(address, (3, 8)))
    with pytest.raises(thimble.ArgumentError, match="not an address"):
        cuda_engine.run(randn(3, 8), stream="main")


def test_an_output_may_depend_on_the_data():
    engine = thimble.load(small_models.NONZERO, device="cuda", isolate=False)
    first = engine.run([0, 1, 0, 2, 3, 0], location="device")["y"]
    assert engine.run([0] * 6, location="device")["y"].numpy().shape == (1, 0)
    assert first.numpy().tolist() == [[1, 3, 4]]


def test_whoever_waits_for_a_queued_run_hears_that_it_failed(driver, caplog):
    engine = thimble.load(small_models.LOOKUP, device="cuda", isolate=False)
    good, bad = (thimble.DeviceArray.from_numpy(np.array([2, last])) for last in (0, 3))
    stream = driver.stream()

    def queue(indices):
        return engine.run(indices, stream=stream)["y"]

    sound = queue(good)
    engine.context.wait()
    spoilt = queue(bad)
    for ask in (spoilt.numpy, spoilt.numpy, lambda: spoilt.__cuda_array_interface__):
        with pytest.raises(thimble.IndexRangeError, match="index 3"):
            ask()
    for result in (sound, queue(good)):
        np.testing.assert_array_equal(result.numpy(), small_models.TABLE[[2, 0]])

    for ask in (engine.context.wait, lambda: engine.run(good)):
        spoilt = queue(bad)
        for each in (ask, spoilt.numpy):
            with pytest.raises(thimble.IndexRangeError):
                each()
        engine.context.wait()

    spoilt = queue(bad)
    engine.close()
    assert "a queued run failed" in caplog.text
    with pytest.raises(thimble.IndexRangeError):
        spoilt.numpy()


def test_frames_may_have_padded_rows_and_separate_planes(device, driver):
    model = small_models.parse("(float[n, 3, 4, 6] x) => (float[n, 3, 4, 6] y) { y = Neg(x) }")
    options = {"profiles": [{"x": [(1, 6, 6), (2, 6, 6), (2, 6, 6)]}], "isolate": False}
    options["input_formats"] = {"x": thimble.InputFormat("nv12")}
    whole = np.random.default_rng(0).integers(0, 256, (20, 16), np.uint8)
    parts = [whole[:4, 1:7], whole[8:10, 1:7], whole[10:14, :6], whole[17:19, :6].reshape(2, 3, 2)]
    dense = np.concatenate([part.ravel() for part in parts]).reshape(2, 6, 6)
    engine = thimble.load(model, device=device, **options)
    expected = engine.run(dense)["y"]
    np.testing.assert_array_equal(engine.run(thimble.Planes(*parts))["y"], expected)
    with pytest.raises(thimble.ShapeError, match="60 bytes in their rows, but its shape takes 36"):
        engine.run(thimble.Planes(*parts[:3]))
    with pytest.raises(thimble.ArgumentError, match="a pitch of at least"):
        engine.run(thimble.Planes(parts[0][::-1], parts[1]))
    if device == "cuda":
        stream = driver.stream()
        address = driver.upload(whole, stream)
        planes = thimble.Planes(
            *(
                Interfaced(
                    address + part.ctypes.data - whole.ctypes.data,
                    part.shape,
                    strides=part.strides,
                    typestr="|u1",
                )
                for part in parts
            )
        )
        y = engine.run(planes, stream=stream)["y"]
        out = y.__cuda_array_interface__["data"][0]
        np.testing.assert_array_equal(driver.read(out, y.shape, stream=stream), expected)
        launch = driver.capture(stream, lambda: engine.run(planes, out={"y": y}, stream=stream))
        driver.write(address, 255 - whole, stream)
        launch()
        changed = driver.read(out, y.shape, stream=stream)
        np.testing.assert_array_equal(changed, engine.run(255 - dense)["y"])
