"""What clients need of these tools to run a model, where ONNX Runtime is not installed."""
