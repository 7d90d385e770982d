"""Computing the parts of an ONNX file that are not its network: shapes, constants and decoding."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper, shape_inference

from aeroyolo.model.importing import Lacking

STANDARD_DOMAINS = ("", "ai.onnx")
MAX_VALUES = 1_000_000_000  # computed in all; YOLOv5's decoding at the largest size takes 60%
MOST_SHAPE_VALUES = 16  # a larger tensor is data, and cannot decide another's shape
# None loops or calls, so a file cannot make them run for long.
OPERATORS = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Max", "Clip", "Floor", "Mod", "Equal", "Where"),
    *("Sigmoid", "Softmax", "MatMul", "ReduceMax", "ReduceSum", "Cast", "Identity"),
    *("Constant", "ConstantOfShape", "Range", "Shape", "Expand", "Tile", "ScatterND"),
    *("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"),
    *("Concat", "Split", "Slice", "Gather"),
}


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    given = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    return {k: x.decode(errors="replace") if isinstance(x, bytes) else x for k, x in given.items()}


def opset_of(model: onnx.ModelProto) -> int:
    versions = (entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS)
    return max(versions, default=0)


class Constants(dict[str, np.ndarray]):
    """Tensors by name, with FP16 widened to FP32. Initialisers are read when first asked for."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.opset, self._values_made = opset_of(model), 0
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}

    def __missing__(self, name: str) -> np.ndarray:
        self[name] = _widened(numpy_helper.to_array(self._stored[name]))
        return self[name]

    def compute(self, node: onnx.NodeProto, **inputs: np.ndarray) -> None:
        """Adds the node's outputs. `inputs` stand in for tensors of those names."""
        from onnx.reference import ReferenceEvaluator

        if node.domain not in STANDARD_DOMAINS or node.op_type not in OPERATORS:
            raise Lacking(f"the operator {node.op_type}")
        inputs = {
            name: inputs[name] if name in inputs else self[name] for name in node.input if name
        }
        if node.op_type == "Cast" and attributes(node)["to"] == onnx.TensorProto.FLOAT16:
            node = helper.make_node("Cast", node.input, node.output, to=onnx.TensorProto.FLOAT)
        self._require_small_outputs(node, inputs)
        reads, makes = (
            list(map(helper.make_empty_tensor_value_info, x)) for x in (inputs, node.output)
        )
        graph = helper.make_graph([node], "one", reads, makes)  # a bare node would lose its opset
        with np.errstate(all="ignore"):
            outputs = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, inputs)
        self.update(zip(node.output, map(_widened, outputs), strict=True))

    def _require_small_outputs(self, node: onnx.NodeProto, inputs: dict[str, np.ndarray]) -> None:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        }
        small = {
            k: numpy_helper.from_array(x) for k, x in inputs.items() if x.size <= MOST_SHAPE_VALUES
        }
        schema = defs.get_schema(node.op_type, self.opset)
        for output in shape_inference.infer_node_outputs(schema, node, types, small).values():
            self._values_made += math.prod(side.dim_value for side in output.tensor_type.shape.dim)
        if self._values_made > MAX_VALUES:
            raise ValueError(
                f"its constants and decoding are over the limit of {MAX_VALUES:,} values"
            )


def _widened(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype == np.float16 else array
