"""A graph's layers as standard ONNX operators. The writers and the reader share these forms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from aeroyolo.ir.card import CARD_KEY, ModelCard
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.onnx_builder import GraphBuilder, Port, port
from aeroyolo.ir.ops import Activation, Op

Attributes = Mapping[str, Any]

INPUT_NAME = "images"
UPSAMPLE_FACTORS = np.array([1, 1, 2, 2], np.float32)
OPERATORS: dict[Op, str] = {
    "conv": "Conv",
    "head": "Conv",
    "add": "Add",
    "concat": "Concat",
    "pool": "MaxPool",
    "upsample": "Resize",
    "mean": "GlobalAveragePool",
}


class ActivationNode(NamedTuple):
    """It reads the node before it. A gated one reads the activation's own input first."""

    operator: str
    suffix: str  # of its name
    gated: bool = False
    slope_attribute: str | None = None

    def attributes(self, layer: Layer) -> Attributes:
        """As ONNX stores them, in float32."""
        key = self.slope_attribute
        return {key: float(np.float32(layer.slope))} if key else {}


ACTIVATION_NODES: dict[Activation, tuple[ActivationNode, ...]] = {
    "none": (),
    "relu": (ActivationNode("Relu", "relu"),),
    "silu": (ActivationNode("Sigmoid", "gate"), ActivationNode("Mul", "silu", gated=True)),
    "leaky_relu": (ActivationNode("LeakyRelu", "leaky", slope_attribute="alpha"),),
    "hardswish": (ActivationNode("HardSwish", "hardswish"),),
}


def window_attributes(layer: Layer) -> Attributes:
    return {
        "kernel_shape": [layer.kernel] * 2,
        "strides": [layer.stride] * 2,
        "pads": [layer.padding] * 4,
        "dilations": [layer.dilation] * 2,
    }


def operator_attributes(layer: Layer) -> Attributes:
    match layer.op:
        case "conv" | "head":
            return {"group": layer.groups, **window_attributes(layer)}
        case "pool":
            return window_attributes(layer)
        case "concat":
            return {"axis": 1}
        case "upsample":
            return {
                "mode": "nearest",
                "coordinate_transformation_mode": "asymmetric",
                "nearest_mode": "floor",
            }
    return {}


class LayerBuilder(GraphBuilder, ABC):
    """Writes each layer as one node of the same name. Subclasses decide how numbers are held."""

    def __init__(self, graph: Graph, card: ModelCard) -> None:
        super().__init__()
        self.graph, self.card = graph, card

    @abstractmethod
    def write_layer(self, layer: Layer, inputs: Sequence[str]) -> str:
        """Add the layer's nodes, and return the name of their output."""

    def build(self) -> onnx.ModelProto:
        inputs, outputs = self.ports(self.graph.run(INPUT_NAME, self.write_layer))
        metadata = {CARD_KEY: self.card.model_dump_json()}
        return self.model(self.card.network, inputs, outputs, metadata)

    def ports(self, heads: Sequence[str]) -> tuple[list[Port], list[Port]]:
        """The model's inputs and outputs, given the heads' tensors."""
        outputs = map(self._port, heads, self.graph.heads)
        return [self._port(INPUT_NAME, self.graph.input)], list(outputs)

    def plain_node(self, layer: Layer, inputs: Sequence[str]) -> str:
        """The layer as a standard operator, without its activation."""
        match layer.op:
            case "input":
                return inputs[0]
            case "concat":
                sources = zip(layer.inputs, inputs, strict=True)
                inputs = [self.spread(self.graph[name], tensor, layer) for name, tensor in sources]
            case "upsample":
                inputs = [inputs[0], "", self.constant(f"{layer.name}.factors", UPSAMPLE_FACTORS)]
        return self.node(OPERATORS[layer.op], layer.name, inputs, **operator_attributes(layer))

    def activated(self, layer: Layer, tensor: str) -> str:
        """The layer's activation, on real values."""
        output = tensor
        for step in ACTIVATION_NODES[layer.activation]:
            name, inputs = f"{layer.name}.{step.suffix}", [tensor] * step.gated + [output]
            output = self.node(step.operator, name, inputs, **step.attributes(layer))
        return output

    def spread(self, source: Layer, tensor: str, concat: Layer) -> str:
        """A single cell, repeated over the map of the concat that reads it."""
        if source.output_stride == concat.output_stride:
            return tensor
        shape = np.array([1, source.channels, *concat.shape(self.card.size)[:2]], np.int64)
        inputs = [tensor, self.constant(f"{source.name}.map", shape)]
        return self.node("Expand", f"{source.name}.spread", inputs)

    def _port(self, name: str, layer: Layer) -> Port:
        rows, columns, channels = layer.shape(self.card.size)
        return port(name, np.float32, [1, channels, rows, columns])
