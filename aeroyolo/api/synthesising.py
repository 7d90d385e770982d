"""`synthesise`."""

from typing import TYPE_CHECKING

from aeroyolo.extras import require
from aeroyolo.files import PathLike

if TYPE_CHECKING:
    from aeroyolo.fpga.synthesis import Synthesis


def synthesise(folder: PathLike, *, layers: str | None = None) -> "Synthesis":
    """Map layers of an FPGA folder with Yosys, and put the counts beside the planner's.

    `layers` is patterns such as `"l8_*,head*"`. By default, a few that have every kind of module.
    """
    from aeroyolo.fpga.folder import open_folder
    from aeroyolo.fpga.synthesis import synthesise_layers

    design = open_folder(folder)
    require("synthesise")
    return synthesise_layers(design, layers)
