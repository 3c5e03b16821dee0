"""Quantises a model with ONNX Runtime's own tool, in a process of its own.

    python ort_quantize.py MODEL OUTPUT [SAMPLES [METHOD]]

Weights become int8 with a scale for each channel. With a folder of samples of the input "x",
activations become uint8 between QuantizeLinear and DequantizeLinear, with ranges from the METHOD
MinMax, Percentile or Entropy. Without one, matmuls quantise theirs as they run.
"""

from __future__ import annotations

import logging
import sys
from pathlib import Path

import numpy as np
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self, folder: Path) -> None:
        self.files = iter(sorted(folder.glob("*.npy")))

    def get_next(self) -> dict[str, np.ndarray] | None:
        file = next(self.files, None)
        return {"x": np.load(file)} if file else None


def main() -> None:
    if len(sys.argv) not in (3, 4, 5):
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    model, output, *calibration = sys.argv[1:]
    weights = {"per_channel": True, "weight_type": quantization.QuantType.QInt8}
    if not calibration:
        quantization.quantize_dynamic(model, output, op_types_to_quantize=["MatMul"], **weights)
        return
    method = calibration[1] if len(calibration) > 1 else "MinMax"
    quantization.quantize_static(
        model,
        output,
        Samples(Path(calibration[0])),
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
        **weights,
    )


if __name__ == "__main__":
    main()
