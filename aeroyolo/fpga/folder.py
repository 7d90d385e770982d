"""An FPGA folder: the names of its files, and reading it back. Needs no FINN."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, model_validator
from typing_extensions import NotRequired, TypedDict

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, file_hash, read_text
from aeroyolo.fpga.boards import Board, built_in_boards, find_board
from aeroyolo.fpga.kernel import FrameInput, Kernel
from aeroyolo.fpga.plan.summary import PlanSummary
from aeroyolo.fpga.probes import Probes
from aeroyolo.stored import MAX_RECORD_BYTES, Versioned, parse_stored, refuse_lfs_pointer

FORMAT_VERSION = 3  # 2 added the RTL, and 3 has one AXI master
GRAPH_FILE = "finn.onnx"
DESIGN_FILE = "design.json"
PAGE_FILE = "plan.html"
WEIGHTS_FILE = "weights.bin"  # little-endian 32-bit words, for the URAMs
RTL_FOLDER = "rtl"
BUILD_FOLDER = "build"  # what the simulator and the vendor's tools make
EXPORT_AGAIN = "Export the model again."


class HeadOutput(TypedDict):
    tensor: str
    stride: int
    scales: list[float]  # of each channel, from its 16-bit values to logits


class Instance(TypedDict):
    name: str
    kind: str
    layer: str


class DesignSummary(PlanSummary):
    format_version: int
    ip: bool  # whether the build stops at a packaged IP
    input: FrameInput
    hardware_layers: int
    outputs: list[HeadOutput]
    layers: list[Instance]


class Design(DesignSummary):
    """What `design.json` holds."""

    kernel: dict[str, object]  # a `Kernel`
    probes: dict[str, object]  # `Probes`
    hashes: dict[str, str]
    board_definition: NotRequired[dict[str, object]]  # of a user's own board


@dataclass(frozen=True)
class Folder:
    path: Path
    design: Design
    kernel: Kernel
    probes: Probes

    @property
    def board(self) -> Board:
        return find_board(self.design.get("board_definition") or self.design["board"])

    @property
    def frames_in_pipeline(self) -> int:
        return math.ceil(self.design["latency_cycles"] / self.design["cycles_per_frame"])

    def weights(self) -> np.ndarray:
        return np.fromfile(self.checked(WEIGHTS_FILE), "<u4")

    def checked(self, name: str) -> Path:
        """The weights or the model, which would give wrong results without a word if changed."""
        path = self.path / name
        if path.is_file():
            refuse_lfs_pointer(path)
        if not path.is_file() or file_hash(path) != self.design["hashes"].get(name):
            raise UserError(f"{path} is missing, damaged or of another design. {EXPORT_AGAIN}")
        return path

    def rtl(self) -> Path:
        """The folder of RTL, once all of its files are found. They may have been edited."""
        if self.design["format_version"] < FORMAT_VERSION:
            raise UserError(
                f"{self.path} has the RTL of an earlier release. Write it anew with: aeroyolo "
                f"export {self.path} --to fpga --board {self.design['board']} -o NEW_FOLDER"
            )
        for name in (*self.kernel.sources, *self.kernel.memories):
            if not (path := self.path / RTL_FOLDER / name).is_file():
                raise UserError(f"{path} is missing. {EXPORT_AGAIN}")
        return self.path / RTL_FOLDER


_Count = int | FiniteFloat  # two layers may share a block


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class _Output(_Open):
    scales: list[FiniteFloat]


class _Row(_Open):
    layer: str
    memory_bytes: _Count
    bram18: _Count
    uram: _Count
    dsp: _Count
    lut: _Count


class _StoredDesign(_Open):
    """The parts of `design.json` that are read back. Its other figures pass unchecked."""

    board: str
    board_definition: Board | None = None
    clock_mhz: Annotated[FiniteFloat, Field(gt=0)]
    budget_bytes: PositiveInt
    cycles_per_frame: PositiveInt
    latency_cycles: PositiveInt
    dsp: _Count
    plan: list[_Row]
    outputs: list[_Output]
    kernel: Kernel
    probes: Probes
    hashes: dict[str, str]

    @model_validator(mode="after")
    def _names_what_exists(self) -> "_StoredDesign":
        if self.board_definition is None and self.board not in built_in_boards():
            raise ValueError(f"there is no board {self.board[:40]!r}")
        named = {x.layer for x in self.probes.parts} | {x.layer for x in self.probes.taps}
        if strays := named - {row.layer for row in self.plan}:
            raise ValueError(f"its plan has no layer {min(strays)[:40]!r}")
        return self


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
    stored = parse_stored(text, _StoredDesign, *reading, EXPORT_AGAIN)
    design = cast(Design, stored.model_dump(mode="json", exclude_unset=True))
    return Folder(Path(folder), design, stored.kernel, stored.probes)
