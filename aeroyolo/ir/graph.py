"""A network as a flat list of primitive layers. Training and every target read this one form."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, TypeVar

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from aeroyolo.ir.card import Size
from aeroyolo.ir.ops import ACTIVATIONS, OPS, Activation, ActivationRule, Form, Op, OpRule

Value = TypeVar("Value")
WEIGHT_BITS = range(4, 9)
USUAL_SLOPE = 0.1
NORM_PARTS = ("norm.weight", "norm.bias", "norm.running_mean", "norm.running_var")


@dataclass(frozen=True)
class Layer:
    """One operation, and the tensor that it makes, which has the same name. See `ops.OPS`."""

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
    slope: float = USUAL_SLOPE  # of a LeakyReLU, below zero

    @model_serializer(mode="wrap")
    def _as_stored(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Without a usual slope, so that the hashes of graphs from before slopes still hold."""
        return {k: v for k, v in serialise(self).items() if (k, v) != ("slope", USUAL_SLOPE)}

    @property
    def rule(self) -> OpRule:
        return OPS[self.op]

    @property
    def activation_rule(self) -> ActivationRule:
        return ACTIVATIONS[self.activation]

    @property
    def is_input(self) -> bool:
        return self.rule.inputs == 0

    @property
    def is_head(self) -> bool:
        return self.rule.scale == "real"

    @property
    def has_weights(self) -> bool:
        return self.rule.has_weights

    @property
    def is_hidden_conv(self) -> bool:
        """A convolution that is not a head."""
        return self.has_weights and not self.is_head

    @property
    def form(self) -> Form:
        return Form(self.channels, self.output_stride)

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
        return self.rule.scale == "own"

    @property
    def tied_tensors(self) -> tuple[str, ...]:
        """The tensors that must have one scale for this layer to run on integers."""
        return (*self.inputs, self.name) if self.rule.scale == "inputs" else self.inputs

    def form_from(self, inputs: Sequence["Layer"]) -> Form:
        """What it makes of these, or ValueError."""
        form, rule = None, self.rule
        counted = len(inputs) > 0 if rule.inputs is None else len(inputs) == rule.inputs
        if counted and not any(x.is_head for x in inputs):
            filters = inputs[0].channels if self.depthwise and inputs else self.channels
            form = rule.shape([x.form for x in inputs], filters, self.stride)
        if form is None:
            raise ValueError(f"{self.name} does not fit the layers that it reads")
        return form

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


def new_layer(name: str, op: Op, inputs: Sequence[Layer], **fields: Any) -> Layer:
    """Its shape follows from its inputs. Only a layer with weights is told its `channels`."""
    names = tuple(x.name for x in inputs)
    fields = {"channels": 0, "output_stride": 0} | fields
    fields |= Layer(name, op, names, **fields).form_from(inputs)._asdict()
    return Layer(name, op, names, **fields)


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
        return [layer for layer in self if layer.is_head]

    @property
    def convolutions(self) -> list[Layer]:
        """The layers that have weights, heads included."""
        return [layer for layer in self if layer.has_weights]

    @property
    def non_relu_activations(self) -> list[Activation]:
        """Those in use, such as SiLU, that do more than clamp."""
        return list(dict.fromkeys(x.activation for x in self if not x.activation_rule.is_clamp))

    def with_relu(self) -> "Graph":
        """In place of each of `non_relu_activations`."""
        layers = (x if x.activation_rule.is_clamp else replace(x, activation="relu") for x in self)
        return Graph(tuple(layers))

    def feeders(self, layer: Layer) -> list[Layer]:
        """The nearest convolutions before it, along each path."""
        wanted = set(layer.inputs)
        for x in reversed(self.layers):
            if x.name in wanted and not x.has_weights:
                wanted.update(x.inputs)
        return [x for x in self.convolutions if x.name in wanted]

    def weight_shape(self, layer: Layer) -> tuple[int, int, int, int]:
        return layer.weight_shape(self[layer.inputs[0]])

    def layer_parameters(self, layer: Layer) -> int:
        """Of a convolution, with its batch norm folded."""
        return math.prod(self.weight_shape(layer)) + layer.channels

    def layer_macs(self, layer: Layer, size: Size) -> int:
        """A convolution's multiplications for one frame."""
        return math.prod(self.weight_shape(layer)) * math.prod(layer.shape(size)[:2])

    @property
    def parameters(self) -> int:
        return sum(map(self.layer_parameters, self.convolutions))

    def macs(self, size: Size) -> int:
        return sum(self.layer_macs(layer, size) for layer in self.convolutions)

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
    if layer.rule.sign == "unsigned" or layer.activation_rule.never_negative:
        return False
    return layer.rule.sign == "signed" or not signed.isdisjoint(layer.inputs)
