"""YOLO: a .txt file of normalised boxes for each image, with or without a data.yaml."""

from functools import partial
from pathlib import Path

from aeroyolo.data import visdrone, yolo_settings
from aeroyolo.data.dataset import Dataset, Problem
from aeroyolo.data.pairs import Place, count_pairs, find_places, read_pairs
from aeroyolo.data.samples import Objects, read_rows
from aeroyolo.data.tree import Tree
from aeroyolo.ir.card import Size

LAYOUT = "YOLO: .txt files beside the images or in labels/"
SUFFIXES, roots_of = yolo_settings.SUFFIXES, yolo_settings.roots_of
ROW = "class, centre x, centre y, width, height, with the last four from 0 to 1"
MAX_UNNAMED_CLASSES = 1000  # a slip in one row would otherwise make thousands
LEAST_PIXELS = 2  # a box may hang over the edge; anything larger is in pixels


def _places(tree: Tree) -> list[Place]:
    folders = [f for f in tree.holding(".txt") if not visdrone.holds_annotations(f)]
    return find_places(tree, folders, ".txt")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    settings = yolo_settings.find_settings(tree)
    names = settings.names() or yolo_settings.listed_names(tree)
    fields = 5 if "kpt_shape" in settings.values else None  # key points follow the box
    read_labels = partial(_read_labels, len(names), fields)
    splits = read_pairs(_places(tree), read_labels, settings.listing(tree), no_file_is_empty=True)
    if not names:
        if settings.file != tree.root:
            tree.notes.append(Problem(settings.file, None, "names no class, so they are numbered"))
        labels = (s.labels.max(initial=0) for split in splits.values() for s in split.samples)
        names = tuple(str(label) for label in range(max(labels, default=0) + 1))
    for split in splits.values():
        split.categories = {label: label for label in range(len(names))}
    return Dataset(tree.root, "yolo", "coco", names, splits)


def _read_labels(
    classes: int, fields: int | None, file: Path, size: Size, problems: list[Problem]
) -> Objects:
    width, height = size

    def in_pixels(values: list[float]) -> tuple[float, ...]:
        label, x1, y1, x2, y2 = _parse_row(values[:fields], classes)
        return x1 * width, y1 * height, x2 * width, y2 * height, label, False, 0

    return read_rows(file, in_pixels, ROW, problems)


def _parse_row(values: list[float], classes: int) -> tuple[float, ...]:
    """A box, a box and a confidence, or a polygon, which stands for the box around it."""
    label, *numbers = values
    is_polygon = len(numbers) >= 6 and len(numbers) % 2 == 0
    if not (is_polygon or len(numbers) in (4, 5)):
        raise ValueError(f"{len(values)} fields where 5 belong")
    most = classes or MAX_UNNAMED_CLASSES
    if not (label.is_integer() and 0 <= label < most):
        hint = "" if classes else ", the limit without a list of names"
        raise ValueError(f"class {label:g} is not one of 0 to {most - 1}{hint}")
    if max(numbers) >= LEAST_PIXELS:
        raise ValueError(f"{max(numbers):g} looks like pixels, not a fraction of the image")
    if is_polygon:
        xs, ys = numbers[::2], numbers[1::2]
        return label, min(xs), min(ys), max(xs), max(ys)
    x, y, width, height = numbers[:4]
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2
