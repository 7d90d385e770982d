import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import run

SOURCE = "An image, a video, a folder of them, a camera's number, or an rtsp or http address."
CONF = f"The least score to keep; by default that of the model's best F1, or else {defaults.CONF}."
SAVE = f"What -o gets, from drawn, json, csv and txt (YOLO labels); {defaults.SAVE} by default."


def command(
    model: options.Runnable,
    source: Annotated[str, Argument(help=SOURCE)],
    conf: Annotated[float | None, Option(help=CONF)] = None,
    iou: Annotated[float, Option(help="The overlap at which NMS drops a box.")] = defaults.IOU,
    size: options.Size = None,
    backend: options.Backend = None,
    tiles: options.Tiles = False,
    zoom: options.Zoom = None,
    bands: options.Bands = None,
    frames: Annotated[int | None, Option(help="Stop after so many images or frames.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A folder for the results.")] = None,
    save: Annotated[str | None, Option(help=SAVE)] = None,
    json: options.Json = False,
) -> None:
    """Detect objects."""
    from aeroyolo.runtime.outputs.printing import JsonPrinter, TablePrinter  # keeps --help quick
    from aeroyolo.runtime.outputs.writer import Summary

    running = {"conf": conf, "iou": iou, "size": size, "backend": backend, "bands": bands}
    limits = {"tiles": tiles, "zoom": zoom, "frames": frames}
    printer = (JsonPrinter if json else TablePrinter)(sys.stdout)
    saving = {"out": out, "save": save, "into": printer}
    # The printer shows the result as it comes, so nothing is left to show at the end.
    result: Summary = run(
        "predict", False, lambda _: (), model, source, **running, **limits, **saving
    )
    if not result["complete"]:  # a stream dropped, and a service manager should start it again
        sys.exit(1)
