"""What a plan must keep to."""

import math
import re
from dataclasses import dataclass, field, replace
from fractions import Fraction

from typing_extensions import TypedDict

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.fpga.boards import Board, BoardLike, find_board
from aeroyolo.fpga.constants import BEAT_BYTES
from aeroyolo.fpga.plan.cost import Cost
from aeroyolo.fpga.plan.margins import Utilisation, UtilisationLike, read_utilisation

DRAM_SHARE = 0.5  # of its peak, as reads and writes alternate
BUS_SHARE = 0.75  # of a beat a cycle, for the master's reads and writes together
MOST_DRAM_SKIPS = 8  # each lengthens the master's multiplexers
MOST_ROM_BYTES = 300_000  # in LUTs, where they crowd the routing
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
    utilisation: UtilisationLike | None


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
    utilisation: Utilisation = field(default_factory=Utilisation, repr=False)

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
            "utilisation": str(self.utilisation),
        }

    def at(self, cycles: int) -> Cost:
        """The most of each resource, for a design that takes `cycles` a frame."""
        seconds = cycles / (self.clock_mhz * 1e6)
        board, shares = self.board, self.utilisation
        by_memory = board.dram_bytes_per_second * DRAM_SHARE * seconds
        return Cost(
            memory_bytes=self.budget_bytes,
            bram18=math.inf,  # the cautious count is never less
            uram=shares.of("uram", board.uram),
            dsp=self.dsp,
            lut=max(1, shares.of("lut", board.lut) - board.shell.luts),
            cautious_bram18=shares.of("bram", board.bram18),
            rom_bytes=MOST_ROM_BYTES,
            dram_bytes=min(by_memory, BEAT_BYTES * BUS_SHARE * cycles),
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
    utilisation: UtilisationLike | None = None,
) -> Limits:
    """From the options as users give them."""
    chosen = find_board(board)
    if dsp is not None and not 1 <= dsp <= chosen.dsp:
        raise UserError(f"The {chosen.name} has 1 to {chosen.dsp:,} DSPs to use, not {dsp:,}.")
    if not CLOCKS_MHZ[0] <= clock <= CLOCKS_MHZ[1]:
        raise UserError("The clock is from {} to {} MHz, not {}.".format(*CLOCKS_MHZ, clock))
    if fps is not None and not 0.01 <= fps <= 1e6:
        raise UserError(f"fps is from 0.01 to 1,000,000, not {fps}.")
    shares = read_utilisation(utilisation)
    dsp = shares.of("dsp", chosen.dsp) if dsp is None else dsp
    return Limits(chosen, parse_budget(budget), dsp, clock, fps, on_chip, shares)


def parse_budget(budget: str | int) -> int:
    """`"10MB"`, `"4.5 MB"`, `"800kB"` or a plain number, as bytes. A megabyte is 10^6 bytes."""
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*([a-z]*)\s*", str(budget).lower())
    count = int(Fraction(match[1]) * BUDGET_UNITS.get(match[2], 0)) if match else 0
    if count <= 0:
        raise UserError(
            f"The budget '{budget}' should be a size above zero, such as 10MB or 800kB."
        )
    return count
