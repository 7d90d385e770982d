"""The integer graph in the unsigned operators that ONNX Runtime runs fast on a CPU.

It does not fuse signed Q/DQ. Here a tensor that is never negative is uint8 that stops at 127,
and one that can be has its own zero point, or else 128.
"""

from collections.abc import Sequence

import numpy as np

from aeroyolo.cpu.stem import find_stem
from aeroyolo.cpu.windows import products_saturate, window_cells
from aeroyolo.export.onnx_layers import INPUT_NAME, Attributes, LayerBuilder, window_attributes
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.heads import least_gate
from aeroyolo.ir.integer_graph import ACTIVATION_MAX, IntegerGraph
from aeroyolo.ir.onnx_builder import Port, port

MICROSOFT = "com.microsoft"
SIGNED_ZERO = 128


class UnsignedBuilder(LayerBuilder):
    """Takes the frame's levels, grouped if there is a `stem`, and gives float heads, channels last.

    With a `conf`, a head holds only the cells whose scores could reach it, and the numbers
    of those cells follow the heads.
    """

    def __init__(self, ints: IntegerGraph, conf: float = 0.0) -> None:
        super().__init__(ints.graph, ints.card)
        self.ints, self.conf = ints, conf
        self.stem = find_stem(ints.graph, ints.card.size)

    def ports(self, heads: Sequence[str]) -> tuple[list[Port], list[Port]]:
        shape = self.stem.shape if self.stem else self.graph.input.shape(self.card.size)
        outputs = [port(name, np.float32) for name in heads]
        outputs += [port(f"{name}.numbers", np.int64) for name in heads if self.conf]
        return [port(INPUT_NAME, np.uint8, [1, *shape])], outputs

    def write_layer(self, layer: Layer, inputs: Sequence[str]) -> str:
        name, sources = layer.name, [self.graph[source] for source in layer.inputs]
        operands = [[x, *self._format(source)] for x, source in zip(inputs, sources, strict=False)]
        match layer.op:
            case "input":
                return self._to_first(name, inputs[0])
            case "upsample":
                return self._upsample(layer, inputs[0])
            case "head":
                return self._head(layer, *operands[0])
            case "conv" if not layer.activation_rule.is_clamp and layer.depthwise:
                return self._float_conv(layer, operands[0])
            case "mean":
                arguments = [*operands[0], *self._format(layer)]
                output = self.node("QLinearGlobalAveragePool", name, arguments, domain=MICROSOFT)
            case "conv":
                output = self._conv(layer, operands[0])
            case "add":
                arguments = [*operands[0], *operands[1], *self._format(layer)]
                output = self.node("QLinearAdd", name, arguments, domain=MICROSOFT)
            case "concat" if len({zero for _, _, zero in operands}) > 1:
                arguments = self._format(layer)
                for source, (levels, *form) in zip(sources, operands, strict=True):
                    arguments += [self.spread(source, levels, layer), *form]
                return self.node("QLinearConcat", name, arguments, domain=MICROSOFT, axis=1)
            case _:
                return self.plain_node(layer, inputs)
        if self.graph.is_signed(layer):
            return output
        ceiling = self.constant("ceiling", np.uint8(ACTIVATION_MAX))
        return self.node("Clip", f"{name}.clip", [output, "", ceiling])

    def _format(self, layer: Layer) -> list[str]:
        """A tensor's scale and zero point."""
        zero = self._zero(layer)
        scale = self.constant(f"{layer.name}.scale", self.ints.scales[layer.name])
        return [scale, self.constant(f"zero{zero}", np.uint8(zero))]

    def _zero(self, layer: Layer) -> int:
        return self.ints.zero_points.get(layer.name, SIGNED_ZERO * self.graph.is_signed(layer))

    def _weights(self, name: str, weight: np.ndarray, scale: np.ndarray, safe: bool) -> list[str]:
        """AVX2 saturates on int8 weights by inputs past 127. Unsigned ones are slower, and safe."""
        zero = np.uint8(SIGNED_ZERO) if safe else np.int8(0)
        return [
            self.constant(f"{name}.weight", (weight.astype(np.int16) + zero).astype(zero.dtype)),
            self.constant(f"{name}.weight_scale", scale),
            self.constant(f"{name}.weight_zero", zero),
        ]

    def _reads_signed(self, layer: Layer) -> bool:
        return self.graph.is_signed(self.graph[layer.inputs[0]])

    def _conv(self, layer: Layer, operand: list[str]) -> str:
        name, weight = layer.name, self.ints.convs[layer.name].weight
        shape, window = self.graph[layer.inputs[0]].shape(self.card.size), window_attributes(layer)
        stem = self.stem if self.stem and layer is self.stem.layer else None
        if stem:
            weight, shape, window = stem.weights(weight), stem.shape, stem.window
        filters = np.resize(np.arange(layer.channels), len(weight))  # a stem's come several times
        if not layer.activation_rule.is_clamp:
            output = self._matrix_conv(layer, operand, weight, filters, shape, window)
        else:
            scale = self.ints.convs[name].weight_scale[filters]
            bias = self.ints.accumulator_bias(layer).astype(np.int32)[filters]
            arguments = [*operand, *self._weights(name, weight, scale, self._reads_signed(layer))]
            arguments += [*self._format(layer), self.constant(f"{name}.bias", bias)]
            output = self.node("QLinearConv", name, arguments, group=layer.groups, **window)
            if not stem:
                return output
            output = self._to_last(name, output)
        cells = self._reshape(f"{name}.cells", output, 1, *layer.shape(self.card.size))
        return self._to_first(name, cells)

    def _matrix_conv(
        self,
        layer: Layer,
        operand: list[str],
        weight: np.ndarray,
        filters: np.ndarray,
        shape: tuple[int, int, int],
        window: Attributes,
    ) -> str:
        """A matrix product, since QLinearConv would round the sums before their activation."""
        name, (levels, *form), channels = layer.name, operand, shape[2]
        rows = self._reshape(f"{name}.rows", self._to_last(name, levels), -1, channels)
        cells = window_cells(shape, weight.shape[2:], **window)
        if cells.shape != (shape[0] * shape[1], 1):
            zeros = np.full((1, channels), self._zero(self.graph[layer.inputs[0]]), np.uint8)
            parts = [rows, self.constant(f"{name}.padding", zeros)]
            parts = [self.node("Concat", f"{name}.padded", parts, axis=0)]
            rows = self.node("Gather", f"{name}.taps", [*parts, self.constant(f"{name}.at", cells)])
            rows = self._reshape(f"{name}.windows", rows, len(cells), -1)
        matrix = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
        sums = self._product(name, layer, [rows, *form], matrix, filters)
        arguments = [self.activated(layer, sums), *self._format(layer)]
        return self.node("QuantizeLinear", f"{name}.levels", arguments)

    def _float_conv(self, layer: Layer, operand: list[str]) -> str:
        name, conv = layer.name, self.ints.convs[layer.name]
        inputs = [
            self.node("DequantizeLinear", f"{name}.input", operand),
            self.constant(f"{name}.weight", conv.weight * conv.weight_scale[:, None, None, None]),
            self.constant(f"{name}.bias", conv.bias),
        ]
        output = self.activated(layer, self.plain_node(layer, inputs))
        return self.node("QuantizeLinear", f"{name}.levels", [output, *self._format(layer)])

    def _product(
        self, name: str, layer: Layer, operand: list[str], matrix: np.ndarray, filters: np.ndarray
    ) -> str:
        """Real sums. `filters` says which of the layer's each column of `matrix` is."""
        conv, (rows, scale, zero) = self.ints.convs[layer.name], operand
        safe = self._reads_signed(layer) and products_saturate()
        weight, *form = self._weights(name, matrix, conv.weight_scale[filters], safe)
        bias = self.constant(f"{name}.bias", conv.bias[filters])
        arguments = [rows, weight, scale, form[0], zero, form[1], bias]
        return self.node("MatMulIntegerToFloat", name, arguments, domain=MICROSOFT)

    def _upsample(self, layer: Layer, tensor: str) -> str:
        """Concat copies whole runs of bytes, where Resize takes them one by one."""
        name, shape = layer.name, layer.shape(self.card.size)
        wide = self.node("Concat", f"{name}.wide", [self._to_last(name, tensor)] * 2, axis=3)
        tall = self.node("Concat", f"{name}.tall", [wide] * 2, axis=2)
        return self._to_first(name, self._reshape(name, tall, 1, *shape))

    def _head(self, layer: Layer, levels: str, scale: str, zero: str) -> str:
        conv, name = self.ints.convs[layer.name], layer.name

        def logits(name: str, cells: str, channels: slice) -> str:
            filters = np.arange(layer.channels)[channels]
            matrix = conv.weight[filters, :, 0, 0].T
            return self._product(name, layer, [cells, scale, zero], matrix, filters)

        if not self.conf:
            return logits(name, self._to_last(name, levels), slice(None))
        cells = self._reshape(f"{name}.all", self._to_last(name, levels), -1, conv.weight.shape[1])
        least = self.constant("least", np.float32(least_gate(self.conf)))
        gates = logits(f"{name}.gates", cells, self.card.layout.gate_channels)
        best = self.node("ReduceMax", f"{name}.best", [gates], axes=[1], keepdims=0)
        passes = self.node("GreaterOrEqual", f"{name}.passes", [best, least])
        numbers = self.node("NonZero", f"{name}.numbers", [passes])
        return logits(name, self.node("Gather", f"{name}.passed", [cells, numbers]), slice(None))

    def _to_last(self, name: str, tensor: str) -> str:
        """ONNX Runtime works channels last, so it removes these transposes in pairs."""
        return self.node("Transpose", f"{name}.last", [tensor], perm=[0, 2, 3, 1])

    def _to_first(self, name: str, tensor: str) -> str:
        return self.node("Transpose", f"{name}.first", [tensor], perm=[0, 3, 1, 2])

    def _reshape(self, name: str, tensor: str, *shape: int) -> str:
        target = self.constant(f"{name}.shape", np.array(shape, np.int64))
        return self.node("Reshape", name, [tensor, target])
