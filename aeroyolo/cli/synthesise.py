from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.fpga.synthesis import Comparison, Synthesis


def command(
    folder: options.FpgaFolder,
    layers: Annotated[
        str | None, Option(help="Such as 'l8_*,head*' or '*'. By default, each kind of module.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Map an FPGA folder's layers with Yosys, and compare the counts with the plan's."""
    run("synthesise", json, show, folder, layers=layers)


def show(result: "Synthesis") -> Iterator[str]:
    rows = [(row["layer"], *_counts(row)) for row in result["layers"]]
    heading, together = ("Yosys / planned", *result["planned"]), ("together", *_counts(result))
    yield from table([heading, *rows, together])


def _counts(row: "Comparison") -> list[str]:
    pairs = zip(row["synthesised"].values(), row["planned"].values(), strict=True)
    return [f"{synthesised:,} / {planned:,}" for synthesised, planned in pairs]
