"""YOLO: a .txt file of normalised boxes for each image, with or without a data.yaml."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from aeroyolo.data import dota, visdrone, yolo_settings
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.pairs import Place, count_pairs, find_places, read_pairs
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import parse_numbers, read_lines
from aeroyolo.data.samples import Box, Objects, Row, box_around, read_rows
from aeroyolo.data.tree import Tree
from aeroyolo.ir.card import Size

NAME = "yolo"
LAYOUT = "YOLO: .txt files beside the images or in labels/"
SUFFIXES, roots_of = yolo_settings.SUFFIXES, yolo_settings.roots_of
ROW = "class, centre x, centre y, width, height, with the last four from 0 to 1"
MAX_UNNAMED_CLASSES = 1000  # a slip in one row would otherwise make thousands
LEAST_PIXELS = 2  # a box may hang over the edge; anything larger is in pixels


def _places(tree: Tree) -> list[Place]:
    folders = [
        folder
        for folder in tree.holding(".txt")
        if not (visdrone.holds_annotations(folder) or dota.holds_labels(folder))
    ]
    return find_places(tree, folders, ".txt")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    settings, places = yolo_settings.find_settings(tree), _places(tree)
    names = settings[0].names() if settings else ()
    names = names or yolo_settings.listed_names(tree)
    has_key_points = any("kpt_shape" in own.values for own in settings)
    labels = _LabelFiles(places, len(names), has_key_points)
    listing = yolo_settings.list_splits(settings, tree)
    splits = read_pairs(places, labels.read, listing, no_file_is_empty=True)
    if not names:
        if settings:
            tree.note(settings[0].file, "names no class, so they are numbered")
        used = (s.labels.max(initial=0) for split in splits.values() for s in split.samples)
        names = tuple(str(label) for label in range(max(used, default=0) + 1))
    return Dataset(tree.root, NAME, "coco", names, splits).numbered_from(0)


class _LabelFiles:
    """A row is a box, with a confidence and then a track id if it has them, or a polygon."""

    def __init__(self, places: list[Place], classes: int, has_key_points: bool) -> None:
        self._places, self._classes, self._has_key_points = places, classes, has_key_points

    def read(self, file: Path, size: Size, problems: list[Problem]) -> Objects:
        width, height = size

        def parse_row(line: str) -> Row:
            label, *numbers = parse_numbers(line)
            x1, y1, x2, y2 = self._parse_shape(numbers[:4] if self._has_key_points else numbers)
            return x1 * width, y1 * height, x2 * width, y2 * height, self._checked(label), False, 0

        objects = read_rows(file, parse_row, ROW, problems)
        objects.were_fractions = True
        return objects

    def _checked(self, label: float) -> float:
        most = self._classes or MAX_UNNAMED_CLASSES
        if not (label.is_integer() and 0 <= label < most):
            hint = "" if self._classes else ", the limit without a list of names"
            raise ValueError(f"class {label:g} is not one of 0 to {most - 1}{hint}")
        return label

    def _parse_shape(self, numbers: list[float]) -> Box:
        if _may_be_tracked(numbers) and self._is_tracked(numbers[5]):
            numbers = numbers[:5]
        is_polygon = len(numbers) >= 6 and len(numbers) % 2 == 0
        if not (is_polygon or len(numbers) in (4, 5)):
            raise ValueError(f"{len(numbers) + 1} fields where 5 belong")
        if (most := max(numbers if is_polygon else numbers[:4])) >= LEAST_PIXELS:
            raise ValueError(f"{most:g} looks like pixels, not a fraction of the image")
        if is_polygon:
            return box_around(numbers[::2], numbers[1::2])
        if len(numbers) == 5 and not 0 <= numbers[4] <= 1:
            raise ValueError(
                f"the sixth value, {numbers[4]:g}, is no confidence. If it is an angle, write the "
                "box's four corners; if it is a track id, remove it"
            )
        x, y, width, height = numbers[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2

    def _is_tracked(self, last: float) -> bool:
        """A last value of 0 or 1 is also a triangle's corner on the image's edge."""
        if last >= LEAST_PIXELS:
            return True
        if self._other_rows_are_tracked is None:
            raise ValueError(
                "7 fields may be a triangle, or a box with a confidence and a track id. "
                "Remove the last two, or repeat the triangle's last corner"
            )
        return self._other_rows_are_tracked

    @cached_property
    def _other_rows_are_tracked(self) -> bool | None:
        """By the first row that is plainly either a tracked box or a polygon."""
        for numbers in self._all_rows():
            if _may_be_tracked(numbers):
                if numbers[5] >= LEAST_PIXELS:
                    return True
            elif len(numbers) >= 6:
                return False
        return None

    def _all_rows(self) -> Iterator[list[float]]:
        for place in self._places:
            for folder, name in place.labels.values() if place.folders else ():
                with suppress(ValueError):  # reported when the file is read for its boxes
                    yield from (parse_numbers(x)[1:] for _, x in read_lines(folder.path / name))


def _may_be_tracked(numbers: list[float]) -> bool:
    return len(numbers) == 6 and numbers[5].is_integer() and numbers[5] >= 0
