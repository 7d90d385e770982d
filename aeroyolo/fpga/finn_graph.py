"""The integer graph in the form that FINN converts to hardware: channels last, integers only.

Tensors are named after their layer's position. A layer's own name may come from anyone's ONNX
file, and FINN turns names into file paths and HDL.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from aeroyolo.export.onnx_files import QONNX_DOMAIN
from aeroyolo.export.reference import weight_matrix
from aeroyolo.export.requant import Requantiser
from aeroyolo.fpga.stage import TABLE
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.ir.onnx_builder import GraphBuilder, Port, port

OPSET = 13
OUR_DOMAIN = "aeroyolo.fpga.rtl.ops"


def tensor_names(graph: Graph) -> dict[str, str]:
    """By layer name, the name of its output in FINN's graph."""
    return {layer.name: f"{layer.op}{index}" for index, layer in enumerate(graph)}


def sum_name(tensor: str) -> str:
    """The tensor that a conv's, add's or head's requantiser reads."""
    return f"{tensor}_sum"


def write_finn_graph(ints: IntegerGraph, constants: dict[str, Requantiser]) -> onnx.ModelProto:
    """Every tensor has its shape, datatype and layout, so that nothing needs to be inferred."""
    writer = _Writer(ints, constants)
    for layer in ints.graph:
        writer.write(layer)
    return writer.finish()


class _Writer:
    def __init__(self, ints: IntegerGraph, constants: dict[str, Requantiser]) -> None:
        self.ints, self.constants = ints, constants
        self.names = tensor_names(ints.graph)
        self.builder = GraphBuilder()
        self.tensors: dict[str, Port] = {}
        self.annotations: list[onnx.TensorAnnotation] = []

    def write(self, layer: Layer) -> None:
        output, inputs = self.names[layer.name], [self.names[name] for name in layer.inputs]
        match layer.op:
            case "conv" | "head":
                self._convolve(layer, inputs[0], output)
            case "add":
                self._node("Add", inputs, sum_name(output))
            case "concat":
                self._node("Concat", inputs, output, axis=3)
            case "upsample":
                factors = self._constant(f"{output}_factors", [1, 2, 2, 1])
                self._node("Resize", [inputs[0], "", factors], output, mode="nearest")
            case "pool":
                window = {"kernel_shape": [layer.kernel] * 2, "pads": [layer.padding] * 4}
                self._node(
                    "MaxPoolNHWC", inputs, output, domain=QONNX_DOMAIN, strides=[1, 1], **window
                )
        if layer.rule.accumulates:
            self._requantise(layer, output)
        self._declare(output, self._shape(layer), self._datatype(layer))

    def finish(self) -> onnx.ModelProto:
        graph = self.ints.graph
        inputs = [self.tensors.pop(self.names[graph.input.name])]
        outputs = [self.tensors.pop(self.names[head.name]) for head in graph.heads]
        model = self.builder.model("aeroyolo", inputs, outputs, opset=OPSET)
        model.graph.value_info.extend(self.tensors.values())
        model.graph.quantization_annotation.extend(self.annotations)
        return model

    def _convolve(self, layer: Layer, vectors: str, output: str) -> None:
        source, matrix = self.ints.graph[layer.inputs[0]], weight_matrix(self.ints, layer)
        if layer.depthwise:  # FINN takes it as a full matrix that is nearly all zeros
            matrix = (matrix[:, None] * np.eye(layer.channels)).reshape(-1, layer.channels)
        if layer.depthwise or layer.kernel > 1 or layer.stride > 1 or layer.padding:
            vectors = self._node(
                "Im2Col",
                [vectors],
                f"{output}_windows",
                domain=QONNX_DOMAIN,
                kernel_size=[layer.kernel] * 2,
                stride=[layer.stride] * 2,
                dilations=[layer.dilation] * 2,
                pad_amount=[layer.padding] * 4,
                input_shape=str(self._shape(source)),
                depthwise=int(layer.depthwise),
            )
            self._declare(vectors, (*self._shape(layer)[:3], len(matrix)), self._datatype(source))
        weights = self._constant(
            f"{output}_weights", matrix, f"INT{self.ints.convs[layer.name].bits}"
        )
        if layer.depthwise:
            sparsity = str({"dw": {"kernel_shape": [layer.kernel] * 2}})
            notes = self.annotations[-1].quant_parameter_tensor_names
            notes.add(key="tensor_sparsity", value=sparsity)
        self._node("MatMul", [vectors, weights], sum_name(output))

    def _requantise(self, layer: Layer, output: str) -> None:
        """Mul, Add and a Quant of scale 1. FINN fuses them, and takes `_scale` and `_bias`."""
        constants, shape = self.constants[layer.name], self._shape(layer)
        self._declare(sum_name(output), shape, f"INT{constants.sum_bits}")
        scale = self._constant(f"{output}_factor", constants.scale)
        scaled = self._node("Mul", [sum_name(output), scale], f"{output}_scaled")
        bias = self._constant(f"{output}_term", constants.bias)
        biased = self._node("Add", [scaled, bias], f"{output}_biased")
        for tensor in (scaled, biased):
            self._declare(tensor, shape, "FLOAT32")
        settings = {"one": 1, "zero": 0, "bits": constants.output_bits}
        rounded = self._node(
            "Quant",
            [biased, *(self._constant(f"{output}_{key}", n) for key, n in settings.items())],
            output if constants.table is None else f"{output}_index",
            domain=QONNX_DOMAIN,
            signed=int(constants.signed),
            narrow=0,
            rounding_mode="ROUND",
        )
        if constants.table is not None:
            self._look_up(layer, rounded, constants.table, output)

    def _look_up(self, layer: Layer, indices: str, table: np.ndarray, output: str) -> None:
        index_type = f"UINT{self.constants[layer.name].output_bits}"
        self._declare(indices, self._shape(layer), index_type)
        self._node(
            f"{TABLE}_rtl",
            [indices, self._constant(f"{output}_entries", table, self._datatype(layer))],
            output,
            domain=OUR_DOMAIN,
            backend="fpgadataflow",
            shape=list(self._shape(layer)),
            inputDataType=index_type,
            outputDataType=self._datatype(layer),
        )

    def _shape(self, layer: Layer) -> tuple[int, ...]:
        return 1, *layer.shape(self.ints.card.size)

    def _datatype(self, layer: Layer) -> str:
        if layer.is_head:
            return f"INT{self.constants[layer.name].output_bits}"
        least, greatest = self.ints.limits(layer)
        return f"{'INT' if least < 0 else 'UINT'}{(greatest - least).bit_length()}"

    def _node(self, op: str, inputs: list[str], output: str, **attributes: Any) -> str:
        return self.builder.node(op, output, inputs, **attributes)

    def _constant(self, name: str, value: ArrayLike, datatype: str = "FLOAT32") -> str:
        array = np.asarray(value, np.float32)  # FINN keeps integers in float32 too
        self._declare(name, array.shape, datatype)
        return self.builder.constant(name, array)

    def _declare(self, name: str, shape: tuple[int, ...], datatype: str) -> None:
        self.tensors[name] = port(name, np.float32, shape)
        if datatype == "FLOAT32":  # the default
            return
        notes = onnx.TensorAnnotation(tensor_name=name)
        notes.quant_parameter_tensor_names.add(key="finn_datatype", value=datatype)
        if len(shape) == 4:
            notes.quant_parameter_tensor_names.add(key="tensor_layout", value=str(list("NHWC")))
        self.annotations.append(notes)
