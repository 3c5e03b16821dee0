"""Engines and contexts, on arrays in host memory."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_models
import thimble
from small_models import check_layer, parse, randn


class Foreign:
    """An array of some other library, known only through DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def load_here(model, **options):
    return thimble.load(model, **{"device": "cpu", "isolate": False, **options})


def test_outputs_come_by_name_and_outlast_the_next_run(engine):
    first, second = randn(3, 8), randn(3, 8, seed=2)
    outputs = engine.run(first)
    check_layer(engine.run({"x": second}), second)
    engine.close()
    check_layer(outputs, first)


def test_a_seed_makes_a_sequence_of_runs_repeatable():
    engine = load_here(parse("(float[9] x) => (float[9] y) { y = RandomNormalLike(x) }"))

    def two_runs(context, seed=None):
        if seed is not None:
            context.set_seed(seed)
        return [context.run(randn(9))["y"].tobytes() for _ in range(2)]

    runs = two_runs(engine.context, 2**64 - 1)
    assert two_runs(engine.create_context(), 2**64 - 1) == runs
    runs += two_runs(engine.context, 0) + two_runs(engine.context, 1)
    runs += two_runs(engine.create_context()) + two_runs(engine.create_context())
    assert len(set(runs)) == len(runs)
    with pytest.raises(thimble.ArgumentError, match="seed"):
        engine.context.set_seed(-1)


def test_any_layout_of_an_input_works(engine):
    x = randn(5, 8)
    misaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(x.shape)
    misaligned[:] = x
    arrays = [x[::-1], x[::2], np.asfortranarray(x), misaligned, x.astype(">f4")]
    for array in [*arrays, np.broadcast_to(x[0], (3, 8)), x.tolist()]:
        check_layer(engine.run(array), array)
    for array in [x, x[1:], randn(8, 6).T]:
        check_layer(engine.run(Foreign(array)), array)


def test_outputs_can_be_written_in_place(engine):
    x = randn(3, 8)
    y, total = np.zeros((3, 4), np.float32), np.zeros(3, np.float32)
    assert engine.run(x, out={"y": y, "total": Foreign(total)})["y"] is y
    check_layer({"y": y, "total": total}, x)


def test_wrong_calls_say_why_and_leave_the_engine_usable(engine):
    x = randn(3, 8)
    frozen = np.zeros((3, 4), np.float32)
    frozen.flags.writeable = False
    for arguments, out, kind, phrase in [
        ([x.astype(np.float64)], {}, thimble.ArgumentError, "must be float32, but is float64"),
        ([x.astype(np.complex64)], {}, thimble.ArgumentError, "complex64"),
        (["words"], {}, thimble.ArgumentError, 'input "x" holds str'),
        ([randn(3, 7)], {}, thimble.ShapeError, "3x7"),
        ([randn(65, 8)], {}, thimble.ShapeError, "65x8"),
        ([randn(*[1] * 9)], {}, thimble.ShapeError, "8 axes"),
        ([x, x], {}, thimble.ArgumentError, r"takes 1: x: float32\[n, 8\]"),
        ([{}], {}, thimble.ArgumentError, "missing: x"),
        ([{"xx": x}], {}, thimble.ArgumentError, 'did you mean "x"'),
        ([x], {"totl": x}, thimble.ArgumentError, 'did you mean "total"'),
        ([x], {"y": randn(4, 3)}, thimble.ShapeError, r"shape \(3, 4\)"),
        ([x], {"y": randn(4, 3).T}, thimble.ArgumentError, "dense"),
        ([x], {"y": frozen}, thimble.ArgumentError, "writable"),
        ([x], {"y": np.zeros((3, 4))}, thimble.ArgumentError, "must be float32"),
        ([x], {"total": x[0, :3]}, thimble.ArgumentError, "overlaps"),
    ]:
        with pytest.raises(kind, match=phrase):
            engine.run(*arguments, out=out)
    check_layer(engine.run(x), x)


def test_plain_numbers_are_converted_only_without_loss():
    engine = load_here(parse("(uint8 a, uint8[n] b) => (uint8[n] y) { y = Add(a, b) }"))
    assert engine.run(3, [1, 2])["y"].tolist() == [4, 5]
    assert engine.run(np.uint8(3), (1,))["y"].tolist() == [4]
    for wrong in (256, -1, 1.5, 256.0, float("nan"), float("inf")):
        with pytest.raises(thimble.ArgumentError, match="cannot hold"):
            engine.run(wrong, [1])


