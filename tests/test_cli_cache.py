"""Running a model directly: the engine cache, pinning, and the choice of device."""

import json
import os
import time

import numpy as np
import onnx
import pytest
from harness import PROGRAM, assert_close, parse, randn, single

RESHAPE = "(float[6] x, int64[2] shape) => (y) { y = Reshape(x, shape) }"
UNSQUEEZE = "(float[6] x, int64[1] axes) => (y) { y = Unsqueeze(x, axes) }"


@pytest.fixture
def engines(thimble):
    """Gives `thimble` a cache of its own, and lists the engines in it."""
    cache = thimble.folder / "cache"
    thimble.environment["THIMBLE_CACHE"] = str(cache)
    return lambda: sorted((cache / "engines").glob("*"))


def run(thimble, model, *options, **inputs):
    """Returns the output, and whether the engine came from the cache."""
    given = [f"--input={name}={thimble.save_array(value)}" for name, value in inputs.items()]
    result = thimble.command(
        "run", model, "--device=cpu", *given, *options, "--output-dir=out", "--json"
    )
    return np.load(thimble.folder / "out/y.npy"), json.loads(result.stdout)["cached"]


def scaling(factor, size=4):
    return parse(f"(float[n,{size}] x) => (y) {{ y = Mul(x, w) }}", w=np.full(size, factor, "f4"))


def test_one_engine_serves_until_an_option_changes(thimble, engines):
    model, x = thimble.save(scaling(2)), randn(3, 4)
    assert not run(thimble, model, x=x)[1]
    y, cached = run(thimble, model, "--threads=1", x=x[:2])
    assert cached
    assert_close(y, 2 * x[:2])
    changes = ["--precision=fp16", "--shape=x=3x4", "--profile=x=1x4:3x4:5x4"]
    for option in [*changes, "--profile=x=1x4:2x4:5x4"]:
        assert not run(thimble, model, option, x=x)[1]
        assert run(thimble, model, option, x=x)[1]
    assert len(engines()) == 5


def test_a_model_replaced_under_its_old_date_is_built_again(thimble):
    model, x = thimble.save(scaling(2)), randn(1, 4)
    run(thimble, model, x=x)
    before = model.stat()
    model.write_bytes(scaling(3).SerializeToString())
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_close(run(thimble, model, x=x)[0], 3 * x)


def test_new_external_data_is_noticed(thimble):
    model, x = thimble.folder / "models/m.onnx", randn(1, 1024)
    model.parent.mkdir()
    onnx.save(scaling(2, 1024), model, save_as_external_data=True, location="w.data")
    assert_close(run(thimble, model, x=x)[0], 2 * x)
    assert run(thimble, model, x=x)[1]
    np.full(1024, 5, "f4").tofile(model.parent / "w.data")
    assert_close(run(thimble, model, x=x)[0], 5 * x)


def test_another_build_of_the_program_does_not_share_engines(thimble, engines):
    copy = thimble.folder / "other-thimble"
    copy.write_bytes(PROGRAM.read_bytes() + b"another build")
    copy.chmod(0o755)
    arguments = ["bench", thimble.save(scaling(2)), "--device=cpu", "--shape=x=1x4"]
    thimble.command(*arguments, "--duration=0.001")
    thimble.command(*arguments, "--duration=0.001", program=copy)
    assert len(engines()) == 2


def test_one_engine_serves_every_value_that_decides_a_size(thimble):
    model, x = thimble.save(parse(RESHAPE)), randn(6)
    for shape, expect_cached in [([2, 3], False), ([3, 2], True)]:
        y, cached = run(thimble, model, x=x, shape=shape)
        assert_close(y, x.reshape(shape))
        assert cached == expect_cached


def test_a_value_that_decides_an_axis_is_pinned_and_cached(thimble):
    model, x = thimble.save(parse(UNSQUEEZE)), randn(6)
    for axis, expect_cached in [(0, False), (1, False), (0, True)]:
        y, cached = run(thimble, model, x=x, axes=[axis])
        assert_close(y, np.expand_dims(x, axis))
        assert cached == expect_cached


def test_build_asks_for_a_pin_and_takes_it(cpu):
    cpu.refuse_build(parse(UNSQUEEZE), saying="--pin axes=FILE")
    x = randn(6)
    engine = cpu.build(parse(RESHAPE), "--pin", f"shape={cpu.save_array([3, 2])}")
    assert_close(cpu.run(engine, {"x": x})["y"], x.reshape(3, 2))


def test_an_open_rank_is_taken_from_the_input(thimble):
    model = thimble.save(single("Neg", {"x": None}))
    for x in [randn(4), randn(2, 3, 2), randn()]:
        assert_close(run(thimble, model, x=x)[0], np.asarray(-x))


def test_a_model_that_needs_fixed_shapes_takes_those_of_its_inputs(cpu):
    table = randn(3, 3)
    model = cpu.save(parse("(int64[n,depth] x) => (y) { y = GatherND(table, x) }", table=table))
    cpu.refuse_build(model, saying="--shape")
    assert_close(cpu.run(model, {"x": [[2, 1], [0, 2]]})["y"], table[[2, 0], [1, 2]])
    assert_close(cpu.run(model, {"x": [[1]]})["y"], table[[1]])


