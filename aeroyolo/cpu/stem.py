"""The first convolution, rewritten to read four pixels as one cell of twelve channels.

ONNX Runtime's fast INT8 kernel needs a multiple of four channels, and pays for each tap of the
window. Grouping costs no reordering, and gives the same sums four times as fast.
"""

import math
from dataclasses import dataclass

import numpy as np

from aeroyolo.ir.card import Size
from aeroyolo.ir.graph import Graph, Layer

PIXELS = 4
CHANNELS = 3 * PIXELS


@dataclass(frozen=True)
class GroupedStem:
    layer: Layer
    size: Size

    @property
    def outputs(self) -> int:
        """The cells of the output that each group makes, side by side in its channels."""
        return PIXELS // self.layer.stride

    @property
    def taps(self) -> int:
        """The groups under the windows of those cells."""
        return math.ceil((PIXELS - self.layer.stride + self.layer.kernel) / PIXELS)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size[1], self.size[0] // PIXELS + self.taps - 1, CHANNELS

    @property
    def window(self) -> dict[str, list[int]]:
        """As ONNX's attributes."""
        stride, padding = self.layer.stride, self.layer.padding
        return {"strides": [stride, 1], "pads": [padding, 0] * 2, "dilations": [1, 1]}

    def grouped(self, levels: np.ndarray) -> np.ndarray:
        """With the convolution's padding left and right, which is no whole group."""
        rows, groups, _ = self.shape
        right = groups * PIXELS - self.size[0] - self.layer.padding
        margins = (np.zeros((rows, width, 3), np.uint8) for width in (self.layer.padding, right))
        return np.concatenate([next(margins), levels, next(margins)], axis=1).reshape(self.shape)

    def weights(self, weight: np.ndarray) -> np.ndarray:
        filters, _, kernel, _ = weight.shape
        shifted = np.zeros((self.outputs, filters, kernel, self.taps * PIXELS, 3), np.int8)
        for cell in range(self.outputs):
            start = cell * self.layer.stride
            shifted[cell, :, :, start : start + kernel] = weight.transpose(0, 2, 3, 1)
        return shifted.reshape(-1, kernel, self.taps, CHANNELS).transpose(0, 3, 1, 2)


def find_stem(graph: Graph, size: Size) -> GroupedStem | None:
    """None unless the image's one reader is a plain convolution."""
    first, *others = (layer for layer in graph if graph.input.name in layer.inputs)
    plain = first.dilation == 1 and not first.depthwise and PIXELS % first.stride == 0
    return GroupedStem(first, size) if first.is_hidden_conv and plain and not others else None
