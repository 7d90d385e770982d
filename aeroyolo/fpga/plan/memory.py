"""One memory of the design: where it may be placed, and the whole blocks that it then occupies.

A memory needs `words` words of `bits` bits. Its `style` says where they go. From that follow, in
turn: how many words lie side by side in a row (`pack`), the rows of each array that the RTL
declares (`banks`), and the LUTs, BRAM18s or URAMs under those arrays (`blocks`).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from aeroyolo.fpga.constants import (
    BEAT_BITS,
    BRAM_BITS,
    BRAM_ROWS,
    BURST_BYTES,
    DEEPEST_REPLAY_IN_LUTS,
    DEEPEST_SHIFT_FIFO,
    DMA_BEATS,
    FIFO_REGISTER_WORDS,
    FIFO_URAM_QUEUE_WORDS,
    HALF_URAM_ROWS,
    URAM_BITS,
    URAM_ROWS,
)

Role = Literal[
    "weights",
    "constants",  # of the requantiser
    "window",  # the sliding window's line buffer
    "replay",  # the MVAU's input vector, read again for each group of output channels
    "row",  # that an upsampler repeats
    "input",  # the FIFO on one of the layer's inputs
    "vectors",  # the FIFO between the sliding window and the MVAU
    "queue",  # the short one behind an MVAU or a requantiser
    "dma",  # between the layer and the bus
]
# The first three are FINN's names.
Style = Literal[
    "distributed",  # LUTs
    "block",  # BRAM
    "ultra",  # URAM
    "shared",  # half of a URAM, whose other half holds another layer's weights
    "dram",  # the board's DRAM
]

# The bytes that one LUT, BRAM18 or URAM counts for, however little of it is used.
BLOCK_BYTES: dict[Style, int] = {
    "distributed": 8,
    "block": BRAM_ROWS * BRAM_BITS // 8,
    "ultra": URAM_ROWS * URAM_BITS // 8,
}
# The (rows, bits) that a block can be configured as, the widest first.
BLOCK_SHAPES: dict[Style, tuple[tuple[int, int], ...]] = {
    "block": ((BRAM_ROWS, BRAM_BITS), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1)),
    "ultra": ((URAM_ROWS, URAM_BITS),),
}
# A RAM that is written at one address and read at another takes a slice's LUTs together.
SLICE_LUTS, SLICE_SHAPES = 8, ((32, 14), (64, 7))
LUT_ROM_WORDS = 64  # of one bit each

DEEPEST_IN_LUTS = 1024
LEAST_FILL = 0.125  # of its blocks, below which a placement is not worth the solver's time
MOST_PACKED = 9  # 8-bit weights in a URAM's row
SHORT_CASCADE_ROWS = 4 * URAM_ROWS  # deeper chains of URAMs are slow, so they are avoided
SPARE_DRAM_CELLS = 4  # for the bursts that are under way
SPARE_LONG_ROWS = 2  # for the rows that are being packed and unpacked


@dataclass(frozen=True)
class Memory:
    layer: str
    role: Role
    bits: int  # in a word
    words: int  # that it needs
    copies: int = 1
    port: int = 0  # for an input's FIFO, which input
    frame_bytes: int = 0  # that would pass through DRAM; 0 unless it is a long skip
    style: Style = "distributed"
    long: bool = False  # built as `ay_long_fifo`, which packs its words into whole rows

    @property
    def is_fifo(self) -> bool:
        return self.role in ("input", "vectors", "dma")

    @property
    def is_table(self) -> bool:
        """Its contents are fixed, and are read over and over."""
        return self.role in ("weights", "constants")

    @property
    def is_long_skip(self) -> bool:
        """Its words wait so long that they may be gathered into rows or bursts."""
        return self.frame_bytes > 0

    @property
    def pack(self) -> int:
        """The words in a row. A URAM has one width only, so narrow words would waste most of it."""
        if self.long:
            return URAM_BITS // self.bits
        if self.style == "shared":
            return _packs_for_half_a_uram(self)[0]
        if self.role == "weights" and self.style == "ultra":
            return _pack_for_urams(self)
        return 1

    @property
    def banks(self) -> list[int]:
        """The rows of each array that the RTL declares."""
        if self.long:
            return _long_fifo_banks(self)
        if self.is_fifo:
            return _fifo_banks(self)
        return [self.words // self.pack]

    @property
    def depth(self) -> int:
        """The words of a FIFO as built: all that its blocks hold."""
        if self.style == "dram" or self.words <= DEEPEST_SHIFT_FIFO:
            return self.words
        return sum(self.banks) * self.pack + _words_beside_memory(self.style)

    @property
    def blocks(self) -> dict[Style, float]:
        """How many LUTs, BRAM18s and URAMs it takes."""
        if self.style == "distributed":
            return {"distributed": self.copies * _luts(self)}
        if self.style == "shared":
            return {"ultra": 0.5}
        if self.style == "dram":  # only its writer's and its reader's buffers are on chip
            return replace(dma_buffer(self.layer), copies=2).blocks
        row_bits, shapes = self.bits * self.pack, BLOCK_SHAPES[self.style]
        count = self.copies * sum(_tiles(rows, row_bits, shapes) for rows in self.banks)
        queues = 0  # each of FINN's FIFOs in URAM has one, of a LUT a bit
        if self.is_fifo and self.style == "ultra":
            queues = len(self.banks) if self.long else 1
        return {self.style: count, "distributed": queues * row_bits}

    @property
    def bytes(self) -> int:
        return int(sum(count * BLOCK_BYTES[style] for style, count in self.blocks.items()))


def dma_buffer(layer: str) -> Memory:
    return Memory(layer, "dma", BEAT_BITS, DMA_BEATS + FIFO_REGISTER_WORDS)


def placements(memory: Memory) -> list[Memory]:
    """The same memory in each style that may suit it, for the solver to choose from."""
    if memory.role == "replay":  # the RTL decides by its depth
        in_luts = memory.words <= DEEPEST_REPLAY_IN_LUTS
        return [replace(memory, style="distributed" if in_luts else "block")]
    if memory.role in ("queue", "dma") or memory.words <= DEEPEST_SHIFT_FIFO:
        return [memory]

    placed = [replace(memory, style="distributed")] if memory.words <= DEEPEST_IN_LUTS else []
    # A bitstream cannot fill a URAM, and the host loads only weights.
    styles: tuple[Style, ...] = ("block",) if memory.role == "constants" else ("block", "ultra")
    for style in styles:
        in_blocks = replace(memory, style=style)
        if not placed or _fill(in_blocks) >= LEAST_FILL:
            placed.append(in_blocks)
    if memory.role == "weights" and _packs_for_half_a_uram(memory):
        placed.append(replace(memory, style="shared"))
    if memory.is_long_skip:
        placed.append(replace(memory, style="dram"))
        if 2 * memory.bits <= URAM_BITS:  # at least two words to a row
            placed += [replace(memory, style=style, long=True) for style in styles]
    return placed


def long_fifo_blocks(fifo: Memory) -> int:
    """How many blocks deep a long FIFO is. Each frame's last row may be part empty."""
    frames = fifo.words * dram_word_bytes(fifo.bits) / fifo.frame_bytes
    rows = fifo.words / fifo.pack + frames + SPARE_LONG_ROWS
    return math.ceil(rows / _block_rows(fifo.style))


