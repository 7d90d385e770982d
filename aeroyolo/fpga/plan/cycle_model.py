"""How long a folded layer takes when nothing holds it up, as its RTL behaves."""

import math
from dataclasses import dataclass

from aeroyolo.fpga.kernel import BEAT_BYTES
from aeroyolo.fpga.plan.shapes import Folding, Shape

# From a layer's last cycle of work to the next layer's FIFO's output.
PLAIN_DELAY, REQUANTISER_DELAY, MATRIX_DELAY, WINDOW_DELAY = 6, 8, 8, 6
IMAGE_PIXEL_BYTES = 3


@dataclass(frozen=True)
class Pace:
    """All in cycles."""

    pixel: int  # of work for each output pixel
    intake: int  # of which it reads its input
    row: int  # for each output row
    delay: int
    vectors: int = 0  # windows that wait between the sliding window and the matrix unit
    row_gap: int = 0  # that the sliding window loses at each row's end
    refill: int = 0  # for it to fill with a new frame, which it starts only after the last
    frame_gap: int = 0  # of the refill, that the waiting windows do not hide

    def period(self, shape: Shape) -> int:
        return shape.output.rows * self.row + self.frame_gap


def pace(shape: Shape, folding: Folding) -> Pace:
    channels = shape.output.channels
    delay = PLAIN_DELAY + REQUANTISER_DELAY * bool(shape.sum_bits)
    if shape.has_matrix:
        intake = shape.vector // folding.simd
        pixel = intake * channels // folding.pe
        delay += MATRIX_DELAY + folding.simd.bit_length() + folding.pe // folding.out_lanes
    else:
        pixel = intake = shape.taps * channels // folding.lanes
    row = shape.output.columns * pixel
    if shape.layer.op == "input":
        row = math.ceil(row * repacking(IMAGE_PIXEL_BYTES))
    if not shape.has_window:
        return Pace(pixel, intake, row, delay)

    feed, row_gap, refill = _window(shape, folding)
    feed = max(feed, intake)
    window_row = shape.output.columns * feed + row_gap
    vectors = 1 + math.ceil(row_gap / pixel) if shape.has_matrix else 0
    frame_gap = max(
        refill + 2 * feed - (vectors + 1) * pixel if vectors else refill,
        refill - shape.output.rows * max(0, row - window_row),
        0,
    )
    row = max(row, window_row)
    return Pace(pixel, intake, row, delay + WINDOW_DELAY, vectors, row_gap, refill, frame_gap)


def repacking(word_bytes: int) -> float:
    """Cycles for each word, in FINN's converter between such words and the bus's beats."""
    common = math.gcd(word_bytes, BEAT_BYTES)
    return (word_bytes + BEAT_BYTES - common) / BEAT_BYTES


def spare_pixels(shape: Shape, folding: Folding) -> int:
    """What FINN's sliding window can hold beyond one window's reach."""
    if folding.whole_window:
        return 0
    return max(0, (shape.layer.stride - 1) * shape.padded_columns - shape.taps)


def _window(shape: Shape, folding: Folding) -> tuple[int, int, int]:
    """The sliding window's cycles for each window, its gap at a row's end, and its refill."""
    stride, kernel, columns = shape.layer.stride, shape.layer.kernel, shape.padded_columns
    words = shape.inputs[0].channels // folding.lanes
    jump = stride * columns - (shape.output.columns - 1) * stride  # pixels, from row to row
    refill = ((shape.span - 1) * columns + shape.span) * words
    if folding.whole_window:
        slower = repacking(IMAGE_PIXEL_BYTES) if shape.inputs[0].channels == 3 else 1
        return stride, math.ceil(slower * jump), math.ceil(slower * refill)
    # It reads on while it gives out the windows on either side of the jump, unless depthwise.
    hidden = 2 * shape.taps - kernel - 1 if shape.has_matrix else 0
    row_gap = max(0, jump - spare_pixels(shape, folding) - hidden) * words
    return shape.taps * words, row_gap, refill
