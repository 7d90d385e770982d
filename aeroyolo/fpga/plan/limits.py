"""What a plan must keep to."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.fpga.boards import Board, find_board, parse_budget
from aeroyolo.fpga.plan.cost import Cost

# A fuller chip is hard to route at the planned clock. The other LUTs are also the shell's.
DEFAULT_DSP_SHARE, LUT_SHARE = 0.5, 0.8
DRAM_SHARE = 0.5  # of its peak, as reads and writes alternate
MOST_DRAM_SKIPS = 8  # each is an AXI master, and a bank takes 15
CLOCKS_MHZ = (10, 500)


class DoesNotFit(UserError):
    """No design keeps to the limits. The message says what is over, and what would fit."""


class LimitOptions(TypedDict, total=False):
    """What `read_limits` takes beside the board."""

    budget: str | int
    dsp: int | None
    clock: float
    fps: float | None
    on_chip: bool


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

    def options(self) -> dict[str, Any]:
        """What `read_limits` would make these of."""
        given = {"board": self.board.name, "budget": self.budget_bytes, "clock": self.clock_mhz}
        return given | {"dsp": self.dsp, "fps": self.fps, "on_chip": self.on_chip}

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
    board: str = defaults.BOARD,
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
