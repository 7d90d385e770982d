"""The cycle model: how long a folded layer takes when nothing holds it up, as its RTL behaves."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from aeroyolo.fpga.constants import BEAT_BYTES
from aeroyolo.fpga.plan.shapes import Folding, Shape
from aeroyolo.ir.ops import IMAGE_CHANNELS

# Pipeline stages, from a layer's last cycle of work to the output of the next layer's FIFO.
PLAIN_DELAY, REQUANTISER_DELAY, MVAU_DELAY, WINDOW_DELAY = 6, 8, 8, 6
IMAGE_PIXEL_BYTES = IMAGE_CHANNELS


@dataclass(frozen=True)
class Timing:
    """All in cycles, but `vectors`."""

    pixel: int  # of work for each output pixel
    intake: int  # of which it reads its input
    row: int  # for each output row
    delay: int  # until a finished pixel reaches the next layer
    vectors: int = 0  # windows that wait between the sliding window and the MVAU
    row_gap: int = 0  # that the sliding window loses at each row's end
    refill: int = 0  # for it to fill with a new frame, which it starts only after the last
    frame_gap: int = 0  # the part of the refill that nothing hides

    def period(self, shape: Shape) -> int:
        return shape.output.rows * self.row + self.frame_gap


class _WindowTiming(NamedTuple):
    window: int  # cycles to give out one
    row_gap: int
    refill: int


def layer_timing(shape: Shape, folding: Folding) -> Timing:
    channels = shape.output.channels
    delay = PLAIN_DELAY + (REQUANTISER_DELAY if shape.has_requantiser else 0)
    if shape.has_mvau:
        intake = shape.vector // folding.simd
        pixel = intake * channels // folding.pe
        adder_tree, serialiser = folding.simd.bit_length(), folding.pe // folding.out_lanes
        delay += MVAU_DELAY + adder_tree + serialiser
    else:
        pixel = intake = shape.taps * channels // folding.lanes
    row = shape.output.columns * pixel
    if shape.layer.is_input:
        row = math.ceil(row * repacking(IMAGE_PIXEL_BYTES))
    if not shape.has_window:
        return Timing(pixel, intake, row, delay)

    window, row_gap, refill = _window_timing(shape, folding)
    window = max(window, intake)
    window_row = shape.output.columns * window + row_gap
    # Enough windows wait to keep the MVAU busy through the gap at a row's end.
    vectors = 1 + math.ceil(row_gap / pixel) if shape.has_mvau else 0
    # The refill is hidden only as far as the MVAU has waiting windows to work on, and only as far
    # as the sliding window, if it is the faster of the two, wins the time back over a frame.
    past_waiting_work = refill + 2 * window - (vectors + 1) * pixel if vectors else refill
    not_won_back = refill - shape.output.rows * max(0, row - window_row)
    frame_gap = max(past_waiting_work, not_won_back, 0)
    row = max(row, window_row)
    return Timing(pixel, intake, row, delay + WINDOW_DELAY, vectors, row_gap, refill, frame_gap)


def repacking(word_bytes: int) -> float:
    """Cycles for each word, in FINN's converter between such words and the bus's beats."""
    common = math.gcd(word_bytes, BEAT_BYTES)
    return (word_bytes + BEAT_BYTES - common) / BEAT_BYTES


def spare_pixels(shape: Shape, folding: Folding) -> int:
    """What FINN's sliding window can hold beyond one window's reach."""
    if folding.whole_window:
        return 0
    return max(0, (shape.layer.stride - 1) * shape.padded_columns - shape.taps)


def _window_timing(shape: Shape, folding: Folding) -> _WindowTiming:
    stride, source = shape.layer.stride, shape.inputs[0]
    pixel_words = source.channels // folding.lanes
    # The input pixels from a row's last window to the next row's first.
    jump = stride * shape.padded_columns - (shape.output.columns - 1) * stride
    refill = shape.window_reach * pixel_words
    if folding.whole_window:  # it takes a pixel a cycle, unless the image's reader is slower
        slower = repacking(IMAGE_PIXEL_BYTES) if source.channels == IMAGE_CHANNELS else 1
        return _WindowTiming(stride, math.ceil(slower * jump), math.ceil(slower * refill))
    # It reads on while it gives out the windows on either side of the jump, unless depthwise.
    hidden = 2 * shape.taps - shape.layer.kernel - 1 if shape.has_mvau else 0
    row_gap = max(0, jump - spare_pixels(shape, folding) - hidden) * pixel_words
    return _WindowTiming(shape.taps * pixel_words, row_gap, refill)
