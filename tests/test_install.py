"""An installed tree is all that an application needs, wherever it is moved to."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT

LIBRARIES = {
    "libthimble": ["runtime.h", "device.h", "text.h", "plugin.h", "trt_runtime.h", "trt_plugin.h"],
    "libthimble-builder": [
        "builder.h",
        "graph.h",
        "onnxruntime.h",
        "settings.h",
        "trt_builder.h",
        "trt_network.h",
    ],
}
SANITIZED = "THIMBLE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
SANITIZERS = ["-fsanitize=address,undefined"] if SANITIZED else []


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    script = BUILD / "cmake_install.cmake"
    output_of("cmake", f"-DCMAKE_INSTALL_PREFIX={folder}/first", "-P", script)
    return (folder / "first").rename(folder / "moved")


def installed(prefix, name):
    [path] = prefix.rglob(name)
    return path


def pkg_config(prefix, *arguments):
    folder = installed(prefix, "thimble.pc").parent
    flags = output_of("env", f"PKG_CONFIG_PATH={folder}", "pkg-config", *arguments).split()
    return [*flags, f"-Wl,-rpath,{folder.parent}", *SANITIZERS]


def needed_libraries(path):
    return set(re.findall(r"\(NEEDED\).*\[(lib[\w-]+)\.so", output_of("readelf", "-d", path)))


def check_classifies(thimble, program):
    result = thimble.command(ROOT / "examples/digits.onnx", "digits.engine", program=program)
    assert "digit 7" in result.stdout


def test_the_example_builds_with_pkg_config(prefix, thimble):
    thimble.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    flags = pkg_config(prefix, "--cflags", "--libs", "thimble-builder")
    program = thimble.new_path()
    output_of("cc", "-std=c11", ROOT / "examples/classify.c", "-o", program, *flags)
    check_classifies(thimble, program)
    result = thimble.command("inspect", "digits.engine", program=prefix / "bin/thimble")
    assert "probabilities" in result.stdout
    options = ["--loadEngine=digits.engine", "--skipInference"]
    assert "PASSED" in thimble.command(*options, program=prefix / "bin/thimble-trtexec").stdout


@pytest.mark.standin
def test_the_installed_program_and_library_outlive_a_crash_in_nvrtc(prefix, thimble):
    thimble.environment["THIMBLE_STANDIN_NVRTC_CRASH"] = "0"
    thimble.environment["THIMBLE_CACHE"] = str(thimble.folder / "cache")
    example, model = thimble.new_path(), ROOT / "examples/digits.onnx"
    flags = pkg_config(prefix, "--cflags", "--libs", "thimble-builder")
    output_of("cc", "-std=c11", ROOT / "examples/classify.c", "-o", example, *flags)
    for program, *arguments in [
        (example, model, "m.engine"),
        (prefix / "bin/thimble", "build", model, "-o", "m.engine"),
    ]:
        assert "crashed on kernel" in thimble.command(*arguments, program=program, status=1).stderr


def test_the_example_builds_with_cmake_both_shared_and_static(prefix, thimble):
    thimble.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    (thimble.folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.10)
        project(application C)
        find_package(thimble 0.1 REQUIRED)
        foreach(library builder builder_static tensorrt)
          add_executable(${{library}} {ROOT}/examples/classify.c)
          target_link_libraries(${{library}} thimble::${{library}})
        endforeach()
    """)
    flags = f"-DCMAKE_EXE_LINKER_FLAGS={' '.join(SANITIZERS)}"
    output_of("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", flags, cwd=thimble.folder)
    output_of("cmake", "--build", thimble.folder)
    for name in ("builder", "builder_static"):
        check_classifies(thimble, thimble.folder / name)
        assert ("libthimble" in needed_libraries(thimble.folder / name)) == (name == "builder")


def test_tensorrt_headers_are_found_only_on_request(prefix, thimble):
    assert installed(prefix, "NvInfer.h").parent == prefix / "include/thimble-tensorrt"
    source = thimble.folder / "main.cpp"
    source.write_text("""
        #include <NvOnnxParser.h>
        int main() { return getInferLibVersion() / 10000; }
    """)
    flags = pkg_config(prefix, "--cflags", "--libs", "thimble-tensorrt")
    output_of("c++", "-std=c++11", source, "-o", thimble.folder / "main", *flags)
    thimble.command(program=thimble.folder / "main", status=10)

    source.write_text(
        "#include <NvInfer.h>\nint main() { return !getPluginRegistry()->getCreator(0, 0); }"
    )
    stub = installed(prefix, "libnvinfer.so")
    flags = [
        *pkg_config(prefix, "--cflags", "thimble-tensorrt"),
        f"-L{stub.parent}",
        f"-L{stub.parents[1]}",
    ]
    output_of("c++", source, "-o", thimble.folder / "main", *flags, "-lnvinfer", "-lnvonnxparser")


