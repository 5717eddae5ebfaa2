"""The ONNX model: its file, operators and data flow."""
