"""What an engine's plan predicts is what a run takes, for random graphs and shapes."""

import json
import random

import numpy as np
import pytest
from harness import assert_close, make_model, node, randn, reference

MEMORY_PARTS = ["weights", "code", "activations", "io", "bookkeeping"]
PROFILES = [
    "--profile=x=1x4x1x1:1x4x6x6:2x4x8x8",
    "--profile=x=1x4x1x1:2x4x12x12:3x4x20x20",
]


def random_network(chance, layer_count):
    """Convolutions, normalisations and skip connections over a picture of any size."""
    nodes, constants = [], {}
    channels = {"x": 4}
    last = "x"
    for index in range(layer_count):
        result = f"t{index}"
        earlier = chance.choice(list(channels))
        kind = chance.choice(["Conv", "Conv", "Concat", "Softmax", "MaxPool"])
        channels[result] = channels[last]
        if kind == "Conv":
            channels[result] = chance.randint(1, 12)
            constants[f"w{index}"] = randn(channels[result], channels[last], 3, 3, scale=0.2)
            nodes.append(node("Conv", [last, f"w{index}"], result, pads=[1] * 4))
        elif kind == "Concat":
            channels[result] += channels[earlier]
            nodes.append(node("Concat", [last, earlier], result, axis=1))
        elif kind == "Softmax":
            nodes.append(node("Softmax", last, result, axis=chance.choice([1, 3])))
        else:
            nodes.append(node("MaxPool", last, result, kernel_shape=[3, 3], pads=[1] * 4))
        last = result
    return make_model(nodes, {"x": ["n", 4, "h", "w"]}, ["t1", last], constants)


@pytest.mark.parametrize("seed", range(3))
def test_the_predicted_total_is_the_measured_peak(device, seed):
    chance = random.Random(seed)
    model = random_network(chance, layer_count=6)
    engine = device.build(model, *PROFILES)
    for largest_side in [8, 8, 20, 20]:
        height, width = (chance.randint(1, largest_side) for _ in range(2))
        x = randn(chance.randint(1, 2), 4, height, width)
        threads = f"--threads={chance.randint(1, 3)}"
        shape = "x".join(map(str, x.shape))
        memory = device.inspect(engine, f"--shape=x={shape}", threads)["memory"]
        assert memory["total"] == sum(memory[part] for part in MEMORY_PARTS)
        assert memory["total"] == memory["host"] + memory["device"]

        files = [f"--input=x={device.save_array(x)}", "--output-dir=outputs"]
        report = json.loads(device.command("run", engine, *files, threads, "--json").stdout)
        assert report["memory"]["allocated"] == memory["total"]
        expected = reference(model, {"x": x})
        for output in report["outputs"]:
            assert_close(np.load(device.folder / output["file"]), expected[output["name"]])
