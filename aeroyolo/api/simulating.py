"""`simulate`."""

from typing import TYPE_CHECKING

from aeroyolo import defaults
from aeroyolo.extras import require
from aeroyolo.files import PathLike

if TYPE_CHECKING:
    from aeroyolo.fpga.sim.cosimulation import Simulation


def simulate(
    folder: PathLike,
    *,
    source: PathLike | None = None,
    frames: int | None = None,
    stalls: float = 0.0,
    dram_latency: int = defaults.DRAM_LATENCY,
    seed: int = 0,
) -> "Simulation":
    """Co-simulate: run an FPGA folder's RTL in Verilator, and compare with the integer reference.

    The frames are images from `source`, or generated scenes; by default, enough to fill the
    pipeline. `stalls` is the share of cycles in which each channel of each port stalls at random.
    A deadlock is a UserError that names the edge.
    """
    from aeroyolo.fpga.folder import open_folder

    design = open_folder(folder)
    require("simulate")
    from aeroyolo.fpga.sim.cosimulation import simulate_folder

    return simulate_folder(design, source, frames, stalls, dram_latency, seed)
