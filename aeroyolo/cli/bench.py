from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import Result, run, table


def command(
    models: Annotated[list[Path], Argument(help="Checkpoints, .onnx files or FPGA folders.")],
    source: Annotated[Path | None, Option(help="Images; a generated scene by default.")] = None,
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    size: options.Size = None,
    backend: options.Backend = None,
    seconds: Annotated[float, Option(help="For each model.")] = defaults.BENCH_SECONDS,
    json: options.Json = False,
) -> None:
    """Measure latency and FPS on this machine, from a decoded image to boxes."""
    running = {"threads": threads, "size": size, "backend": backend}
    run("bench", json, show, models, source=source, seconds=seconds, **running)


def show(result: Result) -> Iterator[str]:
    rows = [
        (
            row["model"],
            row["backend"],
            *(f"{x:.1f}" for x in (*row["latency_ms"].values(), row["fps"])),
        )
        for row in result["results"]
    ]
    heading = (f"measured on {result['machine']['cpu']}", "in", "p50 ms", "p90 ms", "p99 ms", "FPS")
    yield from table([heading, *rows])
