"""`predict`."""

from collections.abc import Iterable
from contextlib import nullcontext

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, locked_folder
from aeroyolo.ir.card import SizeLike
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.outputs.formats import find_formats
from aeroyolo.runtime.outputs.recorder import record
from aeroyolo.runtime.outputs.writer import Collector, Destination, PredictResult, Writer
from aeroyolo.runtime.sources import Source, SourceLike
from aeroyolo.runtime.tiles import choose_tiling


def predict(
    model: PathLike,
    source: SourceLike,
    *,
    conf: float | None = None,
    iou: float = defaults.IOU,
    size: SizeLike | None = None,
    backend: str | None = None,
    tiles: bool = False,
    zoom: float | None = None,
    bands: BandsLike | None = None,
    frames: int | None = None,
    out: PathLike | None = None,
    save: str | Iterable[str] | None = None,
    into: Writer | None = None,
) -> PredictResult:
    """Detect objects in an image, a folder, a video, a camera, a stream, or paths or arrays.

    `conf` is by default the model's own threshold. `tiles` also runs overlapping tiles, at the
    scale `zoom`. `bands` picks an image's red, green and blue. `frames` stops after so many. The
    folder `out` gets the formats in `save`: drawn, json, csv and txt. They keep what was done
    before an error or Ctrl-C. With `into`, detections go to that writer as they are found and are
    left out of the result, so memory does not grow.
    """
    if frames is not None and frames < 1:
        raise UserError("The number of frames must be 1 or more.")
    if save is not None and out is None:
        raise UserError("--save needs a folder: give -o too.")
    formats = find_formats(defaults.SAVE if save is None else save)
    tiling, opened = choose_tiling(tiles, zoom), Source(source)
    with (
        nullcontext() if out is None else locked_folder(out) as folder,
        Detector(
            model, conf=conf, iou=iou, size=size, backend=backend, tiles=tiling, bands=bands
        ) as detector,
    ):
        writers, collected = [], Collector()
        if folder:
            destination = Destination(folder, detector.card.classes, opened.files)
            writers = [make_writer(destination) for make_writer in formats]
        summary = record(detector, opened, [*writers, into or collected], frames)
    return {**summary} if into else {**summary, "detections": collected.rows}
