"""The part of writing ONNX that is the same in every number format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from aeroyolo.ir.card import CARD_KEY, ModelCard
from aeroyolo.ir.graph import Graph, Layer

# What the runtimes on JetPack 6 and older boards still open.
OPSET = 17
IR_VERSION = 8
INPUT_NAME = "images"

Port = onnx.ValueInfoProto


class OnnxBuilder(ABC):
    """Writes each layer as one node of the same name. Subclasses decide how numbers are held."""

    extra_domains: tuple[str, ...] = ()

    def __init__(self, graph: Graph, card: ModelCard) -> None:
        self.graph, self.card = graph, card
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, TensorProto] = {}

    @abstractmethod
    def write_layer(self, layer: Layer, inputs: Sequence[str]) -> str:
        """Add the layer's nodes, and return the name of their output."""

    def build(self) -> onnx.ModelProto:
        outputs = self.graph.run(INPUT_NAME, self.write_layer)
        inputs, results = self.ports(outputs)
        used = {name for node in self._nodes for name in node.input}
        graph = helper.make_graph(
            self._nodes,
            self.card.network,
            inputs,
            results,
            [tensor for name, tensor in self._constants.items() if name in used],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        opsets += [helper.make_opsetid(domain, 1) for domain in self.extra_domains]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="aeroyolo"
        )
        helper.set_model_props(model, {CARD_KEY: self.card.model_dump_json()})
        return model

    def ports(self, heads: Sequence[str]) -> tuple[list[Port], list[Port]]:
        """The model's inputs and outputs, given the heads' tensors."""
        outputs = map(self._port, heads, self.graph.heads)
        return [self._port(INPUT_NAME, self.graph.input)], list(outputs)

    def node(self, op: str, name: str, inputs: Sequence[str], **attributes: Any) -> str:
        self._nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, value: np.ndarray | np.generic) -> str:
        self._constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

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
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, rows, columns])
