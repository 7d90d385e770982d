"""A FINN operation that FINN lacks: one table of outputs, for all of a stream's lanes.

FINN's own Lookup takes one index a cycle, and its Thresholding only functions that never fall.
"""

from typing import Any

import numpy as np
from finn.custom_op.fpgadataflow.hwcustomop import HWCustomOp
from qonnx.core.datatype import DataType


class ActivationTable(HWCustomOp):
    """Its inputs are unsigned indices and the table."""

    def get_nodeattr_types(self) -> dict[str, tuple[object, ...]]:
        return {
            **super().get_nodeattr_types(),
            "shape": ("ints", True, []),
            "PE": ("i", False, 1),
            "inputDataType": ("s", True, ""),
            "outputDataType": ("s", True, ""),
        }

    def get_input_datatype(self, ind: int = 0) -> Any:
        return DataType[self.get_nodeattr("outputDataType" if ind else "inputDataType")]

    def get_output_datatype(self, ind: int = 0) -> Any:
        return DataType[self.get_nodeattr("outputDataType")]

    def get_normal_input_shape(self, ind: int = 0) -> tuple[int, ...]:
        return tuple(self.get_nodeattr("shape"))

    def get_folded_input_shape(self, ind: int = 0) -> tuple[int, ...]:
        (*pixels, channels), lanes = self.get_nodeattr("shape"), self.get_nodeattr("PE")
        return *pixels, channels // lanes, lanes

    get_normal_output_shape = get_normal_input_shape
    get_folded_output_shape = get_folded_input_shape

    def get_instream_width(self, ind: int = 0) -> int:
        return 0 if ind else int(self.get_nodeattr("PE") * self.get_input_datatype().bitwidth())

    def get_outstream_width(self, ind: int = 0) -> int:
        return int(self.get_nodeattr("PE") * self.get_output_datatype().bitwidth())

    def get_exp_cycles(self) -> int:
        return int(np.prod(self.get_folded_input_shape()[:-1]))

    def infer_node_datatype(self, model: Any) -> None:
        model.set_tensor_datatype(self.onnx_node.output[0], self.get_output_datatype())

    def execute_node(self, context: dict[str, np.ndarray], graph: Any) -> None:
        indices, table = (context[name] for name in self.onnx_node.input)
        context[self.onnx_node.output[0]] = table[indices.astype(np.intp)]
