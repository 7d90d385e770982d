"""What every dataset format is read into."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from aeroyolo.data.problems import Problem
from aeroyolo.errors import UserError
from aeroyolo.files import file_hash, value_hash
from aeroyolo.ir.card import ModelCard, Size
from aeroyolo.ir.class_names import is_unnamed, match_classes, name_key
from aeroyolo.progress import say_once, track
from aeroyolo.runtime.bands import FIRST_THREE, Bands
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.prefetch import parallel_map

ANY_CLASS, DROPPED = -1, -2  # labels of what is no class
HASHING_THREADS = 4
NAMES_SHOWN = 12
UNLABELLED = "unlabelled"  # the format of plain images and videos

Id = int | str


@dataclass(frozen=True)
class Sample:
    id: Id  # in results files
    path: Path
    size: Size
    boxes: np.ndarray  # (n, 4): x1, y1, x2, y2 in the upright image's pixels
    labels: np.ndarray  # (n,), indices into the dataset's classes
    areas: np.ndarray  # (n,), for the size bands; COCO's are those of the objects' outlines
    ignored: np.ndarray  # (m, 4): regions that count neither as object nor as background
    ignored_labels: np.ndarray  # (m,): the class that each is ignored for, or ANY_CLASS
    bands: Bands | None = None

    def read(self) -> np.ndarray:
        """RGB uint8, from the dataset's bands."""
        return read_image(self.path, self.bands)

    def relabelled(self, table: np.ndarray) -> "Sample":
        labels, ignored_labels = table[self.labels], table[self.ignored_labels]
        if labels.min(initial=0) >= 0 and DROPPED not in ignored_labels:
            return replace(self, labels=labels, ignored_labels=ignored_labels)
        counted, regions, kept = labels >= 0, labels == ANY_CLASS, ignored_labels != DROPPED
        return replace(
            self,
            boxes=self.boxes[counted],
            labels=labels[counted],
            areas=self.areas[counted],
            ignored=np.concatenate([self.ignored[kept], self.boxes[regions]]),
            ignored_labels=np.concatenate([ignored_labels[kept], labels[regions]]),
        )


@dataclass
class Split:
    samples: list[Sample] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    categories: dict[Id, int] = field(default_factory=dict)  # labels by their ids in results files
    is_unlisted: bool = False  # its images are those that the dataset's own lists leave out

    def with_distinct_ids(self, root: Path) -> "Split":
        """If two images have one id, each image's path is its id."""
        if len({str(sample.id) for sample in self.samples}) == len(self.samples):
            return self
        samples = [replace(s, id=s.path.relative_to(root).as_posix()) for s in self.samples]
        return replace(self, samples=samples)


