"""An FPGA folder: the names of its files, and reading it back. Needs no FINN."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.fpga.kernel import Kernel
from aeroyolo.fpga.probes import Probes

FORMAT_VERSION = 2
GRAPH_FILE = "finn.onnx"
DESIGN_FILE = "design.json"
PLAN_FILE = "plan.json"  # of `plan`, which writes no RTL
PAGE_FILE = "plan.html"
WEIGHTS_FILE = "weights.bin"  # little-endian 32-bit words, for the URAMs
RTL_FOLDER = "rtl"
BUILD_FOLDER = "build"  # what the simulator and the vendor's tools make


@dataclass(frozen=True)
class Folder:
    path: Path
    design: dict[str, Any]  # what `design.json` holds
    kernel: Kernel
    probes: Probes

    def weights(self) -> np.ndarray:
        path = self.path / WEIGHTS_FILE
        if not path.is_file() or path.stat().st_size != 4 * self.kernel.weight_words:
            raise UserError(f"{path} is missing or cut short. Export the model again.")
        return np.fromfile(path, "<u4")


def open_folder(folder: PathLike) -> Folder:
    path = Path(folder) / DESIGN_FILE
    if not path.is_file():
        raise UserError(f"{folder} is not an FPGA folder. Make one with `export --to fpga`.")
    try:
        design = json.loads(path.read_bytes())
        if design["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} comes from a newer aeroyolo. Upgrade aeroyolo.")
        if design["format_version"] == 1:
            raise UserError(
                f"{folder} holds a design without RTL. "
                f"Add it with: aeroyolo export {folder} --to fpga -o {folder}"
            )
        kernel, probes = Kernel(**design["kernel"]), Probes(**design["probes"])
        return Folder(Path(folder), design, kernel, probes)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Export the model again.") from error
