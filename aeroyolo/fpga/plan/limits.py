"""What a plan must keep to."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction

from typing_extensions import TypedDict

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.fpga.boards import Board, BoardLike, find_board
from aeroyolo.fpga.plan.cost import Cost

# A fuller chip is hard to route at the planned clock. The other LUTs are also the shell's.
DEFAULT_DSP_SHARE, LUT_SHARE = 0.5, 0.8
DRAM_SHARE = 0.5  # of its peak, as reads and writes alternate
MOST_DRAM_SKIPS = 8  # each is an AXI master, and a bank takes 15
CLOCKS_MHZ = (10, 500)
BUDGET_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20}


class DoesNotFit(UserError):
    """No design keeps to the limits. The message says what is over, and what would fit."""


class LimitOptions(TypedDict, total=False):
    """What `read_limits` takes beside the board."""

    budget: str | int
    dsp: int | None
    clock: float
    fps: float | None
    on_chip: bool


class BoardOptions(LimitOptions):
    board: BoardLike


@dataclass(frozen=True)
class Limits:
    board: Board
    budget_bytes: int
    dsp: int
    clock_mhz: float = defaults.CLOCK_MHZ
    fps: float | None = None  # the fastest that fits, by default
    on_chip: bool = False

    @property
    def wanted_cycles(self) -> int | None:
        return None if self.fps is None else max(1, int(self.clock_mhz * 1e6 / self.fps))

    def tightened(self, share: float) -> "Limits":
        board = replace(self.board, bram18=int(self.board.bram18 * (1 - share)))
        return replace(self, board=board, budget_bytes=int(self.budget_bytes * (1 - share)))

    def options(self) -> BoardOptions:
        """What `read_limits` would make these of. A user's board is there whole, not as a path."""
        return {
            "board": self.board.name if self.board.is_built_in else self.board.definition(),
            "budget": self.budget_bytes,
            "clock": self.clock_mhz,
            "dsp": self.dsp,
            "fps": self.fps,
            "on_chip": self.on_chip,
        }

    def at(self, cycles: int) -> Cost:
        """The most of each resource, for a design that takes `cycles` a frame."""
        seconds = cycles / (self.clock_mhz * 1e6)
        return Cost(
            memory_bytes=self.budget_bytes,
            bram18=self.board.bram18,
            uram=self.board.uram,
            dsp=self.dsp,
            lut=int(self.board.lut * LUT_SHARE),
            dram_bytes=self.board.dram_bytes_per_second * DRAM_SHARE * seconds,
            dram_skips=0 if self.on_chip else MOST_DRAM_SKIPS,
            loss=math.inf,
        )


def read_limits(
    board: BoardLike = defaults.BOARD,
    budget: str | int = defaults.BUDGET,
    dsp: int | None = None,
    clock: float = defaults.CLOCK_MHZ,
    fps: float | None = None,
    on_chip: bool = False,
) -> Limits:
    """From the options as users give them."""
    chosen = find_board(board)
    if dsp is not None and not 1 <= dsp <= chosen.dsp:
        raise UserError(f"The {chosen.name} has 1 to {chosen.dsp:,} DSPs to use, not {dsp:,}.")
    if not CLOCKS_MHZ[0] <= clock <= CLOCKS_MHZ[1]:
        raise UserError("The clock is from {} to {} MHz, not {}.".format(*CLOCKS_MHZ, clock))
    if fps is not None and not 0.01 <= fps <= 1e6:
        raise UserError(f"fps is from 0.01 to 1,000,000, not {fps}.")
    dsp = int(chosen.dsp * DEFAULT_DSP_SHARE) if dsp is None else dsp
    return Limits(chosen, parse_budget(budget), dsp, clock, fps, on_chip)


def parse_budget(budget: str | int) -> int:
    """`"10MB"`, `"4.5 MB"`, `"800kB"` or a plain number, as bytes. A megabyte is 10^6 bytes."""
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*([a-z]*)\s*", str(budget).lower())
    count = int(Fraction(match[1]) * BUDGET_UNITS.get(match[2], 0)) if match else 0
    if count <= 0:
        raise UserError(
            f"The budget '{budget}' should be a size above zero, such as 10MB or 800kB."
        )
    return count
