"""Recognising a dataset's format by its layout."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from typing_extensions import TypedDict, Unpack

from aeroyolo.data import coco, visdrone, voc, yolo
from aeroyolo.data.class_map import ClassMapLike, map_classes, parse_class_map
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.splits import for_training
from aeroyolo.data.tree import Tree
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.class_names import MAX_CLASSES
from aeroyolo.progress import say
from aeroyolo.runtime.bands import Bands, BandsLike, parse_bands

# Each has LAYOUT, `labelled_images(tree)` and `read(tree)`. The one that labels most is used, and
# the first of equals. One that a single file describes also has SUFFIXES and `roots_of(file)`.
FORMATS: tuple[ModuleType, ...] = (visdrone, coco, voc, yolo)

DataLike = PathLike | Dataset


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
            raise UserError(f"{path} is not a folder, a data.yaml or a COCO .json file.")
        tree = Tree(readers[0].roots_of(path), chosen=path, bands=bands)
    counts = [reader.labelled_images(tree) for reader in readers]
    if not any(counts):
        layouts = "; ".join(reader.LAYOUT for reader in readers)
        raise UserError(
            f"{tree.root} has no dataset in a known layout ({layouts}). "
            "Give the folder that holds both the images and their labels."
        )
    dataset: Dataset = readers[counts.index(max(counts))].read(tree)
    if len(dataset.classes) > MAX_CLASSES:
        raise UserError(f"{path} has more than the limit of {MAX_CLASSES:,} classes.")
    dataset.notes += tree.notes
    for split in dataset.splits.values():
        if len({str(sample.id) for sample in split.samples}) < len(split.samples):
            split.samples = [
                replace(sample, id=sample.path.relative_to(tree.root).as_posix())
                for sample in split.samples
            ]
    return dataset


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
    if error := next((problem for problem in problems if problem.effect == "error"), None):
        raise UserError(f"{error}. {listing}")
    if not dataset.classes:
        raise UserError(f"{dataset.root} has no labelled objects.")
    for remark in dataset.remarks:
        say(f"{dataset.root} {remark}.")
    if problems:
        say(f"Boxes or files clipped, left out or in doubt: {len(problems):,}. {listing}")
    return replace(dataset, is_checked=True)
