"""The integer reference: what the FPGA computes, bit for bit, in numpy.

Floats carry the integers only where they hold them exactly, which lets BLAS do the products.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aeroyolo.errors import UserError
from aeroyolo.export.limits import require_fpga_support, within_dsp_limits
from aeroyolo.export.requant import Requantiser, requantisers, sum_range
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.integer_graph import ACTIVATION_MAX, IMAGE_LEVELS, UINT8_MAX, IntegerGraph

FLOAT32_EXACT = 2**24
EXACT_TERMS = FLOAT32_EXACT // (ACTIVATION_MAX * UINT8_MAX)  # products that can always be summed
# Work is done in pieces that stay in the processor's cache.
BAND_PIXELS = 1024
REQUANTISE_VALUES = 32768


@dataclass(frozen=True)
class Trace:
    """Every layer's integers for one frame, each (rows, columns, channels), by layer name."""

    outputs: dict[str, np.ndarray]  # int8, or uint8 with a zero point; int16 for the heads
    sums: dict[str, np.ndarray]  # int32, of each conv, add and head, before the bias
    indices: dict[str, np.ndarray]  # int16, into the table of each layer that has one


class IntegerReference:
    """Takes RGB uint8 frames (rows, columns, 3), whose sides are multiples of the last stride."""

    def __init__(self, ints: IntegerGraph) -> None:
        require_fpga_support(ints.graph)
        self.ints = ints = within_dsp_limits(ints)
        self.requantisers = requantisers(ints)
        self._matrices: dict[str, np.ndarray] = {}
        self._terms: dict[str, int] = {}
        for layer in ints.graph.convolutions:
            matrix = self._matrices[layer.name] = weight_matrix(ints, layer)
            # Every partial sum lies within the whole sum's range, in whatever order BLAS adds.
            exact = np.abs(sum_range(ints, layer)).max() <= FLOAT32_EXACT
            self._terms[layer.name] = len(matrix) if exact else EXACT_TERMS

    def heads(self, frame: np.ndarray) -> list[np.ndarray]:
        """Each head's 16-bit output as float32 logits (rows, columns, channels)."""
        graph = self.ints.graph
        outputs = graph.run(self._levels(frame), self._apply)
        return [
            output * self.requantisers[head.name].output_scale
            for head, output in zip(graph.heads, outputs, strict=True)
        ]

    def trace(self, frame: np.ndarray) -> Trace:
        trace = Trace({}, {}, {})

        def record(layer: Layer, inputs: Sequence[np.ndarray]) -> np.ndarray:
            sums: list[np.ndarray] = []
            output = trace.outputs[layer.name] = self._apply(layer, inputs, sums)
            if sums:
                whole, constants = np.concatenate(sums), self.requantisers[layer.name]
                trace.sums[layer.name] = whole.astype(np.int32).reshape(output.shape)
                if constants.table is not None:
                    indices = requantised(whole, constants).astype(np.int16)
                    trace.indices[layer.name] = indices.reshape(output.shape)
            return output

        self.ints.graph.run(self._levels(frame), record)
        return trace

    def _levels(self, frame: np.ndarray) -> np.ndarray:
        stride = max(layer.output_stride for layer in self.ints.graph)
        is_image = frame.dtype == np.uint8 and frame.ndim == 3 and frame.shape[2] == 3
        if not is_image or any(side == 0 or side % stride for side in frame.shape[:2]):
            raise UserError(
                f"A frame must be uint8 (rows, columns, 3) with sides that are multiples of "
                f"{stride}, not {frame.dtype} {frame.shape}."
            )
        return IMAGE_LEVELS.view(np.int8).take(frame)

    def _apply(
        self, layer: Layer, inputs: Sequence[np.ndarray], sums: list[np.ndarray] | None = None
    ) -> np.ndarray:
        """The layer's output. Its sums, if it has any, are appended to `sums` band by band."""
        if not layer.rule.accumulates:
            return rearranged(layer, inputs)
        x = inputs[0]
        if layer.has_weights:
            source = windows(pad(x, layer, self.ints.border(layer)), layer)
        else:
            source = x.astype(np.int16) + inputs[1]
        rows, columns = source.shape[:2]
        dtype = np.int16 if layer.is_head else self.ints.dtype(layer)
        output = np.empty((rows * columns, layer.channels), dtype)
        band_rows = max(1, BAND_PIXELS // columns)
        for row in range(0, rows, band_rows):
            band = source[row : row + band_rows]
            band = band.reshape(len(band) * columns, -1)
            if layer.has_weights:
                band = self._multiply(layer, band.astype(np.float32))
            if sums is not None:
                sums.append(band)
            start = row * columns
            _requantise(band, self.requantisers[layer.name], output[start : start + len(band)])
        return output.reshape(rows, columns, layer.channels)

    def _multiply(self, layer: Layer, vectors: np.ndarray) -> np.ndarray:
        matrix, terms = self._matrices[layer.name], self._terms[layer.name]
        if layer.depthwise:
            return np.einsum("vkc,kc->vc", vectors.reshape(-1, *matrix.shape), matrix)
        if terms >= len(matrix):
            return vectors @ matrix
        total = np.zeros((len(vectors), layer.channels))
        for start in range(0, len(matrix), terms):
            total += vectors[:, start : start + terms] @ matrix[start : start + terms]
        return total


def rearranged(layer: Layer, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """The output of a layer that only picks among its inputs' values."""
    x = inputs[0]
    match layer.op:
        case "input":
            return x
        case "concat":
            return np.concatenate(inputs, axis=2)
        case "upsample":
            return x.repeat(2, axis=1).repeat(2, axis=0)
        case "pool":
            return windows(pad(x, layer, x.min()), layer).max(axis=(2, 3))
    raise ValueError(f"The integer reference has no {layer.op}.")


def weight_matrix(ints: IntegerGraph, layer: Layer) -> np.ndarray:
    """The weights as float32 (window, channels), with the window in the order of `windows`."""
    weight = ints.convs[layer.name].weight.transpose(2, 3, 1, 0)
    return np.ascontiguousarray(weight).reshape(-1, layer.channels).astype(np.float32)


def pad(x: np.ndarray, layer: Layer, border: int) -> np.ndarray:
    """The layer's input with its padding. See `IntegerGraph.border`."""
    if not layer.padding:
        return x
    sides = (layer.padding, layer.padding)
    return np.pad(x, (sides, sides, (0, 0)), constant_values=border)


def windows(padded: np.ndarray, layer: Layer) -> np.ndarray:
    """A view (rows, columns, kernel row, kernel column, channels) of what each output reads."""
    view = sliding_window_view(padded, (layer.span, layer.span), axis=(0, 1))
    view = view[:: layer.stride, :: layer.stride, :, :: layer.dilation, :: layer.dilation]
    return view.transpose(0, 1, 3, 4, 2)


def requantised(sums: np.ndarray, constants: Requantiser) -> np.ndarray:
    """clip((sums * multiplier + offset) >> shift), as floats that a cast to integers completes.

    No term has over 46 bits, so float64 is exact.
    """
    values = sums.astype(np.float64)
    values *= np.ldexp(constants.multiplier, -constants.shift)
    values += np.ldexp(constants.offset, -constants.shift)
    values.clip(*constants.limits, out=values)
    return np.floor(values, out=values) if constants.signed else values


def _requantise(sums: np.ndarray, constants: Requantiser, output: np.ndarray) -> None:
    pixels, table = max(1, REQUANTISE_VALUES // sums.shape[1]), constants.table
    for start in range(0, len(sums), pixels):
        values = requantised(sums[start : start + pixels], constants)
        output[start : start + pixels] = values if table is None else table[values.astype(np.intp)]
