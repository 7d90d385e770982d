"""The contract between `predict` and whatever takes its results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from typing_extensions import NotRequired, TypedDict

from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import SourceProblem


class Row(TypedDict):
    image: str
    frame: NotRequired[int]  # in video
    seconds: NotRequired[float]
    box: list[float]  # x1, y1, x2, y2 in the source's pixels
    score: float
    label: str


class Summary(TypedDict):
    images: int
    dropped_frames: int
    complete: bool
    backend: str
    problems: list[SourceProblem]
    passed_over: list[str]


class PredictResult(Summary):
    detections: NotRequired[list[Row]]  # unless they went to a writer of the caller's


class Writer:
    """Its methods run one at a time, in a thread that Ctrl-C does not reach."""

    is_on_screen = False  # where a progress bar would run into its lines

    def add(self, result: Prediction, rows: list[Row]) -> None:
        """Take one image's or frame's detections."""

    def finish(self, summary: Summary) -> None:
        """Called once, also after an error or Ctrl-C, unless nothing was added."""


class Collector(Writer):
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def add(self, result: Prediction, rows: list[Row]) -> None:
        self.rows += rows


class Destination(NamedTuple):
    """A file's writer is made from this, and refuses then what it could not write later."""

    folder: Path
    classes: Sequence[str]
    sources: Sequence[Path]


class FileNames:
    """A name for each source in one folder, even where sources share a name or a stem."""

    def __init__(self, *taken: str) -> None:
        self._taken = {name.casefold() for name in taken}
        self._repeats = 1

    def claim(self, *wishes: str) -> str:
        """The first wish that is free, whatever its letter case, else the last with a number."""
        name = next((wish for wish in wishes if wish.casefold() not in self._taken), wishes[-1])
        while name.casefold() in self._taken:
            self._repeats += 1
            name = f"{wishes[-1]}-{self._repeats}"
        self._taken.add(name.casefold())
        return name


def as_rows(result: Prediction, classes: Sequence[str]) -> list[Row]:
    found, name = result.detections, result.name
    labels = (classes[label] for label in found.labels.tolist())
    columns = zip(found.boxes.round(2).tolist(), found.scores.tolist(), labels, strict=True)
    if result.video is None:
        return [Row(image=name, box=box, score=score, label=label) for box, score, label in columns]
    frame, seconds = result.frame, round(result.seconds, 3)
    return [
        Row(image=name, frame=frame, seconds=seconds, box=box, score=score, label=label)
        for box, score, label in columns
    ]


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """A failed write names no file, or the hidden one that is to become `path`."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
