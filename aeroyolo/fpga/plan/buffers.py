"""Which memories a folded layer needs, and how many words of what width each must hold.

A convolution has them in this order. `memory.py` then says where each may go.

    input FIFO -> line buffer -> FIFO of vectors -> MVAU -> queue -> requantiser -> queue -> table
                                            (weights, replay)       (constants)
"""

import math
from collections.abc import Iterator, Sequence

from aeroyolo.fpga.constants import (
    BEAT_BITS,
    BEAT_BYTES,
    BURST_BYTES,
    LONGEST_FLIP_FLOP_DELAY,
    REQUANTISER_QUEUE,
    WEIGHT_LATENCY,
)
from aeroyolo.fpga.plan.cycle_model import layer_timing, spare_pixels, sum_cycles
from aeroyolo.fpga.plan.memory import Memory, dma_buffer, dram_word_bytes, power_of_two_from
from aeroyolo.fpga.plan.schedule import Wait
from aeroyolo.fpga.plan.shapes import Folding, Shape, chain_length

SLACK_WORDS = 4  # for a FIFO's own latency
SLACK_CYCLES = 2  # for the requantiser to take a sum
REPLAY_CYCLES = 2  # through the MVAU's memory of its vector
DRAM_ROUND_TRIP = 1000  # cycles, with room for a busy bus
SKIP_BUS_SHARE = 0.5  # of the master's rate; the rest is for catching up after a stall


def layer_memories(
    shape: Shape, folding: Folding, waits: Sequence[Wait], period: int
) -> Iterator[Memory]:
    """`waits` has one entry for each input, and `period` is the design's cycles a frame."""
    for port, wait in enumerate(waits):
        yield _input_fifo(shape, folding, port, wait, period)
    if shape.has_dma:
        yield dma_buffer(shape.layer.name)
    if shape.has_window:
        yield _line_buffer(shape, folding)
    if shape.upsamples:
        yield _repeated_row(shape, folding)
    if shape.layer.depthwise:
        yield _depthwise_weights(shape, folding)
        yield _sums(shape, folding, folding.lanes, shape.taps)
    if shape.has_mvau:
        yield from _mvau_memories(shape, folding)
    if shape.has_requantiser:
        yield from _requantiser_memories(shape, folding)


def _input_fifo(shape: Shape, folding: Folding, port: int, wait: Wait, period: int) -> Memory:
    source = shape.inputs[port]
    bits, pixel_words = folding.lanes * source.bits, source.channels // folding.lanes
    words = max(1, wait.pixels) * pixel_words + SLACK_WORDS
    frame_bytes = source.pixels * pixel_words * dram_word_bytes(bits)
    if not _is_long_skip(bits, frame_bytes, wait, period):
        frame_bytes = 0
    return Memory(shape.layer.name, "input", bits, words, port=port, frame_bytes=frame_bytes)


def _is_long_skip(bits: int, frame_bytes: int, wait: Wait, period: int) -> bool:
    """Whether a trip through DRAM would hold nothing up.

    A word leaves only with its whole burst, so it must wait for one to fill on the way there and
    one on the way back. And the master must carry the stream.
    """
    cycles_for_two_bursts = 2 * period * BURST_BYTES / frame_bytes
    waits_long = wait.cycles >= cycles_for_two_bursts + DRAM_ROUND_TRIP
    suits_bus = bits <= BEAT_BITS and frame_bytes <= period * BEAT_BYTES * SKIP_BUS_SHARE
    return waits_long and suits_bus


def _line_buffer(shape: Shape, folding: Folding) -> Memory:
    layer, source = shape.layer, shape.inputs[0]
    bits = folding.lanes * source.bits
    if folding.whole_window:  # the window itself is in registers
        words = shape.padded_columns * layer.dilation
        return Memory(layer.name, "lines", (layer.kernel - 1) * bits, words)
    pixels = shape.window_reach + spare_pixels(shape, folding)
    return Memory(layer.name, "window", bits, pixels * source.channels // folding.lanes)


def _repeated_row(shape: Shape, folding: Folding) -> Memory:
    words = shape.inputs[0].columns * shape.output.channels // folding.lanes
    return Memory(shape.layer.name, "row", folding.lanes * shape.output.bits, words)


def _depthwise_weights(shape: Shape, folding: Folding) -> Memory:
    bits = folding.lanes * folding.weight_bits
    return Memory(shape.layer.name, "weights", bits, shape.vector // folding.lanes)


def _mvau_memories(shape: Shape, folding: Folding) -> Iterator[Memory]:
    name, timing = shape.layer.name, layer_timing(shape, folding)
    input_bits, vector_words = folding.simd * shape.inputs[0].bits, shape.vector // folding.simd
    # It reads one word of PE x SIMD weights in each cycle of a pixel.
    yield Memory(name, "weights", folding.pe * folding.simd * folding.weight_bits, timing.pixel)
    yield _sums(shape, folding, folding.pe, vector_words)
    if timing.vectors:
        yield Memory(name, "vectors", input_bits, timing.vectors * vector_words + SLACK_WORDS)
    chain, replays = chain_length(shape, folding), folding.pe < shape.output.channels
    chains = folding.simd // chain
    if replays:
        yield Memory(name, "replay", input_bits // chains, vector_words, copies=chains)
    # The nth DSP of a chain gets its operands n cycles late.
    early = WEIGHT_LATENCY - REPLAY_CYCLES * replays
    delays = ((0, folding.pe * folding.weight_bits), (early, shape.inputs[0].bits))
    skewed = sum(
        bits for first, bits in delays for n in range(chain) if first + n > LONGEST_FLIP_FLOP_DELAY
    )
    if skewed:
        yield Memory(name, "skew", skewed, chain, copies=chains)


def _sums(shape: Shape, folding: Folding, lanes: int, steps: int) -> Memory:
    """A group of sums claims its place with the last of its `steps`."""
    groups = math.ceil((sum_cycles(shape, folding) + SLACK_CYCLES) / steps)
    return Memory(shape.layer.name, "sums", lanes * shape.sum_bits, power_of_two_from(groups))


def _requantiser_memories(shape: Shape, folding: Folding) -> Iterator[Memory]:
    name, lanes = shape.layer.name, folding.out_lanes
    # An add has the same constants in every channel.
    words = shape.output.channels // lanes if shape.layer.has_weights else 1
    yield Memory(name, "constants", lanes * shape.constant_bits, words)
    yield Memory(name, "queue", lanes * shape.requantised_bits, REQUANTISER_QUEUE)
    if shape.has_table:
        yield Memory(name, "table", shape.output.bits, 2**shape.requantised_bits, copies=lanes)
