"""`simulate`."""

import itertools
from typing import Any

import numpy as np

from aeroyolo import defaults
from aeroyolo.data.scenes import make_scene
from aeroyolo.errors import UserError
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.fpga.folder import open_folder
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.letterbox import letterbox
from aeroyolo.runtime.sources import source_files

RANGES = {
    "frames": (2, 1000),
    "stalls": (0, 0.9),
    "dram_latency": (1, 100_000),
    "seed": (0, 2**31 - 2),
}


def simulate(
    folder: PathLike,
    *,
    source: PathLike | None = None,
    frames: int | None = None,
    stalls: float = 0.0,
    dram_latency: int = defaults.DRAM_LATENCY,
    seed: int = 0,
) -> dict[str, Any]:
    """Run an FPGA folder's RTL in Verilator, and compare it with the integer reference.

    The frames are images from `source`, or generated scenes; by default, enough to fill the
    pipeline. `stalls` is the share of cycles in which each channel of each port stalls at random.
    A deadlock is a UserError that names the edge.
    """
    design = open_folder(folder)
    frames = design.frames_in_pipeline + 1 if frames is None else frames
    given = {"frames": frames, "stalls": stalls, "dram_latency": dram_latency, "seed": seed}
    for name, (least, most) in RANGES.items():
        if not least <= given[name] <= most:
            raise UserError(f"{name} is from {least:,} to {most:,}, not {given[name]}.")
    require("simulate")
    from aeroyolo.export.load import FOLDER_MODEL, load_integer_graph
    from aeroyolo.fpga.sim.cosimulation import cosimulate

    ints = load_integer_graph(design.checked(FOLDER_MODEL))
    if source is None:
        rng = np.random.default_rng(seed)
        images = (make_scene(rng)[0] for _ in range(frames))
    else:
        paths = itertools.islice(itertools.cycle(source_files(source)), frames)
        images = (read_image(path) for path in paths)
    inputs = [letterbox(image, ints.card.size)[0] for image in images]
    conditions = {"latency": dram_latency, "stall_percent": round(100 * stalls), "seed": seed}
    return cosimulate(design, ints, inputs, **conditions) | given
