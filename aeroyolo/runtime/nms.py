"""Greedy non-maximum suppression within each class.

Aerial images have many small objects, so a sweep finds the few pairs of boxes that can overlap,
where the usual loop compares each box with every box kept so far. That loop, OpenCV's, is still the
quicker for a few boxes. ONNX Runtime has one too, but importing it can abort a Jetson's process.
"""

import math
from itertools import pairwise

import cv2
import numpy as np

from aeroyolo.runtime.decode import Detections

FEW_BOXES = 128  # for which the sweep's NumPy calls cost more than all of OpenCV's comparisons
MOST_PAIRS_PER_BOX = 200  # of the sweep. More means heaps, of which the loop keeps few boxes
PAIRS_AT_ONCE = 16384  # so that their arrays stay in the cache
LEAST_FOR_STRIPS = 600  # boxes
STRIP_REACHES = 4  # a strip's height, in the boxes' mean reach
SLACK = 0.999  # so that rounding hides no pair from the sweep
LEAST_SIDE = 2e-8  # as OpenCV takes any two boxes without area for the same box
LANE_SPACING = 1e6  # pixels between classes or strips: far beyond any box of a frame

TwoArrays = tuple[np.ndarray, np.ndarray]


def suppress(candidates: Detections, iou: float, limit: int | None = None) -> Detections:
    """The survivors, best first, and at most `limit` of them.

    A box's fate depends only on better boxes. So with a limit it is enough to look at the best
    few candidates, and at more only while too few survive; the result is that of a full NMS.
    """
    considered = len(candidates) if limit is None else 4 * limit
    while True:
        best = _best_first(candidates.scores, considered)
        kept = best[_survivors(candidates.boxes.take(best, 0), candidates.labels[best], iou)]
        if limit is None or len(kept) >= limit or len(best) == len(candidates):
            return _rows(candidates, kept[:limit])
        considered *= 2


def suppress_each_class(candidates: Detections, iou: float, limit: int | None) -> Detections:
    """The same, with a limit for each class."""
    by_class = (_rows(candidates, members) for members in _classes(candidates.labels))
    found = [candidates[:0], *(suppress(own, iou, limit) for own in by_class)]
    joined = Detections(*map(np.concatenate, zip(*(vars(x).values() for x in found), strict=True)))
    return _rows(joined, _best_first(joined.scores, len(joined)))


def _rows(found: Detections, rows: np.ndarray) -> Detections:
    """`found[rows]`, several times as fast."""
    return Detections(found.boxes.take(rows, 0), found.scores[rows], found.labels[rows])


def _classes(labels: np.ndarray) -> list[np.ndarray]:
    return [(labels == label).nonzero()[0] for label in np.bincount(labels).nonzero()[0]]


def _best_first(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` best. Ties keep their order."""
    if count >= len(scores):
        return (-scores).argsort(kind="stable")
    best = (scores >= np.partition(scores, -count)[-count]).nonzero()[0]
    return best[(-scores[best]).argsort(kind="stable")[:count]]


def _survivors(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    """Of boxes that are ranked best first, the places of those that stay, in order."""
    if len(boxes) <= FEW_BOXES:
        return _loop(boxes, labels, iou)
    if pairs := _overlaps(boxes, labels, iou):
        return _unbeaten(len(boxes), *pairs)
    kept = [own[_loop(boxes.take(own, 0), labels[own], iou)] for own in _classes(labels)]
    return np.sort(np.concatenate(kept))


def _loop(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    if len(boxes) <= 1:
        return np.arange(len(boxes))
    rectangles = boxes.astype(np.float64)
    rectangles[:, 2:] -= rectangles[:, :2]
    np.maximum(rectangles[:, 2:], LEAST_SIDE, out=rectangles[:, 2:])
    rectangles[:, 0] += labels * LANE_SPACING
    ranks = np.arange(len(boxes), 0, -1, dtype=np.float32)  # unlike scores, they never tie
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, ranks, 0, iou))  # type: ignore[arg-type]


def _overlaps(boxes: np.ndarray, labels: np.ndarray, iou: float) -> TwoArrays | None:
    """The better and the worse box of each pair that overlaps by over `iou`.

    None leaves them to the loop: they lie in heaps, or an FP16 network has overflowed.
    """
    planes = np.ascontiguousarray(boxes.T, np.float32)  # NumPy is slow along a short last axis
    sides = planes[2:] - planes[:2]
    areas = sides[0] * sides[1]
    if not math.isfinite(areas.sum()):
        return None
    box, neighbours = _sweep(planes[:2], sides * (1 - SLACK * iou), labels)
    total = neighbours.cumsum()
    if total[-1] > MOST_PAIRS_PER_BOX * len(boxes):
        return None
    boxes, areas, ones, others = boxes.take(box, 0), areas[box], [], []
    cuts = [int(total.searchsorted(n)) for n in range(PAIRS_AT_ONCE, total[-1], PAIRS_AT_ONCE)]
    for start, end in pairwise([0, *cuts, len(box)]):
        one, other = _ranges(np.arange(start + 1, end + 1), neighbours[start:end])
        one += start
        pair = boxes.take(one, 0), boxes.take(other, 0)
        inner, outer = np.maximum(*pair).T, np.minimum(*pair).T
        shared = np.maximum(outer[2] - inner[0], 0) * (outer[3] - inner[1])
        hits = (shared > iou * (areas[one] + areas[other] - shared)).nonzero()[0]
        ones.append(one[hits])
        others.append(other[hits])
    one, other = box[np.concatenate(ones)], box[np.concatenate(others)]
    return np.minimum(one, other), np.maximum(one, other)


def _sweep(corners: np.ndarray, reach: np.ndarray, labels: np.ndarray) -> TwoArrays:
    """A sequence of the boxes, and how many of the entries after each may overlap it.

    Two boxes overlap enough only if, along both axes, one's corner is within the other's reach.
    The classes lie end to end on one line, and so do the horizontal strips of a crowded class.
    """
    if len(labels) < LEAST_FOR_STRIPS:
        left = labels * LANE_SPACING + corners[0]
        box = order = left.argsort()
    else:
        height = STRIP_REACHES * float(reach[1].sum()) / len(labels) + 1
        top = corners[1] - corners[1].min()
        first, last = (top / height).astype(np.intp), ((top + reach[1]) / height).astype(np.intp)
        box, strip = _ranges(first, last - first + 1)  # a box stands in each strip that it reaches
        left = (labels[box] * (last.max() + 1) + strip) * LANE_SPACING + corners[0][box]
        order = left.argsort()
        box = box[order]
    left = left[order]
    return box, left.searchsorted(left + reach[0][box], "right") - np.arange(1, len(box) + 1)


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> TwoArrays:
    """For ranges of integers laid end to end: the range that each is from, and the integer."""
    source = np.arange(len(starts)).repeat(lengths)
    return source, np.arange(len(source)) + (starts + lengths - lengths.cumsum())[source]


def _unbeaten(count: int, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """A box with no better rival left stays and removes its worse ones, until no pair is left."""
    alive = np.ones(count, bool)
    while len(better):
        unrivalled = np.ones(count, bool)
        unrivalled[worse] = False
        alive[worse[unrivalled[better]]] = False
        left = (alive[better] & alive[worse]).nonzero()[0]
        better, worse = better[left], worse[left]
    return alive.nonzero()[0]
