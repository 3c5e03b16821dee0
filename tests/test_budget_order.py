"""Over random graphs: a budget that the plain engine meets gives the plain engine, and a larger
budget never gives a slower plan."""

import random
import re

import pytest
from cuda_support import count, kernels_of
from harness import make_model, node, parse, randn, reference, relative_error


class Network:
    """Random layers over a sequence, [batch, channels, length], with random skip connections."""

    def __init__(self, seed, layers):
        self.random = random.Random(seed)
        self.batch, self.length = self.random.choice([(1, 256), (1, 400), (4, 96)])
        self.nodes, self.constants = [], {}
        x, channels = self.conv("x", 2, 32), 32
        earlier = []
        for _ in range(layers):
            earlier.append((x, channels))
            layer = self.random.choice([self.widen, self.attend, self.normalise, self.shrink])
            x, channels = layer(x, channels)
            skip, skip_channels = self.random.choice(earlier)
            if skip_channels == channels and self.random.random() < 0.4:
                x = self.op("Add", x, skip)
        self.nodes.append(node("Identity", self.conv(x, channels, 2), "y"))
        self.inputs = {"x": randn(self.batch, 2, self.length)}
        self.model = make_model(self.nodes, self.inputs, "y", self.constants)

    def op(self, operator, *inputs, **attributes):
        output = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, inputs, output, **attributes))
        return output

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def conv(self, x, inputs, outputs, taps=3, **attributes):
        weights = self.constant(randn(outputs, inputs, taps, scale=(inputs * taps) ** -0.5))
        return self.op("Conv", x, weights, pads=[taps // 2] * 2, **attributes)

    def widen(self, x, channels):
        wide, narrow = self.random.choice([64, 256]), self.random.choice([32, 64])
        return self.conv(self.op("Relu", self.conv(x, channels, wide)), wide, narrow), narrow

    def attend(self, x, channels):
        heads = self.constant([self.batch, 2, channels // 2, self.length])
        q, k, v = (self.op("Reshape", self.conv(x, channels, channels, 1), heads) for _ in "qkv")
        scores = self.op("MatMul", self.op("Transpose", q, perm=[0, 1, 3, 2]), k)
        weights = self.op("Softmax", self.op("Mul", scores, self.constant(0.1)))
        mixed = self.op("MatMul", weights, self.op("Transpose", v, perm=[0, 1, 3, 2]))
        turned = self.op("Transpose", mixed, perm=[0, 1, 3, 2])
        return self.op("Reshape", turned, self.constant([self.batch, channels, -1])), channels

    def normalise(self, x, channels):
        scale, bias = (self.constant(randn(channels)) for _ in range(2))
        return self.op("InstanceNormalization", x, scale, bias), channels

    def shrink(self, x, channels):
        small = self.conv(x, channels, channels, strides=[2])
        return self.op("Resize", small, "", self.constant([1.0, 1.0, 2.0]), mode="linear"), channels


def build(device, model, budget, *options):
    """Returns the engine and the builder's estimate of its time, which is 0 for the plain one."""
    engine = device.new_path(".engine")
    log = device.command(
        *("build", model, "-o", engine, "--device", device.name, "--verbose"),
        *(f"--budget={budget}", *options),
    ).stderr
    estimate = re.search(r"a run is estimated at ([\d.]+)", log)
    return engine, float(estimate[1]) if estimate else 0.0


def plan_of(device, engine):
    report = device.inspect(engine, "--threads=1")
    return report["steps"], report["memory"]["weights"], report["memory"]["activations"]


def total_of(device, engine):
    return device.inspect(engine, "--threads=1")["memory"]["total"]


def check_order(device, network, budgets, *options):
    model = device.save(network.model)
    options = ("--threads=1", *options)
    unbudgeted = device.build(model, *options)
    plain, most = plan_of(device, unbudgeted), total_of(device, unbudgeted)
    for budget in (most, most * 6 // 5, most * 3):
        assert plan_of(device, build(device, model, budget, *options)[0]) == plain

    smallest, slowest = build(device, model, "min", *options)
    least = device.inspect(smallest)["budget"]
    engines, times = [], [slowest]
    for step in range(1, budgets + 1):
        budget = round(least * (most / least) ** (step / (budgets + 1)))
        engine, time = build(device, model, budget, *options)
        assert total_of(device, engine) <= budget
        engines.append(engine)
        times.append(time)
    assert times == sorted(times, reverse=True)
    assert times[0] > times[-1]
    return [smallest, engines[len(engines) // 2]]


@pytest.mark.parametrize("seed", range(8))
def test_on_the_cpu(cpu, seed):
    network = Network(seed, layers=6)
    (expected,) = reference(network.model, network.inputs).values()
    for engine in check_order(cpu, network, 30, *(["--no-stream"] if seed % 2 else [])):
        assert relative_error(cpu.run(engine, network.inputs)["y"], expected) < 1e-4


@pytest.mark.parametrize(("seed", "precision"), [(1, "fp16"), (3, "fp32")])
def test_on_a_gpu(cuda, seed, precision):
    network = Network(seed, layers=2)
    (expected,) = reference(network.model, network.inputs).values()
    for engine in check_order(cuda, network, 4, f"--precision={precision}"):
        assert relative_error(cuda.run(engine, network.inputs)["y"], expected) < 5e-3


@pytest.mark.parametrize(("batch", "queries", "keys"), [(16, 64, 64), (1, 1024, 40)])
def test_attention_in_a_band_stays_one_kernel(cuda, batch, queries, keys):
    model = parse(
        f"""(float16[{batch},{queries},8] x, float16[{batch},4,32,{keys}] k,
             float16[{batch},4,{keys},32] v) => (y) {{
            wide = MatMul(x, widen)
            heads = Reshape(wide, apart)
            q = Transpose<perm=[0,2,1,3]>(heads)
            scores = MatMul(q, k)
            weights = Softmax(scores)
            mixed = MatMul(weights, v)
            turned = Transpose<perm=[0,2,1,3]>(mixed)
            joined = Reshape(turned, together)
            y = MatMul(joined, narrow)
        }}""",
        widen=randn(8, 128, scale=0.1, dtype="float16"),
        narrow=randn(128, 8, scale=0.1, dtype="float16"),
        apart=[0, 0, 4, 32],
        together=[0, 0, 128],
    )
    memory = cuda.inspect(cuda.build(model))["memory"]
    engine = cuda.build(model, f"--budget={memory['total'] - memory['activations'] // 3}")
    (step,) = (s for s in cuda.inspect(engine)["steps"] if "attention" in s["kernel"])
    assert step["runs"] > 1
    assert count(kernels_of(cuda, engine), "row") == 0
    cuda.check(model, engine=engine, tolerance=1e-2)
