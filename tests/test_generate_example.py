"""A decoder in onnxruntime-genai's form, from the command line and through the C example."""

import re
import sys

import numpy as np
import onnxruntime
import pytest
from harness import BUILD, ROOT

sys.path.append(str(ROOT / "bench"))
from decoders import HEAD, Shape, write_decoder
from token_rates import session_loop

PROMPT = [3, 14, 15, 92, 65, 35, 89, 79, 32, 38]


@pytest.mark.parametrize("weights", ["fp16", "int4"])
def test_it_continues_as_onnx_runtime_does(thimble, weights):
    model = write_decoder(Shape(2, 128, 2, 1, 64, 100), weights, thimble.folder)
    options = ["--device=cpu", "--piece=4", "--context=24"]
    thimble.command("build", model, "-o", "model.engine", *options)
    report = thimble.inspect("model.engine")
    assert [(state["shape"], state["type"]) for state in report["states"]] == 4 * [
        ([1, 1, 24, HEAD], "float16")
    ]
    assert report["memory"]["states"] == 256 + 4 * 24 * HEAD * 2

    program = BUILD / "examples/generate"
    text = thimble.command("model.engine", 15, *PROMPT, program=program).stdout
    ids, used = re.fullmatch(r"(.*)\n24 tokens in the cache; used (\d+) bytes\n", text).groups()
    assert int(used) <= report["memory"]["total"]
    empty = {state["name"]: np.zeros((1, 1, 0, HEAD), np.float16) for state in report["states"]}
    expected = session_loop(onnxruntime.InferenceSession(model), PROMPT, empty)
    assert list(map(int, ids.split())) == [next(expected) for _ in range(15)]

    full = thimble.command("model.engine", 16, *PROMPT, program=program, status=1).stderr
    assert "is full: it holds 24 of 24 rows" in full
    thimble.command("bench", "model.engine", "--duration=0.001")
