"""Engines of every released format still open and run. Never rebuild one to make this pass."""

import json

import numpy as np
import pytest
from harness import REAL_GPU, ROOT, assert_close, parse
from released_engines import FOLDER, lasting_facts


def each_engine(pattern):
    paths = sorted(FOLDER.glob(f"format-*/{pattern}.engine"))
    assert paths
    return pytest.mark.parametrize("engine", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def record_of(engine):
    return json.loads(engine.with_suffix(".json").read_text())


def check_results(program, engine):
    record = record_of(engine)
    arrays = np.load(engine.with_suffix(".npz"))
    inputs = {port["name"]: arrays[port["name"]] for port in record["facts"]["inputs"]}
    actual = program.run(engine, inputs)
    for port in record["facts"]["outputs"]:
        assert_close(actual[port["name"]], arrays[port["name"]], record["tolerance"], port["name"])


@each_engine("*")
def test_it_is_described_as_it_was(thimble, engine):
    assert lasting_facts(thimble.inspect(engine)) == record_of(engine)["facts"]


@each_engine("cpu-*")
def test_it_runs_on_the_cpu(cpu, engine):
    check_results(cpu, engine)


@pytest.mark.skipif(not REAL_GPU, reason="the stand-in cannot run a real GPU's code")
@each_engine("cuda-*")
def test_it_runs_on_the_gpu(cuda, engine):
    check_results(cuda, engine)


def test_each_released_format_has_its_engines(cpu):
    engine = cpu.build(parse("(float[2] x) => (y) { y = Relu(x) }"))
    version = int.from_bytes(engine.read_bytes()[8:12], "little")
    is_released = "(unreleased)" not in (ROOT / "CHANGELOG.md").read_text()
    for released in range(1, version + is_released):
        assert (FOLDER / f"format-{released}").is_dir(), "run tests/released_engines.py"
