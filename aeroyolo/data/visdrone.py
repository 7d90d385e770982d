"""VisDrone DET as it is downloaded: a folder a split, each with `images` and `annotations`."""

import re
from pathlib import Path

from aeroyolo.data.dataset import ANY_CLASS, Dataset, Problem
from aeroyolo.data.listing import Listing
from aeroyolo.data.pairs import Place, count_pairs, find_places, label_names, read_pairs
from aeroyolo.data.rows import MAX_LABEL_BYTES, read_lines
from aeroyolo.data.samples import Objects, read_rows
from aeroyolo.data.tree import Folder, Tree
from aeroyolo.ir.card import Size

LAYOUT = "VisDrone DET: images/ beside annotations/ of .txt files"
CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
OTHERS = len(CLASSES) + 1  # like category 0, it is neither an object to find nor background
ROW = "x,y,width,height,score,category[,truncation,occlusion]"
YOLO_ROW = re.compile(r"\S+(\s+[^\s,;]+){4}")


def holds_annotations(folder: Folder) -> bool:
    """YOLO labels are sometimes kept under the same name, so the first row decides."""
    if not folder.parts or folder.parts[-1].lower() != "annotations":
        return False
    files = (folder.path / name for name in label_names(folder, ".txt"))
    small = (file for file in files if file.stat().st_size <= MAX_LABEL_BYTES)  # or it is no label
    rows = (row for file in small for _, row in read_lines(file))
    return not YOLO_ROW.fullmatch(next(rows, ""))


def _places(tree: Tree) -> list[Place]:
    return find_places(tree, filter(holds_annotations, tree.holding(".txt")), ".txt")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    splits = read_pairs(_places(tree), _read_labels, Listing(tree))
    for split in splits.values():
        split.categories = {label + 1: label for label in range(len(CLASSES))}
    return Dataset(tree.root, "visdrone", "visdrone", CLASSES, splits)


def _read_labels(file: Path, size: Size, problems: list[Problem]) -> Objects:
    return read_rows(file, _parse_row, ROW, problems)


def _parse_row(values: list[float]) -> tuple[float, ...]:
    if not 6 <= len(values) <= 8:
        raise ValueError(f"{len(values)} fields where 6 to 8 belong")
    x, y, width, height, score, category = values[:6]
    if not (category.is_integer() and 0 <= category <= OTHERS):
        raise ValueError(f"category {category:g} is not one of 0 to {OTHERS}")
    ignored = score == 0 or category in (0, OTHERS)
    return x, y, x + width, y + height, ANY_CLASS if ignored else category - 1, ignored, 0
