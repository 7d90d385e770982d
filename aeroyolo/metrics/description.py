"""A dataset in numbers: its splits, classes, objects' sizes and problems."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.data.problems import Effect, Problem, group_alike
from aeroyolo.metrics.protocols import PROTOCOLS

PERCENTILES = {"least": 0, "p10": 10, "median": 50, "p90": 90, "greatest": 100}
EXAMPLES = 3


class ProblemRow(TypedDict):
    file: str
    line: int | None
    cause: str
    effect: Effect


class ProblemGroup(TypedDict):
    count: int
    examples: list[ProblemRow]


class Counts(TypedDict):
    images: int
    boxes: int
    ignored_regions: int
    clipped_boxes: int
    dropped_boxes: int


class Description(Counts):
    format: str
    protocol: str
    classes: list[str]
    boxes_per_class: dict[str, int]
    boxes_per_size: dict[str, int]
    object_pixels: dict[str, float]
    splits: dict[str, Counts]
    problems: list[ProblemRow]
    problem_groups: list[ProblemGroup]


def describe(dataset: Dataset, names: Sequence[str]) -> Description:
    """Of these splits, with an image that is in several counted once. A size is the square root
    of an area.
    """
    samples = list({s.path: s for name in names for s in dataset.splits[name].samples}.values())
    labels = np.concatenate([np.empty(0, np.int64), *(sample.labels for sample in samples)])
    sides = np.sqrt(np.concatenate([np.empty(0), *(sample.areas for sample in samples)]))
    per_class = np.bincount(labels, minlength=len(dataset.classes)).tolist()
    protocol, problems = PROTOCOLS[dataset.protocol], dataset.problems(names)
    splits = {name: dataset.splits[name] for name in names}
    return {
        "format": dataset.format,
        "protocol": str(protocol),
        **_counts(samples, problems),
        "classes": list(dataset.classes),
        "boxes_per_class": dict(zip(dataset.classes, per_class, strict=True)),
        "boxes_per_size": {
            name: int(((low <= sides) & (sides < high)).sum())
            for name, (low, high) in protocol.bands.items()
        },
        "object_pixels": {
            name: float(np.percentile(sides, q)) for name, q in PERCENTILES.items() if sides.size
        },
        "splits": {name: _counts(split.samples, split.problems) for name, split in splits.items()},
        "problems": list(map(_row, problems)),
        "problem_groups": [
            {"count": len(group), "examples": list(map(_row, group[:EXAMPLES]))}
            for group in group_alike(problems)
        ],
    }


def _counts(samples: Sequence[Sample], problems: Sequence[Problem]) -> Counts:
    return {
        "images": len(samples),
        "boxes": sum(len(sample.labels) for sample in samples),
        "ignored_regions": sum(len(sample.ignored) for sample in samples),
        "clipped_boxes": sum(problem.effect == "clipped" for problem in problems),
        "dropped_boxes": sum(problem.effect == "dropped" for problem in problems),
    }


def _row(problem: Problem) -> ProblemRow:
    return ProblemRow(
        file=str(problem.file), line=problem.line, cause=problem.cause, effect=problem.effect
    )
