"""SiLU, LeakyReLU and Hardswish as the FPGA applies them: one small table for a layer.

The requantiser rounds a sum to an index, and the table holds the output for each. Both follow
from the output's scale and zero point, so no file stores them.
"""

from typing import NamedTuple

import numpy as np

from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import IntegerGraph

TABLE_BITS = 9
# A table reaches down to -8, where SiLU is flat, or to 3 times its top for a LeakyReLU's slope.
FLAT_BELOW, LEAKY_REACH = 8.0, 3.0
PROBES = 2**14


class Levels(NamedTuple):
    """The real values (q - zero) * scale, for the integers q from `least` to `greatest`."""

    scale: float
    zero: int
    least: int
    greatest: int


def requantiser_levels(ints: IntegerGraph, layer: Layer) -> Levels:
    """What a conv's or an add's sums are rounded to: its output, or its table's index.

    The indices span only the inputs between which the output still changes.
    """
    if layer.activation_rule.is_clamp:
        return _output_levels(ints, layer)
    scale, zero, _, greatest = _output_levels(ints, layer)
    top = (greatest - zero) * scale
    # Above zero, no activation lies more than 1 below its input.
    probes = np.linspace(-max(FLAT_BELOW, LEAKY_REACH * top), top + 1, PROBES)
    changes = np.diff(_activated(ints, layer, probes)) != 0
    low, high = probes[changes.argmax()], probes[-1 - changes[::-1].argmax()]
    last = 2**TABLE_BITS - 1
    step = (high - low) / (last - 2)  # the first and last index lie beyond those
    return Levels(float(step), int(np.ceil(-low / step)), 0, last)


def activation_table(ints: IntegerGraph, layer: Layer) -> np.ndarray | None:
    """None where the requantiser's own limits are the activation."""
    if layer.activation_rule.is_clamp:
        return None
    step, zero, _, last = requantiser_levels(ints, layer)
    return _activated(ints, layer, (np.arange(last + 1) - zero) * step).astype(ints.dtype(layer))


def _output_levels(ints: IntegerGraph, layer: Layer) -> Levels:
    return Levels(float(ints.scales[layer.name]), ints.zero_point(layer), *ints.limits(layer))


def _activated(ints: IntegerGraph, layer: Layer, real: np.ndarray) -> np.ndarray:
    scale, zero, *limits = _output_levels(ints, layer)
    return (np.rint(layer.activation_rule.function(real, layer.slope) / scale) + zero).clip(*limits)
