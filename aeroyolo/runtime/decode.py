"""Head logits to scored boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.heads import Maths, least_gate


@dataclass(frozen=True)
class Detections:
    boxes: np.ndarray  # (n, 4): x1, y1, x2, y2
    scores: np.ndarray  # (n,)
    labels: np.ndarray  # (n,), indices into the card's classes

    def __len__(self) -> int:
        return len(self.scores)

    def scaled(self, factor: float) -> "Detections":
        return Detections(self.boxes * factor, self.scores, self.labels)

    def __getitem__(self, index: np.ndarray | slice) -> "Detections":
        return Detections(self.boxes[index], self.scores[index], self.labels[index])


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)  # unlike exp, this cannot overflow


def mean_bins(logits: np.ndarray, bins: int) -> np.ndarray:
    """Along the first axis."""
    runs = logits.reshape(len(logits) // bins, bins, *logits.shape[1:])
    shares = np.exp(runs - runs.max(axis=1, keepdims=True))
    return np.einsum("rb...,b->r...", shares, np.arange(bins, dtype=shares.dtype)) / shares.sum(1)


NUMPY = Maths(sigmoid, mean_bins)


def decode(
    heads: Sequence[np.ndarray],
    card: ModelCard,
    conf: float,
    multi_label: bool,
    cells: Sequence[np.ndarray] | None = None,
) -> Detections:
    """The candidates that score `conf` or more, in the frame's pixels.

    With `multi_label` a box is a candidate for every class that passes, else for its best.
    With `cells`, each head holds only the cells of those numbers, counted row by row.
    """
    layout, least = card.layout, least_gate(conf)
    fields, corners, sizes, strides = [], [], [], []
    for number, (head, stride) in enumerate(zip(heads, card.strides, strict=True)):
        anchors = np.array(card.anchors[number] or [(0, 0)], np.float32)
        # No reshaping across cells: it would copy a head that is stored channels first.
        grid = head.reshape(*head.shape[:-1], len(anchors), layout.fields)
        passed = np.flatnonzero(layout.gate(grid) >= least)
        fields.append(grid[np.unravel_index(passed, grid.shape[:-1])])
        cell, anchor = np.divmod(passed, len(anchors))
        cell = cell if cells is None else cells[number][cell]
        corners.append(np.divmod(cell, card.size[0] // stride)[::-1])
        sizes.append(anchors.take(anchor, axis=0))
        strides.append(np.full(len(passed), stride, np.float32))
    # A row for each field from here on, as NumPy is slow along a short last axis.
    top_left, bottom_right, scores = layout.decode(
        np.ascontiguousarray(np.concatenate(fields).T),
        NUMPY,
        cell=np.concatenate(corners, axis=1, dtype=np.float32),
        stride=np.concatenate(strides),
        anchor=np.concatenate(sizes).T,
    )
    boxes = np.concatenate([top_left, bottom_right], dtype=np.float32).T
    if multi_label:
        box, label = np.divmod(np.flatnonzero(conf <= scores.T), len(scores))
    else:
        box = np.flatnonzero(scores.max(axis=0) >= conf)
        label = scores.T[box].argmax(axis=1)
    return Detections(boxes.take(box, axis=0), scores[label, box], label)
