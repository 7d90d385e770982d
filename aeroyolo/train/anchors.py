"""Anchors fitted to the training boxes, each head's to the objects that suit its stride."""

from collections.abc import Container, Sequence

import numpy as np

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import ModelCard, Size
from aeroyolo.runtime.letterbox import fitted_size

CELLS_PER_OBJECT = 4  # a head takes objects up to this many of its cells across
MIN_BOXES_TO_FIT = 12
KMEANS_ROUNDS = 20


def box_sizes(samples: Sequence[Sample], frame: Size) -> np.ndarray:
    """Every box's (width, height) in the frame's pixels."""
    return np.concatenate(
        [
            (s.boxes[:, 2:] - s.boxes[:, :2]) * np.divide(fitted_size(s.size, frame), s.size)
            for s in samples
        ]
    )


def fit_anchors(card: ModelCard, samples: Sequence[Sample], kept: Container[int] = ()) -> ModelCard:
    """The card with fitted anchors, but for the strides `kept` and heads with too few objects."""
    sizes = box_sizes(samples, card.size).clip(min=1)
    edges = [CELLS_PER_OBJECT * stride for stride in card.strides[:-1]]
    head_of_box = np.digitize(sizes.max(axis=1), edges)
    anchors = list(card.anchors)
    for head, defaults in enumerate(card.anchors):
        own = sizes[head_of_box == head]
        if len(own) >= MIN_BOXES_TO_FIT and card.strides[head] not in kept:
            centres = np.exp(_kmeans(np.log(own), len(defaults))).round(2)
            anchors[head] = tuple((w, h) for w, h in sorted(centres.tolist(), key=np.prod))
    return card.model_copy(update={"anchors": tuple(anchors)})


def _kmeans(points: np.ndarray, count: int) -> np.ndarray:
    by_area = points[np.argsort(points.sum(axis=1), kind="stable")]
    centres = np.array([part.mean(axis=0) for part in np.array_split(by_area, count)])
    for _ in range(KMEANS_ROUNDS):
        nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        for index in np.unique(nearest):
            centres[index] = points[nearest == index].mean(axis=0)
    return centres
