"""CVAT's own XML, for images or for a video's tracks. Each shape stands for the box around it."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from aeroyolo.data.dataset import Dataset, Split
from aeroyolo.data.finder import Found, ImageFinder, note_unnamed_images
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import MAX_LIST_BYTES, to_numbers
from aeroyolo.data.samples import (
    Box,
    ClassNames,
    Objects,
    add_sample,
    box_around,
    box_around_rotated,
    read_header,
)
from aeroyolo.data.tree import UNSPLIT, Tree, split_named, splits_among
from aeroyolo.data.xml_files import Document, Element, read_xml, stated_size
from aeroyolo.ir.card import Size

NAME = "cvat"
LAYOUT = "CVAT: an annotations.xml with its images"
SUFFIXES = (".xml",)
SHAPES = ("box", "polygon", "polyline", "ellipse", "mask")
ROOT_TAG, ROOT_WITHIN = re.compile(rb"<annotations[\s>]"), 4096  # bytes


@dataclass
class _Image:
    name: str
    subset: str = ""
    size: Size | None = None
    shapes: list[tuple[Element, str]] = field(default_factory=list)  # with their classes


def roots_of(file: Path) -> list[Path]:
    return [file.parent]


def label_files(tree: Tree) -> list[tuple[Path, str]]:
    """With their splits. A file named like an image is Pascal VOC's, and is not opened."""
    found = []
    for folder in tree.holding(".xml"):
        files = [
            file
            for file in folder.files(".xml")
            if (file == tree.chosen if tree.chosen else file.stem not in tree.image_stems)
            and _is_cvat(file)
        ]
        splits = splits_among([file.stem for file in files])
        found += [(file, splits[file.stem] or folder.split) for file in files]
    return found


def _is_cvat(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(ROOT_WITHIN)
    return bool(ROOT_TAG.search(start)) if start else file.stem.lower() == "annotations"


def labelled_images(tree: Tree) -> int:
    count = 0
    for file, _ in label_files(tree):
        document = read_xml(file, MAX_LIST_BYTES, [])
        names = [image.name for image in _images(document, tree)] if document else []
        count += tree.count_named(names)
    return count


def read(tree: Tree) -> Dataset:
    classes, finder = ClassNames(), ImageFinder(tree)
    splits: dict[str, Split] = defaultdict(Split)
    named: set[Found] = set()
    for file, file_split in label_files(tree):
        if (document := read_xml(file, MAX_LIST_BYTES, tree.notes)) is None:
            if not file.stat().st_size:
                tree.notes.append(Problem(file, None, "is empty", "error"))
            continue
        for name in filter(None, document.root.xpath("meta//labels/label/name/text()")):
            classes.label(name)
        for image in _images(document, tree):
            stated = split_named(image.subset) or file_split
            # A project's export keeps each subset's images in a folder of that name.
            name = f"{image.subset}/{image.name}"
            found = finder.find(name, file, stated) or finder.find(image.name, file, stated)
            if found is None:
                tree.note(file, f"there is no image {image.name[:80]!r}, so it is left out")
            elif found in named:
                tree.note(file, f"labels {image.name[:80]!r} a second time, which is left out")
            else:
                named.add(found)
                split = splits[found[0].split if stated == UNSPLIT else stated]
                objects = _objects(file, document, image, classes, split.problems)
                path = found[0].path / found[1]
                if header := read_header(path, tree.bands, split.problems):
                    add_sample(split, path, header, objects)
    note_unnamed_images(tree, named)
    return Dataset(tree.root, NAME, "coco", tuple(classes.names), dict(splits)).numbered_from(1)


def _images(document: Document, tree: Tree) -> list[_Image]:
    images = [
        _Image(
            image.get("name", ""),
            image.get("subset", ""),
            stated_size(image.attrib),
            [(shape, shape.get("label", "")) for shape in image if shape.tag != "tag"],
        )
        for image in document.root.iterfind("image")
    ]
    return images or _frames(document.root, tree.image_count)


def _frames(root: Element, most: int) -> list[_Image]:
    """A video's frames, as CVAT names them. A track has a shape on every frame that it is in."""
    frames: dict[tuple[str, str], _Image] = {}

    def frame(subset: str, number: str) -> _Image:
        return frames.setdefault((subset, number), _Image(f"frame_{number.zfill(6)}", subset))

    length = root.findtext("meta/task/size") or root.findtext("meta/job/size") or ""
    start = root.findtext("meta/*/start_frame") or "0"
    if length.isdecimal() and start.isdecimal() and not root.findtext("meta/*/frame_filter"):
        for number in range(int(start), int(start) + min(int(length), most)):  # some are empty
            frame("", str(number))
    for track in root.iterfind("track"):
        subset = track.get("subset", "") if root.find("meta/project") is not None else ""
        for shape in track:
            if shape.get("outside") != "1":
                frame(subset, shape.get("frame", "")).shapes.append((shape, track.get("label", "")))
    return list(frames.values())


def _objects(
    file: Path, document: Document, image: _Image, classes: ClassNames, problems: list[Problem]
) -> Objects:
    objects = Objects(file, image.size)
    for shape, name in image.shapes:
        line = document.line(shape)
        if shape.tag not in SHAPES:
            problems.append(Problem(file, line, f"a <{shape.tag}> gives no box", "dropped"))
            continue
        try:
            if not name.strip():
                raise KeyError("label")
            objects.add((*_parse_shape(shape), classes.label(name), False, 0), line)
        except KeyError as error:
            problems.append(Problem(file, line, f"a <{shape.tag}> needs {error}", "error"))
        except ValueError as error:
            problems.append(Problem(file, line, str(error), "error"))
    return objects


def _parse_shape(shape: Element) -> Box:
    def numbers(*keys: str) -> list[float]:
        return to_numbers([shape.attrib[key] for key in keys])

    turn = math.radians(to_numbers([shape.get("rotation") or "0"])[0])
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        if not turn:
            return x1, y1, x2, y2
        return box_around_rotated((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, turn)
    if shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(turn), math.sin(turn)
        across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
        return x - across, y - down, x + across, y + down
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return x, y, x + width, y + height
    points = to_numbers(re.split("[,;]", shape.attrib["points"]))
    if len(points) % 2:
        raise ValueError("points are pairs such as 'x,y;x,y'")
    return box_around(points[::2], points[1::2])
