from collections.abc import Iterator
from typing import Annotated

from typer import Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import Result, run, table


def command(
    folder: options.FpgaFolder,
    layers: Annotated[
        str | None, Option(help="Such as 'l8_*,head*' or '*'. By default, each kind of module.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Map an FPGA folder's layers with Yosys, and compare the counts with the plan's."""
    run("synthesise", json, show, folder, layers=layers)


def show(result: Result) -> Iterator[str]:
    keys = list(result["planned"])
    rows = [
        (
            row.get("layer", "together"),
            *(f"{row['synthesised'][x]:,} / {row['planned'][x]:,}" for x in keys),
        )
        for row in (*result["layers"], result)
    ]
    yield from table([("Yosys / planned", *keys), *rows])
