"""The table of ops and activations: the shape, the sign and the scale of what each one makes.

Code that needs such a fact asks this table, through `Layer`. Only an interpreter, which has to
compute each op in its own way, dispatches on the names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Op = Literal["input", "conv", "head", "add", "concat", "pool", "upsample", "mean"]
Activation = Literal["none", "relu", "silu", "leaky_relu", "hardswish"]
IMAGE_CHANNELS = 3


@dataclass(frozen=True)
class ActivationRule:
    title: str  # in messages, and the name of its module in PyTorch
    function: Callable[[np.ndarray, float], np.ndarray]  # of real values and the layer's slope
    never_negative: bool = False
    # Whether it only limits its input, so that requantising applies it at no cost.
    # Any other is computed on real values, before they are rounded; on an FPGA, by a table.
    is_clamp: bool = False
    has_slope: bool = False


ACTIVATIONS: dict[Activation, ActivationRule] = {
    "none": ActivationRule("Identity", lambda x, _: x, is_clamp=True),
    "relu": ActivationRule("ReLU", lambda x, _: x.clip(min=0), never_negative=True, is_clamp=True),
    "silu": ActivationRule("SiLU", lambda x, _: x * (1 + np.tanh(x / 2)) / 2),
    "leaky_relu": ActivationRule(
        "LeakyReLU", lambda x, slope: np.maximum(x, slope * x), has_slope=True
    ),
    "hardswish": ActivationRule("Hardswish", lambda x, _: x * (x + 3).clip(0, 6) / 6),
}


class Form(NamedTuple):
    """A tensor's shape at any size of image. An output stride of 0 means one cell in all."""

    channels: int
    output_stride: int


# From the inputs' forms, the layer's filters and its stride. None if it cannot read such inputs.
ShapeRule = Callable[[Sequence[Form], int, int], Form | None]


def _image(inputs: Sequence[Form], filters: int, stride: int) -> Form | None:
    return Form(IMAGE_CHANNELS, 1)


def _filtered(inputs: Sequence[Form], filters: int, stride: int) -> Form | None:
    return Form(filters, inputs[0].output_stride * stride)


def _same(inputs: Sequence[Form], filters: int, stride: int) -> Form | None:
    return inputs[0] if len(set(inputs)) == 1 else None


def _joined(inputs: Sequence[Form], filters: int, stride: int) -> Form | None:
    """A single cell is repeated over the map of the last input."""
    output_stride = inputs[-1].output_stride
    if any(x.output_stride not in (0, output_stride) for x in inputs):
        return None
    return Form(sum(x.channels for x in inputs), output_stride)


def _doubled(inputs: Sequence[Form], filters: int, stride: int) -> Form | None:
    halved, odd = divmod(inputs[0].output_stride, 2)
    return Form(inputs[0].channels, halved) if halved and not odd else None


def _one_cell(inputs: Sequence[Form], filters: int, stride: int) -> Form | None:
    return Form(inputs[0].channels, 0)


@dataclass(frozen=True)
class OpRule:
    inputs: int | None  # how many it reads; None for one or more. In INT8 they share one scale.
    shape: ShapeRule
    # Before its activation: never negative, of either sign, or negative only if an input is.
    sign: Literal["unsigned", "signed", "inputs"]
    # In INT8: rounded to a scale of its own, kept at its inputs' scale, or left as real values.
    scale: Literal["own", "inputs", "real"]
    activations: Literal["none", "clamps", "all"] = "none"  # those that may follow it
    window: tuple[str, ...] = ()  # the fields of `Layer` that it may set
    has_weights: bool = False
    accumulates: bool = False  # whether, in INT8, its output is made from integer sums

    def allows(self, activation: Activation) -> bool:
        is_clamp = ACTIVATIONS[activation].is_clamp
        return {"none": activation == "none", "clamps": is_clamp, "all": True}[self.activations]


WINDOW = ("kernel", "padding", "stride", "dilation", "depthwise")
OPS: dict[Op, OpRule] = {
    "input": OpRule(0, _image, "unsigned", "own"),
    "conv": OpRule(
        1, _filtered, "signed", "own", "all", WINDOW, has_weights=True, accumulates=True
    ),
    # A plain 1x1 convolution whose output leaves the network.
    "head": OpRule(1, _filtered, "signed", "real", has_weights=True, accumulates=True),
    "add": OpRule(2, _same, "inputs", "own", "clamps", accumulates=True),
    "concat": OpRule(None, _joined, "inputs", "inputs"),
    # A max-pool of stride 1.
    "pool": OpRule(1, _same, "inputs", "inputs", window=("kernel", "padding")),
    # Nearest neighbour, by 2.
    "upsample": OpRule(1, _doubled, "inputs", "inputs"),
    # The average of the whole map.
    "mean": OpRule(1, _one_cell, "inputs", "own"),
}
