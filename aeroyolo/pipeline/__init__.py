"""The step cache, and what `train`, `quantize` and `deploy` decide."""
