"""The faults of NVRTC's releases, as the stand-in has them. tests/platforms has the real ones."""

import shutil

import numpy as np
import pytest
from cuda_support import GpuCases, count, kernels_of
from harness import BUILD, parse
from test_cuda_bytes import byte_input, matmul

pytestmark = pytest.mark.standin

RELU = parse("(float[100] x) => (active) { active = Relu(x) }")


def pose_as_release(cuda, version):
    cuda.environment["THIMBLE_STANDIN_NVRTC_VERSION"] = str(version)


def build_log(cuda, *options, **keywords):
    arguments = ["build", cuda.save(RELU), "-o", "m.engine", "--no-cache", *options]
    return cuda.command(*arguments, **keywords).stderr


def test_jetpack_5_builds_a_fused_attention(cuda):
    pose_as_release(cuda, 11040)
    cases = GpuCases()
    scores = cases.op("MatMul", cases.input(1, 16, 32), cases.input(1, 32, 16))
    cases.output(cases.op("MatMul", cases.op("Softmax", scores), cases.input(1, 16, 32)))
    arguments = ["build", cuda.save(cases.model()), "-o", "m.engine", "--precision=fp16"]
    assert "crashed" not in cuda.command(*arguments).stderr
    assert count(kernels_of(cuda, cuda.folder / "m.engine"), "attention") == 1


@pytest.mark.parametrize(("version", "uses_wgmma"), [(12030, False), (12040, True)])
def test_wgmma_multiplies_bytes_from_12_4(cuda, version, uses_wgmma):
    pose_as_release(cuda, version)
    cases = GpuCases()
    cases.output(matmul(cases, byte_input(cases, np.uint8(3), 2000, 512), 512, 1024))
    kernels = kernels_of(cuda, cases.build(cuda, "--arch=h100"))
    assert count(kernels, "wgmma") + count(kernels, " tma ") == uses_wgmma


def test_a_crash_names_the_compiler_and_the_layer(cuda):
    cuda.environment["THIMBLE_STANDIN_NVRTC_CRASH"] = "0"
    library = BUILD / "standin/libnvrtc-standin.so"
    saying = [f"NVRTC 12.9 ({library}) crashed", 'layer "active"', "Segmentation fault"]
    cuda.refuse_build(RELU, "--no-cache", saying=saying)


def test_a_kernel_that_crashes_the_optimiser_is_built_without_it(cuda):
    cuda.environment["THIMBLE_STANDIN_NVRTC_CRASH"] = "2"
    assert "with less optimisation" in build_log(cuda)
    cuda.check(RELU, engine=cuda.folder / "m.engine")


@pytest.mark.parametrize(("mode", "is_started"), [(0o755, True), (0o1777, False)])
def test_without_a_helper_that_it_can_trust_it_still_builds(cuda, mode, is_started):
    prefix = cuda.folder / "prefix"
    for folder in ("bin", "libexec"):
        (prefix / folder).mkdir(parents=True)
    prefix.chmod(mode)
    program = shutil.copy(BUILD / "thimble", prefix / "bin")
    unfit = prefix / "libexec/thimble-nvrtc"
    unfit.write_text("#!/bin/sh\ntouch started\n")
    unfit.chmod(0o755)
    build_log(cuda, program=program)
    assert (cuda.folder / "started").exists() == is_started
    cuda.check(RELU, engine=cuda.folder / "m.engine")


def test_an_orin_gets_the_oldest_compiler_and_a_warning_of_13(cuda):
    assert "JetPack" not in build_log(cuda, "--arch=orin-nano")
    pose_as_release(cuda, 13000)
    assert "JetPack 5 and 6 cannot load" in build_log(cuda, "--arch=orin-nano")
    assert "JetPack" not in build_log(cuda, "--arch=orin-nano", "--cuda-version=13.0")

    # The search takes a library's version from its name, and then from the library itself.
    folder = cuda.folder / "compilers"
    folder.mkdir()
    for name in ("libnvrtc.so.12", "libnvrtc.so.13"):
        shutil.copy(BUILD / "standin/libnvrtc-standin.so", folder / name)
    pose_as_release(cuda, 12020)
    cuda.environment["THIMBLE_NVRTC"] = str(folder)
    assert "libnvrtc.so.12" in build_log(cuda, "--arch=orin-nano", "--verbose")
    assert "libnvrtc.so.13" in build_log(cuda, "--arch=rtx-3060", "--verbose")
