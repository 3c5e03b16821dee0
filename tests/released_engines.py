"""Adds small engines of the current format to engines/, for test_released_engines.py.

Run it once for each format that is released. It replaces no file, since each stands for the
engines that users have. THIMBLE_BUILD names the release's build. It fails if the engines leave a
stored value unused. To try it before a release, name another folder to write to.

A name starts with what runs the engine: the CPU, any GPU, an H100 or the stand-in. The stand-in's
hold kernels for x86-64, and show without a GPU that launches still get the same parameters.
"""

import json
import lzma
import sys
import tempfile
from pathlib import Path

import abi
import numpy as np
import released_models as models
import stored_values
from harness import BUILD, ROOT, Thimble

FOLDER = ROOT / "tests/engines"
PLUGIN = f"--plugin={BUILD / 'examples/libmoving_median.so'}"
QUEUING_PLUGIN = f"--plugin={BUILD / 'tests/libenqueue_plugin.so'}"
LARGE_BYTES = 64 << 10  # a larger engine is kept compressed
# The budget becomes the engine's total, so that it is filled to the byte.
FULL_BUDGET = "--budget=full"

FOR_CPU = ["--device=cpu"]
FOR_GPU = ["--arch=sm_75"]
# A driver that is older than the compiler gets no PTX, which keeps the files small.
FOR_H100 = ["--arch=h100", "--cuda-version=12.0"]
FOR_STANDIN = ["--arch=sm_86", "--cuda-version=12.0"]
FP16 = ["--precision=fp16"]
INT8 = ["--precision=int8", "--calibrate=samples"]
ONE_PROFILE = ["--profile=x=1x16x6x6:2x16x6x6:2x16x6x6"]
TWO_PROFILES = ["--profile=x=1:2:2", "--profile=x=3:3:4"]
PIXELS = ["--input-format=x=nhwc"]

# Each has its model, its options, and the error that its precision allows.
ENGINES = {
    "cpu-attention": (models.attention, FOR_CPU, 1e-4),
    "cpu-control-flow": (models.control_flow, FOR_CPU, 1e-4),
    "cpu-bands": (models.tall_picture, [*FOR_CPU, "--budget=min"], 1e-4),
    "cpu-streamed": (models.lookup, [*FOR_CPU, *TWO_PROFILES, "--budget=min", *FP16], 5e-3),
    "cpu-int8": (models.convolutions, [*FOR_CPU, *INT8], 5e-2),
    "cpu-operations": (models.every_operation, FOR_CPU, 1e-4),
    "cpu-full-budget": (models.every_weight_layout, [*FOR_CPU, "--threads=1", FULL_BUDGET], 1e-4),
    "cpu-algorithms": (models.every_algorithm, FOR_CPU, 1e-4),
    "cpu-attention-forms": (models.attention_forms, FOR_CPU, 1e-4),
    "cpu-attention-sink": (models.attention_sink, FOR_CPU, 1e-4),
    "cpu-paired-terms": (models.wide_layer, FOR_CPU, 1e-5),
    "cpu-bf16": (models.wide_layer, [*FOR_CPU, "--precision=bf16"], 1e-2),
    "cpu-chain": (models.separable_convolution, FOR_CPU, 1e-5),
    "cpu-bit-cast": (models.bit_cast, FOR_CPU, 0),
    "cpu-token": (models.one_token, [*FOR_CPU, "--weights=int4"], 1e-1),
    "cpu-plugin": (models.plugin, [*FOR_CPU, PLUGIN], 0),
    "cpu-pixels": (models.pixels, [*FOR_CPU, *PIXELS], 1e-5),
    "cuda-control-flow": (models.control_flow, FOR_GPU, 1e-4),
    "cuda-fp16": (models.convolutions, [*FOR_GPU, *FP16], 1e-2),
}
for runner, target in {"h100": FOR_H100, "standin": FOR_STANDIN}.items():
    two_targets = [f"{target[0]},orin-nano", target[1]]
    ENGINES |= {
        f"{runner}-full-budget": (
            models.one_convolution,
            [*target, *FP16, *ONE_PROFILE, FULL_BUDGET],
            1e-2,
        ),
        f"{runner}-int8": (models.one_convolution, [*target, *INT8, "--shape=x=2x16x6x6"], 5e-2),
        f"{runner}-streamed": (
            models.lookup,
            [*target, *FP16, "--shape=x=3", "--budget=min"],
            1e-2,
        ),
        f"{runner}-plugin": (models.plugin, [*target, PLUGIN], 0),
        f"{runner}-queuing-plugin": (models.queuing_plugin, [*target, QUEUING_PLUGIN], 0),
        f"{runner}-pixels-two-targets": (models.pixels, [*two_targets, *PIXELS], 1e-5),
    }

