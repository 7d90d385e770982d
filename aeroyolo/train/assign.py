"""Which cells and anchors of the heads answer for which objects."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.train.batches import Arrays, Batch

Shape = tuple[int, int, int, int]  # of a head: images, rows, columns, anchors

HEADROOM, SPARE_ROWS = 1.5, 256  # beyond the most positives that a head was seen to have


@dataclass(frozen=True)
class Positives:
    """One row for each match of an object with an anchor in a cell. Lengths are in cells."""

    index: np.ndarray  # into the head flattened over (image, row, column, anchor)
    boxes: np.ndarray  # centre x and y from the cell's corner, width, height
    anchors: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # 1, or 0 for a row that is only padding

    def padded(self, rows: int, shape: Shape) -> "Positives":
        spare = rows - len(self.index)
        return Positives(
            # Spread out, as a GPU adds the gradients of one cell in turn.
            np.concatenate([self.index, np.arange(spare) * shape[3] % math.prod(shape)]),
            np.pad(self.boxes, ((0, spare), (0, 0)), constant_values=1),
            np.pad(self.anchors, ((0, spare), (0, 0)), constant_values=1),
            np.pad(self.labels, (0, spare)),
            np.pad(self.weights, (0, spare)),
        )


@dataclass(frozen=True)
class Assigner:
    """Matches by size. With `rescue`, an object that suits no anchor takes the nearest."""

    card: ModelCard
    max_ratio: float
    rescue: bool
    capacities: tuple[int, ...] = ()  # for fixed shapes: the rows of each head's positives

    def __call__(self, batch: Batch) -> Arrays:
        """The frames, and for each head `counted` and the fields of `Positives`, numbered."""
        shapes, by_head = self.shapes(batch), self.positives(batch)
        if self.capacities:
            # A rare, crowded batch gets larger shapes and so loses no object.
            excess = max(len(x.index) / n for x, n in zip(by_head, self.capacities, strict=True))
            rows = np.multiply(self.capacities, 2 ** math.ceil(math.log2(max(excess, 1))))
            by_head = list(map(Positives.padded, by_head, rows, shapes))
        arrays = {"frames": batch.frames}
        for head, (positives, shape) in enumerate(zip(by_head, shapes, strict=True)):
            arrays |= {f"{name}{head}": array for name, array in vars(positives).items()}
            arrays[f"counted{head}"] = _counted_cells(batch, self.card.strides[head], shape)
        return arrays

    def with_fixed_shapes(self, examples: Iterable[Batch]) -> "Assigner":
        most = np.max([[len(x.index) for x in self.positives(batch)] for batch in examples], axis=0)
        return replace(self, capacities=tuple(int(HEADROOM * n) + SPARE_ROWS for n in most))

    def shapes(self, batch: Batch) -> list[Shape]:
        images, height, width, _ = batch.frames.shape
        heads = zip(self.card.strides, self.card.anchors, strict=True)
        return [(images, height // stride, width // stride, len(own)) for stride, own in heads]

    def positives(self, batch: Batch) -> list[Positives]:
        anchors, sizes = self.card.anchors, batch.objects[:, 4:] - batch.objects[:, 2:4]
        ratios = mismatch(sizes, np.concatenate(anchors))
        matches = ratios < self.max_ratio
        if self.rescue:
            matches[np.arange(len(ratios)), ratios.argmin(axis=1)] = True
        by_head = np.split(matches, np.cumsum([len(own) for own in anchors])[:-1], axis=1)
        heads = zip(by_head, anchors, self.card.strides, self.shapes(batch), strict=True)
        return [_in_cells(batch, *head) for head in heads]


def mismatch(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """For each size and anchor, the larger factor by which their widths or heights differ."""
    ratios = sizes[:, None] / anchors
    return np.maximum(ratios, 1 / ratios).max(axis=2)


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
        np.ones(len(match), np.float32),
    )


def _counted_cells(batch: Batch, stride: int, shape: Shape) -> np.ndarray:
    """1 where background is taught, which is outside the ignored regions."""
    counted = np.ones(shape[:3], np.uint8)
    cells = np.rint(batch.ignored / (1, *[stride] * 4)).astype(int)  # whose centres are inside
    for image, x1, y1, x2, y2 in cells.tolist():
        counted[image, y1:y2, x1:x2] = 0
    return counted
