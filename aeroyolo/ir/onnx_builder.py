"""The one way in which ONNX graphs are put together.

It uses `onnx.helper`, since importing onnx-ir would slow the start of every `predict`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

# What the runtimes on JetPack 6 and older boards still open.
OPSET = 17
IR_VERSION = 8

Port = onnx.ValueInfoProto
Constant = np.ndarray | np.generic


def port(name: str, dtype: DTypeLike, shape: Sequence[int] | None = None) -> Port:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


class GraphBuilder:
    """Collects nodes in order. `prefix` starts the names that it makes up."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}

    def node(
        self,
        op: str,
        name: str,
        inputs: Iterable[str | Constant],
        outputs: Sequence[str] = (),
        **attributes: Any,
    ) -> str:
        """Returns the name of its first output, which by default is the node's own."""
        names = [
            x if isinstance(x, str) else self.constant(self._unused("constant", self.constants), x)
            for x in inputs
        ]
        outputs = outputs or [name]
        self.nodes.append(helper.make_node(op, names, outputs, name, **attributes))
        return outputs[0]

    def add(self, op: str, *inputs: str | Constant, **keywords: Any) -> str:
        """A node whose name does not matter."""
        return self.node(op, self._unused(op, self.nodes), inputs, **keywords)

    def constant(self, name: str, value: Constant) -> str:
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def include(self, graph: onnx.GraphProto) -> None:
        """Another graph's nodes and constants, under their own names."""
        self.nodes.extend(graph.node)
        self.constants.update({tensor.name: tensor for tensor in graph.initializer})

    def model(
        self,
        name: str,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        metadata: Mapping[str, str] | None = None,
        opset: int = OPSET,
    ) -> onnx.ModelProto:
        """With the constants that are used, and version 1 of each other domain that is."""
        versions = {"": opset} | {node.domain: 1 for node in self.nodes if node.domain}
        used = {tensor for node in self.nodes for tensor in node.input}
        constants = [tensor for key, tensor in self.constants.items() if key in used]
        model = helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, constants),
            opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()],
            ir_version=IR_VERSION,
            producer_name="aeroyolo",
        )
        helper.set_model_props(model, dict(metadata or {}))
        return model

    def _unused(self, kind: str, taken: Sequence[object] | Mapping[str, object]) -> str:
        return f"{self.prefix}{kind}{len(taken)}"


@dataclass(frozen=True)
class Value:
    """A float32 tensor whose arithmetic adds nodes to a graph. A slice cuts along `axis`."""

    builder: GraphBuilder
    name: str
    axis: int

    def __add__(self, other: "Value | Constant | float") -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: "Value | Constant | float") -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: "Value | Constant | float") -> "Value":
        return self.apply("Mul", other)

    def __getitem__(self, part: slice) -> "Value":
        end = np.iinfo(np.int32).max if part.stop is None else part.stop
        bounds = (np.array([n], np.int64) for n in (part.start or 0, end, self.axis))
        return Value(self.builder, self.builder.add("Slice", self.name, *bounds), self.axis)

    def sigmoid(self) -> "Value":
        return self.apply("Sigmoid")

    def apply(self, op: str, *others: "Value | Constant | float", **attributes: Any) -> "Value":
        inputs = (x.name if isinstance(x, Value) else np.asarray(x, np.float32) for x in others)
        return Value(
            self.builder, self.builder.add(op, self.name, *inputs, **attributes), self.axis
        )
