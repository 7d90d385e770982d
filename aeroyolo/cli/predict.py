from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import Result, run, table


def command(
    model: options.Runnable,
    source: Annotated[Path, Argument(help="An image, or a folder of images.")],
    conf: Annotated[float, Option(help="The least score to keep.")] = defaults.CONF,
    iou: Annotated[float, Option(help="The overlap at which NMS drops a box.")] = defaults.IOU,
    size: options.Size = None,
    backend: options.Backend = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder for drawn images and JSON.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Detect objects."""
    running = {"conf": conf, "iou": iou, "size": size, "backend": backend}
    run("predict", json, show, model, source, out=out, **running)


def show(result: Result) -> Iterator[str]:
    found = result["detections"]
    rows = [(row["image"], row["label"], row["score"], *map(round, row["box"])) for row in found]
    if rows:
        yield from table([("image", "label", "score", "x1", "y1", "x2", "y2"), *rows])
    yield f"Images: {result['images']:,}. Detections: {len(found):,}."
