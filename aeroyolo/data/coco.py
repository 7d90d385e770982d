"""COCO JSON, with TinyPerson's flags and Roboflow's placeholder category."""

import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from aeroyolo.data.coco_json import LABELS, Annotation, Image, Labels, read_json
from aeroyolo.data.dataset import ANY_CLASS, Dataset, Id, Problem, Split
from aeroyolo.data.finder import Found, ImageFinder
from aeroyolo.data.rows import require_decoded
from aeroyolo.data.samples import ClassNames, Objects, add_sample, read_header
from aeroyolo.data.tree import IMAGES, UNSPLIT, Tree, path_parts, split_named
from aeroyolo.errors import UserError

LAYOUT = "COCO: a .json file of images, annotations and categories"
SUFFIXES = (".json",)
OTHER_TASKS = ("captions_", "panoptic_", "stuff_")


def roots_of(file: Path) -> list[Path]:
    file = file.absolute()
    folders = (folder for folder in file.parents[:3] if folder.name.lower() == "annotations")
    return [next(folders, file).parent]


def _label_files(tree: Tree) -> Iterator[tuple[Path, str, int]]:
    """With their splits and image counts. The highest and plainest come before their variants."""

    def rank(pair: tuple[Path, str]) -> tuple[int, ...]:
        return len(pair[0].parts), not pair[0].name.startswith("instances"), len(pair[0].name)

    found = [(file, folder.split) for folder in tree.folders for file in folder.files(".json")]
    for file, split in sorted(found, key=rank):
        if count := file.samefile(tree.chosen) if tree.chosen else _count_images(file):
            yield file, split_named(file.stem) or split, count


def _count_images(file: Path) -> int:
    """Without parsing it, so that a file which is cut short gets a message later."""
    if file.name.lower().startswith(OTHER_TASKS):
        return 0
    if not file.stat().st_size:
        return bool(split_named(file.stem) or "annotations" in file.name)
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return len(re.findall(b'"file_name"', text)) if text.find(b'"images"') >= 0 else 0


def labelled_images(tree: Tree) -> int:
    named = sum(count for _, _, count in _label_files(tree))
    return min(named, sum(len(folder.names[IMAGES]) for folder in tree.holding(IMAGES)))


def read(tree: Tree) -> Dataset:
    reader = _Reader(tree)
    for file, split, _ in _label_files(tree):
        reader.read(file, split)
    for folder in () if tree.chosen else tree.holding(IMAGES):
        if count := sum((folder, name) not in reader.named for name in folder.names[IMAGES]):
            cause = f"{count:,} images are in no label file, so they are left out"
            tree.notes.append(Problem(folder.path, None, cause))
    classes, splits = tuple(reader.classes.names), dict(reader.splits)
    return Dataset(tree.root, "coco", reader.protocol, classes, splits)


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
            split in self.named.get(place, ()) for place in found.values() if place
        ):
            return None
        self.depths |= {(split, name): depth for name in names}
        claims = Counter(found.values())
        for name, place in found.items():  # `a/1.jpg` cannot also stand in for a lost `b/1.jpg`
            parents = path_parts(name)[-2:-1]
            if place and claims[place] > 1 and parents and parents != place[0].parts[-1:]:
                found[name] = None
        return found

    def read(self, file: Path, split: str) -> None:
        labels = read_json(file, LABELS)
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
                own.rows.append(_parse_annotation(row, label, is_tinyperson))
                own.places.append(index)

        for key, image in images.items():
            if (place := found[image["file_name"]]) is None:
                cause = f"there is no image {image['file_name']!r}, so it is left out"
                problems.append(Problem(file, None, cause))
                continue
            self.named.setdefault(place, set()).add(split)
            target = self.splits[place[0].split if split == UNSPLIT else split]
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


def _parse_annotation(row: Annotation, label: int, is_tinyperson: bool) -> tuple[float, ...]:
    x, y, width, height = row["bbox"]
    flagged = row.get("ignore") or row.get("uncertain") or row.get("logo")
    label = ANY_CLASS if flagged and is_tinyperson else label
    ignored = bool(flagged or row.get("iscrowd"))
    return x, y, x + width, y + height, label, ignored, row.get("area") or 0