def dram_cells(fifo: Memory) -> int:
    """The bursts in a skip's ring in DRAM. Each frame's last may be part empty."""
    held = fifo.words * dram_word_bytes(fifo.bits)
    return math.ceil(held / BURST_BYTES) + math.ceil(held / fifo.frame_bytes) + SPARE_DRAM_CELLS


def dram_word_bytes(bits: int) -> int:
    """A power of two, so that whole words fill a beat."""
    return power_of_two_from(math.ceil(bits / 8))


def power_of_two_from(number: int) -> int:
    """The least that is `number` or more."""
    return 1 << (number - 1).bit_length()


def _even_packs(table: Memory) -> list[int]:
    """Those that leave no row part empty."""
    return [pack for pack in range(1, MOST_PACKED + 1) if table.words % pack == 0]


def _packs_for_half_a_uram(weights: Memory) -> list[int]:
    return [
        pack
        for pack in _even_packs(weights)
        if weights.words // pack <= HALF_URAM_ROWS and weights.bits * pack <= URAM_BITS
    ]


def _pack_for_urams(weights: Memory) -> int:
    """The fewest URAMs first, then a short cascade, then the narrowest row."""

    def cost(pack: int) -> tuple[int, int]:
        rows = weights.words // pack
        urams = _tiles(rows, weights.bits * pack, BLOCK_SHAPES["ultra"])
        return urams, max(0, rows - SHORT_CASCADE_ROWS)

    return min(_even_packs(weights), key=cost)


def _fifo_banks(fifo: Memory) -> list[int]:
    """FINN's FIFO is a power of two deep, or the sum of two where that saves whole blocks.

    For 2,500 words in BRAM it declares 2,048 and 512 rows; for 3,100 it declares 4,096.
    """
    needed = fifo.words - _words_beside_memory(fifo.style)
    if fifo.style == "distributed":
        return [power_of_two_from(needed)]
    least = _block_rows(fifo.style)
    single = max(least, power_of_two_from(needed))
    first = single // 2
    second = max(least, power_of_two_from(max(1, needed - first)))
    return [first, second] if second < first else [single]


def _long_fifo_banks(fifo: Memory) -> list[int]:
    """A chain of FINN's FIFOs, each a power of two of blocks deep: 5 blocks are 1 and 4."""
    blocks = long_fifo_blocks(fifo)
    powers = [1 << bit for bit in range(blocks.bit_length())]
    return [power * _block_rows(fifo.style) for power in powers if blocks & power]


def _words_beside_memory(style: Style) -> int:
    return FIFO_REGISTER_WORDS + (FIFO_URAM_QUEUE_WORDS if style == "ultra" else 0)


def _luts(memory: Memory) -> int:
    """Of one copy in the style "distributed": a shift register, a ROM or a RAM."""
    if memory.role == "queue" or (memory.is_fifo and memory.words <= DEEPEST_SHIFT_FIFO):
        return memory.bits
    if memory.is_table:
        # A column of n words has 2^n patterns. Equal columns share a LUT, and the two constant
        # ones need none.
        patterns = 2 ** min(memory.words, LUT_ROM_WORDS) - 2
        return min(memory.bits, patterns) * math.ceil(memory.words / LUT_ROM_WORDS)
    return SLICE_LUTS * _tiles(memory.banks[0], memory.bits, SLICE_SHAPES)


def _fill(memory: Memory) -> float:
    return memory.bits * memory.words * memory.copies / (8 * memory.bytes)


def _block_rows(style: Style) -> int:
    return BLOCK_SHAPES[style][0][0]


def _tiles(rows: int, bits: int, shapes: Sequence[tuple[int, int]]) -> int:
    """The fewest blocks of one shape that cover an array."""
    return min(math.ceil(rows / deep) * math.ceil(bits / wide) for deep, wide in shapes)
