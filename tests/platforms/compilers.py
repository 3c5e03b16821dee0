"""Every kernel family through each NVRTC. scripts/test-platforms.sh installs and runs them.

THIMBLE_TOOLS is the folder that has them.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
import released_models
from blocks_support import BlockCases
from cuda_support import GpuCases, every_family, families_compiled
from test_cuda_bytes import every_byte_family

TOOLS = Path(os.environ["THIMBLE_TOOLS"]).resolve()


# The boards that come with each release or its neighbours, and the GPUs that it is the first for.
WITH_CUBINS = {
    "11.2": [75, 86],
    "11.3": [72, 75, 86],
    "11.5": [72, 75, 87],
    "11.6": [87],
    "11.7": [87],
    "11.8": [61, 62, 72, 87, 90],
    **{f"12.{minor}": [90] for minor in (0, 1, 3, 4, 5)},
    "12.2": [87, 90],
    "12.6": [87, 90],
    "12.8": [90, 120],
    "12.9": [53, 75, 101],
    "13.0": [75, 86, 90, 110, 120],
}
WITH_PTX = {"10.2": [53, 61, 62, 72, 75], "11.0": [80], "11.1": [86]}


def each_release(architectures_of):
    """The script picks a release by the start of these names."""
    cases = [
        pytest.param(release, architecture, id=f"nvrtc{release}-sm_{architecture}")
        for release, architectures in architectures_of.items()
        for architecture in architectures
    ]
    return pytest.mark.parametrize(("release", "architecture"), cases)


def use_release(thimble, release):
    thimble.environment["THIMBLE_NVRTC"] = str(TOOLS / "nvrtc" / release)


def every_packed_family():
    cases = BlockCases("fp16")
    cases.output(cases.feed_forward(cases.input(1, 2080), 2080, 576, cases.n_bits))
    cases.output(cases.n_bits(cases.input(1, 576), 576, 4000, zeros="packed"))
    cases.output(cases.n_bits(cases.input(512, 1024), 1024, 2048))
    return cases


@each_release(WITH_CUBINS)
def test_with_cubins(thimble, release, architecture):
    use_release(thimble, release)
    tiled = {"conv_patch", "attention"} if architecture >= 75 else set()
    families, log = families_compiled(thimble, every_family(), f"--arch=sm_{architecture}")
    assert families - {"persistent_gemm"} == {
        "map",
        "reduce",
        "gemm",
        "attention_lines",
        "conv_chain",
        "dense_chain",
        *tiled,
    }
    families, byte_log = families_compiled(
        thimble, every_byte_family(), f"--arch=sm_{architecture}"
    )
    assert families >= {"gemm", *tiled} - {"attention"}
    families, packed_log = families_compiled(
        thimble, every_packed_family(), f"--arch=sm_{architecture}"
    )
    assert families >= {"gemm", "gemv"}
    assert "crashed" not in log + byte_log + packed_log


@each_release({"11.3": [86], "11.5": [87]})
def test_the_neighbours_of_jetpack_5_with_more_kernels(thimble, release, architecture):
    use_release(thimble, release)
    cases = GpuCases()
    for queries, keys, head in [(1, 500, 64), (50, 50, 32), (197, 197, 64), (64, 1000, 80)]:
        scores = cases.op("MatMul", cases.input(4, queries, head), cases.input(4, head, keys))
        cases.output(cases.op("MatMul", cases.op("Softmax", scores), cases.input(4, keys, head)))
    others = [released_models.every_operation, released_models.control_flow]
    for model in [cases.model(), *(make()[0] for make in others)]:
        options = [f"--arch=sm_{architecture}", "--precision=fp16"]
        log = thimble.command("build", thimble.save(model), "-o", "m.engine", *options).stderr
        assert "crashed" not in log


@each_release({"11.2": [72]})
def test_an_architecture_that_it_only_lists_is_refused(thimble, release, architecture):
    use_release(thimble, release)
    model = released_models.pixels()[0]
    thimble.refuse_build(model, f"--arch=sm_{architecture}", saying="sm_70 sm_75")


@each_release(WITH_PTX)
@pytest.mark.parametrize("make_cases", [every_family, every_byte_family, every_packed_family])
def test_with_ptx_alone(thimble, release, architecture, make_cases):
    """It does not check inline PTX, so a later assembler reads what it wrote."""
    libraries = TOOLS / "nvrtc" / release
    thimble.environment.update(THIMBLE_NVRTC=str(libraries), LD_LIBRARY_PATH=str(libraries))
    target = [f"--arch=sm_{architecture}", f"--cuda-version={release}"]
    cases = make_cases()
    engine = cases.build(thimble, *target)
    assert thimble.inspect(engine)["oldest_drivers"] == [release]
    modules = re.findall(rb"\.version \d\.\d\n[^\0]*", engine.read_bytes())
    assert len(modules) >= len(cases.outputs)
    for module in modules:
        assert b".target sm_%d\n" % architecture in module
        (thimble.folder / "kernel.ptx").write_bytes(module)
        assembler = [TOOLS / "ptxas/bin/ptxas", f"-arch=sm_{architecture}", "-v", "kernel.ptx"]
        result = subprocess.run(assembler, cwd=thimble.folder, capture_output=True, check=True)
        assert b" 0 bytes stack frame" in result.stderr


@each_release({"10.2": [53]})
def test_it_does_not_borrow_another_releases_built_ins(thimble, release, architecture):
    use_release(thimble, release)
    thimble.refuse_build(
        every_family().model(), f"--arch=sm_{architecture}", saying="first on LD_LIBRARY_PATH"
    )
