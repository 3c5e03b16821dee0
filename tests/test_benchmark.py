"""The scripts of bench/, on a zoo made here so that PyTorch is not needed."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import BUILD, ROOT, parse, randint, randn, reference, single


@pytest.fixture
def zoo(thimble):
    """Its instnorm is sound, and its style is not ONNX."""
    folder = thimble.folder / "zoo"
    folder.mkdir()
    x = randn(1, 3, 256, 256)
    model = single("InstanceNormalization", {"x": x}, {"scale": randn(3), "bias": randn(3)})
    for name, content in [("instnorm", model.SerializeToString()), ("style", b"<html>")]:
        (folder / f"{name}.onnx").write_bytes(content)
        np.save(folder / f"{name}.in.x.npy", x)
        np.save(folder / f"{name}.out.y.npy", 1.25 * reference(model, {"x": x})["y"])
    return folder


def compare(thimble, zoo, stem, *options, status=0, script="compare.py"):
    arguments = [ROOT / "bench" / script, "--build", BUILD, "--zoo", zoo, "--out=out", *options]
    text = thimble.command(*arguments, program=Path(sys.executable), status=status).stdout
    assert (thimble.folder / f"out/{stem}.md").read_text() == text
    return text, json.loads((thimble.folder / f"out/{stem}.json").read_text())


def plotted_labels(path):
    return [element.text for element in ElementTree.parse(path).iter() if element.text]


def test_a_failing_model_does_not_stop_the_rest(thimble, zoo):
    options = ["--models", "style", "instnorm", "--rounds=1", "--layers"]
    text, report = compare(thimble, zoo, "cpu-fp32", *options, status=1)
    results = report["models"]["instnorm"]
    for contestant in ["thimble", "onnxruntime"]:
        assert results[contestant]["error"] == pytest.approx(0.25 / 1.25, abs=1e-4)
    ratio = results["thimble"]["ms"] / results["onnxruntime"]["ms"]
    mean_row = next(line for line in text.splitlines() if "geometric mean" in line)
    assert f"{ratio:.2f} (1 models)" in mean_row
    assert "### Steps of instnorm" in text
    assert "- style, thimble: exit status 1: thimble: error:" in text


def test_cuda_beside_peers_from_an_earlier_run(thimble, zoo):
    peer = {"ms": 0.5, "error": 3e-4, "host_mib": 667, "device_mib": 695}
    earlier = {"mode": "cuda", "precision": "fp16", "setting": ["another GPU"]}
    earlier["models"] = {"instnorm": {"cudnn": peer, "thimble": {"ms": -1}}}
    (thimble.folder / "earlier.json").write_text(json.dumps(earlier))
    options = ["--device=cuda", "--models=instnorm", "--peers-from=earlier.json"]
    text, report = compare(thimble, zoo, "cuda-fp16", *options)
    results = report["models"]["instnorm"]
    assert results["cudnn"] == peer
    assert results["thimble"]["ms"] > 0
    assert results["thimble"]["predicted_mib"] == results["thimble"]["allocated_mib"]
    assert "peers from an earlier run on another GPU" in text
    assert {"Thimble", "cuDNN", "instnorm"} <= set(plotted_labels(zoo.parent / "out/cuda-fp16.svg"))


def test_offline_figures(thimble, zoo):
    text, report = compare(thimble, zoo, "offline", "--offline", "--models=instnorm")
    builds = report["models"]["instnorm"]
    assert [record["same_bytes"] for record in builds.values()] == [True] * 3
    assert 0 < report["runtime"]["stripped_bytes"] < (BUILD / "libthimble.so").stat().st_size
    assert "### Activations" in text


def test_budgets(thimble, zoo):
    """The stand-in for unet has two activations of 12 MiB; resnet50's input is not there."""
    text = "(float[1,1,h,w] x) => (y) { a = Conv(x, wide) b = Conv(a, mix) y = Conv(b, narrow) }"
    model = parse(text, wide=randn(4, 1, 1, 1), mix=randn(4, 4, 1, 1), narrow=randn(1, 4, 1, 1))
    x = randn(1, 1, 896, 896)
    for name in ["unet", "resnet50"]:
        (zoo / f"{name}.onnx").write_bytes(model.SerializeToString())
    np.save(zoo / "unet.in.x.npy", x)
    np.save(zoo / "unet.out.y.npy", reference(model, {"x": x})["y"])

    options = ["--models", "unet", "resnet50", "--rounds=1", "--parts", "goals", "resident"]
    options += ["profiles"]
    stem = "budgets-cpu-fp32"
    text, report = compare(thimble, zoo, stem, *options, status=1, script="budgets.py")
    free, capped = (report["goals"]["unet"][side] for side in ["free", "capped"])
    assert capped["allocated"] == capped["memory"]["total"] <= 36 * 2**20
    assert capped["error"] < 1e-6
    assert f" {capped['ms'] / free['ms']:.2f} |" in text
    assert f" {(free['resident'] - free['memory']['total']) / 2**20:+.1f} |" in text
    assert "Within 2%: yes" in text
    assert "- goals resnet50 capped: exit status 1" in text


