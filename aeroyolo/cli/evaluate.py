from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.metrics.evaluation import Scores

SCORES = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "precision", "recall", "f1")


@options.with_groups(options.DATA_OPTIONS)
def command(
    data: options.Data,
    model: Annotated[Path | None, Argument(help=options.RUNNABLE)] = None,
    predictions: Annotated[
        Path | None, Option(help="A COCO results file to score, in place of a model.")
    ] = None,
    split: Annotated[str | None, Option(help="The validation split by default.")] = None,
    protocol: Annotated[
        str | None,
        Option(help="coco, coco-regions, visdrone or tinyperson; the dataset's own by default."),
    ] = None,
    max_detections: Annotated[int | None, Option(help="In place of the protocol's limit.")] = None,
    conf: Annotated[
        float | None,
        Option(help="For precision, recall, F1 and the confusion matrix; the model's by default."),
    ] = None,
    size: options.Size = None,
    backend: options.Backend = None,
    tiles: options.Tiles = False,
    zoom: options.Zoom = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A folder for scores, plots and detections, or a .json file."),
    ] = None,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Score a model, or a file of detections, on a dataset."""
    scoring = {"protocol": protocol, "max_detections": max_detections, "conf": conf}
    running = {"size": size, "backend": backend, "tiles": tiles, "zoom": zoom}
    files = {"predictions": predictions, "out": out}
    run("evaluate", json, show, model, data, split=split, **scoring, **running, **files, **shared)


def show(result: "Scores") -> Iterator[str]:
    present = {name: row for name, row in result["per_class"].items() if row["objects"]}
    rows = [(name, row["objects"], *map(row.get, SCORES)) for name, row in present.items()]
    objects = sum(row["objects"] for row in present.values())
    rows.append(("all", objects, *map(result.get, SCORES)))
    yield from table([("class", "objects", *SCORES), *rows])
    yield ""
    bands = [(name, *row.values()) for name, row in result["bands"].items()]
    yield from table([("size", *next(iter(result["bands"].values()))), *bands])
    yield ""
    yield f"{result['images']:,} images of {result['split']}, from {result['backend']}."
    yield f"Protocol: {result['protocol']}; {result['images_at_limit']:,} images reach that limit."
    yield f"Precision, recall and F1 are at IoU 0.5, for scores of {result['conf']:g} or more."
    if result["best_conf"] not in (None, result["conf"]):
        yield f"The best threshold for these images is {result['best_conf']:g}."
    yield from (f"Wrote {path}" for path in result.get("files", ()))
