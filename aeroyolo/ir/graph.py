"""A network as a flat list of primitive layers. Training and every target read this one form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from aeroyolo.ir.card import Size

Op = Literal["input", "conv", "head", "add", "concat", "pool", "upsample", "mean"]
Activation = Literal["none", "relu", "silu"]
Value = TypeVar("Value")
WEIGHT_BITS = range(4, 9)
NORM_PARTS = ("norm.weight", "norm.bias", "norm.running_mean", "norm.running_var")


@dataclass(frozen=True)
class Layer:
    """One operation, and the tensor that it makes, which has the same name.

    A `head` is a plain 1x1 convolution whose output leaves the network. `pool` is a max-pool of
    stride 1 and `upsample` is nearest-neighbour by 2. `mean` averages the whole map into one cell,
    which a `concat` repeats over its other inputs' map. Only `conv` and `add` have an activation.
    """

    name: str
    op: Op
    inputs: tuple[str, ...]
    channels: int
    # Input pixels per cell of the output, along one side; 0 for one cell in all.
    output_stride: Annotated[int, Field(alias="reduction")]  # its key in checkpoints
    kernel: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    activation: Activation = "none"
    gain: float = 1.0  # a fixed factor after batch norm, folded into the weights with it
    depthwise: bool = False
    norm: bool = True  # whether a float convolution has batch norm; if not, it has a bias

    @property
    def parts(self) -> tuple[str, ...]:
        """The tensors that a float checkpoint holds for a convolution."""
        return ("weight", *NORM_PARTS) if self.norm else ("weight", "bias")

    @property
    def span(self) -> int:
        """The cells that its window covers along one side."""
        return self.dilation * (self.kernel - 1) + 1

    @property
    def requantises(self) -> bool:
        """Whether, in INT8, it rounds its output. The others pass their inputs' integers on."""
        return self.op in ("input", "conv", "add", "mean")

    @property
    def tied_tensors(self) -> tuple[str, ...]:
        """The tensors that must have one scale for this layer to run on integers."""
        if self.op in ("concat", "pool", "upsample"):
            return (*self.inputs, self.name)
        return self.inputs

    def shape(self, size: Size) -> tuple[int, int, int]:
        """The output's (rows, columns, channels) for an input of (width, height)."""
        if not self.output_stride:
            return 1, 1, self.channels
        return size[1] // self.output_stride, size[0] // self.output_stride, self.channels

    def weight_shape(self, source: "Layer") -> tuple[int, int, int, int]:
        return self.channels, 1 if self.depthwise else source.channels, self.kernel, self.kernel

    @property
    def groups(self) -> int:
        return self.channels if self.depthwise else 1


@dataclass(frozen=True)
class Graph:
    """Layers in an order in which they can run: the input first, the heads finest first."""

    layers: tuple[Layer, ...]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __getitem__(self, name: str) -> Layer:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self}

    @cached_property
    def _last_reader(self) -> dict[str, str]:
        return {name: layer.name for layer in self for name in layer.inputs}

    @cached_property
    def _signed(self) -> set[str]:
        names: set[str] = set()
        for layer in self:
            if _is_signed(layer, names):
                names.add(layer.name)
        return names

    @property
    def input(self) -> Layer:
        return self.layers[0]

    @property
    def heads(self) -> list[Layer]:
        return [layer for layer in self if layer.op == "head"]

    @property
    def convolutions(self) -> list[Layer]:
        """The layers that have weights, heads included."""
        return [layer for layer in self if layer.op in ("conv", "head")]

    @property
    def has_silu(self) -> bool:
        return any(layer.activation == "silu" for layer in self)

    def with_relu(self) -> "Graph":
        """In place of SiLU."""
        layers = (replace(x, activation="relu") if x.activation == "silu" else x for x in self)
        return Graph(tuple(layers))

    def weight_shape(self, layer: Layer) -> tuple[int, int, int, int]:
        return layer.weight_shape(self[layer.inputs[0]])

    def is_signed(self, layer: Layer) -> bool:
        """Whether the layer's output can be negative."""
        return _is_signed(layer, self._signed)

    def run(self, image: Value, apply: Callable[[Layer, Sequence[Value]], Value]) -> list[Value]:
        """Call `apply(layer, inputs)` for each layer in turn, and return the heads' values.

        The input layer gets `[image]`. A value is dropped once its last reader has run.
        """
        values: dict[str, Value] = {}
        for layer in self:
            values[layer.name] = apply(layer, [values[name] for name in layer.inputs] or [image])
            for name in layer.inputs:
                if self._last_reader[name] == layer.name:
                    values.pop(name, None)
        return [values[head.name] for head in self.heads]


def _is_signed(layer: Layer, signed: set[str]) -> bool:
    if layer.op == "input" or layer.activation == "relu":
        return False
    return layer.op in ("conv", "head") or not signed.isdisjoint(layer.inputs)
