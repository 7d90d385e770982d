"""COCO JSON, with TinyPerson's flags and Roboflow's placeholder category."""

import json
import mmap
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aeroyolo.data.coco_json import LABELS, Annotation, Image, Labels, read_json
from aeroyolo.data.dataset import ANY_CLASS, Dataset, Id, Split
from aeroyolo.data.finder import Found, ImageFinder, note_unnamed_images
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import require_decoded
from aeroyolo.data.samples import ClassNames, Objects, Row, add_sample, read_header
from aeroyolo.data.tree import UNSPLIT, Tree, path_parts, split_named, splits_among
from aeroyolo.errors import UserError

NAME = "coco"
LAYOUT = "COCO: a .json file of images, annotations and categories"
SUFFIXES = (".json",)
OTHER_TASKS = ("captions_", "panoptic_", "stuff_")
FILE_NAME = re.compile(rb'"file_?name"[\s:]*("(?:[^"\\]|\\.)*")?')


@dataclass(frozen=True)
class _LabelFile:
    path: Path
    images: list[str]
    has_boxes: bool

    @property
    def rank(self) -> tuple[int, ...]:
        """The highest and plainest come before their variants."""
        name = self.path.name
        return not self.has_boxes, len(self.path.parts), not name.startswith("instances"), len(name)


def roots_of(file: Path) -> list[Path]:
    file = file.absolute()
    folders = (folder for folder in file.parents[:3] if folder.name.lower() == "annotations")
    return [next(folders, file).parent]


def label_files(tree: Tree) -> list[tuple[_LabelFile, str]]:
    """With their splits."""
    found = []
    for folder in tree.holding(".json"):
        paths = [x for x in folder.files(".json") if not tree.chosen or x.samefile(tree.chosen)]
        files = [_LabelFile(x, [], True) if tree.chosen else _skim(x) for x in paths]
        splits = splits_among([file.path.stem for file in files if file])
        found += [(file, splits[file.path.stem] or folder.split) for file in files if file]
    return sorted(found, key=lambda pair: pair[0].rank)


def _skim(path: Path) -> _LabelFile | None:
    """Without parsing it, so that a file which is cut short gets a message later."""
    if path.name.lower().startswith(OTHER_TASKS):
        return None
    if not path.stat().st_size:
        is_meant = split_named(path.stem) or "annotations" in path.name
        return _LabelFile(path, [], True) if is_meant else None
    with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as text:
        names = FILE_NAME.findall(text) if text.find(b'"images"') >= 0 else []
        # One that is cut short may have had boxes.
        has_boxes = text.find(b'"bbox"') >= 0 or not text[-100:].rstrip().endswith(b"}")
    return _LabelFile(path, list(map(_unquoted, names)), has_boxes) if names else None


def _unquoted(string: bytes) -> str:
    try:
        return str(json.loads(string))
    except ValueError:
        return ""


def labelled_images(tree: Tree) -> int:
    named = sum(tree.count_named(file.images) for file, _ in label_files(tree) if file.has_boxes)
    return min(named, tree.image_count)


