"""From one image's labels in any format to a sample, with a problem for each thing changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from aeroyolo.data.dataset import Id, Sample, Split
from aeroyolo.data.problems import Effect, Problem
from aeroyolo.data.rows import MAX_LABEL_BYTES, read_lines
from aeroyolo.ir.card import Size
from aeroyolo.ir.class_names import name_key, tidy_name
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.images import BadImage, Header, read_image_header

ERRORS_A_FILE = 20  # every line of a file of another kind would be one
ROUNDING = 1.0  # pixels by which a resized or normalised box may leave the image unremarked
# For each quarter-turn EXIF orientation, whether x and y run backwards once they are swapped.
MIRRORED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}

Box = tuple[float, float, float, float]  # x1, y1, x2, y2
Row = tuple[float, ...]  # a box, its label, whether it is ignored, and its area or 0 for the box's


@dataclass
class Objects:
    file: Path
    size: Size | None = None  # of the image, if the file states it
    array: str = ""  # in a JSON file, the one whose indices stand for lines
    rows: list[Row] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # each row's line
    were_fractions: bool = False  # of the image, in the file

    def add(self, row: Row, place: int) -> None:
        self.rows.append(row)
        self.places.append(place)

    def problem(self, row: int, cause: str, effect: Effect) -> Problem:
        place = self.places[row]
        if self.array:
            return Problem(self.file, None, f"{self.array}[{place}]: {cause}", effect)
        return Problem(self.file, place, cause, effect)


def read_rows(
    file: Path,
    parse_row: Callable[[str], Row | None],
    form: str,
    problems: list[Problem],
    most_bytes: int = MAX_LABEL_BYTES,
) -> Objects:
    """A text file with an object on each line. `form` describes a row, for one that is wrong."""
    objects, enough = Objects(file), len(problems) + ERRORS_A_FILE
    for number, line in read_lines(file, most_bytes):
        try:
            if row := parse_row(line):
                objects.add(row, number)
        except ValueError as error:
            problems.append(Problem(file, number, f"{error}; a row is {form}", "error"))
            if len(problems) == enough:
                break
    return objects


def box_around(xs: Sequence[float], ys: Sequence[float]) -> Box:
    return min(xs), min(ys), max(xs), max(ys)


def box_around_rotated(x: float, y: float, width: float, height: float, radians: float) -> Box:
    """From its centre."""
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down


def read_header(image: Path, bands: Bands | None, problems: list[Problem]) -> Header | None:
    try:
        return read_image_header(image, bands)
    except BadImage as error:
        problems.append(Problem(image, None, error.cause, "error"))
        return None


def add_sample(
    split: Split, image: Path, header: Header, objects: Objects, image_id: Id | None = None
) -> None:
    rows = np.fromiter(chain.from_iterable(objects.rows), np.float64).reshape(-1, 7)
    boxes, (width, height) = rows[:, :4], header.size
    if objects.size not in (None, header.size):
        if objects.size != (height, width) or header.orientation not in MIRRORED:
            stated = "x".join(map(str, objects.size or ()))
            cause = f"is {width}x{height} and its labels are for {stated}, so it is left out"
            split.problems.append(Problem(image, None, cause))
            return
        boxes[:] = _upright(boxes, header)  # they were drawn by a tool that ignores EXIF

    if not objects.were_fractions and _look_normalised(boxes):
        cause = "the image's boxes look normalised, as fractions of it; this format takes pixels"
        split.problems.append(objects.problem(0, cause, "error"))
        return

    inside = np.minimum(np.maximum(boxes, 0), (width, height, width, height))
    kept = (inside[:, 2] > inside[:, 0]) & (inside[:, 3] > inside[:, 1])
    changed = ~kept | (np.abs(inside - boxes).max(axis=1) >= ROUNDING)
    if changed.any():
        split.problems += [
            objects.problem(row, "box clipped to the image", "clipped")
            if kept[row]
            else objects.problem(row, "box dropped: no area inside the image", "dropped")
            for row in np.flatnonzero(changed).tolist()
        ]
        boxes[changed] = inside[changed]
        rows = rows[kept]
    is_ignored = rows[:, 5] > 0
    counted, ignored = rows[~is_ignored], rows[is_ignored]
    box_areas = (counted[:, 2] - counted[:, 0]) * (counted[:, 3] - counted[:, 1])
    stem = image.stem
    split.samples.append(
        Sample(
            id=(int(stem) if stem.isdecimal() else stem) if image_id is None else image_id,
            path=image,
            size=header.size,
            boxes=counted[:, :4],
            labels=counted[:, 4].astype(np.int64),
            areas=np.where(counted[:, 6] > 0, counted[:, 6], box_areas),
            ignored=ignored[:, :4],
            ignored_labels=ignored[:, 4].astype(np.int64),
        )
    )


def _look_normalised(boxes: np.ndarray) -> bool:
    """All within about the first pixel. A centre and a width reach 1.5."""
    if not boxes.size or boxes.max() >= 2:
        return False
    return bool((boxes % 1).any() and (boxes[:, 2:] > boxes[:, :2]).all(axis=1).any())


def _upright(boxes: np.ndarray, header: Header) -> np.ndarray:
    corners = boxes.reshape(-1, 2, 2)[..., ::-1]
    mirrored = np.subtract(header.size, corners)[:, ::-1]
    return np.where(MIRRORED[header.orientation], mirrored, corners).reshape(-1, 4)


class ClassNames:
    """Labels in the order in which names are met. Spacing and letter case do not count."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._labels: dict[str, int] = {}

    def label(self, name: str) -> int:
        if name not in self._labels:
            self._labels[name] = self._labels.setdefault(name_key(name), len(self.names))
            if self._labels[name] == len(self.names):
                self.names.append(tidy_name(name))
        return self._labels[name]
