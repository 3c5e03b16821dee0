"""Networks that are built for the CPU, since each stand-in kernel costs a compilation."""

import numpy as np
import onnx
import onnx.reference
import thimble
import thimble.tensorrt as trt

EXPLICIT_BATCH = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.lines = []

    def log(self, severity, msg):
        if severity <= trt.ILogger.WARNING:
            self.lines.append(f"{severity.name}: {msg}")

    def said(self, phrase):
        lines, self.lines = self.lines, []
        return any(phrase in line for line in lines)


def use_the_cpu(monkeypatch):
    settings_of = trt._builder._settings_of
    cpu = {"device": thimble._abi.DEVICES["cpu"]}
    monkeypatch.setattr(trt._builder, "_settings_of", lambda *given: {**settings_of(*given), **cpu})
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: False)


def onnx_says(op_type, *inputs, outputs=1, **attributes):
    """What ONNX's reference implementation computes."""
    named = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    node = onnx.helper.make_node(op_type, names, [f"y{k}" for k in range(outputs)], **attributes)
    results = onnx.reference.ReferenceEvaluator(node).run(None, named)
    return results if outputs > 1 else results[0]


class Network:
    """Collects inputs and what each output should be, for one build."""

    def __init__(self, flags=EXPLICIT_BATCH, model=None):
        self.logger = Recorder()
        self.builder = trt.Builder(self.logger)
        self.config = self.builder.create_builder_config()
        self.net = self.builder.create_network(flags)
        self.feeds, self.expected = {}, {}
        assert model is None or trt.OnnxParser(self.net, self.logger).parse(model)

    def input(self, value, shape=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = value = np.asarray(value)
        shape = value.shape if shape is None else shape
        return self.net.add_input(name, trt.Weights(value).dtype, shape)

    def constant(self, value, dtype=None):
        value = np.asarray(value, dtype)
        return self.net.add_constant(value.shape, value).get_output(0)

    def add(self, kind, *arguments, inputs=None, **settings):
        """Gives the first output. It asks for that shape early, which the settings then change."""
        layer = getattr(self.net, f"add_{kind}")(*arguments)
        lines = list(self.logger.lines)
        _ = layer.get_output(0).shape
        self.logger.lines = lines
        for name, value in settings.items():
            setattr(layer, name, value)
        for index, tensor in (inputs or {}).items():
            layer.set_input(index, tensor)
        self.last = layer
        return layer.get_output(0)

    def expect(self, tensor, value, shape=None):
        """`shape` is what the network should say of it, if that is not the value's."""
        tensor.name = f"{len(self.expected)} {tensor.name}"
        self.expected[tensor.name] = value = np.asarray(value)
        assert tensor.shape == (value.shape if shape is None else shape), self.logger.lines
        self.net.mark_output(tensor)

    def profile(self, **ranges):
        profile = self.builder.create_optimization_profile()
        for name, shapes in ranges.items():
            profile.set_shape(name, *shapes)
        self.config.add_optimization_profile(profile)

    def plan(self):
        return self.builder.build_serialized_network(self.net, self.config)

    def build(self):
        plan = self.plan()
        assert plan, self.logger.lines
        return thimble.load(bytes(plan))

    def refuses(self, phrase):
        return self.plan() is None and self.logger.said(phrase)

    def check(self):
        engine = self.build()
        outputs = engine.run(self.feeds)
        assert list(outputs) == list(self.expected)
        for name, value in self.expected.items():
            assert outputs[name].shape == value.shape, name
            assert outputs[name].dtype.kind == value.dtype.kind, name
            np.testing.assert_allclose(outputs[name], value, rtol=1e-4, atol=1e-5, err_msg=name)
        assert self.logger.lines == []
        return engine
