"""A float ONNX file's nodes, from the image to the heads, as maps that can become layers.

A map is not yet a layer, because a later node may still change it: an activation or a batch norm
goes into the convolution before it, and a split cuts that convolution in two.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from aeroyolo.ir.card import Size
from aeroyolo.ir.graph import Layer, new_layer
from aeroyolo.ir.ops import Activation, Op
from aeroyolo.model.importing import (
    Convolution,
    Lacking,
    at,
    attention,
    pool_kernel,
    square,
    unknown_activation,
)
from aeroyolo.model.onnx_constants import STANDARD_DOMAINS, Constants, attributes

# As in the node `/model.2/cv1/conv/Conv`, or the weight `model.2.cv1.conv.weight`.
ROW = re.compile(r"model\.(\d{1,4})[./]")
PLAIN_ACTIVATIONS: dict[str, Activation] = {
    "Relu": "relu",
    "LeakyRelu": "leaky_relu",
    "HardSwish": "hardswish",
}
OTHER_ACTIVATIONS = {"Softplus": "Mish", "Erf": "GELU", "Clip": "ReLU6"} | {
    name: name for name in ("Mish", "Gelu", "Elu", "Selu", "PRelu", "Tanh")
}
# Resize's ways of placing cells, each with the roundings under which it just doubles them.
DOUBLING = {
    "asymmetric": ("floor", "round_prefer_floor"),
    "half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
    "pytorch_half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
}
FOCUS_OFFSETS = [(0, 0), (1, 0), (0, 1), (1, 1)]  # row, column


@dataclass(frozen=True, eq=False)
class Map:
    layer: Layer  # for its op, shape and window. It has its node's name
    inputs: tuple["Map", ...]
    order: int  # its node's place in the file
    row: int | None  # in the exporter's table of blocks
    conv: Convolution | None = None
    weight_name: str = ""
    first_filter: int | None = None  # where it is a part of a convolution
    cuts: dict[tuple[int, int], "Map"] = field(default_factory=dict, init=False)

    @property
    def place(self) -> str:
        return _place(self.layer.name, self.row)


class Gate(NamedTuple):
    """A sigmoid of a map. Multiplied by that map, it is an activation."""

    of: Map
    activation: Activation


class Pixels(NamedTuple):
    """Every second row or column of the image, from an offset; or the four that Focus stacks."""

    offsets: tuple[int | None, int | None]
    stacked: bool = False

    def is_whole(self, side: int) -> bool:
        return self.offsets[side] is None and not self.stacked


class Trunk:
    def __init__(self, constants: Constants, image: str, size: Size) -> None:
        self.constants, self.size = constants, size
        self.image = Map(new_layer("image", "input", []), (), 0, None)
        self.values: dict[str, Map | Gate | Pixels] = {image: self.image}
        self._pools: dict[Map, Map] = {}  # of each map, the latest
        self._order, self._row = 0, self.image.row

    def read(self, nodes: Sequence[onnx.NodeProto]) -> None:
        softmax_rows = {_row(node) for node in nodes if node.op_type == "Softmax"}
        for self._order, node in enumerate(nodes, 1):
            self._row = self._row if _row(node) is None else _row(node)
            with at(_place(node.name, self._row)):
                if self.values.keys().isdisjoint(node.input):
                    self.constants.compute(node)
                elif node.domain in STANDARD_DOMAINS and node.op_type in READERS:
                    READERS[node.op_type](self, node)
                elif node.op_type in OTHER_ACTIVATIONS:
                    raise unknown_activation(OTHER_ACTIVATIONS[node.op_type])
                elif _row(node) in softmax_rows:
                    raise attention("Softmax")
                else:
                    raise Lacking(f"the operator {node.op_type}")

    def map(self, name: str) -> Map:
        value = self.values.get(name)
        if isinstance(value, Gate):
            raise unknown_activation("Sigmoid")
        if not isinstance(value, Map):
            raise Lacking("a constant or a part of the image in place of a layer's output")
        return value

    def conv(self, node: onnx.NodeProto) -> None:
        given, weight = attributes(node), self.constants[node.input[1]]
        if given.get("auto_pad", "NOTSET") != "NOTSET" or weight.ndim != 4:
            raise Lacking("a convolution that is not 2D, or pads automatically")
        bias = self.constants[node.input[2]] if any(node.input[2:]) else np.zeros(len(weight))
        parts = {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}
        conv = Convolution(parts, *_window(given), given.get("group", 1))
        if self.values[node.input[0]] == Pixels((None, None), stacked=True):
            x, conv = self.image, conv.unfocused()
        else:
            x = self.map(node.input[0])
        made = self._new(node, "conv", [x], channels=len(weight), stride=conv.stride)
        self.values[node.output[0]] = replace(made, conv=conv, weight_name=node.input[1])

    def batch_norm(self, node: onnx.NodeProto) -> None:
        gamma, beta, mean, variance = (self.constants[name] for name in node.input[1:])
        factor = gamma / np.sqrt(variance + attributes(node).get("epsilon", 1e-5))

        def folded(x: Map, own: slice) -> Map:
            if x.conv is None or x.conv.activation != "none":
                raise Lacking("a batch norm that does not follow a convolution")
            bias = (x.conv.parts["bias"] - mean[own]) * factor[own] + beta[own]
            parts = {"weight": x.conv.weight * factor[own, None, None, None], "bias": bias}
            return replace(x, conv=replace(x.conv, parts=parts))

        self.values[node.output[0]] = _each_part(self.map(node.input[0]), folded)

    def activation(self, node: onnx.NodeProto) -> None:
        slope = attributes(node).get("alpha", 0.01)
        # The shortest decimal that float32 holds alike, so that 0.1 is 0.1 again.
        fields = {"slope": float(str(np.float32(slope)))} if node.op_type == "LeakyRelu" else {}
        x = self.map(node.input[0])
        self.values[node.output[0]] = _activated(x, PLAIN_ACTIVATIONS[node.op_type], **fields)

    def gate(self, node: onnx.NodeProto) -> None:
        given = {"alpha": 0.2, "beta": 0.5} | attributes(node)
        is_hard = node.op_type == "HardSigmoid"
        if is_hard and not np.allclose([given["alpha"], given["beta"]], [1 / 6, 0.5], atol=1e-3):
            raise unknown_activation("HardSigmoid")
        gate = Gate(self.map(node.input[0]), "hardswish" if is_hard else "silu")
        self.values[node.output[0]] = gate

    def multiply(self, node: onnx.NodeProto) -> None:
        factors = [self.values.get(name) for name in node.input]
        for x, gate in itertools.permutations(factors):
            if isinstance(gate, Gate) and gate.of is x:
                self.values[node.output[0]] = _activated(gate.of, gate.activation)
                return
        raise Lacking("a Mul by a constant") if None in factors else attention("a Mul of two maps")

    def add(self, node: onnx.NodeProto) -> None:
        self.values[node.output[0]] = self._new(node, "add", list(map(self.map, node.input)))

    def concat(self, node: onnx.NodeProto) -> None:
        if attributes(node)["axis"] not in (1, -3):
            raise Lacking("a Concat that does more than join channels")
        if [self.values.get(name) for name in node.input] == list(map(Pixels, FOCUS_OFFSETS)):
            self.values[node.output[0]] = Pixels((None, None), stacked=True)
            return
        self.values[node.output[0]] = self._joined(node, list(map(self.map, node.input)))

    def pool(self, node: onnx.NodeProto) -> None:
        """SPP's pools are chained, as ours are: 5 and then 5 again equals 9."""
        given, x = attributes(node), self.map(node.input[0])
        kernel = pool_kernel(given["kernel_shape"], *_window(given))
        source, rest = x, kernel
        if (smaller := self._pools.get(x)) and (reached := _reach(smaller, x)) < kernel:
            source, rest = smaller, kernel - reached + 1
        made = self._new(node, "pool", [source], kernel=rest, padding=rest // 2)
        self.values[node.output[0]] = self._pools[x] = made

    def resize(self, node: onnx.NodeProto) -> None:
        given, x = attributes(node), self.map(node.input[0])
        mode, shape = given.get("mode", "nearest"), self._shape(x)
        sizes = any(node.input[3:])
        factors = self.constants[node.input[3]] / shape if sizes else self.constants[node.input[2]]
        roundings = DOUBLING.get(given.get("coordinate_transformation_mode", "half_pixel"), ())
        doubles = factors[1:].tolist() == [1, 2, 2] and x.layer.output_stride > 1
        is_plain = (
            mode == "nearest" and given.get("nearest_mode", "round_prefer_floor") in roundings
        )
        if not (doubles and is_plain):
            raise Lacking(f"a {mode} Resize by {factors[-1]:g} that does more than double cells")
        self.values[node.output[0]] = self._new(node, "upsample", [x])

    def mean(self, node: onnx.NodeProto) -> None:
        self.values[node.output[0]] = self._new(node, "mean", [self.map(node.input[0])])

    def expand(self, node: onnx.NodeProto) -> None:
        """A concat repeats a single cell by itself."""
        if (x := self.map(node.input[0])).layer.output_stride:
            raise Lacking("the operator Expand")
        self.values[node.output[0]] = x

    def unchanged(self, node: onnx.NodeProto) -> None:
        to = attributes(node).get("to", onnx.TensorProto.FLOAT)
        if to not in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
            raise Lacking("a Cast to other than FP32 or FP16")
        self.values[node.output[0]] = self.values[node.input[0]]

    def shape(self, node: onnx.NodeProto) -> None:
        empty = np.broadcast_to(np.float32(0), self._shape(self.map(node.input[0])))
        self.constants.compute(node, **{node.input[0]: empty})

    def split(self, node: onnx.NodeProto) -> None:
        given, x = attributes(node), self.map(node.input[0])
        if given.get("axis", 0) not in (1, -3):
            raise Lacking("a Split of other than channels")
        equal = [-(-x.layer.channels // len(node.output))] * len(node.output)
        sizes = self.constants[node.input[1]] if any(node.input[1:]) else given.get("split", equal)
        bounds = itertools.pairwise(np.cumsum([0, *sizes]).clip(max=x.layer.channels).tolist())
        for name, (start, stop) in zip(node.output, bounds, strict=True):
            self.values[name] = self._cut(node, x, start, stop)

    def slice(self, node: onnx.NodeProto) -> None:
        given: list[Any] = [self.constants[x].tolist() if x else [] for x in node.input[1:]]
        starts, ends, axes, steps = given + [[]] * (4 - len(given))
        axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
        value = self.values[node.input[0]]
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
            if isinstance(value, Map) and axis % 4 == 1 and step == 1:
                value = self._cut(node, value, *slice(start, end).indices(value.layer.channels)[:2])
                continue
            value, side = Pixels((None, None)) if value is self.image else value, axis % 4 - 2
            is_half = side >= 0 and step == 2 and end >= self.size[1 - side]
            if not (is_half and isinstance(value, Pixels) and value.is_whole(side)):
                raise Lacking("a Slice of other than channels")
            value = Pixels((start, value.offsets[1]) if side == 0 else (value.offsets[0], start))
        self.values[node.output[0]] = value

    def _cut(self, node: onnx.NodeProto, x: Map, start: int, stop: int) -> Map:
        if (start, stop) == (0, x.layer.channels):
            return x
        if (start, stop) in x.cuts:
            return x.cuts[start, stop]
        if x.conv and start < stop:
            layer, first = replace(x.layer, channels=stop - start), (x.first_filter or 0) + start
            part = replace(x, layer=layer, conv=x.conv.cut(start, stop), first_filter=first)
        elif x.layer.op == "concat" and start < stop:
            members = [
                self._cut(
                    node, y, max(start, own.start) - own.start, min(stop, own.stop) - own.start
                )
                for y, own in _members(x)
                if start < own.stop and own.start < stop
            ]
            part = self._joined(node, members)
        else:
            raise Lacking("a split that does not follow a convolution")
        return x.cuts.setdefault((start, stop), part)

    def _joined(self, node: onnx.NodeProto, maps: list[Map]) -> Map:
        return maps[0] if len(maps) == 1 else self._new(node, "concat", maps)

    def _new(self, node: onnx.NodeProto, op: Op, inputs: list[Map], **fields: Any) -> Map:
        layer = new_layer(node.name, op, [x.layer for x in inputs], **fields)
        return Map(layer, tuple(inputs), self._order, self._row)

    def _shape(self, x: Map) -> list[int]:
        rows, columns, channels = x.layer.shape(self.size)
        return [1, channels, rows, columns]


READERS: dict[str, Callable[[Trunk, onnx.NodeProto], None]] = {
    "Conv": Trunk.conv,
    "BatchNormalization": Trunk.batch_norm,
    **dict.fromkeys(PLAIN_ACTIVATIONS, Trunk.activation),
    **dict.fromkeys(("Sigmoid", "HardSigmoid"), Trunk.gate),
    "Mul": Trunk.multiply,
    "Add": Trunk.add,
    "Concat": Trunk.concat,
    "MaxPool": Trunk.pool,
    "Resize": Trunk.resize,
    "GlobalAveragePool": Trunk.mean,
    "Expand": Trunk.expand,
    **dict.fromkeys(("Identity", "Cast"), Trunk.unchanged),
    "Shape": Trunk.shape,
    "Split": Trunk.split,
    "Slice": Trunk.slice,
}


def _place(node: str, row: int | None) -> str:
    name = f"the node {node[:80]!r}"
    return name if row is None else f"layer {row}, at {name}"


def _row(node: onnx.NodeProto) -> int | None:
    match = ROW.search(
        " ".join([node.name, *node.input[1:2]] if node.op_type == "Conv" else [node.name])
    )
    return int(match[1]) if match else None


def _window(given: dict[str, Any]) -> tuple[int, int, int]:
    """Its stride, padding and dilation."""
    return (
        square(given.get("strides", 1)),
        square(given.get("pads", 0)),
        square(given.get("dilations", 1)),
    )


def _reach(pool: Map, x: Map) -> int:
    """The one kernel that equals the chain of pools from `x`."""
    return 1 if pool is x else _reach(pool.inputs[0], x) + pool.layer.kernel - 1


def _members(concat: Map) -> list[tuple[Map, slice]]:
    """Each with its channels in the concat."""
    ends = itertools.accumulate(x.layer.channels for x in concat.inputs)
    return [
        (x, slice(end - x.layer.channels, end)) for x, end in zip(concat.inputs, ends, strict=True)
    ]


def _each_part(x: Map, change: Callable[[Map, slice], Map]) -> Map:
    """What works channel by channel on a concat can be done before it."""
    if x.layer.op != "concat":
        return change(x, slice(None))
    return replace(x, inputs=tuple(change(y, own) for y, own in _members(x)))


def _activated(x: Map, activation: Activation, **fields: Any) -> Map:
    def change(y: Map, channels: slice) -> Map:
        if y.layer.activation != "none" or not y.layer.rule.allows(activation):
            raise Lacking("an activation that does not follow a convolution")
        conv = y.conv and replace(y.conv, activation=activation, **fields)
        return replace(y, layer=replace(y.layer, activation=activation), conv=conv)

    return _each_part(x, change)
