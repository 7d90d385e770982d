"""`plan`."""

from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.fpga.boards import BoardLike
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.ir.card import SizeLike

if TYPE_CHECKING:
    from aeroyolo.fpga.exporting import PlanResult


def plan(
    model: PathLike,
    *,
    board: BoardLike = defaults.BOARD,
    size: SizeLike | None = None,
    classes: int | None = None,
    out: PathLike | None = None,
    **limits: Unpack[LimitOptions],
) -> "PlanResult":
    """The fastest FPGA design that fits, or the cheapest at `fps`. `out` gets its report.

    `board` is a name or a .toml file, and `limits` are `budget`, `dsp`, `fps`, `clock`,
    `on_chip` and `utilisation`. A network name or a float model may be planned with fewer weight
    bits, which `quantize` with the same options then trains. What cannot fit is refused with
    `DoesNotFit`, a UserError.
    """
    require("plan")
    from aeroyolo.fpga.exporting import plan_model

    chosen = read_limits(board, **limits)
    return plan_model(model, size, classes, chosen, Path(out) if out else None)
