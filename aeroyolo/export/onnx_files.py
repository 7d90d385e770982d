"""The ONNX files that users get: float, signed Q/DQ, and QONNX."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import onnx

from aeroyolo.export.onnx_layers import Attributes, LayerBuilder
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.ir.onnx_builder import port
from aeroyolo.model.checkpoint import Checkpoint

QONNX_DOMAIN = "qonnx.custom_op.general"


class RealValuedBuilder(LayerBuilder):
    """Standard float operators, with whatever rounding a subclass puts between them."""

    @abstractmethod
    def parameters(self, layer: Layer) -> tuple[str, np.ndarray]:
        """The name of a convolution's weight tensor, and its bias."""

    def rounded(self, layer: Layer, tensor: str) -> str:
        return tensor

    def write_layer(self, layer: Layer, inputs: Sequence[str]) -> str:
        if layer.has_weights:
            weight, bias = self.parameters(layer)
            inputs = [inputs[0], weight, self.constant(f"{layer.name}.bias", bias)]
        output = self.activated(layer, self.plain_node(layer, inputs))
        return output if layer.is_head else self.rounded(layer, output)


class FloatBuilder(RealValuedBuilder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.graph, checkpoint.card)
        self.checkpoint = checkpoint

    def parameters(self, layer: Layer) -> tuple[str, np.ndarray]:
        weight, bias = self.checkpoint.folded(layer)
        return self.constant(f"{layer.name}.weight", weight), bias


class QdqBuilder(RealValuedBuilder):
    """A Q/DQ pair behind every layer, and float biases. TensorRT takes it with no zero points."""

    def __init__(self, ints: IntegerGraph) -> None:
        super().__init__(ints.graph, ints.card)
        self.ints = ints

    def parameters(self, layer: Layer) -> tuple[str, np.ndarray]:
        conv, name = self.ints.convs[layer.name], f"{layer.name}.weight"
        inputs = [
            self.constant(name, conv.weight),
            self.constant(f"{name}_scale", conv.weight_scale),
            self.constant(f"zeros{layer.channels}", np.zeros(layer.channels, np.int8)),
        ]
        return self.node("DequantizeLinear", f"{name}_real", inputs, axis=0), conv.bias

    def rounded(self, layer: Layer, tensor: str) -> str:
        levels = self.node("QuantizeLinear", f"{layer.name}.levels", [tensor, *self._format(layer)])
        return self.dequantised(layer, levels)

    def dequantised(self, layer: Layer, levels: str) -> str:
        return self.node("DequantizeLinear", f"{layer.name}.real", [levels, *self._format(layer)])

    def _format(self, layer: Layer) -> list[str]:
        scale = self.constant(f"{layer.name}.scale", self.ints.scales[layer.name])
        name = f"{layer.name}.zero_point" if layer.name in self.ints.zero_points else "zero"
        return [scale, self.constant(name, self.ints.dtype(layer)(self.ints.zero_point(layer)))]


class Int8FileBuilder(QdqBuilder):
    """The same, but a concat joins its inputs' integers.

    OpenVINO gives the quantisers before a concat of real values one common range. For signed ones
    it takes -128..127 for that range, without their scale, and so rounds to whole numbers.
    """

    def __init__(self, ints: IntegerGraph) -> None:
        super().__init__(ints)
        self._levels: dict[str, str] = {}  # each layer's int8 tensor
        self._read_as_real = {name for x in ints.graph if x.op != "concat" for name in x.inputs}

    def write_layer(self, layer: Layer, inputs: Sequence[str]) -> str:
        if layer.op != "concat":
            return super().write_layer(layer, inputs)
        levels = [self._levels[name] for name in layer.inputs]
        return self.dequantised(layer, self.plain_node(layer, levels))

    def dequantised(self, layer: Layer, levels: str) -> str:
        self._levels[layer.name] = levels
        return super().dequantised(layer, levels) if layer.name in self._read_as_real else levels


class QonnxBuilder(RealValuedBuilder):
    """Quant nodes as FINN's front end expects them: unsigned 7-bit behind each ReLU."""

    def __init__(self, ints: IntegerGraph) -> None:
        super().__init__(ints.graph, ints.card)
        self.ints = ints

    def parameters(self, layer: Layer) -> tuple[str, np.ndarray]:
        conv, name = self.ints.convs[layer.name], f"{layer.name}.weight"
        scale = conv.weight_scale.reshape(-1, 1, 1, 1)
        weight = self.constant(name, conv.weight * scale)
        return self._quant(name, weight, scale, conv.bits, signed=True, narrow=True), conv.bias

    def rounded(self, layer: Layer, tensor: str) -> str:
        if not layer.requantises:
            return tensor
        scale = self.ints.scales[layer.name]
        if (zero := self.ints.zero_points.get(layer.name)) is not None:
            return self._quant(layer.name, tensor, scale, 8, zero, signed=False, narrow=False)
        signed = not layer.activation_rule.never_negative
        return self._quant(layer.name, tensor, scale, bits=7 + signed, signed=signed, narrow=False)

    def _quant(
        self,
        name: str,
        tensor: str,
        scale: np.ndarray | np.generic,
        bits: int,
        zero: int = 0,
        **flags: bool,
    ) -> str:
        operands = {"scale": scale, "zero": np.float32(zero), "bits": np.float32(bits)}
        inputs = [tensor, *(self.constant(f"{name}.{k}", value) for k, value in operands.items())]
        attributes: Attributes = {flag: int(value) for flag, value in flags.items()}
        return self.node(
            "Quant",
            f"{name}.quant",
            inputs,
            domain=QONNX_DOMAIN,
            rounding_mode="ROUND",
            **attributes,
        )

    def build(self) -> onnx.ModelProto:
        """With every tensor's shape, which qonnx needs and ONNX cannot infer through Quant."""
        model = super().build()
        shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
        heads = {head.name for head in self.graph.heads}
        for node in model.graph.node:
            if node.name in heads:
                continue
            rows, columns, channels = self.graph[node.name.split(".")[0]].shape(self.card.size)
            shape = shapes.get(node.input[0], [1, channels, rows, columns])
            if node.op_type == "Expand":
                shape = onnx.numpy_helper.to_array(self.constants[node.input[1]]).tolist()
            model.graph.value_info.append(port(node.name, np.float32, shape))
        return model


def simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnxsim

    result, _ = onnxsim.simplify(model)
    del result.metadata_props[:]  # onnxsim adds its own log
    result.metadata_props.extend(model.metadata_props)
    onnx.checker.check_model(result, full_check=True)
    return result
