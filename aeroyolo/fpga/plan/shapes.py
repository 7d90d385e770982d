"""What the planner knows of a layer, and what it chooses for it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from aeroyolo.export.activation_table import TABLE_BITS
from aeroyolo.export.limits import within_dsp_limits
from aeroyolo.export.requant import HEAD_BITS, WIDE_PORT, constant_bits, requantisers
from aeroyolo.ir.card import Size
from aeroyolo.ir.graph import WEIGHT_BITS, Graph, Layer
from aeroyolo.ir.integer_graph import ACTIVATION_MAX, IntegerGraph

LONGEST_SHIFT_BITS = 5
# DSPs that add along their cascade, by their inputs' bits. More 8-bit products would overflow, and
# longer chains take more to skew their operands than they save.
LONGEST_CHAINS = {7: 9, 8: 8}


@dataclass(frozen=True)
class Tensor:
    rows: int
    columns: int
    channels: int
    bits: int

    @property
    def pixels(self) -> int:
        return self.rows * self.columns

    @property
    def value_bytes(self) -> int:
        """In the host's memory, as the frame or a head's results."""
        return math.ceil(self.bits / 8)

    @property
    def frame_bytes(self) -> int:
        return self.pixels * self.channels * self.value_bytes


@dataclass(frozen=True)
class Shape:
    layer: Layer
    output: Tensor
    inputs: tuple[Tensor, ...]
    weight_bits: int
    sum_bits: int  # 0 without a requantiser
    constant_bits: int  # of one channel's requantiser
    forks: bool = False  # whether several layers read it

    @property
    def has_mvau(self) -> bool:
        """FINN's matrix-vector unit, which does all convolutions but the depthwise ones."""
        return self.layer.has_weights and not self.layer.depthwise

    @property
    def has_window(self) -> bool:
        layer = self.layer
        return layer.kernel > 1 or layer.stride > 1 or layer.padding > 0 or layer.depthwise

    @property
    def has_table(self) -> bool:
        return not self.layer.activation_rule.is_clamp

    @property
    def requantised_bits(self) -> int:
        return TABLE_BITS if self.has_table else self.output.bits

    @property
    def has_requantiser(self) -> bool:
        return self.sum_bits > 0

    @property
    def has_dma(self) -> bool:
        """It reads the frame from the host's memory, or writes results there."""
        return self.layer.is_input or self.layer.is_head

    @property
    def upsamples(self) -> bool:
        return any(source.rows < self.output.rows for source in self.inputs)

    @property
    def taps(self) -> int:
        return self.layer.kernel**2

    @property
    def vector(self) -> int:
        """The values that one output pixel reads."""
        return self.taps * self.inputs[0].channels

    @property
    def span(self) -> int:
        return self.layer.span

    @property
    def padded_columns(self) -> int:
        return self.inputs[0].columns + 2 * self.layer.padding

    @property
    def window_reach(self) -> int:
        """The padded input's pixels from a window's first tap to its last, in stream order."""
        return (self.span - 1) * self.padded_columns + self.span

    @property
    def products(self) -> int:
        """Per frame, in the MVAU."""
        return self.vector * self.output.channels * self.output.pixels if self.has_mvau else 0


@dataclass(frozen=True)
class Folding:
    """How many values each part of a layer handles in a cycle."""

    lanes: int  # of the input FIFOs and what follows them, up to the MVAU
    out_lanes: int  # of the requantiser, and of the stream that leaves
    pe: int = 0  # output channels that the MVAU works on at once
    simd: int = 0  # inputs that it takes at once
    whole_window: bool = False  # the sliding window gives all its taps in one word
    weight_bits: int = 0


def chain_length(shape: Shape, folding: Folding) -> int:
    longest = LONGEST_CHAINS[shape.inputs[0].bits]
    return next(length for length in range(longest, 0, -1) if folding.simd % length == 0)


def network_shapes(graph: Graph, size: Size) -> dict[str, Shape]:
    """With INT8 weights, and sums and constants as wide as any weights could make them."""
    shapes: dict[str, Shape] = {}
    readers = Counter(name for layer in graph for name in layer.inputs)
    for layer in graph:
        inputs = tuple(shapes[name].output for name in layer.inputs)
        weight_bits, sum_bits = 0, 0
        if layer.has_weights:
            weight_bits, terms = max(WEIGHT_BITS), math.prod(graph.weight_shape(layer)[1:])
            sum_bits = min(WIDE_PORT, inputs[0].bits + weight_bits + terms.bit_length())
        elif layer.rule.accumulates:
            sum_bits = max(tensor.bits for tensor in inputs) + 2
        bits = ACTIVATION_MAX.bit_length() + graph.is_signed(layer)
        shapes[layer.name] = Shape(
            layer,
            Tensor(*layer.shape(size), HEAD_BITS if layer.is_head else bits),
            inputs,
            weight_bits,
            sum_bits,
            sum_bits and constant_bits(sum_bits, LONGEST_SHIFT_BITS),
            readers[layer.name] > 1,
        )
    return shapes


def model_shapes(ints: IntegerGraph) -> dict[str, Shape]:
    """With the widths that these weights have."""
    shapes = network_shapes(ints.graph, ints.card.size)
    for name, constants in requantisers(within_dsp_limits(ints)).items():
        shapes[name] = replace(
            shapes[name],
            weight_bits=ints.convs[name].bits if name in ints.convs else 0,
            sum_bits=constants.sum_bits,
            constant_bits=constants.word_bits,
        )
    return shapes


def with_bits(shapes: Mapping[str, Shape], bits: Mapping[str, int]) -> dict[str, Shape]:
    return {
        name: replace(x, weight_bits=bits.get(name, x.weight_bits)) for name, x in shapes.items()
    }
