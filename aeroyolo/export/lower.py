"""From an INT8 checkpoint to the integer graph, with nothing that only one target needs."""

from dataclasses import replace

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import IntegerConv, IntegerGraph, weight_limit
from aeroyolo.model.checkpoint import Checkpoint

MAX_BIAS_STEPS = 2**22  # float32 still tells one whole number of steps from the next
MIN_STEP = 2.0**-40  # far from where a float32 scale, or a product of two, would underflow
HEADROOM = 1.0625  # for values that round upwards


def lower(checkpoint: Checkpoint) -> IntegerGraph:
    scales, convs = checkpoint.activation_scales(), {}
    for layer in checkpoint.graph.convolutions:
        weight, bias = checkpoint.folded(layer)
        weight_scale = checkpoint.tensors[f"{layer.name}.weight_scale"]
        limit = weight_limit(checkpoint.weight_bits(layer))
        levels = np.rint(weight / weight_scale[:, None, None, None]).clip(-limit, limit)
        convs[layer.name] = IntegerConv(levels.astype(np.int8), weight_scale, bias)
    ints = IntegerGraph(checkpoint.card, checkpoint.graph, convs, scales, checkpoint.zero_points())
    return with_integer_biases(ints.with_whole_biases())


def with_integer_biases(ints: IntegerGraph) -> IntegerGraph:
    """A dead channel's weights are so small that its bias, in their steps, would overflow."""
    return replace(ints, convs={x.name: coarsened(ints, x) for x in ints.graph.convolutions})


def coarsened(ints: IntegerGraph, layer: Layer, finest: np.ndarray | float = 0.0) -> IntegerConv:
    """With a larger accumulator step wherever it is below `finest`, or too fine for the bias.

    The other channels stay as they are, bit for bit.
    """
    conv, step = ints.convs[layer.name], ints.accumulator_scale(layer)
    bias = conv.bias.astype(np.float64)
    if not (np.isfinite(step).all() and np.isfinite(bias).all()):
        raise UserError(f"Layer {layer.name} has values that are not finite: training diverged.")
    finest = np.maximum(finest, np.maximum(np.abs(bias) / MAX_BIAS_STEPS, MIN_STEP))
    changed, coarser = step < finest, finest * HEADROOM
    if not changed.any():
        return conv
    weight = conv.weight.copy()
    weight[changed] = np.rint(weight[changed] * (step / coarser)[changed, None, None, None])
    scale = ints.scales[layer.inputs[0]]
    return replace(conv, weight=weight).with_steps(changed, coarser, np.rint(bias / coarser), scale)
