"""The integer graph, from the nodes of an INT8 ONNX file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from aeroyolo.errors import UserError
from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.integer_graph import IntegerConv, IntegerGraph
from aeroyolo.ir.ops import Activation, Op
from aeroyolo.ir.validation import check_graph, check_tied_scales, check_values
from aeroyolo.stored import first_fault

CONV_TYPES = (np.int8, np.float32, np.float32)  # of its weights, their scales and its bias
LAYER_OPS: dict[str, Op] = {
    "Conv": "conv",
    "Add": "add",
    "Concat": "concat",
    "MaxPool": "pool",
    "Resize": "upsample",
    "GlobalAveragePool": "mean",
}


def read_integer_graph(model: onnx.ModelProto, card: ModelCard, source: Path) -> IntegerGraph:
    try:
        return _checked(_Reader(model.graph).read(card))
    except (LookupError, ValueError, TypeError) as error:
        fault = f"nothing makes {error}" if isinstance(error, KeyError) else first_fault(error)
        raise UserError(
            f"{source} is not an INT8 file as `aeroyolo export --to onnx` writes it: {fault}."
        ) from error


def _checked(ints: IntegerGraph) -> IntegerGraph:
    check_graph(ints.graph, ints.card)
    check_tied_scales(ints.graph, ints.scales)
    for name, scale in ints.scales.items():
        check_values(f"{name}.scale", np.asarray(scale), (), above=0)
    for layer in ints.graph.convolutions:
        conv, name, each = ints.convs[layer.name], layer.name, (layer.channels,)
        if (conv.weight.dtype, conv.weight_scale.dtype, conv.bias.dtype) != CONV_TYPES:
            raise ValueError(f"{name} needs int8 weights, and float32 scales and biases")
        check_values(f"{name}.weight", conv.weight, ints.graph.weight_shape(layer), above=-128)
        check_values(f"{name}.weight_scale", conv.weight_scale, each, above=0)
        check_values(f"{name}.bias", conv.bias, each, above=-np.inf)
    return ints


class _Reader:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        self.layers = {"image": Layer("image", "input", (), channels=3, output_stride=1)}
        self.layer_of = {graph.input[0].name: "image"}  # by the name of an ONNX tensor
        self.gated: dict[str, str] = {}  # by a Sigmoid's output, its input
        self.weights: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.convs: dict[str, IntegerConv] = {}
        self.scales: dict[str, np.float32] = {}

    def read(self, card: ModelCard) -> IntegerGraph:
        gates = {node.input[1] for node in self.graph.node if node.op_type == "Mul"}
        for node in self.graph.node:
            if node.op_type in LAYER_OPS:
                self._read_layer(node)
            elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                self._read_quantiser(node)
            elif node.op_type == "Relu":
                self._activate(node, "relu")
            elif node.op_type == "Sigmoid" and node.output[0] in gates:
                self.gated[node.output[0]] = node.input[0]
            elif node.op_type == "Mul" and self.gated.get(node.input[1]) == node.input[0]:
                self._activate(node, "silu")
            elif node.op_type == "Expand" and not self._source(node).output_stride:
                self.layer_of[node.output[0]] = self._source(node).name
            else:
                raise ValueError(f"it has a {node.op_type} node")
        names = [self.layer_of[output.name] for output in self.graph.output]
        heads = [replace(self.layers.pop(name), op="head") for name in names]
        scales = {name: self.scales[name] for name in self.layers}
        return IntegerGraph(card, Graph((*self.layers.values(), *heads)), self.convs, scales)

    def _source(self, node: onnx.NodeProto) -> Layer:
        return self.layers[self.layer_of[node.input[0]]]

    def _activate(self, node: onnx.NodeProto, activation: Activation) -> None:
        layer = self._source(node)
        self.layer_of[node.output[0]] = layer.name
        self.layers[layer.name] = replace(layer, activation=activation)

    def _read_quantiser(self, node: onnx.NodeProto) -> None:
        scale, zero = self.constants[node.input[1]], self.constants[node.input[2]]
        if zero.dtype != np.int8 or zero.any():
            raise ValueError(f"{node.name} is not signed with a zero point of 0")
        if node.input[0] in self.constants:
            self.weights[node.output[0]] = self.constants[node.input[0]], scale
            return
        name = self.layer_of[node.output[0]] = self.layer_of[node.input[0]]
        if self.scales.setdefault(name, np.float32(scale.item())) != scale:
            raise ValueError(f"{name} has two scales")

    def _read_layer(self, node: onnx.NodeProto) -> None:
        op = LAYER_OPS[node.op_type]
        tensors = node.input if op in ("add", "concat") else node.input[:1]
        inputs = [self.layers[self.layer_of[tensor]] for tensor in tensors]
        output_stride = 0 if op == "mean" else max(layer.output_stride for layer in inputs)
        fields: dict[str, Any] = {"channels": inputs[0].channels, "output_stride": output_stride}
        if op in ("conv", "pool"):
            fields |= _window(node)
            fields["output_stride"] *= fields["stride"]
        if op == "conv":
            weight, scale = self.weights[node.input[1]]
            # A simplifier may drop a bias that is all zero.
            bias = self.constants[node.input[2]] if len(node.input) > 2 else np.zeros_like(scale)
            self.convs[node.name] = IntegerConv(weight, scale, bias)
            fields |= {"channels": len(weight), "depthwise": weight.shape[1] < inputs[0].channels}
        elif op == "concat":
            fields["channels"] = sum(layer.channels for layer in inputs)
        elif op == "upsample":
            fields["output_stride"] //= 2
        self.layers[node.name] = Layer(node.name, op, tuple(x.name for x in inputs), **fields)
        self.layer_of[node.output[0]] = node.name


def _window(node: onnx.NodeProto) -> dict[str, int]:
    attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    return {
        "kernel": attributes["kernel_shape"][0],
        "stride": attributes.get("strides", [1])[0],
        "padding": attributes.get("pads", [0])[0],
        "dilation": attributes.get("dilations", [1])[0],
    }
