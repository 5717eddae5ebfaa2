"""Comparing two runs by their ONNX nodes."""
