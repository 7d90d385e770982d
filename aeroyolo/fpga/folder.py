"""An FPGA folder: the names of its files, and reading it back. Needs no FINN."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, file_hash, read_text
from aeroyolo.fpga.design_record import Design
from aeroyolo.fpga.kernel import Kernel
from aeroyolo.fpga.probes import Probes
from aeroyolo.stored import MAX_RECORD_BYTES, Versioned, parse_stored

FORMAT_VERSION = 2
GRAPH_FILE = "finn.onnx"
DESIGN_FILE = "design.json"
PAGE_FILE = "plan.html"
WEIGHTS_FILE = "weights.bin"  # little-endian 32-bit words, for the URAMs
RTL_FOLDER = "rtl"
BUILD_FOLDER = "build"  # what the simulator and the vendor's tools make
EXPORT_AGAIN = "Export the model again."


@dataclass(frozen=True)
class Folder:
    path: Path
    design: dict[str, Any]  # what `design.json` holds
    kernel: Kernel
    probes: Probes

    @property
    def frames_in_pipeline(self) -> int:
        return math.ceil(self.design["latency_cycles"] / self.design["cycles_per_frame"])

    def weights(self) -> np.ndarray:
        return np.fromfile(self.checked(WEIGHTS_FILE), "<u4")

    def checked(self, name: str) -> Path:
        """The weights or the model, which would give wrong results without a word if changed."""
        path = self.path / name
        if not path.is_file() or file_hash(path) != self.design["hashes"].get(name):
            raise UserError(f"{path} is missing, damaged or of another design. {EXPORT_AGAIN}")
        return path

    def rtl(self) -> Path:
        """The folder of RTL, once all of its files are found. They may have been edited."""
        for name in (*self.kernel.sources, *self.kernel.memories):
            if not (path := self.path / RTL_FOLDER / name).is_file():
                raise UserError(f"{path} is missing. {EXPORT_AGAIN}")
        return self.path / RTL_FOLDER


def open_folder(folder: PathLike) -> Folder:
    path = Path(folder) / DESIGN_FILE
    if not path.is_file():
        raise UserError(f"{folder} is not an FPGA folder. Make one with `export --to fpga`.")
    text, reading = read_text(path, MAX_RECORD_BYTES), (FORMAT_VERSION, path, "is damaged")
    if parse_stored(text, Versioned, *reading, EXPORT_AGAIN).format_version == 1:
        raise UserError(
            f"{folder} holds a design without RTL. "
            f"Add it with: aeroyolo export {folder} --to fpga -o {folder}"
        )
    design = parse_stored(text, Design, *reading, EXPORT_AGAIN)
    return Folder(Path(folder), design.model_dump(mode="json"), design.kernel, design.probes)
