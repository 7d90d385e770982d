"""DOTA: a text file of four-cornered boxes for each image, read as the boxes around them."""

import re
from pathlib import Path

from aeroyolo.data.dataset import Dataset
from aeroyolo.data.pairs import Place, count_pairs, find_places, first_row, read_with_names
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import require_decoded, to_numbers
from aeroyolo.data.samples import ClassNames, Objects, Row, box_around, read_rows
from aeroyolo.data.tree import Folder, Tree
from aeroyolo.ir.card import Size

NAME = "dota"
LAYOUT = "DOTA: images/ beside labelTxt/"
ROW = "x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]"
HEADER = re.compile(r"""["']?(imagesource|gsd|acquisition dates?)["']?\s*:""", re.IGNORECASE)
NUMBER = re.compile(r"[-+.,\d]+")
CORNERS_AND_NAME = re.compile(r"""(["']?[-+.\d]+["']?[\s,;|]+){8}["']?[^\W\d]""")


def holds_labels(folder: Folder) -> bool:
    if any(part.lower().startswith("labeltxt") for part in folder.parts):
        return True
    row = first_row(folder)
    return bool(HEADER.match(row) or CORNERS_AND_NAME.match(row))


def _places(tree: Tree) -> list[Place]:
    return find_places(tree, filter(holds_labels, tree.holding(".txt")), ".txt")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    return read_with_names(tree, NAME, _places(tree), _read_labels)


def _read_labels(classes: ClassNames, file: Path, size: Size, problems: list[Problem]) -> Objects:
    def parse_row(line: str) -> Row | None:
        if HEADER.match(line):
            return None
        fields = _fields(line)
        if len(fields) < 9:
            raise ValueError(f"{len(fields)} fields where 9 or 10 belong")
        corners, words = to_numbers(fields[:8]), fields[8:]
        difficulty = words.pop() if len(words) > 1 and NUMBER.fullmatch(words[-1]) else "0"
        if not difficulty.isdecimal():
            raise ValueError(f"{difficulty[:20]!r} is not a level of difficulty")
        require_decoded(words, file)
        label = classes.label(" ".join(words))
        return *box_around(corners[::2], corners[1::2]), label, difficulty.strip("0") != "", 0

    return read_rows(file, parse_row, ROW, problems)


def _fields(line: str) -> list[str]:
    """Commas separate fields only where spaces alone do not, as they may be decimal."""
    if ";" in line or "|" in line:
        fields = re.split("[;|]", line)
    else:
        has_commas = ", " in line or ("," in line and len(line.split()) < 9)
        fields = line.split("," if has_commas else None)
    return [field.strip(' \t"') for field in fields]
