"""The ONNX Runtime back end, and the rewrites that make INT8 fast on a CPU."""
