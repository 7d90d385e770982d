"""A graph's layers as standard ONNX operators, in whatever number format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from aeroyolo.ir.card import CARD_KEY, ModelCard
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.onnx_builder import GraphBuilder, Port, port

INPUT_NAME = "images"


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

    def window(self, layer: Layer) -> dict[str, Any]:
        return {
            "kernel_shape": [layer.kernel] * 2,
            "strides": [layer.stride] * 2,
            "pads": [layer.padding] * 4,
            "dilations": [layer.dilation] * 2,
        }

    def plain_node(self, layer: Layer, inputs: Sequence[str]) -> str:
        """The layer as a standard operator, without its activation."""
        match layer.op:
            case "input":
                return inputs[0]
            case "conv" | "head":
                return self.node(
                    "Conv", layer.name, inputs, group=layer.groups, **self.window(layer)
                )
            case "add":
                return self.node("Add", layer.name, inputs)
            case "concat":
                sources = zip(layer.inputs, inputs, strict=True)
                maps = [self._spread(self.graph[name], tensor, layer) for name, tensor in sources]
                return self.node("Concat", layer.name, maps, axis=1)
            case "mean":
                return self.node("GlobalAveragePool", layer.name, inputs)
            case "pool":
                return self.node("MaxPool", layer.name, inputs, **self.window(layer))
            case "upsample":
                factors = self.constant(f"{layer.name}.factors", np.array([1, 1, 2, 2], np.float32))
                return self.node(
                    "Resize",
                    layer.name,
                    [inputs[0], "", factors],
                    mode="nearest",
                    coordinate_transformation_mode="asymmetric",
                    nearest_mode="floor",
                )

    def activated(self, layer: Layer, tensor: str) -> str:
        """The layer's activation, on real values."""
        if layer.activation == "silu":
            gate = self.node("Sigmoid", f"{layer.name}.gate", [tensor])
            return self.node("Mul", f"{layer.name}.silu", [tensor, gate])
        if layer.activation == "relu":
            return self.node("Relu", f"{layer.name}.relu", [tensor])
        return tensor

    def _spread(self, source: Layer, tensor: str, concat: Layer) -> str:
        if source.output_stride == concat.output_stride:
            return tensor
        shape = np.array([1, source.channels, *concat.shape(self.card.size)[:2]], np.int64)
        inputs = [tensor, self.constant(f"{source.name}.map", shape)]
        return self.node("Expand", f"{source.name}.spread", inputs)

    def _port(self, name: str, layer: Layer) -> Port:
        rows, columns, channels = layer.shape(self.card.size)
        return port(name, np.float32, [1, channels, rows, columns])
