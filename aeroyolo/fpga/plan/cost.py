"""What a layer's logic and memories take of the board."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aeroyolo.fpga.constants import BEAT_BYTES, WIDEST_SLICE
from aeroyolo.fpga.plan.folding import count_dsp
from aeroyolo.fpga.plan.memory import Memory, dram_word_bytes
from aeroyolo.fpga.plan.shapes import Folding, Shape, chain_length

# LUTs of logic, beside those that follow from a width. They are fitted to what Yosys maps.
CONTROL_LUTS, MASTER_LUTS = 330, 250
READER_LUTS, WRITER_LUTS = 190, 190  # with their share of the master, but not their gearboxes
PAD_LUTS, WINDOW_LUTS, WHOLE_WINDOW_LUTS, PLAIN_LUTS, SKID_LUTS = 16, 115, 80, 12, 7
MVAU_LUTS, REQUANTISER_LUTS, LOADER_LUTS, QUEUE_LUTS = 22, 16, 8, 10
REQUANTISER_LUTS_PER_BIT, FIFO_LUTS_PER_ADDRESS_BIT = 3, 2.5
TERM_BITS = 20  # of a chain's sum, in the adders that join the chains
MULTIPLEXER_WAYS = 4  # of one LUT
LUT_RAM_ROWS, LUT_ROM_ROWS = 64, 256  # a deeper one needs more LUTs to select among its own


class Cost(NamedTuple):
    memory_bytes: float = 0
    bram18: float = 0
    uram: float = 0
    dsp: float = 0
    lut: float = 0  # memory and logic
    cautious_bram18: float = 0
    rom_bytes: float = 0  # in LUTs
    dram_bytes: float = 0  # a frame
    dram_skips: float = 0
    loss: float = 0  # of accuracy, by fewer weight bits

    def times(self, factor: float) -> "Cost":
        return Cost(*(factor * amount for amount in self))


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


def memory_cost(memory: Memory) -> Cost:
    blocks, in_dram = memory.blocks, memory.style == "dram"
    return Cost(
        memory_bytes=memory.bytes,
        bram18=blocks.get("block", 0),
        uram=blocks.get("ultra", 0),
        lut=blocks.get("distributed", 0) + round(_luts_around(memory)),
        cautious_bram18=memory.cautious_bram18,
        rom_bytes=memory.bytes if memory.is_table and memory.style == "distributed" else 0,
        dram_bytes=2 * memory.frame_bytes if in_dram else 0,  # written, and read back
        dram_skips=int(in_dram),
    )


def _luts_around(memory: Memory) -> float:
    """The logic that addresses a memory, and packs and unpacks its rows."""
    bits = memory.bits
    if memory.style == "dram":
        word_bytes = dram_word_bytes(bits)
        return _dma(READER_LUTS, BEAT_BYTES, word_bytes) + _dma(WRITER_LUTS, word_bytes, BEAT_BYTES)
    if memory.role in ("skew", "queue", "dma") or memory.rows == 1:
        return 0
    slices, luts = math.ceil(bits / WIDEST_SLICE), _multiplexer(memory.pack, bits)
    luts += _multiplexer(len(memory.banks), bits * memory.pack)
    if memory.style == "distributed":
        unselected = LUT_ROM_ROWS if memory.is_table else LUT_RAM_ROWS
        luts += _multiplexer(math.ceil(memory.rows / unselected), bits)
    if memory.is_fifo:
        luts += slices * FIFO_LUTS_PER_ADDRESS_BIT * memory.rows.bit_length()
    elif memory.role == "sums":
        luts += slices * QUEUE_LUTS
    elif memory.style in ("ultra", "shared") and memory.is_table:
        luts += LOADER_LUTS
    return memory.copies * luts + (2 * _skid(bits) + PLAIN_LUTS if memory.long else 0)


def logic_cost(shape: Shape, folding: Folding, source_lanes: Sequence[int]) -> Cost:
    luts: float = sum(
        _converter(lanes, folding.lanes, source.bits)
        for lanes, source in zip(source_lanes, shape.inputs, strict=True)
    )
    if shape.has_window:
        luts += PAD_LUTS + (WHOLE_WINDOW_LUTS if folding.whole_window else WINDOW_LUTS)
    if shape.layer.has_weights:
        luts += _convolution(shape, folding)
    elif shape.inputs:
        luts += PLAIN_LUTS + folding.lanes * shape.output.bits
    if shape.has_requantiser:
        lane = REQUANTISER_LUTS_PER_BIT * shape.requantised_bits
        luts += REQUANTISER_LUTS + lane * folding.out_lanes
    if shape.forks:
        luts += _skid(folding.out_lanes * shape.output.bits)
    word_bytes = folding.out_lanes * shape.output.value_bytes
    if shape.layer.is_input:  # what all layers share is counted here
        luts += CONTROL_LUTS + MASTER_LUTS + _dma(READER_LUTS, BEAT_BYTES, word_bytes)
    elif shape.layer.is_head:
        luts += _dma(WRITER_LUTS, word_bytes, BEAT_BYTES)
    dram_bytes = shape.output.frame_bytes if shape.has_dma else 0
    return Cost(dsp=count_dsp(shape, folding), lut=round(luts), dram_bytes=dram_bytes)


def _convolution(shape: Shape, folding: Folding) -> float:
    """The DSPs add up each chain. LUTs join the chains, and add up the steps."""
    if not shape.has_mvau:
        narrowing = _converter(folding.lanes, folding.out_lanes, shape.sum_bits)
        return MVAU_LUTS + folding.lanes * shape.sum_bits + narrowing
    luts = MVAU_LUTS + folding.pe * TERM_BITS * (folding.simd // chain_length(shape, folding) - 1)
    if folding.simd < shape.vector:
        luts += folding.pe * shape.sum_bits
    word = shape.vector if folding.whole_window else folding.lanes
    converters = _converter(word, folding.simd, shape.inputs[0].bits)
    return luts + converters + _converter(folding.pe, folding.out_lanes, shape.sum_bits)


def _converter(lanes: int, new_lanes: int, bits: int) -> float:
    if lanes > new_lanes:
        return SKID_LUTS + _multiplexer(lanes // new_lanes, new_lanes * bits)
    return 0 if lanes == new_lanes else _skid(lanes * bits)


def _dma(luts: int, in_bytes: int, out_bytes: int) -> float:
    """A reader or a writer. Its gearbox picks words from a row that both widths divide."""
    ways, word_bytes = (
        math.lcm(in_bytes, out_bytes) // out_bytes,
        in_bytes * out_bytes // BEAT_BYTES,
    )
    return luts + _skid(8 * word_bytes) + _multiplexer(ways, 8 * out_bytes)


def _skid(bits: int) -> int:
    return SKID_LUTS + bits


def _multiplexer(ways: int, bits: int) -> float:
    return bits * math.ceil((ways - 1) / (MULTIPLEXER_WAYS - 1))
