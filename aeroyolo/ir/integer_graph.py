"""The integer graph: the one INT8 form that every target is made from and checked against."""

from dataclasses import dataclass, field, replace

import numpy as np

from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.ir.graph import WEIGHT_BITS, Graph, Layer

ACTIVATION_MAX = 127
UINT8_MAX = 255  # of a tensor with a zero point
IMAGE_SCALE = np.float32(1 / ACTIVATION_MAX)
# A frame's pixel values as the integers that enter the network on every target.
IMAGE_LEVELS = np.round(np.arange(256) * ACTIVATION_MAX / 255).astype(np.uint8)


def weight_limit(bits: int) -> int:
    return 2 ** (bits - 1) - 1


def symmetric_scale(scale: np.ndarray | np.float32, zero: np.ndarray | int) -> np.ndarray:
    """Of the int8 tensor that reaches as far as a uint8 one with this zero point."""
    return np.asarray(scale * np.maximum(zero, UINT8_MAX - zero) / ACTIVATION_MAX)


@dataclass(frozen=True)
class IntegerConv:
    weight: np.ndarray  # int8 (out, in, k, k), in -127..127
    weight_scale: np.ndarray  # float32 (out,)
    bias: np.ndarray  # float32 (out,), a whole number of accumulator steps

    @property
    def bits(self) -> int:
        """The fewest that hold the weights, so an ONNX file needs no note of them."""
        return max(min(WEIGHT_BITS), int(np.abs(self.weight).max()).bit_length() + 1)

    def with_steps(
        self,
        channels: np.ndarray,
        step: np.ndarray,
        bias_steps: np.ndarray,
        input_scale: np.float32,
    ) -> "IntegerConv":
        """Where `channels` is true: another accumulator step, and a bias of so many of them."""
        scale = np.where(channels, step / np.float64(input_scale), self.weight_scale)
        scale = scale.astype(np.float32)
        bias = np.where(channels, bias_steps * np.float64(input_scale) * scale, self.bias)
        return replace(self, weight_scale=scale, bias=bias.astype(np.float32))


@dataclass(frozen=True)
class IntegerGraph:
    """A tensor's real value is its integer, less any zero point, times its scale.

    The inputs of an add or a concat have one scale and zero point, which a concat's output keeps,
    as do the outputs of a pool and an upsample. A conv and an add requantise to their own.
    """

    card: ModelCard
    graph: Graph
    convs: dict[str, IntegerConv]  # every conv and head
    scales: dict[str, np.float32]  # every layer but the heads
    # Of the tensors that are uint8. Only those that can be negative have one, and not all of them.
    zero_points: dict[str, int] = field(default_factory=dict)

    def zero_point(self, layer: Layer) -> int:
        return self.zero_points.get(layer.name, 0)

    def limits(self, layer: Layer) -> tuple[int, int]:
        """The least and the greatest integer in a layer's output (heads aside)."""
        if layer.name in self.zero_points:
            return 0, UINT8_MAX
        return (-ACTIVATION_MAX - 1 if self.graph.is_signed(layer) else 0), ACTIVATION_MAX

    def dtype(self, layer: Layer) -> type[np.uint8] | type[np.int8]:
        return np.uint8 if layer.name in self.zero_points else np.int8

    def border(self, layer: Layer) -> int:
        """What it pads its input with: a convolution a real 0, and a max-pool what never wins."""
        source = self.graph[layer.inputs[0]]
        return self.zero_point(source) if layer.has_weights else self.limits(source)[0]

    def accumulator_scale(self, layer: Layer) -> np.ndarray:
        """Per output channel, the real value of 1 in the sums of a layer that accumulates."""
        input_scale = np.float64(self.scales[layer.inputs[0]])
        if not layer.has_weights:
            return np.full(layer.channels, input_scale)
        return input_scale * self.convs[layer.name].weight_scale.astype(np.float64)

    def accumulator_bias(self, layer: Layer) -> np.ndarray:
        """Per output channel, the bias as an int64 to add to the sum."""
        if not layer.has_weights:
            return np.zeros(layer.channels, np.int64)
        return np.rint(self.convs[layer.name].bias / self.accumulator_scale(layer)).astype(np.int64)

    def raw_sum_bias(self, layer: Layer) -> np.ndarray:
        """The same for a sum of the inputs' integers as they are, zero points and all."""
        zero = self.zero_point(self.graph[layer.inputs[0]])
        if not layer.has_weights:
            return np.full(layer.channels, -zero * len(layer.inputs), np.int64)
        weights = self.convs[layer.name].weight.sum(axis=(1, 2, 3), dtype=np.int64)
        return self.accumulator_bias(layer) - zero * weights

    def with_whole_biases(self) -> "IntegerGraph":
        """Integer targets add the bias to the accumulator, so every target gets that rounding."""
        convs = {}
        for name, conv in self.convs.items():
            step = self.accumulator_scale(self.graph[name])
            convs[name] = replace(conv, bias=(np.rint(conv.bias / step) * step).astype(np.float32))
        return replace(self, convs=convs)

    def symmetric(self) -> "IntegerGraph":
        """For TensorRT, which takes no zero point: int8 tensors that reach as far, less finely."""
        if not self.zero_points:
            return self
        zeros = self.zero_points.items()
        scales = {name: np.float32(symmetric_scale(self.scales[name], z)) for name, z in zeros}
        return replace(self, scales=self.scales | scales, zero_points={}).with_whole_biases()

    def resized(self, size: SizeLike | None) -> "IntegerGraph":
        return replace(self, card=self.card.resized(size))
