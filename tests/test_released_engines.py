"""Engines of every released format still open and run. Never rebuild one to make this pass."""

import json
import platform
import shutil

import abi
import numpy as np
import pytest
import stored_values
from cuda_support import pose_as
from harness import REAL_GPU, ROOT, assert_close
from released_engines import (
    FOLDER,
    PLUGIN,
    QUEUING_PLUGIN,
    engine_bytes,
    format_version,
    lasting_facts,
    unused_values,
)

needs_real_gpu = pytest.mark.skipif(not REAL_GPU, reason="the stand-in cannot run a GPU's code")


def each_engine(pattern):
    paths = sorted(FOLDER.glob(f"format-*/{pattern}.json"))
    assert paths
    return pytest.mark.parametrize(
        "engine", paths, ids=lambda p: f"{p.parent.name}/{p.stem}", indirect=True
    )


@pytest.fixture
def engine(request, tmp_path):
    """A copy, beside its record and its arrays."""
    for path in request.param.parent.glob(f"{request.param.stem}.*"):
        shutil.copy(path, tmp_path)
    path = (tmp_path / request.param.name).with_suffix(".engine")
    path.write_bytes(engine_bytes(request.param))
    return path


def record_of(engine):
    return json.loads(engine.with_suffix(".json").read_text())


def check_results(program, engine, *options):
    record = record_of(engine)
    arrays = np.load(engine.with_suffix(".npz"))
    inputs = {port["name"]: arrays[port["name"]] for port in record["facts"]["inputs"]}
    actual = program.run(engine, inputs, *options)
    for port in record["facts"]["outputs"]:
        assert_close(actual[port["name"]], arrays[port["name"]], record["tolerance"], port["name"])


@each_engine("*")
def test_it_is_described_as_it_was(thimble, engine):
    assert lasting_facts(thimble.inspect(engine)) == record_of(engine)["facts"]


@each_engine("cpu-*")
def test_it_runs_on_the_cpu(cpu, engine):
    check_results(cpu, engine, PLUGIN)


@needs_real_gpu
@each_engine("cuda-*")
def test_it_runs_on_the_gpu(cuda, engine):
    check_results(cuda, engine)


@needs_real_gpu
@each_engine("h100-*")
def test_its_cubins_run_on_an_h100(cuda, engine):
    if json.loads(cuda.command("doctor", "--json").stdout)["gpus"][0]["architecture"] != "sm_90":
        pytest.skip("needs an sm_90")
    check_results(cuda, engine, QUEUING_PLUGIN)


@pytest.mark.standin
@pytest.mark.skipif(platform.machine() != "x86_64", reason="their kernels are for x86-64")
@each_engine("standin-*")
def test_it_runs_on_the_stand_in(cuda, engine):
    for architecture in [86, 87] if "two-targets" in engine.name else [86]:
        pose_as(cuda, architecture)
        check_results(cuda, engine, QUEUING_PLUGIN)


def test_each_released_format_has_its_engines(cpu):
    is_released = "(unreleased)" not in (ROOT / "CHANGELOG.md").read_text()
    for released in range(1, format_version(cpu) + is_released):
        assert (FOLDER / f"format-{released}").is_dir(), "run tests/released_engines.py"
    if is_released:
        assert unused_values(FOLDER / f"format-{format_version(cpu)}") == []


def test_every_stored_number_keeps_its_meaning():
    lost, added = abi.differences(stored_values.describe(), stored_values.RECORD)
    assert lost == [], "this breaks released engines: add values and fields at the end"
    assert added == [], "record the additions: .venv/bin/python tests/stored_values.py"


@pytest.mark.parametrize(
    ("header", "old", "new", "noticed"),
    [
        ("operation.h", "OP_SIN,\n    OP_COS,", "OP_COS,\n    OP_SIN,", "value of OP_SIN"),
        ("operation.h", "    OPERATION_COUNT", "OP_NEW, OPERATION_COUNT", "value of OP_NEW"),
        ("cuda_launch.h", "CUDA_WORD_KERNEL,", "CUDA_WORD_KERNEL = 7,", "CUDA_WORD_BLOCKS"),
        ("cpu_launch.h", "SizeId begin;", "SizeId first;", "field of CpuRange at 0"),
    ],
)
def test_a_change_of_each_kind_is_noticed(tmp_path, header, old, new, noticed):
    for part in ("base", "format"):
        shutil.copytree(ROOT / "src" / part, tmp_path / part)
    path = tmp_path / "format" / header
    path.write_text(path.read_text().replace(old, new))
    lost, added = abi.differences(stored_values.describe(tmp_path), stored_values.RECORD)
    assert noticed in "\n".join(lost + added)
