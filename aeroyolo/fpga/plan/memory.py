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
    DMA_BEATS,
    HALF_URAM_ROWS,
    URAM_BITS,
    URAM_ROWS,
    WIDEST_SLICE,
)

Role = Literal[
    "weights",
    "constants",  # of the requantiser
    "table",  # of an activation, once for each lane
    "window",  # the sliding window's ring of pixels
    "lines",  # the rows above a pixel, for a window that gives all its taps at once
    "replay",  # the MVAU's input vector, read again for each group of output channels
    "row",  # that an upsampler repeats
    "input",  # the FIFO on one of the layer's inputs
    "vectors",  # the FIFO between the sliding window and the MVAU
    "sums",  # the short queue behind an MVAU
    "queue",  # the short one behind a requantiser
    "skew",  # shift registers, which bring each DSP of a chain its operands in its turn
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

DEEPEST_ROM, LARGEST_ROM_LUTS = 256, 2048  # in LUTs; so deep, it is still one level of logic
SHALLOW_WORDS = 64  # a RAM of so few is always in LUTs
LARGEST_RAM_LUTS = 208  # of a deeper one, all of which its read address drives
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
        return self.role in ("weights", "constants", "table")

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
    def rows(self) -> int:
        """A FIFO gets all that its blocks hold, and has one more word at its output."""
        if not self.is_fifo or self.style == "dram":
            return self.words // self.pack
        needed = self.words - 1
        if self.long:  # each frame's last row may be part empty
            frames = self.words * dram_word_bytes(self.bits) / self.frame_bytes
            needed = math.ceil(self.words / self.pack + frames) + SPARE_LONG_ROWS
        step = SHALLOW_WORDS if self.style == "distributed" else BLOCK_SHAPES[self.style][0][0]
        rows = math.ceil(needed / step) * step
        return min(rows, power_of_two_from(needed)) if self.style == "distributed" else rows

    @property
    def banks(self) -> list[int]:
        """The rows of each array that the RTL declares: two, where one might be rounded up."""
        rows, bits = self.rows, self.bits * self.pack
        if self.style != "block" or not (self.is_fifo or self.role == "window"):
            return [rows]
        first = power_of_two_from(rows) // 2
        apart = _rounded_tiles(first, bits) + _rounded_tiles(rows - first, bits)
        return [first, rows - first] if apart < _rounded_tiles(rows, bits) else [rows]

    @property
    def depth(self) -> int:
        """The words of a FIFO as built."""
        return self.words if self.style == "dram" else self.rows * self.pack + 1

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
        return {self.style: self.copies * sum(_tiles(x, row_bits, shapes) for x in self.banks)}

    @property
    def cautious_bram18(self) -> int:
        """By FINN's formulas, which are fitted to Vivado, and never fewer than `blocks` has."""
        if self.style != "block":
            return 0
        bits = self.bits * self.pack
        if not self.is_table:
            return self.copies * sum(_rounded_tiles(rows, bits) for rows in self.banks)
        shapes = BLOCK_SHAPES["block"][self.rows > BRAM_ROWS :]
        narrowest = min((shape for shape in shapes if shape[1] >= bits), key=min, default=shapes[0])
        return _tiles(self.rows, bits, [narrowest])

    @property
    def bytes(self) -> int:
        return int(sum(count * BLOCK_BYTES[style] for style, count in self.blocks.items()))


def dma_buffer(layer: str) -> Memory:
    return Memory(layer, "dma", BEAT_BITS, DMA_BEATS + 1)


def placements(memory: Memory) -> list[Memory]:
    """The same memory in each style that may suit it, for the solver to choose from."""
    if memory.role in ("table", "sums", "queue", "skew", "dma"):
        return [memory]
    placed = [memory] if _suits_luts(memory) else []
    if placed and memory.rows <= SHALLOW_WORDS and not memory.is_table:
        return placed
    # A bitstream cannot fill a URAM, and the host loads only weights. The other two are read with
    # no register behind them, for which a URAM is too slow.
    in_bram_only = memory.role in ("constants", "replay", "lines")
    styles: tuple[Style, ...] = ("block",) if in_bram_only else ("block", "ultra")
    for style in styles:
        in_blocks = replace(memory, style=style)
        if not placed or _fill(in_blocks) >= LEAST_FILL:
            placed.append(in_blocks)
    if memory.role == "weights" and memory.words > SHALLOW_WORDS and _packs_for_half_a_uram(memory):
        placed.append(replace(memory, style="shared"))
    if memory.is_long_skip:
        placed.append(replace(memory, style="dram"))
        if 2 * memory.bits <= URAM_BITS:  # at least two words to a row
            placed += [replace(memory, style=style, long=True) for style in styles]
    return placed


def _suits_luts(memory: Memory) -> bool:
    if memory.is_table:
        return memory.rows <= DEEPEST_ROM and _luts(memory) <= LARGEST_ROM_LUTS
    share = min(1, WIDEST_SLICE / memory.bits) if memory.is_fifo else 1
    return memory.rows <= SHALLOW_WORDS or _luts(memory) * share <= LARGEST_RAM_LUTS


def with_whole_urams(memories: Sequence[Memory]) -> list[Memory]:
    """Those that share a URAM are paired in order. If the last has no partner, it gets its own."""
    sharing = [x for x in memories if x.style == "shared"]
    odd = sharing[-1] if len(sharing) % 2 else None
    return [replace(x, style="ultra") if x is odd else x for x in memories]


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


def _luts(memory: Memory) -> int:
    """Of one copy in the style "distributed": shift registers, a ROM or a RAM."""
    if memory.role == "skew":
        return memory.bits
    if memory.is_table:
        # A column of n words has 2^n patterns. Equal columns of a slice share a LUT, and the two
        # constant ones need none.
        slices = math.ceil(memory.bits / WIDEST_SLICE)
        patterns = slices * (2 ** min(memory.words, LUT_ROM_WORDS) - 2)
        return min(memory.bits, patterns) * math.ceil(memory.words / LUT_ROM_WORDS)
    if memory.rows == 1:  # a register
        return 0
    return SLICE_LUTS * _tiles(memory.rows, memory.bits, SLICE_SHAPES)


def _fill(memory: Memory) -> float:
    return memory.bits * memory.words * memory.copies / (8 * memory.bytes)


def _rounded_tiles(rows: int, bits: int) -> int:
    """BRAM18s in the first shape that is deep enough for the whole array."""
    shapes = BLOCK_SHAPES["block"]
    return _tiles(rows, bits, [next((x for x in shapes if x[0] >= rows), shapes[-1])])


def _tiles(rows: int, bits: int, shapes: Sequence[tuple[int, int]]) -> int:
    """The fewest blocks of one shape that cover an array."""
    return min(math.ceil(rows / deep) * math.ceil(bits / wide) for deep, wide in shapes)
