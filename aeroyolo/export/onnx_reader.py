"""The integer graph, from the nodes of an INT8 ONNX file.

A node is taken only if it computes what the writer's node for the same layer does. Any other
operator, attribute, input or order of nodes is refused.
"""

from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from aeroyolo.errors import UserError
from aeroyolo.export.onnx_layers import (
    ACTIVATION_NODES,
    INPUT_NAME,
    OPERATORS,
    UPSAMPLE_FACTORS,
    ActivationNode,
    Attributes,
    operator_attributes,
)
from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.graph import Graph, Layer, new_layer
from aeroyolo.ir.integer_graph import IntegerConv, IntegerGraph
from aeroyolo.ir.validation import check_integer_graph
from aeroyolo.stored import first_fault

LEAST_OPSET = 13  # the first with a scale for each channel
STANDARD_DOMAINS = ("", "ai.onnx")
WINDOW_DEFAULTS = {"auto_pad": "NOTSET", "strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1]}
# What ONNX assumes of an attribute that is left out.
DEFAULTS: dict[str, Attributes] = {
    "Conv": {**WINDOW_DEFAULTS, "group": 1},
    "MaxPool": {**WINDOW_DEFAULTS, "ceil_mode": 0, "storage_order": 0},
    "Resize": {
        "mode": "nearest",
        "coordinate_transformation_mode": "half_pixel",
        "nearest_mode": "round_prefer_floor",
        "antialias": 0,
        "cubic_coeff_a": -0.75,
        "exclude_outside": 0,
        "extrapolation_value": 0.0,
        "keep_aspect_ratio_policy": "stretch",
    },
    "LeakyRelu": {"alpha": float(np.float32(0.01))},
    "QuantizeLinear": {"axis": 1, "block_size": 0, "output_dtype": 0, "saturate": 1},
    "DequantizeLinear": {"axis": 1, "block_size": 0, "output_dtype": 0},
}
LAYER_OPS = {operator: op for op, operator in OPERATORS.items() if op != "head"}

Stage = Literal["unrounded", "quantised", "dequantised"]


class _Tensor(NamedTuple):
    """A layer's output on its way from the layer's operator to its readers."""

    layer: str
    stage: Stage
    activation: tuple[ActivationNode, ...] = ()  # the nodes that it has passed while unrounded
    slope: float = Layer.slope
    spread: bool = False  # one cell, repeated for a concat


def read_integer_graph(model: onnx.ModelProto, card: ModelCard, source: Path) -> IntegerGraph:
    try:
        opsets = (entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS)
        if (opset := max(opsets, default=0)) < LEAST_OPSET:
            raise ValueError(f"its opset is {opset}, and must be {LEAST_OPSET} or later")
        ints = _Reader(model.graph).read(card)
        check_integer_graph(ints)
    except (LookupError, ValueError, TypeError) as error:
        fault = f"nothing makes {error}" if isinstance(error, KeyError) else first_fault(error)
        raise UserError(
            f"{source} is not an INT8 file as `aeroyolo export --to onnx` writes it: {fault}."
        ) from error
    return ints


class _Reader:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
        self.layers = {"image": new_layer("image", "input", [])}
        self.tensors = {INPUT_NAME: _Tensor("image", "unrounded")}  # by their names in the file
        self.weights: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.convs: dict[str, IntegerConv] = {}
        self.scales: dict[str, np.float32] = {}
        self.zero_points: dict[str, int | None] = {}  # None where it is int8

    def read(self, card: ModelCard) -> IntegerGraph:
        readers: dict[str, Callable[[onnx.NodeProto], None]] = {
            **{x.operator: self._activate for nodes in ACTIVATION_NODES.values() for x in nodes},
            **dict.fromkeys(LAYER_OPS, self._read_layer),
            "QuantizeLinear": self._quantise,
            "DequantizeLinear": self._dequantise,
            "Expand": self._spread,
        }
        for node in self.graph.node:
            if node.domain not in STANDARD_DOMAINS or node.op_type not in readers:
                kind = f"{node.domain}.{node.op_type}".lstrip(".")
                raise ValueError(f"it has a {kind} node")
            if len(node.output) != 1:
                raise _fault(node, f"has {len(node.output)} outputs")
            readers[node.op_type](node)
        heads = [self._head(output.name) for output in self.graph.output]
        if unrounded := [name for name in self.layers if name not in self.scales]:
            raise ValueError(f"the output of {unrounded[0]} is not quantised")
        scales = {name: self.scales[name] for name in self.layers}
        zeros = {name: zero for name, zero in self.zero_points.items() if zero is not None}
        return IntegerGraph(card, Graph((*self.layers.values(), *heads)), self.convs, scales, zeros)

    def _head(self, output: str) -> Layer:
        name = self.tensors[output].layer
        is_bare = self.tensors[output] == _Tensor(name, "unrounded") and name not in self.scales
        if name not in self.convs or not is_bare:
            raise ValueError(f"its output {output} does not come straight from a Conv")
        return replace(self.layers.pop(name), op="head")

    def _read_layer(self, node: onnx.NodeProto) -> None:
        if node.name in self.layers:
            raise ValueError(f"two layers are named {node.name}")
        op, sources = LAYER_OPS[node.op_type], node.input[:]
        stage: Stage = "dequantised"
        fields: dict[str, Any] = {}
        match op:
            case "conv":
                sources, fields = sources[:1], self._read_conv(node)
            case "pool":
                fields = _window(_attributes(node))
            case "upsample":
                _require_inputs(node, (3, 4))
                factors = self.constants.get(sources[2], ())
                if any(sources[3:]) or not np.array_equal(factors, UPSAMPLE_FACTORS):
                    raise _fault(node, "does not have the scales 1, 1, 2, 2")
                sources = sources[:1]  # a region of interest counts only in another mode
            case "concat" if self.tensors[sources[0]].stage == "quantised":
                stage = "quantised"
        tensors = [self._input(node, name, stage, op == "concat") for name in sources]
        layer = new_layer(node.name, op, [self.layers[x.layer] for x in tensors], **fields)
        _require_attributes(node, operator_attributes(layer), implied=("kernel_shape",))
        self.layers[layer.name] = layer
        if stage == "quantised":
            self.scales[layer.name] = self.scales[layer.inputs[0]]
            self.zero_points[layer.name] = self.zero_points[layer.inputs[0]]
        made: Stage = "quantised" if stage == "quantised" else "unrounded"
        self.tensors[node.output[0]] = _Tensor(layer.name, made)

    def _read_conv(self, node: onnx.NodeProto) -> dict[str, Any]:
        """Keeps its numbers, and returns its layer's fields."""
        _require_inputs(node, (2, 3))
        if node.input[1] not in self.weights:
            raise _fault(node, "has no INT8 weights behind a DequantizeLinear")
        weight, scale = self.weights[node.input[1]]
        # A simplifier may drop a bias that is all zero.
        bias = self._constant(node, 2) if any(node.input[2:]) else np.zeros_like(scale)
        self.convs[node.name] = IntegerConv(weight, scale, bias)
        attributes = {"kernel_shape": weight.shape[2:], **_attributes(node)}
        depthwise = attributes["group"] == len(weight) > 1
        return {"channels": len(weight), "depthwise": depthwise, **_window(attributes)}

    def _activate(self, node: onnx.NodeProto) -> None:
        tensor = self._input(node, node.input[-1], "unrounded")
        done = tensor.activation
        for nodes in ACTIVATION_NODES.values():
            if len(nodes) <= len(done) or nodes[: len(done)] != done:
                continue
            step = nodes[len(done)]
            gate = [_Tensor(tensor.layer, "unrounded")] * step.gated
            others = [self.tensors.get(name) for name in node.input[:-1]]
            if step.operator == node.op_type and others == gate:
                if step.slope_attribute:  # as the decimal that was written
                    slope = str(np.float32(_attributes(node)[step.slope_attribute]))
                    tensor = tensor._replace(slope=float(slope))
                layer = replace(self.layers[tensor.layer], slope=tensor.slope)
                _require_attributes(node, step.attributes(layer))
                self.tensors[node.output[0]] = tensor._replace(activation=(*done, step))
                return
        raise _fault(node, "is no part of an activation that aeroyolo has")

    def _quantise(self, node: onnx.NodeProto) -> None:
        tensor = self._input(node, node.input[0], "unrounded")
        known = [key for key, nodes in ACTIVATION_NODES.items() if nodes == tensor.activation]
        if not known:
            last = tensor.activation[-1].operator
            raise ValueError(f"{tensor.layer} has the activation {last}")
        layer = self.layers[tensor.layer]
        activated = replace(layer, activation=known[0], slope=tensor.slope)
        if layer.name in self.scales and layer != activated:
            raise ValueError(f"{layer.name} is read both before and after its activation")
        self.layers[layer.name] = activated
        self._keep_scale(node, layer.name)
        self.tensors[node.output[0]] = _Tensor(layer.name, "quantised")

    def _dequantise(self, node: onnx.NodeProto) -> None:
        if node.input[0] in self.constants:
            _require_attributes(node, {"axis": 0})
            self.weights[node.output[0]] = self.constants[node.input[0]], self._scale(node)
            _require_signed(node, self._constant(node, 2))
            return
        name = self._input(node, node.input[0], "quantised").layer
        self._keep_scale(node, name)
        self.tensors[node.output[0]] = _Tensor(name, "dequantised")

    def _spread(self, node: onnx.NodeProto) -> None:
        _require_inputs(node, (2,))
        _require_attributes(node, {})
        tensor, shape = self.tensors[node.input[0]], self._constant(node, 1).tolist()
        layer = self.layers[tensor.layer]
        if layer.output_stride or len(shape) != 4 or shape[:2] != [1, layer.channels]:
            raise _fault(node, "does not repeat one cell over a map")
        self.tensors[node.output[0]] = tensor._replace(spread=True)

    def _keep_scale(self, node: onnx.NodeProto, name: str) -> None:
        scale = self._scale(node)
        if scale.size != 1:
            raise _fault(node, "has more than one scale")
        if node.attribute:
            _require_attributes(node, {"axis": _attributes(node)["axis"]})  # one scale has no axis
        if self.scales.setdefault(name, np.float32(scale.item())) != scale.item():
            raise ValueError(f"{name} has two scales")
        zero = self._constant(node, 2)
        if zero.dtype != np.uint8 or zero.size != 1:
            _require_signed(node, zero)
        value = int(zero.item()) if zero.dtype == np.uint8 else None
        if self.zero_points.setdefault(name, value) != value:
            raise ValueError(f"{name} has two zero points")

    def _scale(self, node: onnx.NodeProto) -> np.ndarray:
        _require_inputs(node, (3,))
        scale = self._constant(node, 1)
        if scale.dtype != np.float32:
            raise _fault(node, f"has a scale of {scale.dtype}, not float32")
        return scale

    def _input(
        self, node: onnx.NodeProto, name: str, stage: Stage, may_be_spread: bool = False
    ) -> _Tensor:
        if name in self.constants or name in self.weights:
            raise _fault(node, f"reads the constant {name} in place of a layer's output")
        tensor = self.tensors[name]
        if tensor.stage != stage:
            raise _fault(node, f"reads {name}, which is {tensor.stage} and not {stage}")
        if tensor.spread and not may_be_spread:
            raise _fault(node, f"reads {name}, which only a Concat may")
        return tensor

    def _constant(self, node: onnx.NodeProto, index: int) -> np.ndarray:
        if node.input[index] not in self.constants:
            raise _fault(node, f"needs a constant in place of {node.input[index] or 'nothing'}")
        return self.constants[node.input[index]]


def _fault(node: onnx.NodeProto, what: str) -> ValueError:
    return ValueError(f"the {node.op_type} node {node.name} {what}")


def _require_signed(node: onnx.NodeProto, zero: np.ndarray) -> None:
    if zero.dtype != np.int8 or np.count_nonzero(zero):
        raise _fault(node, "is not signed with a zero point of 0")


def _require_inputs(node: onnx.NodeProto, counts: Container[int]) -> None:
    if len(node.input) not in counts:
        raise _fault(node, f"has {len(node.input)} inputs")


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """With the defaults of those that it leaves out."""
    given = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    texts = {key: x.decode(errors="replace") for key, x in given.items() if isinstance(x, bytes)}
    return {**DEFAULTS.get(node.op_type, {}), **given, **texts}


def _require_attributes(
    node: onnx.NodeProto, wanted: Attributes, implied: Container[str] = ()
) -> None:
    """Those that are not `wanted` must have their defaults. The `implied` may be left out."""
    found, expected = _attributes(node), {**DEFAULTS.get(node.op_type, {}), **wanted}
    for key in {**found, **expected}:
        if key not in expected:
            raise _fault(node, f"has the attribute {key}")
        if found.get(key) != expected[key] and (key in found or key not in implied):
            raise _fault(node, f"has {key} = {found.get(key)}, in place of {expected[key]}")


def _window(attributes: dict[str, Any]) -> dict[str, int]:
    """From each attribute's first value. The layer's own attributes then show any that differs."""
    keys = {
        "kernel": "kernel_shape",
        "stride": "strides",
        "padding": "pads",
        "dilation": "dilations",
    }
    return {field: int(attributes[key][0]) for field, key in keys.items()}
