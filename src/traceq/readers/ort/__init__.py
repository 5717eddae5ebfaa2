"""ONNX Runtime's log and profile."""