@pytest.mark.parametrize(
    ("name", "file"),
    [("libonnxruntime", "libonnxruntime.so.1"), ("provider", "libthimble-onnxruntime.so")],
)
def test_the_program_says_where_a_library_is(prefix, thimble, name, file):
    if name == "provider" and not (BUILD / file).exists():
        pytest.skip("see scripts/fetch-onnxruntime-headers.sh")
    assert Path(thimble.command("path", name).stdout.strip()).is_relative_to(BUILD.resolve())
    (thimble.folder / "link").symlink_to(prefix / "bin/thimble")
    result = thimble.command("path", name, program=thimble.folder / "link")
    assert result.stdout == f"{installed(prefix, file).resolve()}\n"

    alone = shutil.copy(prefix / "bin/thimble", thimble.folder)
    assert f"has no {file}" in thimble.command("path", name, program=alone, status=1).stderr


def test_the_stand_ins_are_not_installed(prefix):
    names = [path.name for path in prefix.rglob("lib*.*") if path.parent.name[:8] != "thimble-"]
    assert names
    assert all(name.startswith("libthimble") for name in names)


@pytest.mark.parametrize(("suffix", "table"), [(".so", "--dynamic"), (".a", "--extern-only")])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_libraries_export_exactly_the_public_api(prefix, library, suffix, table):
    text = "".join((prefix / "include/thimble" / name).read_text() for name in LIBRARIES[library])
    declared = set(re.findall(r"^THIMBLE_API [^(]*?(\w+)\(", text, re.MULTILINE))
    symbols = output_of("nm", table, "--defined-only", installed(prefix, library + suffix))
    # Names with a leading underscore are the toolchain's.
    assert set(re.findall(r" ([A-Za-z]\w*)$", symbols, re.MULTILINE)) == declared


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_libraries_need_only_the_c_library(prefix, library):
    allowed = {"libc", "libm", "libdl", "libpthread", "libthimble"}
    if SANITIZED:
        allowed |= {"libasan", "libubsan"}
    needed = needed_libraries(installed(prefix, f"{library}.so"))
    assert "libc" in needed
    assert needed <= allowed


@pytest.mark.parametrize(
    ("program", "commands"),
    [
        ("thimble", ["build", "run", "inspect", "bench", "verify", "doctor", "path"]),
        ("thimble-trtexec", []),
    ],
)
def test_the_manual_pages_have_an_entry_for_every_flag(prefix, thimble, program, commands):
    page = installed(prefix, f"{program}.1").read_text().replace("\\-", "-")
    tags = " ".join(re.findall(r"^\.TP\n(.*)", page, re.MULTILINE))
    for command in [[name] for name in commands] or [[]]:
        usage = thimble.command(*command, "--help", program=prefix / "bin" / program).stdout
        flags = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, re.MULTILINE))
        assert flags
        assert flags <= set(re.findall(r"--[\w-]+", tags))


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs Debian's tools")
def test_cpack_packs_the_installed_tree(prefix, tmp_path):
    # With Ninja named, cpack does not run make while other tests use the build.
    config = BUILD / "CPackConfig.cmake"
    settings = ["-D", "CPACK_CMAKE_GENERATOR=Ninja", "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"]
    output_of("cpack", "--config", config, "-B", tmp_path, *settings)
    files = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if not path.is_dir()}

    [tarball] = tmp_path.glob("thimble-*.tar.gz")
    with tarfile.open(tarball) as archive:
        assert {item.name.split("/", 1)[1] for item in archive if not item.isdir()} == files
    [package] = tmp_path.glob("thimble_*.deb")
    listing = output_of("dpkg-deb", "--contents", package)
    assert set(re.findall(r" \./usr/(\S*[^/\s])(?:$| ->)", listing, re.MULTILINE)) == files
    assert "libc6" in output_of("dpkg-deb", "--field", package, "Depends")