def test_a_model_is_known_by_its_content(thimble):
    model, x = thimble.save(scaling(2)).rename(thimble.folder / "download"), randn(1, 4)
    assert_close(run(thimble, model, x=x)[0], 2 * x)


def test_a_copy_of_a_model_finds_its_engine(thimble, engines):
    x = randn(1, 4)
    assert not run(thimble, thimble.save(scaling(2)), x=x)[1]
    assert run(thimble, thimble.save(scaling(2)), x=x)[1]


def test_a_remembered_digest_does_not_outlive_a_change(thimble, engines):
    size = 100_000
    model, x = thimble.save(scaling(2, size)), randn(1, size)
    time.sleep(3)  # a newer file's digest is not remembered
    run(thimble, model, x=x)
    digests = list((thimble.folder / "cache/digests").iterdir())
    assert digests
    assert run(thimble, model, x=x)[1]
    for digest in digests:
        digest.write_bytes(bytes(64))
    assert run(thimble, model, x=x)[1]

    before = model.stat()
    model.write_bytes(scaling(3, size).SerializeToString())
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_close(run(thimble, model, x=x)[0], 3 * x)


def test_a_damaged_cached_engine_is_replaced(thimble, engines):
    model, x = thimble.save(scaling(1.25, 1024)), randn(1, 1024)
    run(thimble, model, x=x)
    (engine,) = engines()
    whole = engine.read_bytes()

    engine.write_bytes(whole[:50])
    assert not run(thimble, model, x=x)[1]
    assert engine.read_bytes() == whole

    weights = np.full(8, 1.25, "f4").tobytes()
    engine.write_bytes(whole.replace(weights, bytes(len(weights)), 1))
    arguments = ["run", model, "--device=cpu", f"--input=x={thimble.save_array(x)}", "--top=1"]
    assert "is damaged, so it is built again" in thimble.command(*arguments).stderr
    assert engine.read_bytes() == whole


def test_the_least_recently_used_engine_makes_room(thimble, engines):
    thimble.environment["THIMBLE_CACHE_MIB"] = "1"
    size = 100_000  # two such engines fit, and three do not
    first, second, third = (thimble.save(scaling(np.arange(size) + i, size)) for i in range(3))
    x = randn(1, size)
    for model in [first, second, first, third]:
        run(thimble, model, x=x)
    assert len(engines()) == 2
    assert [run(thimble, model, x=x)[1] for model in [first, third, second]] == [True, True, False]


@pytest.mark.parametrize("unwritable", [False, True])
def test_running_without_a_cache_leaves_nothing(thimble, engines, unwritable):
    scratch = thimble.folder / "scratch"
    scratch.mkdir()
    thimble.environment["TMPDIR"] = str(scratch)
    model = thimble.save(scaling(2))
    if unwritable:
        thimble.environment["THIMBLE_CACHE"] = f"{model}/cache"
    options = ["--device=cpu", "--top=1"] + ([] if unwritable else ["--no-cache"])
    result = thimble.command(
        "run", model, f"--input=x={thimble.save_array([[1.0, 4, 2, 3]])}", *options
    )
    assert "[1] 8" in result.stdout
    assert ("set THIMBLE_CACHE" in result.stderr) == unwritable
    thimble.refuse_run(model, {"x": randn(1, 5)}, *options, saying="1x5")
    assert not engines()
    assert not list(scratch.iterdir())


@pytest.mark.standin
@pytest.mark.parametrize(
    ("variables", "chosen", "reason"),
    [
        ({}, "cuda", "Stand-in"),
        ({"THIMBLE_STANDIN_DEVICES": "0"}, "cpu", "sees no GPU"),
        ({"THIMBLE_NVRTC": "/absent/libnvrtc.so"}, "cpu", "NVRTC"),
    ],
)
def test_auto_says_which_device_and_why(thimble, variables, chosen, reason):
    thimble.environment.update(variables)
    model = thimble.save(scaling(2))
    running = ["run", model, f"--input=x={thimble.save_array(randn(1, 4))}", "--top=1"]
    for arguments in [["build", model, "-o", "m.engine"], running, running]:
        result = thimble.command(*arguments, "--json")
        assert json.loads(result.stdout)["device"] == chosen
        assert reason in result.stderr
        assert result.stderr.count("thimble: ") == 1


@pytest.mark.standin
def test_asking_for_a_gpu_that_is_not_there(cuda):
    model, inputs = scaling(2), {"x": randn(1, 4)}
    engine = cuda.build(model)
    cuda.refuse_run(model, inputs, "--device", "cuda:3", saying="no GPU 3")
    cuda.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    cuda.refuse_run(model, inputs, saying=["no GPU", "--device cpu"])
    cuda.refuse_run(engine, inputs, saying="no GPU")


@pytest.mark.standin
def test_a_failure_prints_its_message_and_no_notes(thimble):
    thimble.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    message = thimble.refuse_run(scaling(2), {"x": randn(1, 5)}, saying="1x5")
    assert len(message.splitlines()) == 1
