"""Boards, read from `boards.toml` or from a user's file in the same form."""

import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from aeroyolo.errors import UserError, unknown
from aeroyolo.files import PathLike, read_text
from aeroyolo.fpga.kernel import TOP
from aeroyolo.stored import first_fault

BOARDS_FILE = Path(__file__).with_suffix(".toml")
MAX_FILE_BYTES = 100_000
ULTRASCALE_PLUS = re.compile(r"x[acq](zu\d|k2\d|u\d|[akv]u\d+p)", re.IGNORECASE)
# By family: the names of its boards and of its parts, and why it cannot take a design.
UNSUPPORTED = {
    "Zynq-7000": (
        r"pynqz\d|zed(board)?|zybo.*|zc70\d|(arty|cora|eclypse)z7.*|(micro|pico|mini)zed|x[acq]7z.+",
        "It has no URAM, and its DSP48E1 multiplies 25 bits where the RTL needs the DSP48E2's 27.",
    ),
    "Versal": (
        r"v[cemph]k\d+|v[78]0|x[acq]v[cemph]\d.+",
        "It has the DSP58 in place of the RTL's DSP48E2, and its memory lies behind a network on "
        "chip, for which there is no shell.",
    ),
}

BoardLike = PathLike | Mapping[str, object]  # a name, a .toml file, or a `Board.definition()`


def _plain(text: str) -> str:
    """It will stand unquoted in Tcl and in a shell script."""
    if not re.fullmatch(r"\w[\w.:/-]{0,199}", text, re.ASCII):
        raise ValueError("use only letters, digits and _ . : / -")
    return text


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _unsupported(name: str) -> str | None:
    for family, (names, reason) in UNSUPPORTED.items():
        if re.fullmatch(names, _bare(name)):
            return f"{name} is a {family}, not an UltraScale+. {reason}"
    return None


def _ultrascale_plus(part: str) -> str:
    if reason := _unsupported(part):
        raise ValueError(reason.removesuffix("."))
    if not ULTRASCALE_PLUS.match(part):
        raise ValueError(
            f"{part} is not an UltraScale+ part, whose DSP48E2 slices and memories the RTL needs"
        )
    return part


Word = Annotated[str, AfterValidator(_plain)]
Count = Annotated[int, Field(strict=True, ge=10, le=10**8)]


class _Checked:
    __pydantic_config__ = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Die(_Checked):
    """What a design may use of one super logic region (SLR)."""

    bram18: Count
    uram: Annotated[Count, Field(ge=0)]
    dsp: Count
    lut: Count


@dataclass(frozen=True)
class ZynqShell(_Checked):
    """A block design in Vivado, loaded by PYNQ."""

    tools: ClassVar = ("vivado",)
    files: ClassVar = (f"{TOP}.bit", f"{TOP}.hwh")  # the bitstream first
    luts: ClassVar = 4000  # allowed for its two interconnects, of one master each, and its reset
    dies: ClassVar[tuple[Die, ...]] = ()
    reference_mhz: ClassVar = 100  # from the processor, for the PLL that makes the kernel's clock

    family: Literal["zynq"]
    board_part: Word  # without the version, which differs between releases of Vivado


@dataclass(frozen=True)
class AlveoShell(_Checked):
    """A Vitis platform, loaded by XRT."""

    tools: ClassVar = ("vivado", "v++")
    files: ClassVar = (f"{TOP}.xclbin",)
    luts: ClassVar = 10_000  # allowed for the interconnect that the linker adds

    family: Literal["alveo"]
    platform: Word
    bank: Annotated[str, Field(pattern=r"^[A-Za-z]+\[[0-9]+\]$")]
    dies: Annotated[tuple[Die, ...], Field(max_length=4)] = ()  # from SLR0, which has the bank


@dataclass(frozen=True)
class Board(_Checked):
    """What a design may use. Its repr is part of the key of a stored `planned_bits.json`."""

    name: Word
    part: Annotated[Word, AfterValidator(_ultrascale_plus)]
    bram18: Count
    uram: Annotated[Count, Field(ge=0)]
    dsp: Count
    lut: Count
    dram_bytes_per_second: Annotated[float, Field(strict=True, ge=1e6, le=1e14)]
    shell: Annotated[ZynqShell | AlveoShell, Field(discriminator="family")] = field(repr=False)

    @property
    def is_built_in(self) -> bool:
        return built_in_boards().get(self.name) == self

    def definition(self) -> dict[str, object]:
        """All of it as JSON holds it, so that a user's board outlives its file."""
        return asdict(self)


@cache
def built_in_boards() -> dict[str, Board]:
    return {board.name: board for board in _read_boards(BOARDS_FILE)}


def find_board(board: BoardLike) -> Board:
    if isinstance(board, Mapping):
        return _checked_board(board, "The board's definition")
    if Path(board).suffix.lower() == ".toml":
        return _read_own_board(Path(board))
    if known := board_named(str(board)):
        return known
    listing = ", ".join([*built_in_boards(), "or a .toml file of your own"])
    if reason := _unsupported(str(board)):
        raise UserError(f"{reason} These are supported: {listing}.")
    raise unknown("board", str(board), built_in_boards(), listing)


def board_named(name: str) -> Board | None:
    return next((x for x in built_in_boards().values() if _bare(x.name) == _bare(name)), None)


def _read_own_board(path: Path) -> Board:
    boards = _read_boards(path)
    if len(boards) != 1:
        raise UserError(
            f"{path} should describe one board, not {len(boards)}. Copy one from {BOARDS_FILE}."
        )
    return boards[0]


def _read_boards(path: Path) -> list[Board]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        tables = tomllib.loads(read_text(path, MAX_FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {first_fault(error)}.") from error
    boards = []
    for name, table in tables.items():
        if not isinstance(table, dict) or "name" in table:
            raise UserError(
                f"{path} should name its board in a first line such as [MYBOARD], and nowhere "
                f"else. {BOARDS_FILE} has examples."
            )
        boards.append(_checked_board({"name": name, **table}, f"{path}, in [{name[:40]}]"))
    return boards


def _checked_board(definition: Mapping[str, object], source: str) -> Board:
    try:
        return _validator().validate_python(dict(definition))
    except ValidationError as error:
        raise UserError(f"{source}: {first_fault(error)}. {BOARDS_FILE} has examples.") from error


@cache
def _validator() -> TypeAdapter[Board]:
    return TypeAdapter(Board)
