"""Each generation of GPU, driver and compiler, as the stand-ins pose."""

import json
import os

import numpy as np
import pytest
from cuda_support import GpuCases, count, every_family, families_compiled, kernels_of, pose_as
from harness import BUILD, ROOT, parse, randn

SAME = {"pads": [1, 1, 1, 1]}
RELU = parse("(float[100] x) => (y) { y = Relu(x) }")


def pose_as_jetpack_4(cuda, architecture=53):
    pose_as(cuda, architecture)
    cuda.environment["THIMBLE_STANDIN_VERSION"] = "10020"
    cuda.environment["THIMBLE_STANDIN_NVRTC_VERSION"] = "10020"
    cuda.environment["LD_LIBRARY_PATH"] = str(BUILD / "standin/old")


def report_of(cuda, *arguments):
    result = cuda.command(*arguments, "--json", "--verbose")
    return json.loads(result.stdout), result.stderr


def run_verbosely(cuda, engine):
    return report_of(cuda, "run", engine, f"--input=x={cuda.save_array(randn(100))}", "--top=1")[1]


# ---- Kernels ----


@pytest.mark.standin
@pytest.mark.parametrize(
    ("architecture", "family", "has_attention"),
    [(53, "half2", False), (61, "float32", False), (72, "volta", False), (75, "mma", True)],
)
def test_each_generation_has_its_own_arithmetic(cuda, architecture, family, has_attention):
    pose_as(cuda, architecture)
    cases = GpuCases()
    cases.output(cases.linear(cases.input(17, 139), 139, 33))
    cases.output(cases.conv(cases.image(1, 20, 9, 7), 20, 24, 3, 3, strides=[3, 1], **SAME))
    cases.output(cases.conv(cases.input(1, 3, 19, 17), 3, 16, 5, 5, **SAME))
    scores = cases.op("MatMul", cases.input(2, 9, 16), cases.input(2, 16, 40))
    weights = cases.op("Softmax", cases.op("Mul", scores, cases.constant(16**-0.5)))
    cases.output(cases.op("MatMul", weights, cases.input(2, 40, 16)))
    kernels = cases.check(cuda)
    assert count(kernels, f" in {family} ") >= 2
    assert count(kernels, "attention") == has_attention


@pytest.mark.standin
def test_pairs_of_halves_do_not_lose_a_long_sum(cuda):
    """In halves alone, adding 1 would stop at 2,048."""
    pose_as(cuda, 62)
    cases = GpuCases()
    ones = cases.op("Cast", cases.given(np.ones((16, 8192), np.float16)), to=1)
    product = cases.output(cases.op("MatMul", ones, cases.constant(np.ones((8192, 16), "f4"))))
    engine = cases.build(cuda)
    assert count(kernels_of(cuda, engine), "half2") == 1
    assert (cuda.run(engine, cases.inputs)[product] == 8192).all()


@pytest.mark.parametrize("architecture", [53, 72, 75, 87, 90])
def test_nvrtc_compiles_every_family_with_no_stack(thimble, architecture):
    thimble.environment.pop("THIMBLE_NVRTC", None)
    tiled = {"conv_patch", "attention"} if architecture >= 75 else set()
    families, log = families_compiled(thimble, every_family(), f"--arch=sm_{architecture}")
    everywhere = {"map", "reduce", "gemm", "attention_lines", "conv_chain", "dense_chain"}
    assert families - {"persistent_gemm"} == everywhere | tiled
    assert "standin" not in log


# ---- Building for another machine ----


@pytest.mark.standin
def test_a_board_is_an_architecture_and_a_size(cuda):
    cases = GpuCases()
    cases.output(cases.linear(cases.input(256, 512), 512, 256))
    engines = {
        name: cases.build(cuda, "--arch", name).read_bytes()
        for name in ["Jetson Orin_Nano", "orin-nano", "sm_87:8", "sm_87:100"]
    }
    assert engines["Jetson Orin_Nano"] == engines["orin-nano"] == engines["sm_87:8"]
    assert engines["orin-nano"] != engines["sm_87:100"]


@pytest.mark.parametrize(
    ("options", "saying", "status"),
    [
        (["--arch=orin"], ["no GPU's name", "agx-orin"], 2),
        (["--arch=sm_87:0"], "no GPU's name", 2),
        (["--arch=sm_87", "--cuda-version=9.0"], "from 10.2 on", 2),
        (["--arch=sm_87", "--cuda-version=11.x"], "from 10.2 on", 2),
        (["--device=cpu", "--cuda-version=12.2"], "cannot go with --device cpu", 2),
        (["--arch=orin-nx", "--cuda-version=10.2"], "which needs 11.4", 1),
    ],
)
def test_a_target_that_cannot_be(thimble, options, saying, status):
    model = thimble.save(RELU)
    thimble.refuse("build", model, "-o", "m.engine", *options, saying=saying, status=status)