for runner, target in {"cpu": FOR_CPU, "h100": FOR_H100, "standin": FOR_STANDIN}.items():
    ENGINES |= {
        f"{runner}-states": (models.states, [*target, "--state=h=h_next", "--context=8"], 1e-4),
        f"{runner}-checks": (models.checks, [*target, *FP16, "--profile=times=1:2:4"], 1e-2),
    }
ENGINES["standin-control-flow"] = (models.control_flow, FOR_STANDIN, 1e-4)

# A GPU's engine holds only these, since its kernels are code. Each back end has to use them.
PLAN_ENUMERATIONS = ("StepKind", "BufferKind", "CheckKind", "ConstraintKind")
ONLY_ON_A_GPU = {"CHECK_OVERFLOW", "CHECK_SHAPE", "CHECK_SIZE", "SECTION_CODE"}


def engine_bytes(path):
    """`path` is that of any of the engine's files."""
    packed = path.with_suffix(".xz")
    plain = path.with_suffix(".engine")
    return lzma.decompress(packed.read_bytes()) if packed.exists() else plain.read_bytes()


def values_used_by(records):
    used = set()
    with tempfile.NamedTemporaryFile() as engine:
        for record in records:
            Path(engine.name).write_bytes(engine_bytes(record))
            used.update(abi.output_of(BUILD / "tests/used_values", engine.name).splitlines())
    return used


def unused_values(folder):
    """The stored values that no engine has, among those that CI can run."""
    on_cpu = values_used_by(folder.glob("cpu-*.json"))
    on_gpu = values_used_by(folder.glob("standin-*.json"))
    unused = []
    for line, name in stored_values.enumerations().items():
        if line not in on_cpu and name not in ONLY_ON_A_GPU:
            unused.append(f"{name} on the CPU")
        if line not in on_gpu and (line.startswith(PLAN_ENUMERATIONS) or name in ONLY_ON_A_GPU):
            unused.append(f"{name} on a GPU")
    return unused


def lasting_facts(report):
    """What `inspect` must go on saying. The memory for activations may improve."""
    facts = {key: report[key] for key in ("device", "precision", "inputs", "outputs", "profiles")}
    facts["weights"] = report["memory"]["weights"]
    facts["steps"] = [step["kernel"] for step in report["steps"]]
    return facts


def build_to_the_byte(thimble, model, options):
    options = [option for option in options if option != FULL_BUDGET]
    threads = [option for option in options if option.startswith("--threads")]
    total = thimble.inspect(thimble.build(model, *options), *threads)["memory"]["total"]
    engine = thimble.build(model, *options, f"--budget={total}")
    assert thimble.inspect(engine, *threads)["memory"]["total"] == total
    return engine


def format_version(thimble):
    engine = thimble.build(models.pixels()[0], *FOR_CPU)
    return int.from_bytes(engine.read_bytes()[8:12], "little")


def add_engine(thimble, path):
    make, options, tolerance = ENGINES[path.stem]
    model, inputs, outputs = make()
    if INT8[0] in options:
        (thimble.folder / "samples").mkdir(exist_ok=True)
        np.save(thimble.folder / "samples/x.npy", inputs["x"])
    if FULL_BUDGET in options:
        engine = build_to_the_byte(thimble, model, options)
    else:
        engine = thimble.build(model, *options)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = engine.read_bytes()
    if len(content) > LARGE_BYTES:
        path.with_suffix(".xz").write_bytes(lzma.compress(content))
    else:
        path.write_bytes(content)
    np.savez_compressed(path.with_suffix(".npz"), **inputs, **outputs)
    record = {"tolerance": tolerance, "facts": lasting_facts(thimble.inspect(engine))}
    path.with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n")


def main(kept=FOLDER):
    with tempfile.TemporaryDirectory() as scratch:
        standin, real = (Thimble(Path(scratch), Path(scratch) / "cache") for _ in range(2))
        real.environment.pop("THIMBLE_NVRTC", None)
        folder = Path(kept) / f"format-{format_version(real)}"
        for name in ENGINES:
            path = folder / f"{name}.engine"
            if not path.with_suffix(".json").exists():
                add_engine(standin if name.startswith("standin") else real, path)
                print(path)
    unused = unused_values(folder)
    return f"no engine has {', '.join(unused)}" if unused else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
