"""Recognising a dataset's format by its layout."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from typing_extensions import TypedDict, Unpack

from aeroyolo.data import coco, cvat, dota, visdrone, visdrone_video, voc, yolo, yolo_settings
from aeroyolo.data.class_map import ClassMapLike, map_classes, parse_class_map
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.problems import Problem, counted
from aeroyolo.data.splits import for_training
from aeroyolo.data.tree import Tree
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.class_names import MAX_CLASSES
from aeroyolo.progress import say
from aeroyolo.runtime.bands import Bands, BandsLike, parse_bands

# Each has NAME, LAYOUT, `labelled_images(tree)` and `read(tree)`. One that a single file describes
# also has SUFFIXES and `roots_of(file)`.
FORMATS: tuple[ModuleType, ...] = (visdrone, visdrone_video, coco, voc, cvat, dota, yolo)

DataLike = PathLike | Dataset


class NoLabels(UserError):
    """None in a known layout, at least."""


class DataOptions(TypedDict, total=False):
    """How to read a dataset from disk. A `Dataset` that is already read stays as it is."""

    bands: BandsLike | None
    map_classes: ClassMapLike | None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A scan keeps millions of small objects, which the collector would walk again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def scan_dataset(data: DataLike, **options: Unpack[DataOptions]) -> Dataset:
    """The dataset as it is on disk, with all its problems."""
    if isinstance(data, Dataset):
        return data
    bands, pairs = parse_bands(options.get("bands")), parse_class_map(options.get("map_classes"))
    return map_classes(_read(Path(data), bands), pairs).with_bands(bands)


def _read(path: Path, bands: Bands | None) -> Dataset:
    if path.is_dir():
        readers, tree = FORMATS, Tree([path], bands=bands)
    else:
        readers = tuple(f for f in FORMATS if path.suffix.lower() in getattr(f, "SUFFIXES", ()))
        if not path.exists():
            raise UserError(f"{path} does not exist. Give the dataset's folder.")
        if not (readers and path.is_file()):
            raise UserError(
                f"{path} is not a folder, a data.yaml or a COCO .json or CVAT .xml file."
            )
        tree = Tree(readers[0].roots_of(path), chosen=path, bands=bands)
    dataset: Dataset = _choose_format(readers, tree).read(tree)
    if len(dataset.classes) > MAX_CLASSES:
        raise UserError(f"{path} has more than the limit of {MAX_CLASSES:,} classes.")
    splits = {name: split.with_distinct_ids(tree.root) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, notes=tree.notes, choices=tree.choices)


def _choose_format(readers: Sequence[ModuleType], tree: Tree) -> ModuleType:
    """The one that labels most images, the first of equals, or YOLO if a data.yaml asks for it."""
    counts = {reader: count for reader in readers if (count := reader.labelled_images(tree))}
    if not counts:
        for reader in (coco, cvat):  # to say that the file is damaged, or its images lost
            if reader in readers and tree.image_count and reader.label_files(tree):
                return reader
        layouts = "; ".join(reader.LAYOUT for reader in readers)
        raise NoLabels(
            f"{tree.root} has no dataset in a known layout ({layouts}). "
            "Give the folder that holds both the images and their labels."
        )
    chosen = max(counts, key=counts.__getitem__)
    if len(counts) == 1:
        return chosen
    why = ""
    # YOLO needs no file for an empty image, but a few stray ones do not make it the format.
    if 2 * counts.get(yolo, 0) >= counts[chosen] and (file := yolo_settings.describing_file(tree)):
        chosen, why = yolo, f", as {file.name} describes them"
    others = " and ".join(f"{x.NAME} ({counted(n)})" for x, n in counts.items() if x is not chosen)
    used = f"{chosen.NAME} ({counted(counts[chosen])})"
    cause = f"has labels in several formats: those of {used} are used{why}, not those of {others}"
    tree.choices.append(Problem(tree.root, None, cause))
    return chosen


def open_dataset(
    data: DataLike, splits: Sequence[str] = ("train", "val"), **options: Unpack[DataOptions]
) -> Dataset:
    """A dataset to train on, whose `splits` have no errors."""
    if isinstance(data, Dataset):
        return data
    return checked(for_training(scan_dataset(data, **options)), splits)


def checked(dataset: Dataset, splits: Sequence[str]) -> Dataset:
    problems = dataset.problems(splits)
    listing = f"`aeroyolo data {dataset.root}` lists every problem."
    if errors := [problem for problem in problems if problem.effect == "error"]:
        count = f"There are {len(errors):,} errors. " * (len(errors) > 1)
        raise UserError(f"{errors[0]}. {count}{listing}")
    if not dataset.classes:
        raise UserError(f"{dataset.root} has no labelled objects.")
    for remark in dataset.remarks:
        say(f"{dataset.root} {remark}.")
    for choice in dataset.choices:
        say(f"{choice.file} {choice.cause}.")
    if doubts := len(problems) - len(dataset.choices):
        say(f"Boxes or files clipped, left out or in doubt: {doubts:,}. {listing}")
    return replace(dataset, is_checked=True)
