"""Adds small engines of the current format to engines/, for test_released_engines.py.

Run it once for each format that is released. It replaces no file, since each stands for the
engines that users have. THIMBLE_BUILD names the release's build.

A name starts with what runs the engine: the CPU, any GPU, an H100 or the stand-in. The stand-in's
hold kernels for x86-64, and show without a GPU that launches still get the same parameters.
"""

import json
import lzma
import sys
import tempfile
from pathlib import Path

import numpy as np
import released_models as models
from harness import BUILD, ROOT, Thimble

FOLDER = ROOT / "tests/engines"
PLUGIN = f"--plugin={BUILD / 'examples/libmoving_median.so'}"
LARGE_BYTES = 256 << 10  # a larger engine is kept compressed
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
            models.large_lookup,
            [*target, *FP16, "--shape=x=3", "--budget=min"],
            1e-2,
        ),
        f"{runner}-plugin": (models.plugin, [*target, PLUGIN], 0),
        f"{runner}-pixels-two-targets": (models.pixels, [*two_targets, *PIXELS], 1e-5),
    }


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
    print(path.relative_to(ROOT))


def main():
    with tempfile.TemporaryDirectory() as folder:
        standin, real = (Thimble(Path(folder), Path(folder) / "cache") for _ in range(2))
        real.environment.pop("THIMBLE_NVRTC", None)
        version = format_version(real)
        for name in ENGINES:
            path = FOLDER / f"format-{version}" / f"{name}.engine"
            if not path.with_suffix(".json").exists():
                add_engine(standin if name.startswith("standin") else real, path)


if __name__ == "__main__":
    sys.exit(main())
