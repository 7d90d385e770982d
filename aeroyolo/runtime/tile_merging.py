"""Merging what overlapping views of one image found.

Two boxes are one object if they agree within the area that both views show, which also joins the
pieces of an object that a seam cuts. Only overlapping views are compared, so the work grows with
the image's area.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.letterbox import Letterbox

VIEW_CONF = 0.05  # a view's weak boxes still vote
SAME_OBJECT_IOU = 0.5
SEAM_PIXELS = 3  # of the network's; a box that ends this near a seam was cut by it
LONE_PIECE_FACTOR = 0.5  # a piece that no other view confirms is usually part of something else
CLEAR_PIXELS = 16  # of the network's; a view in which an object is smaller has less of a say


def merge(views: Sequence[Letterbox], found: Sequence[Detections]) -> Detections:
    """One box for each object, best first. The first view shows the whole image.

    A score lies halfway between the best view's and the mean of those that show the object.
    """
    boxes = np.concatenate([own.boxes for own in found])
    scores = np.concatenate([own.scores for own in found]).astype(np.float64)
    labels = np.concatenate([own.labels for own in found])
    counts = [len(own) for own in found]
    view = np.repeat(np.arange(len(views)), counts)
    members = np.split(np.arange(len(view)), np.cumsum(counts)[:-1])
    windows = np.array([own.window for own in views], np.float64)
    zooms = np.array([own.content[0] / own.source[0] for own in views])
    neighbours = [np.flatnonzero(_areas(_common(windows, window))) for window in windows]

    at_edge = np.abs(boxes - windows[view]) * zooms[view, None] <= SEAM_PIXELS
    is_cut = (at_edge & (windows != windows[0])[view]).any(axis=1)
    pairs = (
        pair
        for one, others in enumerate(neighbours)
        for other in others[others < one]
        for pair in _matches(
            boxes, labels, members[one], members[other], _common(windows[one], windows[other])
        )
    )
    group, leaders = _group(pairs, scores * np.where(is_cut, LONE_PIECE_FACTOR, 1), is_cut)
    joined = _join(boxes, np.where(is_cut, 0, scores), group, len(leaders))
    scores[is_cut & (np.bincount(group)[group] == 1)] *= LONE_PIECE_FACTOR

    best, votes, say = np.zeros((3, len(leaders)))
    for own, others, window, zoom in zip(members, neighbours, windows, zooms, strict=True):
        near = group[np.concatenate([members[other] for other in others])]
        shown = near[(np.abs(_common(joined[near], window) - joined[near]) < 0.01).all(axis=1)]
        seen, first = np.unique(group[own], return_index=True)  # a view's boxes come best first
        voters = np.union1d(shown, seen)
        weights = np.minimum(_areas(joined[voters]) * (zoom / CLEAR_PIXELS) ** 2, 1)
        say[voters] += weights
        votes[seen] += weights[np.searchsorted(voters, seen)] * scores[own[first]]
    np.maximum.at(best, group, scores)
    merged = Detections(joined, ((best + votes / say) / 2).astype(np.float32), labels[leaders])
    return merged[np.argsort(-merged.scores, kind="stable")]


def _common(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    starts, ends = (
        np.maximum(one[..., :2], other[..., :2]),
        np.minimum(one[..., 2:], other[..., 2:]),
    )
    return np.concatenate([starts, ends], axis=-1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    sides = (boxes[..., 2:] - boxes[..., :2]).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def _matches(
    boxes: np.ndarray, labels: np.ndarray, ones: np.ndarray, others: np.ndarray, window: np.ndarray
) -> Iterator[tuple[int, int]]:
    """The pairs of one class that agree within the window."""
    ones, others = (own[_areas(_common(boxes[own], window)) > 0] for own in (ones, others))
    rows, columns = np.nonzero(
        (labels[ones, None] == labels[others])
        & (boxes[ones, 0, None] < boxes[others, 2])
        & (boxes[ones, 2, None] > boxes[others, 0])
    )
    ones, others = ones[rows], others[columns]
    one, other = _common(boxes[ones], window), _common(boxes[others], window)
    both = _areas(_common(one, other))
    same = both > SAME_OBJECT_IOU * (_areas(one) + _areas(other) - both)
    return zip(ones[same].tolist(), others[same].tolist(), strict=True)


def _group(
    pairs: Iterator[tuple[int, int]], ranks: np.ndarray, is_cut: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each box's group, and each group's best box.

    The best box takes its matches. Only pieces pass that on, or a crowd would become one chain.
    """
    matches: list[list[int]] = [[] for _ in ranks]
    for one, other in pairs:
        matches[one].append(other)
        matches[other].append(one)
    group, cut = [-1] * len(ranks), is_cut.tolist()
    leaders: list[int] = []
    for leader in np.argsort(-ranks, kind="stable").tolist():
        if group[leader] >= 0:
            continue
        group[leader], takers = len(leaders), [leader]
        for taker in takers:
            for box in matches[taker]:
                if group[box] < 0 and (taker == leader or cut[box]):
                    group[box] = group[leader]
                    takers += [box] if cut[taker] and cut[box] else []
        leaders.append(leader)
    return np.array(group, np.intp), np.array(leaders, np.intp)


def _join(boxes: np.ndarray, weights: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """The weighted mean of each group's whole boxes, or the hull of its pieces if it has none."""
    outward = np.array([-1, -1, 1, 1])
    hull, sums = np.full((count, 4), -np.inf), np.zeros((count, 4))
    np.maximum.at(hull, group, boxes * outward)
    np.add.at(sums, group, boxes * weights[:, None])
    total = np.bincount(group, weights, count)[:, None]
    return np.divide(sums, total, out=hull * outward, where=total > 0)
