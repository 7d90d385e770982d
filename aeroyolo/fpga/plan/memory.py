"""A memory as the RTL declares it, and the whole blocks that it occupies."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from aeroyolo.fpga.kernel import BURST_BYTES

Role = Literal[
    "weights", "constants", "window", "replay", "row", "input", "vectors", "queue", "dma"
]
# FINN's names for LUTs, BRAM and URAM; then half of a URAM, and the board's DRAM.
Style = Literal["distributed", "block", "ultra", "shared", "dram"]

KINDS: dict[Role, str] = {  # as the summary groups them
    "weights": "weights",
    "constants": "requant_constants",
    "window": "line_buffers",
    "replay": "line_buffers",
    "row": "line_buffers",
    "input": "fifos",
    "vectors": "fifos",
    "queue": "queues",
    "dma": "queues",
}
BLOCK_BYTES: dict[Style, int] = {"distributed": 8, "block": 2304, "ultra": 36864}
BLOCK_SHAPES: dict[Style, tuple[tuple[int, int], ...]] = {  # (words, bits)
    "block": ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1)),
    "ultra": ((4096, 72),),
}
LUT_RAM_SHAPES = ((32, 14), (64, 7))  # of eight LUTs, written at one address and read at another
LUT_ROM_WORDS = 64
SHIFT_WORDS = 33  # FINN's FIFO is a shift register up to this, of one LUT a bit
URAM_QUEUE_WORDS = 16  # behind FINN's FIFO in URAM
DEEPEST_IN_LUTS = 1024
DEEPEST_REPLAY_IN_LUTS = 256
LEAST_FILL = 0.125  # of a block, below which it is not worth a try
MOST_PACKED = 9
LONGEST_CASCADE_ROWS = 4 * 4096  # of URAMs without registers between them, if it can be helped
URAM_BITS, SHARED_ROWS = 72, 2048
DMA_BITS, DMA_WORDS = 128, 65


@dataclass(frozen=True)
class Memory:
    layer: str
    role: Role
    bits: int  # in a word
    words: int  # that it needs
    copies: int = 1
    port: int = 0  # for an input's FIFO, which input
    frame_bytes: int = 0  # that would pass through DRAM; 0 unless its words wait long
    style: Style = "distributed"
    long: bool = False  # a FIFO that packs its words into whole rows of its blocks

    @property
    def is_fifo(self) -> bool:
        return self.role in ("input", "vectors", "dma")

    def placements(self) -> list["Memory"]:
        """The same memory in each kind of block that may suit it."""
        if self.role == "replay":
            shallow = self.words <= DEEPEST_REPLAY_IN_LUTS
            return [replace(self, style="distributed" if shallow else "block")]
        if self.role in ("queue", "dma") or self.words <= SHIFT_WORDS:
            return [self]
        placed = [replace(self, style="distributed")] * (self.words <= DEEPEST_IN_LUTS)
        for style in BLOCK_SHAPES:
            if (self.role, style) == ("constants", "ultra"):  # the host loads only weights
                continue
            memory = replace(self, style=style)
            filled = self.bits * self.words * self.copies / (8 * memory.bytes)
            if filled >= LEAST_FILL or not placed:
                placed.append(memory)
        if self.role == "weights" and self._shared_pack:
            placed.append(replace(self, style="shared"))
        if self.frame_bytes:
            placed.append(replace(self, style="dram"))
        if self.frame_bytes and 2 * self.bits <= URAM_BITS:
            placed += [replace(self, style=style, long=True) for style in BLOCK_SHAPES]
        return placed

    @property
    def pack(self) -> int:
        """The words in a row: narrow weights lie side by side in URAM, which has one width only."""
        if self.long:
            return URAM_BITS // self.bits
        if self.style == "shared":
            return self._shared_pack
        if (self.role, self.style) != ("weights", "ultra"):
            return 1

        def cost(pack: int) -> tuple[int, int]:
            rows = self.words // pack
            return _tiles(rows, self.bits * pack, BLOCK_SHAPES["ultra"]), max(
                rows, LONGEST_CASCADE_ROWS
            )

        return min(self._packs, key=cost)

    @property
    def banks(self) -> list[int]:
        """FINN's FIFO is a power of two deep, or the sum of two where that saves whole blocks."""
        if not self.is_fifo:
            return [self.words // self.pack]
        if self.long:
            rows, count = BLOCK_SHAPES[self.style][0][0], self.blocks_deep
            return [rows << bit for bit in range(count.bit_length()) if count >> bit & 1]
        needed = self.words - self._words_outside
        if self.style == "distributed":
            return [_power_of_two_from(needed)]
        least = BLOCK_SHAPES[self.style][0][0]
        whole = max(least, _power_of_two_from(needed))
        rest = max(least, _power_of_two_from(max(1, needed - whole // 2)))
        return [whole // 2, rest] if rest < whole // 2 else [whole]

    @property
    def depth(self) -> int:
        """The words of a FIFO as built: all that its blocks hold."""
        if self.style == "dram" or self.words <= SHIFT_WORDS:
            return self.words
        return sum(self.banks) * self.pack + self._words_outside

    @property
    def blocks_deep(self) -> int:
        """Of a long FIFO. Each frame's last row may be part empty."""
        rows = self.words / self.pack + self.words * dram_word_bytes(self.bits) / self.frame_bytes
        return math.ceil((rows + 2) / BLOCK_SHAPES[self.style][0][0])

    @property
    def dram_cells(self) -> int:
        """Bursts in a ring in DRAM. Some are under way, and each frame's last may be part empty."""
        held = self.words * dram_word_bytes(self.bits)
        return math.ceil(held / BURST_BYTES) + math.ceil(held / self.frame_bytes) + 4

    @property
    def blocks(self) -> dict[Style, float]:
        if self.style == "shared":
            return {"ultra": 0.5}
        if self.style == "dram":
            buffers = Memory(self.layer, "dma", DMA_BITS, DMA_WORDS, copies=2)
            return buffers.blocks
        if self.style == "distributed":
            return {"distributed": self.copies * self._luts}
        count = self.copies * sum(
            _tiles(n, self.bits * self.pack, BLOCK_SHAPES[self.style]) for n in self.banks
        )
        queues = self.is_fifo * (self.style == "ultra") * (len(self.banks) if self.long else 1)
        return {self.style: count, "distributed": queues * self.bits * self.pack}

    @property
    def bytes(self) -> int:
        return int(sum(count * BLOCK_BYTES[style] for style, count in self.blocks.items()))

    @property
    def _packs(self) -> list[int]:
        return [n for n in range(1, MOST_PACKED + 1) if self.words % n == 0]

    @property
    def _shared_pack(self) -> int:
        """0 if it does not fit half of a URAM."""
        fitting = (n for n in self._packs if self.words // n <= SHARED_ROWS)
        return next((n for n in fitting if n * self.bits <= URAM_BITS), 0)

    @property
    def _luts(self) -> int:
        if self.role == "queue" or (self.is_fifo and self.words <= SHIFT_WORDS):
            return self.bits
        if self.role in ("weights", "constants"):
            # A bit of so few words that it equals another bit, or never changes, takes no LUT.
            distinct = min(self.bits, 2 ** min(self.words, LUT_ROM_WORDS) - 2)
            return distinct * math.ceil(self.words / LUT_ROM_WORDS)
        return 8 * _tiles(self.banks[0], self.bits, LUT_RAM_SHAPES)

    @property
    def _words_outside(self) -> int:
        return 1 + URAM_QUEUE_WORDS * (self.style == "ultra")


def dram_word_bytes(bits: int) -> int:
    return _power_of_two_from(math.ceil(bits / 8))


def _tiles(words: int, bits: int, shapes: tuple[tuple[int, int], ...]) -> int:
    return min(math.ceil(words / deep) * math.ceil(bits / wide) for deep, wide in shapes)


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
