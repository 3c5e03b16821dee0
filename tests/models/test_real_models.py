"""Real exports give ONNX Runtime's answers, at every sample's shape and from one engine.

`make test-models` runs these. Each measured error is added to errors.tsv beside the models.
"""

import numpy as np
import pytest
from architectures import ARCHITECTURES
from cases import FOLDER
from detectors import DETECTORS
from harness import REAL_GPU, reference, relative_error
from segmenting import SAM_DECODER
from speech import PIPER, WAV2VEC2
from trained import TRAINED, t5_sentence
from yolos import YOLOS

# In the 2-norm. float32 rounds at 6e-8 and float16 at 5e-4, and a deep network adds these up.
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2}
TOO_LARGE_FOR_THE_STANDIN = {"detr", "whisper-encoder", "whisper-decoder", "piper", "wav2vec2"}
NEEDS_CALIBRATION = {"t5-encoder"}

CASES = [*TRAINED, *ARCHITECTURES, WAV2VEC2, SAM_DECODER]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def check(device, case, precision, *options):
    if device.name == "cuda" and not REAL_GPU and case.name in TOO_LARGE_FOR_THE_STANDIN:
        pytest.skip("needs a real GPU")
    engine = device.build(case.path(), "--precision", precision, *options)
    errors = []
    for inputs in case.samples():
        actual, expected = device.run(engine, inputs), reference(case.path(), inputs)
        assert actual.keys() == expected.keys()
        errors += [error_of(actual[name], expected[name]) for name in expected]
    worst = np.max(errors)  # which, unlike max, keeps a NaN
    with (FOLDER / "errors.tsv").open("a") as table:
        table.write(f"{case.name}\t{device.name}\t{precision}\t{worst:.1e}\n")
    assert worst <= TOLERANCES[precision], errors


def error_of(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f" or expected.size == 0:
        np.testing.assert_array_equal(actual, expected)
        return 0.0
    return relative_error(actual, expected)


# In FP16 a duration may round the other way, and detections may change places.
@each([*CASES, PIPER, *DETECTORS, *YOLOS])
def test_fp32(device, case):
    check(device, case, "fp32")


@each([case for case in CASES if case.name not in NEEDS_CALIBRATION])
def test_fp16(cuda, case):
    check(cuda, case, "fp16")


@each([case for case in CASES if case.name in NEEDS_CALIBRATION])
def test_fp16_calibrated_on_other_sentences(cuda, case):
    folder = cuda.folder / "samples"
    folder.mkdir()
    for length in (5, 16, 31):
        np.save(folder / f"{length}.npy", t5_sentence(1, length))
    check(cuda, case, "fp16", "--calibrate", folder)


@each(DETECTORS)
def test_a_detector_finds_nothing_in_just_its_last_picture(case):
    counts = [len(reference(case.path(), inputs)["boxes"]) for inputs in case.samples()]
    assert min(counts[:-1]) > 1
    assert counts[-1] == 0