@dataclass
class Dataset:
    root: Path
    format: str
    protocol: str  # the one that its own benchmark scores by
    classes: tuple[str, ...]
    splits: dict[str, Split]
    notes: list[Problem] = field(default_factory=list)  # that belong to no split
    choices: list[Problem] = field(default_factory=list)  # among competing formats or files
    remarks: list[str] = field(default_factory=list)  # on how training uses the splits
    held_out: tuple[str, ...] = ()  # marks of a few validation images, if we chose them
    bands: Bands | None = None
    labels_by_number: tuple[int, ...] = ()  # of the classes on disk, if those were mapped
    is_checked: bool = False  # its splits are settled, and those in use have no error
    _hashes: dict[Path, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def is_labelled(self) -> bool:
        return self.format != UNLABELLED

    def require_split(self, name: str) -> None:
        if name not in self.splits:
            raise UserError(f"{self.root} has no {name} split, only: {', '.join(self.splits)}.")

    def split(self, name: str) -> list[Sample]:
        self.require_split(name)
        if not self.splits[name].samples:
            raise UserError(
                f"The {name} split of {self.root} has no labelled images. "
                f"`aeroyolo data {self.root}` says why."
            )
        return self.splits[name].samples

    def problems(self, splits: Sequence[str]) -> list[Problem]:
        own = (p for name in splits if name in self.splits for p in self.splits[name].problems)
        return list(dict.fromkeys([*self.choices, *self.notes, *own]))

    def numbered_from(self, first: int) -> "Dataset":
        """For a format whose classes have no ids of their own in results files."""
        categories: dict[Id, int] = {first + label: label for label in range(len(self.classes))}
        splits = {name: replace(x, categories=categories) for name, x in self.splits.items()}
        return replace(self, splits=splits)

    def for_model(self, card: ModelCard) -> "Dataset":
        """With the model's classes, and with its bands unless others were chosen."""
        return self.with_classes(card.classes).with_bands(self.bands or card.bands)

    def with_bands(self, bands: Bands | None) -> "Dataset":
        if bands == self.bands:
            return self
        splits = {
            name: replace(split, samples=[replace(s, bands=bands) for s in split.samples])
            for name, split in self.splits.items()
        }
        return replace(self, bands=bands, splits=splits)

    def with_classes(self, classes: tuple[str, ...]) -> "Dataset":
        """The same dataset with a model's classes, which must include its own."""
        if classes == self.classes:
            return self
        dataset = self.relabelled(classes, self._places_among(classes))
        if is_unnamed(self.classes):
            say_once(f"{self.root} does not name its classes, so they match the model's by number.")
            if self.format == "yolo":  # a class that has no box still has its number
                numbers: dict[Id, int] = {n: n for n in range(len(classes))}
                for split in dataset.splits.values():
                    split.categories = numbers | split.categories
        return dataset

    def _places_among(self, classes: tuple[str, ...]) -> list[int]:
        if labels := match_classes(self.classes, classes):
            return labels
        by_number = self.labels_by_number
        if is_unnamed(classes) and len(classes) == len(by_number):
            return [by_number.index(label) for label in range(len(self.classes))]
        known = set(map(name_key, classes))
        lacking = [name for name in self.classes if name_key(name) not in known]
        raise UserError(
            f"{self.root} has classes that the model lacks: {listed(lacking)}. "
            f"The model's are {listed(classes)}. --map-classes renames or drops a dataset's "
            "classes, and `train` fine-tunes a model for new ones."
        )

    def relabelled(self, classes: tuple[str, ...], labels: Sequence[int]) -> "Dataset":
        """`labels` gives each present class its new label, ANY_CLASS or DROPPED."""
        table = np.array([*labels, DROPPED, ANY_CLASS])  # as indices, those two find themselves
        splits = {
            name: replace(
                split,
                samples=[sample.relabelled(table) for sample in split.samples],
                categories={key: int(table[label]) for key, label in split.categories.items()},
            )
            for name, split in self.splits.items()
        }
        return replace(self, classes=classes, splits=splits, labels_by_number=())

    def fingerprint(self, split: str) -> str:
        """Changes with the classes, the bands, and any name, label or byte of the split's images.

        It does not depend on where the dataset lies.
        """
        samples = self.split(split)
        digest = hashlib.sha256(value_hash(self.classes, self.bands or FIRST_THREE).encode())
        for sample, content in zip(samples, self.image_hashes(samples), strict=True):
            arrays = (sample.boxes, sample.labels, sample.areas, sample.ignored)
            lengths = len(sample.labels), len(sample.ignored)
            digest.update(value_hash(sample.path.name, content, lengths).encode())
            for array in (*arrays, sample.ignored_labels):
                digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()

    def image_hashes(self, samples: Sequence[Sample]) -> list[str]:
        """Each file is read once, for this dataset and all that are made from it."""
        paths = [s.path for s in samples if s.path not in self._hashes]
        with closing(parallel_map(file_hash, paths, HASHING_THREADS)) as hashes:
            self._hashes.update(zip(track(paths, "Hashing images"), hashes, strict=True))
        return [self._hashes[sample.path] for sample in samples]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
