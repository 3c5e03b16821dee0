"""Recurrent layers that run as one kernel."""

import numpy as np
import pytest
from harness import randint, randn, single

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(operator, units, steps, batch, direction="bidirectional", **attributes):
    """A model with every input, and a maker of data for it."""
    ways, width = 1 + (direction == "bidirectional"), GATES[operator] * units
    states = ["h", "c"] if operator == "LSTM" else ["h"]
    constants = {
        "w": randn(ways, width, 5, scale=0.4),
        "r": randn(ways, width, units, scale=0.7 * units**-0.5),
        "b": randn(ways, 2 * width, scale=0.4),
    }
    ports = {"x": [steps, batch, 5], "lengths": (np.int32, [batch])}
    ports |= {state: [ways, batch, units] for state in states}
    outputs = ["y", *(f"last_{state}" for state in states)]
    model = single(
        operator, ports, constants, outputs, hidden_size=units, direction=direction, **attributes
    )
    model.graph.node[0].input[:] = ["x", *constants, "lengths", *states]

    def make(steps, batch):
        lengths = np.int32([steps, *randint(0, steps + 1, batch - 1)])
        initial = {state: randn(ways, batch, units) for state in states}
        return {"x": randn(steps, batch, 5), "lengths": lengths, **initial}

    return model, make


@pytest.mark.parametrize(
    ("operator", "units", "attributes"),
    [
        ("LSTM", 37, {}),
        ("GRU", 70, {"linear_before_reset": 1}),
        ("GRU", 9, {"direction": "reverse"}),
        ("RNN", 16, {"activations": ["Relu"], "direction": "forward"}),
    ],
)
def test_any_length_and_batch_take_one_kernel(device, operator, units, attributes):
    model, make = layer(operator, units, "t", "n", **attributes)
    engine = device.build(model)
    assert "repeat" not in [step["name"] for step in device.inspect(engine)["steps"]]
    for steps, batch in [(1, 1), (9, 3), (4, 35)]:
        device.check(model, make(steps, batch), engine=engine)
    device.verify(model, engine, make(5, 4))


@pytest.mark.parametrize("architecture", ["87", "90"])
def test_weights_beyond_the_registers_of_a_block(cuda, architecture):
    cuda.environment["THIMBLE_STANDIN_ARCH"] = architecture
    model, make = layer("GRU", 150, 4, 1)
    cuda.check(model, make(4, 1))


def test_weights_in_fp16(device):
    model, make = layer("LSTM", 64, 6, 2)
    device.check(model, make(6, 2), "--precision=fp16", tolerance=5e-3)
    sizes = [device.build(model, f"--precision={name}") for name in ("fp16", "fp32")]
    half, whole = (device.inspect(engine)["memory"]["weights"] for engine in sizes)
    assert half < 0.6 * whole


def test_threads_do_not_show(cpu):
    model, make = layer("LSTM", 140, 30, 2)
    engine, inputs = cpu.build(model), make(30, 2)
    alone, shared = (cpu.run(engine, inputs, f"--threads={count}")["y"] for count in (1, 5))
    assert np.array_equal(alone, shared)


@pytest.mark.parametrize(("units", "steps", "batch"), [(8, 1, 1), (300, 20, 1), (256, 20, 512)])
def test_one_step_or_a_large_one_is_a_matmul(cpu, units, steps, batch):
    assert "recurrence" not in cpu.kernels(layer("LSTM", units, steps, batch)[0])
