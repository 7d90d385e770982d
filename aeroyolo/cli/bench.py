from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.bench_tables import show as show
from aeroyolo.cli.shell import run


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
    plot: Annotated[
        Path | None, Option(help="A .png or .svg file for accuracy against FPS.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Measure latency, FPS, memory and power on this machine, and merge results."""
    running = {"threads": threads, "size": size, "backend": backend, "seconds": seconds}
    run("bench", json, show, models, source=source, data=data, out=out, plot=plot, **running)