@pytest.mark.standin
@pytest.mark.parametrize(
    ("driver", "remedy"), [("10.2", "cudatoolkit=10.2"), ("11.4", "nvidia-cuda-nvrtc-cu11")]
)
def test_a_compiler_that_is_too_new_for_the_driver_is_not_used(cuda, driver, remedy):
    options = ["--arch=xavier-nx", f"--cuda-version={driver}"]
    cuda.refuse_build(RELU, *options, saying=["NVRTC 12.9, too new", remedy])


@pytest.mark.standin
def test_a_newer_compiler_that_makes_no_cubins_is_not_used(cuda):
    cuda.environment["THIMBLE_STANDIN_NVRTC_VERSION"] = "11010"
    cuda.refuse_build(RELU, "--arch=t4", "--cuda-version=11.0", saying="NVRTC 11.1, too new")


@pytest.mark.standin
def test_a_portable_engine_fits_a_later_gpu_with_less_shared_memory(cuda):
    cases = GpuCases()
    scores = cases.op("MatMul", cases.input(1, 16, 128), cases.input(1, 128, 304))
    weights = cases.op("Softmax", cases.op("Mul", scores, cases.constant(128**-0.5)))
    cases.output(cases.op("MatMul", weights, cases.input(1, 304, 128)))
    pose_as(cuda, 120)
    cuda.refuse_run(cases.build(cuda, "--arch=h100"), cases.inputs, saying="its shared memory")
    cases.check(cuda, "--arch=h100", "--portable")


@pytest.mark.standin
def test_the_local_driver_limits_the_compiler_too(cuda):
    cuda.environment["THIMBLE_STANDIN_VERSION"] = "11040"
    cuda.refuse_build(RELU, saying=["a driver for CUDA 11.4", "nvidia-cuda-nvrtc-cu11"])


@pytest.mark.standin
def test_ptx_is_left_out_for_a_driver_that_cannot_read_it(cuda):
    cuda.environment["THIMBLE_STANDIN_VERSION"] = "12020"
    both = cuda.build(RELU, "--arch=sm_87")
    cubins = cuda.build(RELU, "--arch=sm_87", "--cuda-version=12.2")
    assert b"stand-in PTX" in both.read_bytes()
    assert b"stand-in PTX" not in cubins.read_bytes()
    assert cuda.inspect(cubins)["oldest_drivers"] == ["12.0"]
    assert "CUDA 12.0 or later for sm_87" in cuda.command("inspect", cubins).stdout
    cuda.check(RELU, engine=cubins)

    pose_as(cuda, 89)
    cuda.refuse_run(both, {"x": randn(100)}, saying="--arch sm_89 --cuda-version 12.2")
    cuda.refuse_run(cubins, {"x": randn(100)}, saying="Rebuild it with --arch sm_89")


@pytest.mark.standin
def test_a_jetson_that_could_not_load_the_code_is_warned_of(cuda):
    log = report_of(cuda, "build", cuda.save(RELU), "-o", "m.engine", "--arch=tx2")[1]
    assert "has at most CUDA 10.2" in log
    pose_as_jetpack_4(cuda, 62)
    cuda.refuse_run(cuda.folder / "m.engine", {"x": randn(100)}, saying="--cuda-version 10.2")


@pytest.mark.standin
def test_on_jetpack_4_the_driver_makes_the_cubins(cuda):
    pose_as_jetpack_4(cuda)
    engine = cuda.build(RELU)
    assert cuda.inspect(engine)["oldest_drivers"] == ["10.2"]
    assert "of cubins" in run_verbosely(cuda, engine)
    cuda.check(RELU, engine=engine)


@pytest.mark.standin
def test_a_desktop_builds_ptx_for_jetpack_4(cuda):
    cuda.environment["THIMBLE_STANDIN_NVRTC_VERSION"] = "10020"
    engine = cuda.build(RELU, "--arch=nano", "--cuda-version=10.2")
    pose_as_jetpack_4(cuda)
    assert "of PTX" in run_verbosely(cuda, engine)
    cuda.check(RELU, engine=engine)


