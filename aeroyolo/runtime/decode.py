"""Head logits to scored boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aeroyolo.ir.card import BOX_FIELDS, OBJECTNESS, ModelCard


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


def least_logit(conf: float) -> float:
    """No score exceeds its objectness, so one comparison with this discards most cells."""
    return math.log(max(conf, 1e-30) / max(1 - conf, 1e-30))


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
    fields, corners, sizes, strides = [], [], [], []
    for number, (head, stride) in enumerate(zip(heads, card.strides, strict=True)):
        anchors = np.array(card.anchors[number], np.float32)
        # No reshaping across cells: it would copy a head that is stored channels first.
        grid = head.reshape(*head.shape[:-1], len(anchors), BOX_FIELDS + len(card.classes))
        passed = np.flatnonzero(grid[..., OBJECTNESS] >= least_logit(conf))
        fields.append(grid[np.unravel_index(passed, grid.shape[:-1])])
        cell, anchor = np.divmod(passed, len(anchors))
        cell = cell if cells is None else cells[number][cell]
        corners.append(np.divmod(cell, card.size[0] // stride)[::-1])
        sizes.append(anchors.take(anchor, axis=0))
        strides.append(np.full(len(passed), stride, np.float32))
    # A row for each field from here on, as NumPy is slow along a short last axis.
    values = sigmoid(np.ascontiguousarray(np.concatenate(fields).T))
    corner = np.concatenate(corners, axis=1, dtype=np.float32)
    centre = (2 * values[:2] - 0.5 + corner) * np.concatenate(strides)
    half = 2 * values[2:4] ** 2 * np.concatenate(sizes).T
    boxes = np.concatenate([centre - half, centre + half], dtype=np.float32).T
    scores = values[BOX_FIELDS:] * values[OBJECTNESS]
    if multi_label:
        box, label = np.divmod(np.flatnonzero(conf <= scores.T), len(scores))
    else:
        box = np.flatnonzero(scores.max(axis=0) >= conf)
        label = scores.T[box].argmax(axis=1)
    return Detections(boxes.take(box, axis=0), scores[label, box], label)
