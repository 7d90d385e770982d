"""A convolution as a matrix product: which cells of its input each output's window holds."""

from functools import cache

import numpy as np

from aeroyolo.cpu.session import operator_session


def window_cells(
    shape: tuple[int, ...], kernel: tuple[int, ...], **window: list[int]
) -> np.ndarray:
    """(outputs, taps) numbers of cells, counted row by row. Padding is one cell past the last.

    `window` has ONNX's `strides`, `pads` and `dilations`.
    """
    rows, columns = shape[:2]
    cells = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    padded = np.pad(cells, np.reshape(window["pads"], (2, 2)).T, constant_values=cells.size)
    (down, across), (tall, wide) = window["strides"], window["dilations"]
    spans = (kernel[0] - 1) * tall + 1, (kernel[1] - 1) * wide + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans)
    return windows[::down, ::across, ::tall, ::wide].reshape(-1, kernel[0] * kernel[1])


@cache
def products_saturate() -> bool:
    """Whether this CPU adds pairs of uint8 by int8 products in 16 bits, as AVX2 does."""
    levels, weights = np.full((16, 16), 255, np.uint8), np.full((16, 16), 127, np.int8)
    product = operator_session("MatMulInteger", {"levels": np.uint8, "weights": np.int8}, np.int32)
    [sums] = product.run(None, {"levels": levels, "weights": weights})
    return bool((sums != 16 * 255 * 127).any())