@pytest.mark.standin
def test_one_engine_serves_every_generation_with_one_copy_of_the_weights(cuda):
    cases = GpuCases()
    cases.output(cases.conv(cases.image(1, 20, 5, 4), 20, 24, 3, 3, **SAME))
    single = cuda.inspect(cases.build(cuda, "--arch=sm_87"))["memory"]
    engine = cases.build(cuda, "--arch=nano,gtx-1060,xavier-nx,rtx-2070,orin-nano")
    assert cuda.inspect(engine)["memory"]["weights"] == single["weights"]
    cuda.environment["THIMBLE_STANDIN_REPORT"] = str(cuda.folder / "report.json")
    for architecture in [53, 61, 62, 72, 75, 87]:
        pose_as(cuda, architecture)
        cuda.check(cases.model(), cases.inputs, engine=engine, tolerance=5e-3)
        assert json.loads((cuda.folder / "report.json").read_text())["kernels_run"] <= 2


# ---- What a Jetson reports ----

BOARD_FILES = {
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "proc/meminfo": "MemTotal: 7620000 kB\nNvMapMemFree: 10 kB\nNvMapMemUsed: 2048 kB\n",
    "var/lib/nvpmodel/status": "pmode:0001 fmode:quiet",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=7W >\n",
    "sys/class/devfreq/17000000.gpu/cur_freq": "306000000\n",
    "sys/class/devfreq/17000000.gpu/max_freq": "408000000\n",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "960000\n",
}


@pytest.fixture
def board(cuda):
    root = cuda.folder / "board"
    for name, text in BOARD_FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    cuda.environment["THIMBLE_SYSTEM_ROOT"] = str(root)
    return root


@pytest.mark.standin
def test_doctor_names_the_board_its_mode_and_its_clocks(cuda, board):
    report = report_of(cuda, "doctor")[0]
    assert report["board"] == {
        "model": "NVIDIA Jetson Orin Nano Developer Kit",
        "power_mode": "7W",
        "gpu_hertz": 306_000_000,
        "gpu_most_hertz": 408_000_000,
        "cpu_hertz": 960_000_000,
        "memory_hertz": None,
    }
    assert report["gpus"][0]["fp16_arithmetic"] == "tensor cores"
    assert report["gpus"][0]["int8_arithmetic"] == "tensor cores"
    pose_as(cuda, 61)
    text = cuda.command("doctor").stdout
    assert "power mode 7W" in text
    assert "computes in FP32" in text


@pytest.mark.standin
def test_bench_reads_nvmap(cuda, board):
    engine = cuda.build(RELU)
    memory = cuda.bench(engine, "--duration=0.001")["memory"]
    assert (memory["process_device"], memory["process_device_scope"]) == (0, "device")

    clients = board / "sys/kernel/debug/nvmap/iovmm/clients"
    clients.parent.mkdir(parents=True)
    rows = f"CLIENT PROCESS PID SIZE\nuser X org {os.getpid()} 9K\nuser my program %d 4096K\n"
    script = 'printf "$1" $$ > "$2"; exec "$3" bench "$4" --duration=0.001 --json'
    result = cuda.command(
        "-c", script, "sh", rows, clients, BUILD / "thimble", engine, program="sh"
    )
    memory = json.loads(result.stdout)["memory"]
    assert (memory["process_device"], memory["process_device_scope"]) == (4 << 20, "process")


@pytest.mark.standin
def test_a_jetson_copies_no_input_or_output(cuda):
    cuda.environment["THIMBLE_STANDIN_REPORT"] = str(cuda.folder / "report.json")
    engine = cuda.build(RELU)
    cuda.check(RELU, engine=engine)
    report = json.loads((cuda.folder / "report.json").read_text())
    assert report["bytes_to_host"] == report["bytes_to_device"] == 0
    memory = cuda.bench(engine, "--duration=0.001")["memory"]
    assert memory["allocated"] == memory["predicted"] == cuda.inspect(engine)["memory"]["total"]


@pytest.mark.standin
def test_thor_reads_no_managed_memory(cuda):
    pose_as(cuda, 101)
    cuda.environment["THIMBLE_STANDIN_REPORT"] = str(cuda.folder / "report.json")
    cuda.check(RELU, engine=cuda.build(RELU))
    report = json.loads((cuda.folder / "report.json").read_text())
    assert report["bytes_to_host"] == report["bytes_to_device"] == 400


def test_the_board_report_checks_each_device_and_precision(thimble):
    script = ROOT / "scripts/board-report.sh"
    model = thimble.save(RELU)
    thimble.environment["THIMBLE"] = str(BUILD / "thimble")
    result = thimble.command(model, program=script)
    assert result.stdout.count(" matches, ") == result.stdout.count("  memory  ") - 2 == 3
    assert "PASSED: cpu:fp32 cuda:fp32 cuda:fp16" in result.stdout
    assert (
        "FAILED: verify(cpu:fp32)"
        in thimble.command("absent.onnx", program=script, status=1).stdout
    )
