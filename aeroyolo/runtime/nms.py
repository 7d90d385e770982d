"""Greedy non-maximum suppression within each class.

Aerial images have many small objects, so a sweep finds the few pairs of boxes that can overlap,
where the usual loop compares each box with every box kept so far. That loop, OpenCV's, is still the
quicker for a few boxes. ONNX Runtime has one too, but importing it can abort a Jetson's process.
A large object gives a heap of boxes that all overlap. There the best boxes are settled first, and
those that stay remove most of the others before these are compared with each other.
"""

import math
from itertools import pairwise

import cv2
import numpy as np

from aeroyolo.runtime.decode import Detections

FEW_BOXES = 128  # for which the sweep's NumPy calls cost more than all of OpenCV's comparisons
HEAP_PAIRS, HEAP_PAIRS_PER_BOX = 20_000, 20  # of the sweep. More of both means heaps
HEAP_DIVISOR = 4  # the best quarter of the boxes thins out the heaps
CANDIDATES_PER_KEPT = 4  # looked at first, under a limit
PAIRS_AT_ONCE = 16384  # so that their arrays stay in the cache
LEAST_FOR_STRIPS = 600  # boxes
STRIP_REACHES = 4  # a strip's height, in the boxes' mean reach
SLACK = 0.999  # so that rounding hides no pair from the sweep
LEAST_SIDE = 2e-8  # as OpenCV takes any two boxes without area for the same box
LANE_SPACING = 1e6  # pixels between classes or strips: far beyond any box of a frame

TwoArrays = tuple[np.ndarray, np.ndarray]


def suppress(candidates: Detections, iou: float, limit: int | None = None) -> Detections:
    """The survivors, best first, and at most `limit` of them."""
    return _rows(candidates, _best_survivors(candidates, iou, limit))


def suppress_each_class(candidates: Detections, iou: float, limit: int | None) -> Detections:
    """The same, with a limit for each class. Small classes are quicker all at once."""
    if limit is None or len(candidates) <= limit:
        return suppress(candidates, iou)
    labels = candidates.labels
    is_large = (np.bincount(labels) > CANDIDATES_PER_KEPT * limit)[labels]
    small, large = (~is_large).nonzero()[0], is_large.nonzero()[0]
    kept = small[_best_survivors(_rows(candidates, small), iou, None)]
    parts = [kept[own[:limit]] for own in _classes(labels[kept])]
    for own in (large[members] for members in _classes(labels[large])):
        parts.append(own[_best_survivors(_rows(candidates, own), iou, limit)])
    kept = np.sort(np.concatenate(parts))
    return _rows(candidates, kept[_best_first(candidates.scores[kept], len(kept))])


def _best_survivors(found: Detections, iou: float, limit: int | None) -> np.ndarray:
    """A box's fate depends only on better boxes. So with a limit it is enough to look at the best
    few candidates, and at more only while too few survive; the result is that of a full NMS.
    """
    considered = len(found) if limit is None else CANDIDATES_PER_KEPT * limit
    kept = _survivors(found, _best_first(found.scores, considered), iou)
    while limit is not None and len(kept) < limit and considered < len(found):
        more = _best_first(found.scores, 2 * considered)[considered:]
        kept, considered = _extended(found, kept, more, iou), 2 * considered
    return kept[:limit]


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


def _survivors(found: Detections, ranked: np.ndarray, iou: float) -> np.ndarray:
    """Of these rows, which are ranked best first, those that stay, in order."""
    boxes, labels = found.boxes.take(ranked, 0), found.labels[ranked]
    if len(boxes) <= FEW_BOXES:
        return ranked[_loop(boxes, labels, iou)]
    planes = np.ascontiguousarray(boxes.T, np.float32)  # NumPy is slow along a short last axis
    sides = planes[2:] - planes[:2]
    if not math.isfinite(sides.sum()):  # an FP16 network has overflowed
        kept = [own[_loop(boxes.take(own, 0), labels[own], iou)] for own in _classes(labels)]
        return ranked[np.sort(np.concatenate(kept))]
    box, neighbours = _sweep(planes[:2], sides * (1 - SLACK * iou), labels)
    if neighbours.sum() > max(HEAP_PAIRS, HEAP_PAIRS_PER_BOX * len(boxes)):
        best = math.ceil(len(ranked) / HEAP_DIVISOR)
        return _extended(found, _survivors(found, ranked[:best], iou), ranked[best:], iou)
    line = boxes.take(box, 0)
    one, other = _overlaps(line, line, np.arange(1, len(box) + 1), neighbours, iou)
    one, other = box[one], box[other]
    return ranked[_unbeaten(len(boxes), np.minimum(one, other), np.maximum(one, other))]


def _extended(found: Detections, kept: np.ndarray, worse: np.ndarray, iou: float) -> np.ndarray:
    """The rows `kept`, followed by the survivors among the rows `worse`."""
    own, others = found.boxes.take(kept, 0), found.boxes.take(worse, 0)
    centres = found.labels[kept] * LANE_SPACING + (own[:, 0] + own[:, 2]) / 2
    line = found.labels[worse] * LANE_SPACING + (others[:, 0] + others[:, 2]) / 2
    order = line.argsort()
    line = line[order]
    # The centre of a box that overlaps enough is no further away.
    widths_away = (1 - SLACK * iou) / max(2 * SLACK * iou, 1e-9)
    reach = np.minimum((own[:, 2] - own[:, 0]) * widths_away, LANE_SPACING / 2)
    first = line.searchsorted(centres - reach)
    counts = np.maximum(line.searchsorted(centres + reach, "right") - first, 0)
    alive = np.ones(len(worse), bool)
    alive[order[_overlaps(own, others.take(order, 0), first, counts, iou)[1]]] = False
    return np.concatenate([kept, _survivors(found, worse[alive], iou)])


def _loop(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    if len(boxes) <= 1:
        return np.arange(len(boxes))
    rectangles = boxes.astype(np.float64)
    rectangles[:, 2:] -= rectangles[:, :2]
    np.maximum(rectangles[:, 2:], LEAST_SIDE, out=rectangles[:, 2:])
    rectangles[:, 0] += labels * LANE_SPACING
    ranks = np.arange(len(boxes), 0, -1, dtype=np.float32)  # unlike scores, they never tie
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, ranks, 0, iou))  # type: ignore[arg-type]


def _overlaps(
    boxes: np.ndarray, line: np.ndarray, first: np.ndarray, counts: np.ndarray, iou: float
) -> TwoArrays:
    """Compares each box with a run of the line: the places of pairs that overlap by over `iou`."""
    areas, line_areas = ((x[:, 2] - x[:, 0]) * (x[:, 3] - x[:, 1]) for x in (boxes, line))
    total, ones, others = counts.cumsum(), [], []
    cuts = [int(total.searchsorted(n)) for n in range(PAIRS_AT_ONCE, total[-1], PAIRS_AT_ONCE)]
    for start, end in pairwise([0, *cuts, len(boxes)]):
        one, other = _ranges(first[start:end], counts[start:end])
        one += start
        pair = boxes.take(one, 0), line.take(other, 0)
        inner, outer = np.maximum(*pair).T, np.minimum(*pair).T
        shared = np.maximum(outer[2] - inner[0], 0) * (outer[3] - inner[1])
        hits = (shared > iou * (areas[one] + line_areas[other] - shared)).nonzero()[0]
        ones.append(one[hits])
        others.append(other[hits])
    return np.concatenate(ones), np.concatenate(others)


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
