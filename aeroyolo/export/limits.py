"""What only the FPGA and its integer reference need of a model. No other target is held to it."""

from dataclasses import replace

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.export.activation_table import requantiser_levels
from aeroyolo.export.lower import HEADROOM, coarsened
from aeroyolo.export.requant import SATURATING_RATIO, WIDE_PORT, sum_range
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.integer_graph import ACTIVATION_MAX, IntegerConv, IntegerGraph

# Inside what the RTL's requantiser accepts for outputs up to 127; wider ones tighten the limits on
# the bias and the least ratio. A ratio is output steps per accumulator step.
MAX_SUM = 2 ** (WIDE_PORT - 1) - 1
MAX_BIAS_OUTPUTS = 2**18
MIN_RATIO, MAX_RATIO = 2.0**-21, 2.0**16


def fpga_obstacle(graph: Graph) -> str | None:
    """A message that names what an FPGA cannot run, if there is any."""
    for layer in graph:
        if layer.op == "mean":
            return (
                f"An FPGA cannot run ASPP's global mean (layer {layer.name}). "
                "Choose another pyramid block."
            )
    return None


def require_fpga_support(graph: Graph) -> None:
    if message := fpga_obstacle(graph):
        raise UserError(message)


def within_dsp_limits(ints: IntegerGraph) -> IntegerGraph:
    """Rewrite the channels that the RTL would reject. All others stay as they are, bit for bit.

    - A step so fine that the ratio or the sum is out of range is made coarser.
    - A channel whose output is the same for every input becomes zero weights and a bias.
    - A channel so steep that it jumps from one limit to the other keeps its threshold and is
      made less steep.
    """
    for rewrite in (_with_coarse_steps, _with_moderate_ratios):
        ints = replace(ints, convs={x.name: rewrite(ints, x) for x in ints.graph.convolutions})
    return ints


def _with_coarse_steps(ints: IntegerGraph, layer: Layer) -> IntegerConv:
    low, high = sum_range(ints, layer)
    finest = ints.accumulator_scale(layer) * np.maximum(-low, high) / MAX_SUM
    if layer.requantises:
        levels = requantiser_levels(ints, layer)
        finest = np.maximum(finest, MIN_RATIO * _widening(levels.greatest) * levels.scale)
    return coarsened(ints, layer, finest)


def _with_moderate_ratios(ints: IntegerGraph, layer: Layer) -> IntegerConv:
    conv = ints.convs[layer.name]
    if not layer.requantises:
        return conv
    output_scale, zero, *limits = requantiser_levels(ints, layer)
    bias_steps, raw_bias = ints.accumulator_bias(layer), ints.raw_sum_bias(layer)
    ratio, weight = ints.accumulator_scale(layer) / output_scale, conv.weight.copy()
    least, greatest = (
        (np.floor((sums + raw_bias) * ratio + 0.5) + zero).clip(*limits)
        for sums in sum_range(ints, layer)
    )
    constant = least == greatest
    weight[constant], ratio[constant] = 0, 1.0
    bias_steps[constant] = raw_bias[constant] = least[constant] - zero
    steepest = MAX_BIAS_OUTPUTS / _widening(limits[1]) / np.maximum(np.abs(raw_bias), 1)
    steep = ratio > np.minimum(steepest, MAX_RATIO)
    ratio[steep] = np.minimum(steepest / HEADROOM, SATURATING_RATIO * _widening(limits[1]))[steep]
    return replace(conv, weight=weight).with_steps(
        constant | steep, ratio * output_scale, bias_steps, ints.scales[layer.inputs[0]]
    )


def _widening(greatest: int) -> float:
    return (greatest + 1) / (ACTIVATION_MAX + 1)