def read(tree: Tree) -> Dataset:
    reader, files = _Reader(tree), label_files(tree)
    for file, split in files:
        if file.has_boxes or not files[0][0].has_boxes:
            reader.read(file.path, split, read_json(file.path, LABELS))
        else:
            reader.read_without_boxes(file.path, split)
    note_unnamed_images(tree, reader.named)
    classes, splits = tuple(reader.classes.names), dict(reader.splits)
    return Dataset(tree.root, NAME, reader.protocol, classes, splits)


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self.notes, self.bands, self.finder = tree.notes, tree.bands, ImageFinder(tree)
        self.protocol, self.classes = "coco", ClassNames()
        self.splits: dict[str, Split] = defaultdict(Split)
        self.named: dict[Found, set[str]] = {}  # each image's splits
        self.depths: dict[tuple[str, str], int] = {}  # of the file that has a split and a file_name

    def _locate(self, file: Path, split: str, names: list[str]) -> dict[str, Found | None] | None:
        """None if the file is a variant: another has labelled the same images for this split."""
        found = {name: self.finder.find(name, file, split) for name in names}
        depth = len(file.parts)
        if any(self.depths.get((split, name), depth) < depth for name in names) or any(
            _split_of(x, split) in self.named.get(x, ()) for x in found.values() if x
        ):
            return None
        self.depths |= {(split, name): depth for name in names}
        claims = Counter(found.values())
        for name, place in found.items():  # `a/1.jpg` cannot also stand in for a lost `b/1.jpg`
            parents = path_parts(name)[-2:-1]
            if place and claims[place] > 1 and parents and parents != place[0].parts[-1:]:
                found[name] = None
        return found

    def read_without_boxes(self, file: Path, split: str) -> None:
        """Beside files that have boxes, it is a list of test images or another task's labels."""
        with suppress(UserError):
            labels = read_json(file, LABELS)
            names = (image["file_name"] for image in labels["images"])
            if not any(self.finder.find(name, file, split) in self.named for name in names):
                return self.read(file, split, labels)
        return self.notes.append(Problem(file, None, "has no boxes, so it is passed over"))

    def read(self, file: Path, split: str, labels: Labels) -> None:
        found = self._locate(file, split, [image["file_name"] for image in labels["images"]])
        if found is None:
            cause = "is left out, as another file labels its images; give this file to use it"
            return self.notes.append(Problem(file, None, cause))
        images = _by_id(file, labels["images"])
        annotations = labels.get("annotations", [])
        is_tinyperson = any("uncertain" in row or "logo" in row for row in annotations)
        self.protocol = "tinyperson" if is_tinyperson else self.protocol
        categories = self._categories(file, labels)
        label_of = {str(key): label for key, label in categories.items()}
        problems = self.notes if split == UNSPLIT else self.splits[split].problems

        objects = {
            key: Objects(file, _stated_size(image), "annotations") for key, image in images.items()
        }
        for index, row in enumerate(annotations):
            own, label = objects.get(str(row["image_id"])), label_of.get(str(row["category_id"]))
            if own is None:
                cause = f"annotations[{index}]: box dropped: there is no image {row['image_id']}"
                problems.append(Problem(file, None, cause, "dropped"))
            elif label is None:
                cause = f"annotations[{index}]: there is no category {row['category_id']}"
                problems.append(Problem(file, None, cause, "error"))
            else:
                own.add(_parse_annotation(row, label, is_tinyperson), index)

        for key, image in images.items():
            if (place := found[image["file_name"]]) is None:
                cause = f"there is no image {image['file_name']!r}, so it is left out"
                problems.append(Problem(file, None, cause))
                continue
            self.named.setdefault(place, set()).add(_split_of(place, split))
            target = self.splits[_split_of(place, split)]
            if not target.samples:
                target.categories = categories
            path = place[0].path / place[1]
            if header := read_header(path, self.bands, target.problems):
                add_sample(target, path, header, objects[key], image["id"])

    def _categories(self, file: Path, labels: Labels) -> dict[Id, int]:
        """Roboflow adds an unused category 0, which it names as the others' supercategory."""
        zero_is_used = any(row["category_id"] in (0, "0") for row in labels.get("annotations", []))
        parents = {row.get("supercategory") for row in labels["categories"] if row["id"] != 0}
        categories: dict[Id, int] = {}
        for row in sorted(labels["categories"], key=lambda row: str(row["id"]).zfill(20)):
            name = row.get("name", "").strip() or str(row["id"])
            is_parent = name in parents and row.get("supercategory") == "none"
            if row["id"] == 0 and is_parent and not zero_is_used:
                continue
            require_decoded([name], file)
            label = self.classes.label(name)
            if categories.setdefault(row["id"], label) != label:
                raise UserError(f"{file} gives the id {row['id']} to two different categories.")
        return categories


def _split_of(image: Found, file_split: str) -> str:
    return image[0].split if file_split == UNSPLIT else file_split


def _by_id(file: Path, images: list[Image]) -> dict[str, Image]:
    by_id: dict[str, Image] = {}
    for image in images:
        first = by_id.setdefault(str(image["id"]), image)
        if first["file_name"] != image["file_name"]:
            raise UserError(
                f"{file} gives the id {image['id']} to both {first['file_name']} and "
                f"{image['file_name']}, so their boxes cannot be told apart."
            )
    return by_id


def _stated_size(image: Image) -> tuple[int, int] | None:
    width, height = image.get("width"), image.get("height")
    return (width, height) if width and height else None


def _parse_annotation(row: Annotation, label: int, is_tinyperson: bool) -> Row:
    x, y, width, height = row["bbox"]
    flagged = row.get("ignore") or row.get("uncertain") or row.get("logo")
    label = ANY_CLASS if flagged and is_tinyperson else label
    ignored = bool(flagged or row.get("iscrowd"))
    return x, y, x + width, y + height, label, ignored, row.get("area") or 0
