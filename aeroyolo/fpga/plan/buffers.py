"""The memories that a folded layer holds."""

from collections.abc import Iterator, Sequence

from aeroyolo.fpga.kernel import BEAT_BYTES, BURST_BYTES
from aeroyolo.fpga.plan.cycle_model import pace, spare_pixels
from aeroyolo.fpga.plan.memory import DMA_BITS, DMA_WORDS, Memory, dram_word_bytes
from aeroyolo.fpga.plan.schedule import Wait
from aeroyolo.fpga.plan.shapes import Folding, Shape

SLACK_WORDS = 4  # a FIFO's own latency
# A skip may go to DRAM if its words wait for two bursts to fill and for this many cycles more.
DRAM_ROUND_TRIP = 1000


def layer_memories(
    shape: Shape, folding: Folding, waits: Sequence[Wait], period: int
) -> Iterator[Memory]:
    name, channels = shape.layer.name, shape.output.channels
    for port, wait in enumerate(waits):
        yield _input_fifo(shape, folding, port, wait, period)
    if shape.layer.op in ("input", "head"):
        yield Memory(name, "dma", DMA_BITS, DMA_WORDS)
    if shape.has_window:
        yield _line_buffer(shape, folding)
    if shape.layer.op == "upsample":
        words = shape.inputs[0].columns * channels // folding.lanes
        yield Memory(name, "row", folding.lanes * shape.output.bits, words)
    if shape.layer.depthwise:
        words = shape.vector // folding.lanes
        yield Memory(name, "weights", folding.lanes * folding.weight_bits, words)
    if shape.has_matrix:
        yield from _matrix_memories(shape, folding)
    if shape.sum_bits:
        words = 1 if shape.layer.op == "add" else channels // folding.out_lanes
        yield Memory(name, "constants", folding.out_lanes * shape.constant_bits, words)
        yield Memory(name, "queue", folding.out_lanes * shape.output.bits, 1)


def _input_fifo(shape: Shape, folding: Folding, port: int, wait: Wait, period: int) -> Memory:
    source = shape.inputs[port]
    bits, words = folding.lanes * source.bits, source.channels // folding.lanes
    frame_bytes = source.pixels * words * dram_word_bytes(bits)
    waits_long = wait.cycles >= 2 * period * BURST_BYTES / frame_bytes + DRAM_ROUND_TRIP
    # Half of the bus's rate is left for catching up.
    narrow = bits <= 8 * BEAT_BYTES and frame_bytes <= period * BEAT_BYTES / 2
    depth = max(1, wait.pixels) * words + SLACK_WORDS
    frame_bytes *= waits_long and narrow
    return Memory(shape.layer.name, "input", bits, depth, port=port, frame_bytes=frame_bytes)


def _line_buffer(shape: Shape, folding: Folding) -> Memory:
    layer, bits = shape.layer, folding.lanes * shape.inputs[0].bits
    if folding.whole_window:  # a memory between each two rows of the window, which is in registers
        words = shape.padded_columns * layer.dilation - shape.span
        return Memory(layer.name, "window", bits, words, copies=layer.kernel - 1)
    pixels = (shape.span - 1) * shape.padded_columns + shape.span + spare_pixels(shape, folding)
    return Memory(layer.name, "window", bits, pixels * shape.inputs[0].channels // folding.lanes)


def _matrix_memories(shape: Shape, folding: Folding) -> Iterator[Memory]:
    name, own = shape.layer.name, pace(shape, folding)
    bits = folding.simd * shape.inputs[0].bits
    yield Memory(name, "weights", folding.pe * folding.simd * folding.weight_bits, own.pixel)
    yield Memory(name, "queue", folding.pe * shape.sum_bits, 1)
    if own.vectors:
        yield Memory(name, "vectors", bits, own.vectors * own.intake + SLACK_WORDS)
    if folding.pe < shape.output.channels:  # each vector is replayed for every group of outputs
        yield Memory(name, "replay", bits, max(2, 1 << (own.intake - 1).bit_length()))
