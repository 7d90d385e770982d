"""From an INT8 checkpoint to the integer graph."""

import numpy as np

from aeroyolo.export.requant import settle_dead_channels
from aeroyolo.ir.integer_graph import IntegerConv, IntegerGraph, weight_limit
from aeroyolo.model.checkpoint import Checkpoint


def lower(checkpoint: Checkpoint) -> IntegerGraph:
    scales, convs = checkpoint.activation_scales(), {}
    for layer in checkpoint.graph.convolutions:
        weight, bias = checkpoint.folded(layer)
        weight_scale = checkpoint.tensors[f"{layer.name}.weight_scale"]
        limit = weight_limit(checkpoint.weight_bits(layer))
        levels = np.rint(weight / weight_scale[:, None, None, None]).clip(-limit, limit)
        # Integer targets add the bias to the accumulator, so every target gets that rounding.
        step = np.float64(scales[layer.inputs[0]]) * weight_scale.astype(np.float64)
        bias = (np.rint(bias / step) * step).astype(np.float32)
        convs[layer.name] = IntegerConv(levels.astype(np.int8), weight_scale, bias)
    return settle_dead_channels(IntegerGraph(checkpoint.card, checkpoint.graph, convs, scales))
