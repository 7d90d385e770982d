"""VisDrone DET as it is downloaded: a folder a split, each with `images` and `annotations`."""

import re
from pathlib import Path

from aeroyolo.data import dota
from aeroyolo.data.dataset import ANY_CLASS, Dataset
from aeroyolo.data.listing import Listing
from aeroyolo.data.pairs import Place, count_pairs, find_places, first_row, read_pairs
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import parse_numbers
from aeroyolo.data.samples import Objects, Row, read_rows
from aeroyolo.data.tree import Folder, Tree
from aeroyolo.ir.card import Size

NAME = "visdrone"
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
    is_named_so = bool(folder.parts) and folder.parts[-1].lower() == "annotations"
    return is_named_so and not YOLO_ROW.fullmatch(first_row(folder))


def _places(tree: Tree) -> list[Place]:
    folders = [f for f in tree.holding(".txt") if holds_annotations(f) and not dota.holds_labels(f)]
    return find_places(tree, folders, ".txt")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    splits = read_pairs(_places(tree), _read_labels, Listing(tree))
    return Dataset(tree.root, NAME, "visdrone", CLASSES, splits).numbered_from(1)


def _read_labels(file: Path, size: Size, problems: list[Problem]) -> Objects:
    return read_rows(file, lambda line: parse_object(parse_numbers(line)), ROW, problems)


def parse_object(values: list[float]) -> Row:
    if not 6 <= len(values) <= 8:
        raise ValueError(f"{len(values)} fields where 6 to 8 belong")
    x, y, width, height, score, category = values[:6]
    if not (category.is_integer() and 0 <= category <= OTHERS):
        raise ValueError(f"category {category:g} is not one of 0 to {OTHERS}")
    ignored = score == 0 or category in (0, OTHERS)
    return x, y, x + width, y + height, ANY_CLASS if ignored else category - 1, ignored, 0
