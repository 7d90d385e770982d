"""What a layer's logic and memories take of the board."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aeroyolo.fpga.plan.folding import count_dsp, products_per_dsp
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.plan.shapes import Folding, Shape

# LUTs of logic, fitted to what Yosys maps, less its shift registers and accumulators in logic.
CONTROL_LUTS, DMA_LUTS = 250, 600
FIFO_LUTS, MEMORY_LUTS, WINDOW_LUTS, PLAIN_LUTS = 45, 15, 240, 15
MVAU_LUTS, LUTS_PER_PRODUCT = 60, 25
REQUANTISER_LUTS, REQUANTISER_LANE_LUTS = 20, 70
CONVERTER_LUTS, SERIALISER_LUTS_PER_BIT = 25, 3
MULTIPLEXER_WAYS = 4  # of one LUT
# A memory in LUTs that is deeper than this needs more LUTs to select among its own.
UNSELECTED_RAM_WORDS, UNSELECTED_ROM_WORDS = 64, 256


class Cost(NamedTuple):
    memory_bytes: float = 0
    bram18: float = 0
    uram: float = 0
    dsp: float = 0
    lut: float = 0  # memory and logic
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
        lut=blocks.get("distributed", 0) + _luts_around(memory),
        dram_bytes=2 * memory.frame_bytes if in_dram else 0,  # written, and read back
        dram_skips=int(in_dram),
    )


def _luts_around(memory: Memory) -> int:
    """The logic that addresses a memory, and packs and unpacks its rows."""
    if memory.style == "dram":
        return 2 * DMA_LUTS
    if memory.long:
        packer = _converter(1, memory.pack, memory.bits)
        unpacker = _converter(memory.pack, 1, memory.bits)
        return FIFO_LUTS * len(memory.banks) + packer + unpacker
    if memory.role == "queue":
        return 0
    luts = FIFO_LUTS if memory.is_fifo else MEMORY_LUTS
    luts += memory.bits * math.ceil((memory.pack - 1) / (MULTIPLEXER_WAYS - 1))  # a row's word
    unselected = UNSELECTED_ROM_WORDS if memory.is_table else UNSELECTED_RAM_WORDS
    if memory.style == "distributed" and memory.words > unselected:
        luts += memory.bits * math.ceil(memory.words / (MULTIPLEXER_WAYS * unselected))
    return luts


def logic_cost(shape: Shape, folding: Folding, source_lanes: Sequence[int]) -> Cost:
    luts = PLAIN_LUTS + sum(
        _converter(lanes, folding.lanes, source.bits)
        for lanes, source in zip(source_lanes, shape.inputs, strict=True)
    )
    if shape.has_window:
        luts += WINDOW_LUTS + 2 * folding.lanes * shape.inputs[0].bits
    if shape.has_mvau:
        products = products_per_dsp(shape, folding.weight_bits)
        slots = folding.simd * math.ceil(folding.pe / products) * products
        luts += MVAU_LUTS + LUTS_PER_PRODUCT * slots
        word = shape.vector if folding.whole_window else folding.lanes
        luts += _converter(word, folding.simd, shape.inputs[0].bits)
        luts += _converter(folding.pe, folding.out_lanes, shape.sum_bits)
    else:
        luts += folding.lanes * sum(source.bits for source in shape.inputs)
    if shape.has_requantiser:
        luts += REQUANTISER_LUTS + REQUANTISER_LANE_LUTS * folding.out_lanes
    dram_bytes = 0
    if shape.has_dma:  # each has an AXI master; the registers are counted with the input
        luts += DMA_LUTS + (CONTROL_LUTS if shape.layer.is_input else 0)
        dram_bytes = shape.output.frame_bytes
    return Cost(dsp=count_dsp(shape, folding), lut=luts, dram_bytes=dram_bytes)


def _converter(lanes: int, new_lanes: int, bits: int) -> int:
    """A width converter's LUTs. Only one that narrows a stream must select among its bits."""
    if lanes > new_lanes:
        return CONVERTER_LUTS + SERIALISER_LUTS_PER_BIT * lanes * bits
    return 0 if lanes == new_lanes else CONVERTER_LUTS
