"""What every dataset format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import value_hash
from aeroyolo.ir.card import Size
from aeroyolo.ir.class_names import is_unnamed, match_classes, name_key
from aeroyolo.progress import say_once

ANY_CLASS = -1
NAMES_SHOWN = 12

Id = int | str
# An error stops the jobs that use the split. The others say what was done about the problem.
Effect = Literal["error", "clipped", "dropped", "note"]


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


@dataclass(frozen=True)
class Problem:
    file: Path
    line: int | None
    cause: str
    effect: Effect = "note"

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


@dataclass
class Split:
    samples: list[Sample] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    categories: dict[Id, int] = field(default_factory=dict)  # labels by their ids in results files


@dataclass
class Dataset:
    root: Path
    format: str
    protocol: str  # the one that its own benchmark scores by
    classes: tuple[str, ...]
    splits: dict[str, Split]
    notes: list[Problem] = field(default_factory=list)  # that belong to no split
    remarks: list[str] = field(default_factory=list)  # on how training uses the splits
    held_out: tuple[str, ...] = ()  # marks of a few validation images, if we chose them

    def split(self, name: str) -> list[Sample]:
        if name not in self.splits:
            raise UserError(f"{self.root} has no {name} split, only: {', '.join(self.splits)}.")
        if not self.splits[name].samples:
            raise UserError(
                f"The {name} split of {self.root} has no labelled images. "
                f"`aeroyolo data {self.root}` says why."
            )
        return self.splits[name].samples

    def problems(self, splits: Sequence[str]) -> list[Problem]:
        own = (p for name in splits if name in self.splits for p in self.splits[name].problems)
        return list(dict.fromkeys([*self.notes, *own]))

    def with_classes(self, classes: tuple[str, ...]) -> "Dataset":
        """The same dataset with a model's classes, which must include its own."""
        if classes == self.classes:
            return self
        labels = match_classes(self.classes, classes)
        if labels is None:
            known = set(map(name_key, classes))
            lacking = [name for name in self.classes if name_key(name) not in known]
            raise UserError(
                f"{self.root} has classes that the model lacks: {_listed(lacking)}. "
                f"The model's are {_listed(classes)}. `train` fine-tunes it for new classes."
            )
        if is_unnamed(self.classes):
            say_once(f"{self.root} does not name its classes, so they match the model's by number.")
        table = np.array([*labels, ANY_CLASS])  # the index ANY_CLASS finds the last entry
        numbers: dict[Id, int] = {n: n for n in range(len(classes))}
        by_number = self.format == "yolo" and is_unnamed(self.classes)  # some may have no box
        splits = {
            name: Split(
                [
                    replace(s, labels=table[s.labels], ignored_labels=table[s.ignored_labels])
                    for s in split.samples
                ],
                split.problems,
                (numbers if by_number else {})
                | {key: labels[label] for key, label in split.categories.items()},
            )
            for name, split in self.splits.items()
        }
        return replace(self, classes=classes, splits=splits)

    def fingerprint(self, split: str) -> str:
        """Changes with the split's labels and its images' names and lengths, not its folder."""
        return value_hash(
            self.classes,
            [
                [s.path.name, s.path.stat().st_size]
                + [x.tolist() for x in (s.boxes, s.labels, s.areas, s.ignored, s.ignored_labels)]
                for s in self.split(split)
            ],
        )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
