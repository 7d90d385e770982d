from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options, shell

if TYPE_CHECKING:
    from aeroyolo.bench.results import BenchResult


@options.with_groups(options.DATA_OPTIONS)
def command(
    models: Annotated[
        list[Path], Argument(help="Models to time, and .json results to show beside them.")
    ],
    source: Annotated[
        str | None, Option(help="An image, a folder or a video; a generated scene by default.")
    ] = None,
    data: Annotated[Path | None, Option(help="A dataset to score each model on.")] = None,
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    size: options.Size = None,
    backend: options.Backend = None,
    seconds: Annotated[
        float, Option(help="For each model: half for latency, half for FPS.")
    ] = defaults.BENCH_SECONDS,
    out: Annotated[Path | None, Option("--out", "-o", help="A .json file for the result.")] = None,
    table: Annotated[
        list[Path] | None, Option(help="A .csv, .md or .tex file for the table. May be repeated.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="A .png or .svg file for accuracy against FPS.")
    ] = None,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Measure speed, memory, power and accuracy on this machine, and compare models."""
    running = {"threads": threads, "size": size, "backend": backend, "seconds": seconds}
    files = {"out": out, "table": table, "plot": plot}
    shell.run("bench", json, show, models, source=source, data=data, **shared, **running, **files)


def show(result: "BenchResult") -> Iterator[str]:
    from aeroyolo.bench.tables import HEADLINE, LATENCY, RESOURCES, Table

    table = Table(result["results"])
    for corner, columns in (("measured", HEADLINE + RESOURCES), ("latency, ms", LATENCY)):
        yield from shell.table(table.cells(corner, columns))
        yield ""
    yield from table.notes()
