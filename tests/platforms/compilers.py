"""Every kernel family through each major NVRTC. scripts/test-platforms.sh installs and runs them.

THIMBLE_TOOLS is the folder that has them.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from cuda_support import every_family, families_compiled
from test_cuda_bytes import every_byte_family

TOOLS = Path(os.environ["THIMBLE_TOOLS"]).resolve()


@pytest.mark.parametrize(
    ("major", "architectures"),
    [(11, "tx2,gtx-1060,xavier-nx,rtx-2070,orin-nano"), (13, "rtx-2070,rtx-3060,h100,sm_120")],
    ids=["cuda_11", "cuda_13"],
)
def test_with_cubins(thimble, major, architectures):
    (library,) = (TOOLS / f"nvrtc-{major}").glob(f"nvidia/*/lib/libnvrtc.so.{major}*")
    thimble.environment["THIMBLE_NVRTC"] = str(library)
    families, _ = families_compiled(thimble, every_family(), "--arch", architectures)
    assert families == {"map", "reduce", "gemm", "conv_patch", "attention"}
    families, _ = families_compiled(thimble, every_byte_family(), "--arch", architectures)
    assert families >= {"gemm", "conv_patch"}


@pytest.mark.parametrize("architecture", [53, 61, 62, 72, 75])
@pytest.mark.parametrize("make_cases", [every_family, every_byte_family])
def test_with_cuda_10(thimble, architecture, make_cases):
    """It does not check inline PTX, so a later assembler reads what it wrote."""
    libraries = TOOLS / "cuda-10/lib"
    thimble.environment.update(THIMBLE_NVRTC=str(libraries), LD_LIBRARY_PATH=str(libraries))
    target = [f"--arch=sm_{architecture}", "--cuda-version=10.2"]
    cases = make_cases()
    engine = cases.build(thimble, *target)
    assert thimble.inspect(engine)["oldest_drivers"] == ["10.2"]
    modules = re.findall(rb"\.version 6\.5\n[^\0]*", engine.read_bytes())
    assert len(modules) >= len(cases.outputs)
    for module in modules:
        assert b".target sm_%d\n" % architecture in module
        (thimble.folder / "kernel.ptx").write_bytes(module)
        assembler = [TOOLS / "ptxas/bin/ptxas", f"-arch=sm_{architecture}", "-v", "kernel.ptx"]
        result = subprocess.run(assembler, cwd=thimble.folder, capture_output=True, check=True)
        assert b" 0 bytes stack frame" in result.stderr


def test_cuda_10_does_not_borrow_another_releases_built_ins(thimble):
    thimble.environment["THIMBLE_NVRTC"] = str(TOOLS / "cuda-10/lib")
    thimble.refuse_build(every_family().model(), "--arch=nano", saying="first on LD_LIBRARY_PATH")
