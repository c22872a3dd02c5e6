"""The export of a model as ONNX. Each function that builds nodes mirrors one of `_algorithms`."""
