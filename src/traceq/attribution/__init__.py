"""Ties steps to ONNX nodes. Works on each step's names once, never on events."""
