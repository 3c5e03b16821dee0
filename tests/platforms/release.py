"""A release's files for Linux, on other distributions. scripts/test-release.sh runs it.

Those are the Debian that SUITE names, without any picture library, and the C library of CentOS 7,
which the release's compilers bring. AArch64 runs under QEMU.
"""

import os
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import ROOT, assert_close, parse, randint, randn
from PIL import Image

TOOLS = Path(os.environ["THIMBLE_TOOLS"])
DIST = ROOT / "build-release/dist"
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
NEWEST_GLIBC = (2, 17)
C_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux-[\w-]+)\.so")
MODEL = "(float[3,4,6] x) => (y) { y = Add(x, x) }"

# The namespace is the test's own. Before Linux 6.7 it cannot have its own emulators, and gets those
# that the qemu-user-static package has registered.
ENTER = """
    root=$1 folder=$2 && shift 2
    mkdir -p "$root/mnt" "$root/proc" "$root/dev"
    mount --bind "$folder" "$root/mnt"
    mount --rbind /proc "$root/proc"
    mount --rbind /dev "$root/dev"
    if mount -t binfmt_misc none /proc/sys/fs/binfmt_misc 2>/dev/null; then
        cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
    fi
    exec unshare --root="$root" --wd=/mnt "$@"
"""

