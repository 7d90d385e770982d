"""Which cells and anchors of the heads answer for which objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.train.batches import Batch

Shape = tuple[int, int, int, int]  # of a head: images, rows, columns, anchors


@dataclass(frozen=True)
class Positives:
    """One row for each match of an object with an anchor in a cell. Lengths are in cells."""

    index: np.ndarray  # into the head flattened over (image, row, column, anchor)
    boxes: np.ndarray  # centre x and y from the cell's corner, width, height
    anchors: np.ndarray
    labels: np.ndarray


def mismatch(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """For each size and anchor, the larger factor by which their widths or heights differ."""
    ratios = sizes[:, None] / anchors
    return np.maximum(ratios, 1 / ratios).max(axis=2)


def assign(
    batch: Batch, card: ModelCard, shapes: Sequence[Shape], max_ratio: float, rescue: bool
) -> list[Positives]:
    """Match by size. With `rescue`, an object that suits no anchor takes the nearest."""
    sizes = batch.objects[:, 4:] - batch.objects[:, 2:4]
    ratios = mismatch(sizes, np.concatenate(card.anchors))
    matches = ratios < max_ratio
    if rescue:
        matches[np.arange(len(ratios)), ratios.argmin(axis=1)] = True
    by_head = np.split(matches, np.cumsum([len(own) for own in card.anchors])[:-1], axis=1)
    heads = zip(by_head, card.anchors, card.strides, shapes, strict=True)
    return [_in_cells(batch, *head) for head in heads]


def _in_cells(
    batch: Batch, matches: np.ndarray, anchors: Sequence[Sequence[float]], stride: int, shape: Shape
) -> Positives:
    """A match is positive in the cell of the object's centre and in its two nearest neighbours."""
    box, anchor = np.nonzero(matches)
    corners = batch.objects[box, 2:] / stride
    centres, sizes = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    home = np.floor(centres)
    towards = np.sign(centres - home - 0.5)
    cells = np.stack([home, home + towards * (1, 0), home + towards * (0, 1)])
    wanted = np.stack([np.ones(len(box), bool), *(towards != 0).T])
    which, match = np.nonzero(wanted & ((cells >= 0) & (cells < (shape[2], shape[1]))).all(2))
    cell, anchor = cells[which, match].astype(np.int64), anchor[match]
    image, labels = batch.objects[box[match], :2].astype(np.int64).T
    return Positives(
        np.ravel_multi_index((image, cell[:, 1], cell[:, 0], anchor), shape),
        np.concatenate([centres[match] - cell, sizes[match]], axis=1, dtype=np.float32),
        np.array(anchors, np.float32)[anchor] / stride,
        np.ascontiguousarray(labels),
    )


def counted_cells(batch: Batch, stride: int, shape: Shape, positives: Positives) -> np.ndarray:
    """1 where objectness is taught: everywhere but at the negatives in ignored regions."""
    counted = np.ones(math.prod(shape), np.float32)
    grid = counted.reshape(shape)
    cells = np.rint(batch.ignored / (1, *[stride] * 4)).astype(int)  # whose centres are inside
    for image, x1, y1, x2, y2 in cells.tolist():
        grid[image, y1:y2, x1:x2] = 0
    counted[positives.index] = 1
    return counted
