"""`predict`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, writable_folder
from aeroyolo.ir.card import SizeLike
from aeroyolo.progress import progress
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.outputs.formats import find_formats
from aeroyolo.runtime.outputs.recorder import Recorder
from aeroyolo.runtime.outputs.writer import Job, Row, Writer
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import Source, SourceLike
from aeroyolo.runtime.tiles import choose_tiling


def predict(
    model: PathLike,
    source: SourceLike,
    *,
    conf: float = defaults.CONF,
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
) -> dict[str, Any]:
    """Detect objects in an image, a folder, a video, a camera, a stream, or paths or arrays.

    `tiles` also runs overlapping tiles, at the scale `zoom`. `frames` stops after so many. The
    folder `out` gets the formats in `save`: drawn, json, csv and txt. They keep what was done
    before an error or Ctrl-C. With `into`, detections go to that writer as they are found and are
    left out of the result, so that memory does not grow.
    """
    if frames is not None and frames < 1:
        raise UserError("The number of frames must be 1 or more.")
    if save is not None and out is None:
        raise UserError("--save needs a folder: give -o too.")
    formats = find_formats(defaults.SAVE if save is None else save)
    tiling, opened = choose_tiling(tiles, zoom), Source(source)
    collected = _Collector()
    writers = [into or collected]
    with Detector(
        model, conf=conf, iou=iou, size=size, backend=backend, tiles=tiling, bands=bands
    ) as detector:
        classes = detector.card.classes
        if out is not None:
            job = Job(writable_folder(out), classes, opened.files)
            writers += [make_writer(job) for make_writer in formats]
        recorder, complete = Recorder(writers, classes), False
        try:
            with closing(detector.predict(opened)) as results:
                wanted = islice(results, frames)
                is_quiet = opened.is_one_image or writers[0].is_on_screen
                for result in wanted if is_quiet else _tracked(wanted, opened, frames):
                    recorder.add(result)
            complete = True
        finally:
            facts = {"backend": detector.runner.backend, "problems": opened.problems}
            summary = recorder.finish(facts, complete)
    if opened.problems and not summary["images"]:
        raise UserError("None of the files can be read.")
    return summary if into else {**summary, "detections": collected.rows}


class _Collector(Writer):
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def add(self, result: Prediction, rows: list[Row]) -> None:
        self.rows += rows


def _tracked(
    results: Iterable[Prediction], source: Source, most: int | None
) -> Iterator[Prediction]:
    places = {str(path): place for place, path in enumerate(source.files)}
    with progress("Detecting") as update:
        for count, result in enumerate(results, 1):
            yield result
            length = result.video.frames if result.video else 1
            fractions = [count / most] if most else []
            if length and (result.name in places or source.address is not None):
                done = places.get(result.name, 0) + min((result.frame + 1) / length, 1)
                fractions.append(done / max(len(places), 1))
            update(max(fractions, default=None), f"{count:,} done")
