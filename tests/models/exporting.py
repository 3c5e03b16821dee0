"""Seeded weights, and PyTorch's two exporters. Imported only when a model has to be exported."""

import torch

# The exporters may change any axis that is named here. Dynamo fixes an axis whose example is 1.
AXIS_NAMES = {0: "batch", 1: "length", 2: "height", 3: "width"}


def seeded(make, example):
    """An untrained network in which every layer has a say in the result."""
    torch.manual_seed(0)
    network = make()
    with torch.no_grad():
        for parameter in network.parameters():
            # Biases, and the scales of residual branches, start at or near 0.
            if parameter.abs().max() < 1e-3:
                parameter.normal_(std=0.1)
    measure_batch_statistics(network, torch.randn(8, *example.shape[1:]))
    return network


@torch.no_grad()
def measure_batch_statistics(network, batch):
    """With the initial statistics, a deep network's signal fades to nothing."""
    network.eval()
    layers = [layer for layer in network.modules() if hasattr(layer, "running_var")]
    for layer in layers:
        layer.momentum = 1.0
        layer.train()
    network(batch)
    network.eval()
    for layer in layers:
        layer.running_var += 0.1 * layer.running_var.mean()  # no channel divides by almost 0


class Outputs(torch.nn.Module):
    """Picks the tensors to export from what a network returns."""

    def __init__(self, network, pick):
        super().__init__()
        self.network = network
        self.pick = pick

    def forward(self, x):
        return self.pick(self.network(x))


def export(network, example, path, exporter, dynamic_axes=(0,), outputs=("y",)):
    if exporter == "dynamo":
        options = {
            "dynamo": True,
            "dynamic_shapes": [dict.fromkeys(dynamic_axes, torch.export.Dim.AUTO)],
            "external_data": False,
            "verbose": False,
        }
    else:
        options = {
            "dynamo": False,
            "dynamic_axes": {"x": {axis: AXIS_NAMES[axis] for axis in dynamic_axes}},
            "opset_version": 17,
        }
    with torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (example,),
            str(path),
            input_names=["x"],
            output_names=list(outputs),
            **options,
        )
