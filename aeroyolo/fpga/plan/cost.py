"""What a layer's logic and memories take of the board."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aeroyolo.fpga.plan.folding import count_dsp, products_per_dsp
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.plan.shapes import Folding, Shape

CHIP_RESOURCES = ("memory_bytes", "bram18", "uram", "dsp", "lut")

# LUTs of logic, fitted to what Yosys maps, less its shift registers and accumulators in logic.
CONTROL_LUTS, DMA_LUTS = 250, 600
FIFO_LUTS, MEMORY_LUTS, WINDOW_LUTS, PLAIN_LUTS = 45, 15, 240, 15
MATRIX_LUTS, LUTS_PER_PRODUCT = 60, 25
REQUANTISER_LUTS, REQUANTISER_LANE_LUTS = 20, 70
CONVERTER_LUTS, SERIALISER_LUTS_PER_BIT = 25, 3


class Cost(NamedTuple):
    memory_bytes: float = 0
    bram18: float = 0
    uram: float = 0
    dsp: float = 0
    lut: float = 0  # memory and logic
    dram_bytes: float = 0  # a frame
    dram_skips: float = 0
    loss: float = 0  # of accuracy, by fewer weight bits


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


def whole(count: float) -> float:
    """As an int, unless it ends in a layer's half of a URAM."""
    return int(count) if count == int(count) else count


def memory_cost(memory: Memory) -> Cost:
    blocks, in_dram = memory.blocks, memory.style == "dram"
    luts = blocks.get("distributed", 0)
    if in_dram:
        luts += 2 * DMA_LUTS
    elif memory.long:
        luts += FIFO_LUTS * len(memory.banks) + _converter(1, memory.pack, memory.bits)
        luts += _converter(memory.pack, 1, memory.bits)
    elif memory.role != "queue":
        luts += FIFO_LUTS if memory.is_fifo else MEMORY_LUTS
        luts += memory.bits * math.ceil((memory.pack - 1) / 3)
        # To choose among the LUTs. A ROM's first 256 words have multiplexers of their own.
        is_rom = memory.role in ("weights", "constants")
        if memory.style == "distributed" and memory.words > (256 if is_rom else 64):
            luts += memory.bits * math.ceil(memory.words / (1024 if is_rom else 256))
    return Cost(
        memory_bytes=memory.bytes,
        bram18=blocks.get("block", 0),
        uram=blocks.get("ultra", 0),
        lut=luts,
        dram_bytes=2 * memory.frame_bytes * in_dram,
        dram_skips=in_dram,
    )


def logic_cost(shape: Shape, folding: Folding, source_lanes: Sequence[int]) -> Cost:
    output, op = shape.output, shape.layer.op
    luts = PLAIN_LUTS + sum(
        _converter(lanes, folding.lanes, source.bits)
        for lanes, source in zip(source_lanes, shape.inputs, strict=True)
    )
    if shape.has_window:
        luts += WINDOW_LUTS + 2 * folding.lanes * shape.inputs[0].bits
    if shape.has_matrix:
        products = products_per_dsp(shape, folding.weight_bits)
        slots = folding.simd * math.ceil(folding.pe / products) * products
        luts += MATRIX_LUTS + LUTS_PER_PRODUCT * slots
        word = shape.vector if folding.whole_window else folding.lanes
        luts += _converter(word, folding.simd, shape.inputs[0].bits)
        luts += _converter(folding.pe, folding.out_lanes, shape.sum_bits)
    else:
        luts += folding.lanes * sum(source.bits for source in shape.inputs)
    if shape.sum_bits:
        luts += REQUANTISER_LUTS + REQUANTISER_LANE_LUTS * folding.out_lanes
    luts += {"input": CONTROL_LUTS + DMA_LUTS, "head": DMA_LUTS}.get(op, 0)
    value_bytes = {"input": 1, "head": output.bits // 8}.get(op, 0)
    dram_bytes = value_bytes * output.pixels * output.channels
    return Cost(dsp=count_dsp(shape, folding), lut=luts, dram_bytes=dram_bytes)


def _converter(lanes: int, other_lanes: int, bits: int) -> int:
    if lanes == other_lanes:
        return 0
    return CONVERTER_LUTS + SERIALISER_LUTS_PER_BIT * lanes * bits * (lanes > other_lanes)
