"""Pascal VOC: an XML file for each image, as VOC, DIOR, LabelImg and Roboflow lay them out."""

from codecs import BOM_UTF8
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from lxml import etree

from aeroyolo.data.dataset import Dataset, Problem
from aeroyolo.data.listing import Listing
from aeroyolo.data.pairs import Place, count_pairs, find_places, read_pairs
from aeroyolo.data.rows import MAX_LABEL_BYTES, to_numbers
from aeroyolo.data.samples import ClassNames, Objects
from aeroyolo.data.tree import Tree
from aeroyolo.files import require_file
from aeroyolo.ir.card import Size

LAYOUT = "Pascal VOC: .xml files beside the images or in Annotations/"
PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_blank_text=True)


def _places(tree: Tree) -> list[Place]:
    return find_places(tree, tree.holding(".xml"), ".xml")


def labelled_images(tree: Tree) -> int:
    return count_pairs(_places(tree))


def read(tree: Tree) -> Dataset:
    classes, listing = ClassNames(), Listing(tree).read_usual_files()
    splits = read_pairs(_places(tree), partial(_read_labels, classes), listing)
    dataset = Dataset(tree.root, "voc", "coco", tuple(classes.names), splits)
    dataset = dataset.with_classes(tuple(sorted(classes.names, key=str.casefold)))
    for split in dataset.splits.values():
        split.categories = {label + 1: label for label in range(len(dataset.classes))}
    return dataset


def _read_labels(classes: ClassNames, file: Path, size: Size, problems: list[Problem]) -> Objects:
    objects, content = Objects(file), require_file(file, MAX_LABEL_BYTES).read_bytes()
    content = content.removeprefix(BOM_UTF8)
    text = content.lstrip()  # XML allows nothing before its declaration
    skipped = content.count(b"\n", 0, len(content) - len(text))
    if not text:
        return objects
    try:
        root = etree.fromstring(text, PARSER)
    except etree.XMLSyntaxError as error:
        problems.append(Problem(file, skipped + error.lineno, f"not XML: {error.msg}", "error"))
        return objects
    if _plain(root.tag) != "annotation":
        problems.append(Problem(file, None, f"holds <{root.tag}>, not <annotation>", "error"))
    for element in root.iter("{*}object", "Object", "OBJECT", "{*}size"):
        try:
            if _plain(element.tag) == "object":
                objects.rows.append(_parse_object(element, classes))
                objects.places.append(skipped + element.sourceline)
            elif element.getparent() is root:
                objects.size = _parse_size(element)
        except ValueError as error:
            problems.append(Problem(file, skipped + element.sourceline, str(error), "error"))
    return objects


@lru_cache(maxsize=256)
def _plain(tag: object) -> str:
    """Without a namespace, in lower case."""
    return str(tag).rpartition("}")[2].lower()


def _parse_size(element: Any) -> Size | None:
    texts = {_plain(child.tag): (child.text or "").strip() for child in element}
    width, height = (texts.get(tag, "").removesuffix(".0") for tag in ("width", "height"))
    stated = width.isdecimal() and height.isdecimal() and int(width) and int(height)
    return (int(width), int(height)) if stated else None  # many tools write 0 or nothing


def _parse_object(element: Any, classes: ClassNames) -> tuple[float, ...]:
    name, difficult = "", False
    box: dict[str, str] = {}
    for child in element:
        if (tag := _plain(child.tag)) == "name":
            name = (child.text or "").strip()
        elif tag == "bndbox":
            for corner in child:
                box[_plain(corner.tag)] = corner.text
        elif tag == "difficult":
            difficult = (child.text or "").strip().lower() in ("1", "true")
    corners = box.get("xmin"), box.get("ymin"), box.get("xmax"), box.get("ymax")
    if not (name and all(corners)):
        raise ValueError("an object needs a <name>, and a <bndbox> with xmin, ymin, xmax and ymax")
    return *to_numbers(corners), classes.label(name), difficult, 0
