"""Pascal VOC: an XML file for each image, as VOC, DIOR, LabelImg and Roboflow lay them out."""

import math
import re
from pathlib import Path

from aeroyolo.data.dataset import Dataset
from aeroyolo.data.pairs import Place, count_pairs, find_places, read_with_names
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import MAX_LABEL_BYTES, to_numbers
from aeroyolo.data.samples import Box, ClassNames, Objects, Row, box_around, box_around_rotated
from aeroyolo.data.tree import Tree
from aeroyolo.data.xml_files import Element, plain_tag, read_xml, stated_size
from aeroyolo.ir.card import Size

NAME = "voc"
LAYOUT = "Pascal VOC: .xml files beside the images or in Annotations/"
SHAPES = ("bndbox", "robndbox", "polygon")  # of several, an object's first here is used
CORNER_X = re.compile(r"x(\d+|_\w+)")  # x1, or DIOR-R's x_left_top
MOST_RADIANS = 2 * math.pi + 0.01
NEEDED = (
    "an object needs a <name>, and a <bndbox> with xmin, ymin, xmax and ymax, "
    "a <robndbox> with cx, cy, w, h and angle, or a <polygon> with x1, y1 and so on"
)


def _places(tree: Tree) -> list[Place]:
    return find_places(tree, tree.holding(".xml"), ".xml")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    return read_with_names(tree, NAME, _places(tree), _read_labels)


def _read_labels(classes: ClassNames, file: Path, size: Size, problems: list[Problem]) -> Objects:
    objects, document = Objects(file), read_xml(file, MAX_LABEL_BYTES, problems)
    if document is None:
        return objects
    root = document.root
    if plain_tag(root.tag) != "annotation":
        problems.append(Problem(file, None, f"holds <{root.tag}>, not <annotation>", "error"))
    for element in root.iter("{*}object", "Object", "OBJECT", "{*}size"):
        try:
            if plain_tag(element.tag) == "object":
                objects.add(_parse_object(element, classes), document.line(element))
            elif element.getparent() is root:
                objects.size = stated_size(_texts(element))
        except ValueError as error:
            problems.append(Problem(file, document.line(element), str(error), "error"))
    return objects


def _texts(element: Element) -> dict[str, str]:
    return {plain_tag(child.tag): child.text for child in element if child.text}


def _parse_object(element: Element, classes: ClassNames) -> Row:
    children = {plain_tag(child.tag): child for child in element}
    name = (children["name"].text or "").strip() if "name" in children else ""
    flag = children["difficult"].text or "" if "difficult" in children else ""
    for shape in SHAPES:
        if name and shape in children and (box := _parse_box(_texts(children[shape]))):
            return *box, classes.label(name), flag.strip().lower() in ("1", "true"), 0
    raise ValueError(NEEDED)


def _parse_box(texts: dict[str, str]) -> Box | None:
    """None if a field is missing."""
    try:
        if "xmin" in texts:
            corners = texts["xmin"], texts["ymin"], texts["xmax"], texts["ymax"]
            x1, y1, x2, y2 = to_numbers(corners)
            return x1, y1, x2, y2
        if "cx" in texts:
            return _around_rotated(*to_numbers([texts[k] for k in ("cx", "cy", "w", "h", "angle")]))
        xs = list(filter(CORNER_X.fullmatch, texts))
        ys = to_numbers([texts[f"y{x[1:]}"] for x in xs])
        return box_around(to_numbers([texts[x] for x in xs]), ys) if xs else None
    except KeyError:
        return None


def _around_rotated(x: float, y: float, width: float, height: float, angle: float) -> Box:
    if abs(angle) > MOST_RADIANS:
        raise ValueError(f"the angle {angle:g} looks like degrees, and a <robndbox> takes radians")
    return box_around_rotated(x, y, width, height, angle)
