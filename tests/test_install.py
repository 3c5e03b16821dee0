"""An installed tree is all that an application needs, wherever it is moved to."""

import re
import subprocess

import pytest
from harness import BUILD, ROOT

LIBRARIES = ["libthimble.so", "libthimble-builder.so"]
SANITIZED = "THIMBLE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    script = BUILD / "cmake_install.cmake"
    output_of("cmake", f"-DCMAKE_INSTALL_PREFIX={folder}/first", "-P", script)
    return (folder / "first").rename(folder / "moved")


def installed(prefix, name):
    [path] = prefix.rglob(name)
    return path


def test_the_example_builds_with_pkg_config(prefix, thimble):
    folder = installed(prefix, "thimble-builder.pc").parent
    flags = output_of(
        "env", f"PKG_CONFIG_PATH={folder}", "pkg-config", "--cflags", "--libs", "thimble-builder"
    ).split()
    flags += [f"-Wl,-rpath,{folder.parent}"]
    if SANITIZED:
        flags += ["-fsanitize=address,undefined"]
    program = thimble.new_path()
    output_of("cc", "-std=c11", ROOT / "examples/classify.c", "-o", program, *flags)

    result = thimble.command(ROOT / "examples/digits.onnx", "digits.engine", program=program)
    assert "digit 7" in result.stdout
    result = thimble.command("inspect", "digits.engine", program=prefix / "bin/thimble")
    assert "probabilities" in result.stdout


def test_the_stand_ins_are_not_installed(prefix):
    assert sorted(path.name for path in prefix.rglob("*.so")) == sorted(LIBRARIES)
    assert not list(prefix.rglob("libcuda*"))


def test_the_libraries_export_exactly_the_public_api(prefix):
    for library, header in zip(LIBRARIES, ["runtime.h", "builder.h"], strict=True):
        text = installed(prefix, header).read_text()
        declared = set(re.findall(r"^THIMBLE_API [^(]*?(\w+)\(", text, re.MULTILINE))
        symbols = output_of("nm", "--dynamic", "--defined-only", installed(prefix, library))
        # Names with a leading underscore are the toolchain's.
        assert set(re.findall(r" ([A-Za-z]\w*)$", symbols, re.MULTILINE)) == declared


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_libraries_need_only_the_c_library(prefix, library):
    allowed = {"libc", "libm", "libdl", "libpthread", "libthimble"}
    if SANITIZED:
        allowed |= {"libasan", "libubsan"}
    section = output_of("readelf", "--dynamic", installed(prefix, library))
    needed = set(re.findall(r"\(NEEDED\).*\[(lib\w+)\.so", section))
    assert "libc" in needed
    assert needed <= allowed
