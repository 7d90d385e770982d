"""When each pixel of each layer is made, which gives the FIFOs' depths and the latency.

For the depths, every layer works at an even rate, a frame in each period, and starts as early as
its inputs allow. No layer waits in that schedule, and a FIFO gets room for the most that it ever
holds there. Hardware that runs whenever it can is never behind a schedule which its FIFOs permit,
so it can neither deadlock nor be slower.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aeroyolo.defaults import DRAM_LATENCY
from aeroyolo.fpga.plan.cycle_model import Timing, layer_timing, spare_pixels
from aeroyolo.fpga.plan.shapes import Folding, Shape


@dataclass(frozen=True)
class Wait:
    """At one input of one layer."""

    pixels: int  # the most that are there at once
    cycles: float  # the least that any of them is there


FRAME_WAIT = Wait(1, 0)  # the frame is in memory, and is read when it is wanted


def frame_cycles(shapes: Mapping[str, Shape], foldings: Mapping[str, Folding]) -> int:
    return max(layer_timing(shape, foldings[name]).period(shape) for name, shape in shapes.items())


def waits(
    shapes: Mapping[str, Shape], foldings: Mapping[str, Folding]
) -> dict[str, tuple[Wait, ...]]:
    """By layer, the wait at each of its inputs."""
    period = frame_cycles(shapes, foldings)
    starts: dict[str, np.ndarray] = {}  # of each pixel's work
    ends: dict[str, np.ndarray] = {}  # when each pixel is wholly in its readers' FIFOs
    result = {}
    for name, shape in shapes.items():
        own = layer_timing(shape, foldings[name])
        step = (period - own.frame_gap) / shape.output.pixels
        offsets = np.arange(shape.output.pixels) * step
        sources = [x for x in shape.layer.inputs if not shapes[x].layer.is_input]
        needed = _needed(shape)
        # The sliding window runs this far ahead of the work, so its input is needed earlier.
        lead = own.vectors * step if own.vectors else own.row_gap
        earliest = {x: float((ends[x][needed] - offsets).max()) + lead for x in sources}
        first = max(earliest.values(), default=0.0)
        starts[name] = first + offsets
        ends[name] = starts[name] + own.pixel + own.delay
        taken, taking_cycles = _taken(shape, foldings[name], own)
        found = {}
        for source in sources:
            held = _begun(starts[source], period, starts[name] + taking_cycles) - taken
            found[source] = Wait(int(held.max()), first - earliest[source])
        result[name] = tuple(found.get(source, FRAME_WAIT) for source in shape.layer.inputs)
    return result


def latency_cycles(shapes: Mapping[str, Shape], foldings: Mapping[str, Folding]) -> int:
    """From handing a frame to the idle accelerator until all of its results are in memory."""
    ends: dict[str, np.ndarray] = {}
    for name, shape in shapes.items():
        own = layer_timing(shape, foldings[name])
        ready = np.full(shape.output.pixels, float(DRAM_LATENCY + own.refill))
        needed = _needed(shape)
        for source in shape.layer.inputs:
            ready = np.maximum(ready, ends[source][needed])
        # A layer works on a pixel's first words while its last are on their way.
        ready += own.pixel - own.intake if len(shape.inputs) == 1 else own.intake / 2
        if shape.has_window and not foldings[name].whole_window:  # a window starts once whole
            ready += shape.vector // foldings[name].lanes
        # end[i] = max(ready[i], end[i - 1] + step), without a loop.
        work = np.arange(shape.output.pixels) * (own.row / shape.output.columns)
        ends[name] = np.maximum.accumulate(ready - work) + work + own.delay
    last = max(ends[name][-1] for name, shape in shapes.items() if shape.layer.is_head)
    return round(last) + DRAM_LATENCY


def _needed(shape: Shape) -> np.ndarray:
    """For each output pixel, the last input pixel that must have come."""
    pixels = np.arange(shape.output.pixels)
    if shape.upsamples:
        row, column = np.divmod(pixels, shape.output.columns)
        return row // 2 * shape.inputs[0].columns + column // 2
    if shape.has_window:
        return _real_pixels(shape, _window_ends(shape)) - 1
    return pixels


def _taken(shape: Shape, folding: Folding, own: Timing) -> tuple[np.ndarray, int]:
    """For each output pixel, the input pixels that earlier ones have taken from the FIFO, and how
    long after its start it has taken its own."""
    pixels = np.arange(shape.output.pixels)
    row, column = np.divmod(pixels, shape.output.columns)
    if shape.upsamples:  # it holds a row, and frees a pixel after its fourth copy
        return (row // 2 + 1) * shape.inputs[0].columns + row % 2 * (column // 2) - 1, own.pixel
    if not shape.has_window:
        return pixels, own.intake
    ahead = np.clip(column * (shape.taps - shape.layer.stride), 0, spare_pixels(shape, folding))
    taken = _real_pixels(shape, _window_ends(shape) + ahead)
    return np.concatenate([[0], taken[:-1]]), 0 if own.vectors else own.pixel + own.row_gap


def _window_ends(shape: Shape) -> np.ndarray:
    """For each output pixel, the padded input's pixels up to its window's end."""
    row, column = np.divmod(np.arange(shape.output.pixels), shape.output.columns)
    stride = shape.layer.stride
    return (row * shape.padded_columns + column) * stride + shape.window_reach


def _real_pixels(shape: Shape, padded_pixels: np.ndarray) -> np.ndarray:
    """How many of the first so many pixels of the padded input are not padding."""
    source, padding = shape.inputs[0], shape.layer.padding
    row, column = np.divmod(padded_pixels, shape.padded_columns)
    count = (row - padding) * source.columns + np.clip(column - padding, 0, source.columns)
    return np.clip(count, 0, source.pixels)


def _begun(starts: np.ndarray, period: int, times: np.ndarray) -> np.ndarray:
    """How many pixels a layer has begun by each time, those of later frames included."""
    frames, within = np.divmod(times - starts[0], period)
    return frames * len(starts) + np.searchsorted(starts - starts[0], within, side="right")
