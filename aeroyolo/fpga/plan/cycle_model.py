"""The cycle model: how long a folded layer takes when nothing holds it up, as its RTL behaves."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from aeroyolo.fpga.constants import BEAT_BYTES, DSP_LATENCY, WEIGHT_LATENCY
from aeroyolo.fpga.plan.shapes import Folding, Shape, chain_length
from aeroyolo.ir.ops import IMAGE_CHANNELS

# Pipeline stages, from a layer's last cycle of work to the output of the next layer's FIFO.
PLAIN_DELAY, REQUANTISER_DELAY, WINDOW_DELAY = 6, 11, 8
RING_DELAY = 7  # from a window's last word to the next one's first, if its pixels had no room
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
    else:
        pixel = intake = shape.taps * channels // folding.lanes
    if shape.layer.has_weights:
        delay += sum_cycles(shape, folding)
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


def sum_cycles(shape: Shape, folding: Folding) -> int:
    """From a convolution's last step for a group of outputs until their sums have left."""
    cycles = 1 + WEIGHT_LATENCY + DSP_LATENCY
    if not shape.has_mvau:
        return cycles + 1 + math.ceil(folding.lanes / folding.out_lanes)
    chain = chain_length(shape, folding)
    adder_tree = (folding.simd // chain - 1).bit_length()
    return cycles + chain + adder_tree + math.ceil(folding.pe / folding.out_lanes)


def repacking(word_bytes: int) -> float:
    """Cycles for each word, in the gearbox between such words and the bus's beats."""
    common = math.gcd(word_bytes, BEAT_BYTES)
    return (word_bytes + BEAT_BYTES - common) / BEAT_BYTES


def spare_pixels(shape: Shape, folding: Folding) -> int:
    """What the sliding window can hold beyond one window's reach: enough for the next row's first.

    One that is through its taps in a few cycles also needs room for those that follow.
    """
    if folding.whole_window:
        return 0
    window = shape.taps * shape.inputs[0].channels // folding.lanes
    return _row_jump(shape) + shape.layer.stride * (RING_DELAY // window)


def _row_jump(shape: Shape) -> int:
    """The input pixels from a row's last window to the next row's first."""
    return shape.layer.stride * (shape.padded_columns - shape.output.columns + 1)


def _window_timing(shape: Shape, folding: Folding) -> _WindowTiming:
    stride, source = shape.layer.stride, shape.inputs[0]
    # The image's reader gives less than a pixel a cycle.
    slower = repacking(IMAGE_PIXEL_BYTES) if source.channels == IMAGE_CHANNELS else 1
    if folding.whole_window:
        row_gap, refill = (math.ceil(slower * x) for x in (_row_jump(shape), shape.window_reach))
        return _WindowTiming(stride, row_gap, refill)
    pixel_words, columns = source.channels // folding.lanes, shape.output.columns
    window, padded_rows = shape.taps * pixel_words, source.rows + 2 * shape.layer.padding
    last_start = stride * ((shape.output.rows - 1) * shape.padded_columns + columns - 1)
    missing = padded_rows * shape.padded_columns - last_start - spare_pixels(shape, folding)
    pixel = max(pixel_words, slower)
    row_gap = max(0, math.ceil(stride * shape.padded_columns * pixel) - columns * window)
    return _WindowTiming(window, row_gap, math.ceil(max(0, missing) * pixel) + RING_DELAY)