CLIENT = r"""
#define STRING(name) ((const char *[]){name})
#include <onnxruntime_c_api.h>
#include <stdio.h>
#define CALL(call) for (OrtStatus *s = api->call; s;) return !!puts(api->GetErrorMessage(s))
int main(void) {
    const OrtApi *api = OrtGetApiBase()->GetApi(11);
    OrtEnv *env; OrtSessionOptions *options; OrtSession *session; OrtMemoryInfo *host;
    OrtValue *x, *y = NULL;
    float values[72] = {21}, *result;
    CALL(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
    CALL(CreateSessionOptions(&options));
    CALL(CreateSession(env, "double.onnx", options, &session));
    CALL(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &host));
    CALL(CreateTensorWithDataAsOrtValue(host, values, sizeof values, (int64_t[]){3, 4, 6}, 3,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    CALL(Run(session, NULL, STRING("x"), (const OrtValue *[]){x}, 1, STRING("y"), 1, &y));
    CALL(GetTensorMutableData(y, (void **)&result));
    printf("%g\n", result[0]);
}
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def released(pattern):
    [path] = DIST.glob(pattern)
    return path


@dataclass
class Machine:
    """It sees `folder` as /mnt, with each package installed in the folder of that name."""

    processor: str
    folder: Path

    def run(self, *command, system="debian", **variables):
        root = TOOLS / f"{os.environ['SUITE']}-{self.processor}"
        if system == "centos":
            root = TOOLS / f"gcc-{self.processor}/{self.processor}-conda-linux-gnu/sysroot"
        environment = {"PATH": "/usr/bin:/bin", "HOME": "/mnt", "PYTHONPATH": "/mnt/wheel"}
        enter = ["unshare", "--map-root-user", "--mount", "sh", "-ec", ENTER, "sh"]
        return output_of(*enter, root, self.folder, *command, env=environment | variables).strip()


@pytest.fixture(scope="module", params=DEBIAN_NAMES)
def machine(request, tmp_path_factory):
    processor, folder = request.param, tmp_path_factory.mktemp(request.param)
    machine = Machine(processor, folder)
    onnx.save(parse(MODEL), folder / "double.onnx")

    (folder / "archive").mkdir()
    archive = released(f"*-linux-{processor}.tar.gz")
    output_of("tar", "-xf", archive, "--strip-components=1", "-C", folder / "archive")
    output_of("dpkg", "--extract", released(f"*_{DEBIAN_NAMES[processor]}.deb"), folder / "root")
    (folder / "root/usr").rename(folder / "deb")
    wheel = released(f"*manylinux*_{processor}.whl")
    output_of("cp", wheel, folder)
    options = ["--no-index", "--find-links=/wheels", "--no-compile", "--target=wheel"]
    machine.run("python3", "-m", "pip", "install", *options, wheel.name, TMPDIR="/mnt")
    return machine


# pip's command is a Python script, and CentOS's root has no Python.
PROGRAMS = pytest.mark.parametrize(
    ("system", "program"),
    [
        ("debian", "wheel/bin/thimble"),
        ("debian", "archive/bin/thimble"),
        ("debian", "deb/bin/thimble"),
        ("centos", "wheel/thimble/bin/thimble"),
        ("centos", "archive/bin/thimble"),
    ],
)


@pytest.mark.parametrize("package", ["wheel/thimble", "archive", "deb"])
def test_only_an_old_c_library_is_needed(machine, package):
    files = {path.resolve() for path in (machine.folder / package).rglob("*") if path.is_file()}
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert len(binaries) >= 7
    own = {"libthimble.so.0", "libonnxruntime.so.1"}
    for path in binaries:
        text = output_of("readelf", "--dynamic", "--version-info", "--dyn-syms", "--wide", path)
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", text))
        assert all(C_LIBRARY.match(name) for name in needed - own), path
        versions = re.findall(r"GLIBC_(\d+)\.(\d+)", text)
        assert all((int(major), int(minor)) <= NEWEST_GLIBC for major, minor in versions), path
        for folders in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", text):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), path
        assert not any(f" {name}\n" in text for name in ("jpeg_read_header", "inflate")), path


def check_reads_each_format(folder, thimble):
    picture = Image.fromarray(randint(0, 256, 4, 6, 3, dtype=np.uint8))
    expected = {"x.npz": randn(3, 4, 6)}
    np.savez_compressed(folder / "x.npz", x=expected["x.npz"])
    for name in ("x.png", "x.jpg"):
        picture.save(folder / name)
        expected[name] = np.asarray(Image.open(folder / name), np.float32).transpose(2, 0, 1) / 255
    for name, x in expected.items():
        thimble("run", "double.onnx", "--device=cpu", f"--input=x={name}", "--output-dir=out")
        assert_close(np.load(folder / "out/y.npy"), 2 * x)


@PROGRAMS
def test_the_program_reads_pictures_and_archives(machine, system, program):
    check_reads_each_format(machine.folder, partial(machine.run, f"./{program}", system=system))


@PROGRAMS
@pytest.mark.parametrize(
    ("version", "soname"), [("1.16.3", ".so.1.16.3"), ("1.20.1", ".so.1"), ("1.17.1", ".so")]
)
def test_a_program_for_onnx_runtime_runs(machine, system, program, version, soname):
    folder, name = machine.folder, f"./client-{version}"
    if not (folder / name).exists():
        # It is linked against a library with only the name and the symbol of that release.
        cc = TOOLS / f"gcc-{machine.processor}/bin/{machine.processor}-conda-linux-gnu-gcc"
        (folder / "versions").write_text(f"VERS_{version} {{ OrtGetApiBase; }};")
        flags = f"-Wl,--version-script=versions,-soname,libonnxruntime{soname}"
        stub = "void OrtGetApiBase(void) {}"
        output_of(cc, "-shared", flags, "-xc", "-", "-o", "real.so", input=stub, cwd=folder)
        headers = f"-I{TOOLS}/onnxruntime/include/onnxruntime/core/session"
        flags = [headers, "-xc", "-", "-xnone", "real.so", "-o", name]
        output_of(cc, *flags, input=CLIENT, cwd=folder)
    library = Path(machine.run(f"./{program}", "path", "libonnxruntime", system=system))
    assert machine.run(name, system=system, LD_LIBRARY_PATH=str(library.parent)) == "42"


def test_the_python_package_runs_a_model_and_its_provider_loads(machine):
    script = """if True:
        import ctypes, numpy, thimble
        ctypes.CDLL(thimble.library_path("provider")).CreateEpFactories
        print(thimble.load("double.onnx").run(numpy.ones((3, 4, 6), "float32"))["y"].sum())
    """
    assert machine.run("python3", "-c", script) == "144.0"


@pytest.mark.parametrize("machine", ["x86_64"], indirect=True)
@pytest.mark.parametrize("package", ["wheel/thimble", "archive", "deb"])
def test_the_provider_runs_in_this_machines_onnx_runtime(machine, package):
    provider = output_of(machine.folder / package / "bin/thimble", "path", "provider").strip()
    script = f"""if True:
        import numpy, onnxruntime as ort
        name = "ThimbleExecutionProvider"
        ort.register_execution_provider_library(name, {provider!r})
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
        options.add_provider_for_devices(devices, {{}})
        session = ort.InferenceSession("double.onnx", options, enable_fallback=False)
        print(session.run(None, {{"x": numpy.ones((3, 4, 6), "float32")}})[0].sum())
    """
    environment = os.environ | {"THIMBLE_CACHE": str(machine.folder / "cache")}
    assert output_of(sys.executable, "-c", script, cwd=machine.folder, env=environment) == "144.0\n"


def test_a_wheel_that_pip_builds_from_git_has_the_same_contents(tmp_path):
    output_of(sys.executable, "-m", "pip", "wheel", f"git+file://{ROOT}", "--no-deps", cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as built, zipfile.ZipFile(released("*x86_64.whl")) as release:
        files = [{name for name in w.namelist() if name[-1] != "/"} for w in (built, release)]
        assert files[0] == files[1]
        program = built.extract("thimble/bin/thimble", tmp_path)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", program))
    assert all(C_LIBRARY.match(name) for name in needed)
    os.chmod(program, 0o755)
    onnx.save(parse(MODEL), tmp_path / "double.onnx")
    environment = {"THIMBLE_CACHE": "cache"}
    check_reads_each_format(tmp_path, partial(output_of, program, cwd=tmp_path, env=environment))