def test_large_integers_in_a_list_are_not_rounded():
    engine = load_here(parse("(uint64[2] x) => (uint64[2] y) { y = Identity(x) }"))
    assert engine.run([2**63 + 1, 1])["y"].tolist() == [2**63 + 1, 1]


def test_an_output_may_depend_on_the_data():
    engine = load_here(small_models.NONZERO)
    assert engine.run([0, 1, 0, 2, 3, 0])["y"].tolist() == [[1, 3, 4]]
    assert engine.run([0] * 6)["y"].shape == (1, 0)
    room = np.zeros((1, 6), np.int64)
    y = engine.run([0, 0, 1, 0, 0, 1], out={"y": room})["y"]
    assert y.tolist() == [[2, 5]]
    assert np.shares_memory(y, room)
    with pytest.raises(thimble.ArgumentError, match="reshape"):
        engine.run([0, 0, 1, 0, 0, 1], out={"y": Foreign(room)})


def test_threads_share_an_engine(engine):
    def work(seed):
        runner = engine if seed % 2 else engine.create_context()
        for rows in range(1, 6):
            x = randn(rows, 8, seed=seed)
            check_layer(runner.run(x), x)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_ctrl_c_stops_a_run_each_time(device):
    engine = thimble.load(small_models.LOOP, device=device, isolate=False)
    for _ in range(2):
        with small_models.interrupted():
            engine.run(2**30, randn(4))
        np.testing.assert_allclose(engine.run(1, randn(4))["y"], np.sin(randn(4)), rtol=1e-5)


def test_a_signal_handler_may_cancel_a_run_or_let_it_go_on():
    engine = load_here(small_models.LOOP)
    context, calls = engine.context, []

    def handle(_signal, _frame):
        calls.append(engine.create_context().run(1, randn(4)))
        if len(calls) == 2:
            context.cancel()

    before = signal.signal(signal.SIGVTALRM, handle)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.2)
    try:
        with pytest.raises(thimble.CancelledError):
            context.run(2**30, randn(4))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_python_goes_on_during_a_run_and_can_cancel_it():
    engine = load_here(small_models.LOOP)
    has_ended = threading.Event()

    def cancel():
        while not has_ended.wait(0.01):
            engine.context.cancel()

    thread = threading.Thread(target=cancel)
    thread.start()
    with pytest.raises(thimble.CancelledError):
        engine.run(2**30, randn(4))
    has_ended.set()
    thread.join()
    np.testing.assert_allclose(engine.run(1, randn(4))["y"], np.sin(randn(4)), rtol=1e-5)


def test_closing_in_any_order_is_safe(engine_files, device):
    pool = thimble.Pool("1MiB")
    engine = thimble.load(engine_files(device), pool=pool)
    context = engine.create_context()
    engine.close()
    with pytest.raises(thimble.ArgumentError, match="closed"):
        engine.run(randn(1, 8))
    check_layer(context.run(randn(2, 8)), randn(2, 8))
    context.close()
    with pytest.raises(thimble.ArgumentError, match="closed"):
        context.run(randn(1, 8))
    use = pool.memory_use
    assert use.total_peak > 0
    assert (use.host, use.device, use.mapped) == (0, 0, 0)


def test_an_engine_outlives_its_own_context(engine):
    engine.context.close()
    check_layer(engine.run(randn(2, 8)), randn(2, 8))


def test_a_run_after_python_has_freed_the_engine_is_an_exception(engine_files):
    program = """
import atexit, sys
atexit.register(lambda: engine.run([[0] * 8]))  # the first to be registered is the last to run
import thimble
engine = thimble.load(sys.argv[1])
engine.run([[0] * 8])
"""
    command = [sys.executable, "-c", program, engine_files("cpu")]
    assert b"ArgumentError" in subprocess.run(command, capture_output=True, check=True).stderr


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_cpu_engine_runs_after_a_fork(engine_files):
    engine = thimble.load(engine_files("cpu"), threads=2)
    inherited = engine.context
    engine.run(randn(2, 8))

    def in_child():
        check_layer(engine.run(randn(3, 8)), randn(3, 8))
        with pytest.raises(thimble.ArgumentError, match="fork"):
            inherited.run(randn(3, 8))

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
