from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.fpga.synth.comparison import Comparison, Synthesis


def command(
    folder: options.FpgaFolder,
    layers: Annotated[str, Option(help="Only some, such as 'l8_*,head*'.")] = "*",
    json: options.Json = False,
) -> None:
    """Map an FPGA folder with Yosys: its counts against the plan's, its worst path and net."""
    run("synthesise", json, show, folder, layers=layers)


def show(result: "Synthesis") -> Iterator[str]:
    rows = [(row["layer"], *_counts(row)) for row in result["layers"]]
    heading, together = ("Yosys / planned", *result["planned"]), ("together", *_counts(result))
    yield from table([heading, *rows, together])
    yield f"The longest path has {result['lut_levels']} levels of LUTs: {result['longest_path']}"
    yield f"The busiest net has {result['fanout']:,} loads: {result['busiest_net']}"


def _counts(row: "Comparison") -> list[str]:
    pairs = zip(row["synthesised"].values(), row["planned"].values(), strict=True)
    return [f"{synthesised:,} / {planned:,}" for synthesised, planned in pairs]