def test_budgets_that_stream(thimble, zoo):
    """The stand-in for bert_base looks its tokens up in a table of 16 MiB."""
    model = parse("(int64[1,n] x) => (y) { y = Gather(table, x) }", table=randn(32768, 128))
    x = randint(0, 32768, 1, 128)
    (zoo / "bert_base.onnx").write_bytes(model.SerializeToString())
    np.save(zoo / "bert_base.in.x.npy", x)
    np.save(zoo / "bert_base.out.y.npy", reference(model, {"x": x})["y"])
    if "libasan" in thimble.command(BUILD / "libthimble.so", program=Path("ldd")).stdout:
        pytest.skip("Python cannot load a library that was built with sanitizers")

    options = ["--models=bert_base", "--rounds=1", "--parts=goals"]
    text, report = compare(thimble, zoo, "budgets-cpu-fp32", *options, script="budgets.py")
    capped = report["goals"]["bert_base"]["capped"]
    assert (capped["streamed_bytes"], capped["error"]) == (128 * 128 * 4, 0)
    cold = report["cold"]["bert_base"]
    assert cold["warm_run_ms"] > 0
    assert ("cold_run_ms" in cold) != ("could not be dropped" in text)


def test_loading_dynamic_shapes_and_tuning(thimble, zoo):
    tokens = parse("(int64[b,n] x) => (y) { y = Gather(table, x) }", table=randn(50, 8))
    pixels = parse("(float[1,3,224,224] x) => (y) { y = GlobalMaxPool(x) }")
    (zoo / "bert_base.onnx").write_bytes(tokens.SerializeToString())
    (zoo / "resnet50.onnx").write_bytes(pixels.SerializeToString())
    options = ["--models", "bert_base", "resnet50"]
    text, report = compare(thimble, zoo, "agility-cuda-fp16", *options, script="agility.py")
    shapes = report["models"]["bert_base"]["shapes"]
    assert f" {shapes['dynamic_ms'] / shapes['fixed_ms']:.2f} |" in text
    assert f" {shapes['changed_reserved_ms'] - shapes['steady_ms']:.2f} |" in text
    assert "gives the same bytes" in text


def test_under_load(thimble, zoo):
    x = randn(16, 3, 224, 224)
    pooled = "(float[16,3,224,224] x) => (y) { s = Slice(x, first, end, axes) y = Conv(s, w) }"
    corner = {"first": np.array([0, 0]), "end": np.array([4, 4]), "axes": np.array([2, 3])}
    model = parse(pooled, w=randn(8, 3, 3, 3), **corner)
    (zoo / "resnet50@16.onnx").write_bytes(model.SerializeToString())
    (zoo / "style@16.onnx").write_bytes(b"<html>")
    np.save(zoo / "resnet50@16.in.x.npy", x)
    np.save(zoo / "resnet50@16.out.y.npy", 1.25 * reference(model, {"x": x})["y"])
    options = ["--parts", "load", "int8", "--models", "style", "resnet50", "--no-peers"]
    text, report = compare(thimble, zoo, "under-load", *options, script="under_load.py", status=1)
    loaded, quantised = (report["parts"][part]["resnet50"] for part in ["load", "int8"])
    assert loaded["portable"]["error"] == pytest.approx(0.25 / 1.25, abs=1e-3)
    assert loaded["ampere"]["error"] == pytest.approx(0.25 / 1.25, abs=1e-3)
    assert loaded["default"] == quantised["default"]
    assert f" {quantised['int8']['ms'] / loaded['default']['ms']:.2f} |" in text
    assert "- load, style, default: exit status 1: thimble: error:" in text
