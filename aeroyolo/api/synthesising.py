"""`synthesise`."""

from typing import TYPE_CHECKING

from aeroyolo.extras import require
from aeroyolo.files import PathLike

if TYPE_CHECKING:
    from aeroyolo.fpga.synth.comparison import Synthesis


def synthesise(folder: PathLike, *, layers: str = "*") -> "Synthesis":
    """Map an FPGA folder with Yosys: its counts beside the planner's, and its worst path and net.

    `layers` is patterns such as `"l8_*,head*"`, for a part of the kernel.
    """
    from aeroyolo.fpga.folder import open_folder
    from aeroyolo.fpga.synth.comparison import synthesise_layers

    design = open_folder(folder)
    require("synthesise")
    return synthesise_layers(design, layers)
