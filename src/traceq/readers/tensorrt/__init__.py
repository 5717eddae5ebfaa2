"""TensorRT's and trtexec's logs and JSON."""
