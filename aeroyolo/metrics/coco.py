"""Scores by COCO's method, under any protocol. hotcoco does the matching."""

from collections.abc import Sequence
from dataclasses import dataclass

import hotcoco
import numpy as np
from typing_extensions import NotRequired, TypedDict

from aeroyolo import defaults
from aeroyolo.data.dataset import ANY_CLASS, Sample
from aeroyolo.ir.card import LEAST_CONF
from aeroyolo.metrics.protocols import (
    COCO_BANDS,
    MOST_DETECTIONS,
    NO_LIMIT,
    Protocol,
    find_protocol,
)
from aeroyolo.runtime.decode import Detections

COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()
MATCH_IOU = 0.5  # for precision, recall, F1, the curves and the confusion matrix
SCORE, CATEGORY = 5, 6  # in a row of results, after the image and the rectangle
EVERY_CLASS = slice(None)
CONFS = np.arange(round(100 * LEAST_CONF), 100) / 100  # among which the best is sought
NEARLY_BEST = 0.98  # of the F1


class Averages(TypedDict):
    """Fractions. One that no object bears on, such as an absent class's, is None."""

    ap: float | None
    ap25: NotRequired[float | None]
    ap50: float | None
    ap75: float | None


class Summary(Averages):
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    precision: float | None
    recall: float | None
    f1: float | None


class ClassScores(Summary):
    objects: int


class Metrics(Summary):
    conf: float
    best_conf: float | None  # for F1; None if no threshold finds an object
    bands: dict[str, Averages]
    per_class: dict[str, ClassScores]
    pr_curves: dict[str, list[float]]
    confusion_matrix: list[list[int]]
    protocol: str
    images_at_limit: int


def score(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    classes: Sequence[str],
    protocol: Protocol,
    conf: float | None = defaults.CONF,
) -> Metrics:
    """With `conf=None`, at the best threshold."""
    # Equal scores rank by image id, as they do in pycocotools.
    order = sorted(range(len(samples)), key=lambda n: (type(samples[n].id) is str, samples[n].id))
    truth = _truth([samples[n] for n in order], classes, protocol)
    results = _results([detections[n] for n in order], protocol)
    every_size = protocol.least_size, NO_LIMIT
    bands = list(dict.fromkeys([every_size, *COCO_BANDS.values(), *protocol.bands.values()]))
    ious = [0.25] * protocol.has_ap25 + COCO_IOUS
    evaluator = _evaluate(truth, results, protocol, ious, bands)
    evaluator.accumulate()
    assert evaluator.eval is not None
    precision = np.asarray(evaluator.eval["precision"])[..., -1]  # IoU, recall, class, band

    confident = results[results[:, SCORE] >= min(conf or 1, LEAST_CONF)]
    matches = _match(truth, confident, protocol, every_size, len(classes))
    best_conf = matches.best_conf()
    conf = conf or best_conf or defaults.CONF
    rates, objects = _rates(matches.counts(conf)), matches.objects
    confusion = _confusion(truth, matches.results[matches.results[:, SCORE] >= conf])

    def averages(band: tuple[float, float], labels: int | slice = EVERY_CLASS) -> Averages:
        by_iou = precision[:, :, labels, bands.index(band)]
        ap = _mean(by_iou[-len(COCO_IOUS) :])
        ap50, ap75 = (_mean(by_iou[ious.index(iou)]) for iou in (0.5, 0.75))
        if protocol.has_ap25:
            return {"ap": ap, "ap25": _mean(by_iou[0]), "ap50": ap50, "ap75": ap75}
        return {"ap": ap, "ap50": ap50, "ap75": ap75}

    def summary(labels: int | slice) -> Summary:
        return {
            **averages(every_size, labels),
            "ap_small": averages(COCO_BANDS["small"], labels)["ap"],
            "ap_medium": averages(COCO_BANDS["medium"], labels)["ap"],
            "ap_large": averages(COCO_BANDS["large"], labels)["ap"],
            "precision": _mean(rates[0, labels]),
            "recall": _mean(rates[1, labels]),
            "f1": _mean(rates[2, labels]),
        }

    curves = precision[ious.index(MATCH_IOU), ..., 0].T
    return {
        **summary(EVERY_CLASS),
        "conf": conf,
        "best_conf": best_conf,
        "bands": {name: averages(band) for name, band in protocol.bands.items()},
        "per_class": {
            name: {"objects": int(objects[label]), **summary(label)}
            for label, name in enumerate(classes)
        },
        "pr_curves": {
            name: curve.round(4).tolist()
            for name, curve in zip(classes, curves, strict=True)
            if curve[0] > -1
        },
        "confusion_matrix": confusion.tolist(),
        "protocol": str(protocol),
        "images_at_limit": sum(map(protocol.reaches_limit, detections)),
    }


def count_matches(
    samples: Sequence[Sample], detections: Sequence[Detections], classes: Sequence[str]
) -> np.ndarray:
    """Each class's true detections, detections and objects, with no limit on their number."""
    protocol = find_protocol("coco", MOST_DETECTIONS)
    truth, results = _truth(samples, classes, protocol), _results(detections, protocol)
    return _match(truth, results, protocol, (0, NO_LIMIT), len(classes)).counts(0)


def _evaluate(
    truth: hotcoco.COCO,
    results: np.ndarray,
    protocol: Protocol,
    ious: list[float],
    bands: Sequence[tuple[float, float]],
) -> hotcoco.COCOeval:
    evaluator = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
    evaluator.params.max_dets = [protocol.max_detections]
    evaluator.params.iou_thrs = ious
    evaluator.params.area_rng = [[low**2, high**2] for low, high in bands]
    evaluator.params.area_rng_lbl = [f"band{index}" for index in range(len(bands))]
    evaluator.evaluate()
    return evaluator


@dataclass(frozen=True)
class _Matches:
    """At MATCH_IOU. The highest scores match first, so these hold for any higher threshold too."""

    results: np.ndarray  # without those in ignored regions
    is_hit: np.ndarray
    objects: np.ndarray  # of each class

    def counts(self, conf: float) -> np.ndarray:
        """Each class's true detections, detections and objects."""
        kept, classes = self.results[:, SCORE] >= conf, len(self.objects)
        labels = self.results[kept, CATEGORY].astype(np.int64) - 1
        hits, claimed = (np.bincount(labels, x, classes) for x in (self.is_hit[kept], None))
        return np.stack([hits, claimed, self.objects])

    def best_conf(self) -> float | None:
        """For F1 by class and F1 of all boxes together, so that no rare or common class decides.

        It is the middle of the thresholds that are nearly the best, as the peak is partly noise.
        """

        def f1(counts: np.ndarray) -> float:
            return sum(_mean(_rates(x)[2]) or 0.0 for x in (counts, counts.sum(1, keepdims=True)))

        curve = np.array([f1(self.counts(conf)) for conf in CONFS])
        near = CONFS[curve >= NEARLY_BEST * curve.max()]
        return float(near[len(near) // 2]) if curve.any() else None


def _rates(counts: np.ndarray) -> np.ndarray:
    """Each class's precision, recall and F1; -1 where it has no objects."""
    hits, claimed, objects = counts
    totals = np.stack([claimed, objects, (claimed + objects) / 2])
    return np.where(objects > 0, hits / np.maximum(totals, 0.5), -1)


def _match(
    truth: hotcoco.COCO,
    results: np.ndarray,
    protocol: Protocol,
    band: tuple[float, float],
    classes: int,
) -> _Matches:
    objects, (counted, is_hit) = np.zeros(classes, np.int64), np.zeros((2, len(results)), bool)
    for cell in filter(None, _evaluate(truth, results, protocol, [MATCH_IOU], [band]).eval_imgs):
        rows = np.array(cell["dtIds"], np.int64) - 1
        counted[rows], is_hit[rows] = np.logical_not(cell["dtIgnore"][0]), cell["dtMatched"][0]
        objects[cell["category_id"] - 1] += cell["gtIgnore"].count(False)
    return _Matches(results[counted], is_hit[counted], objects)


def _confusion(truth: hotcoco.COCO, results: np.ndarray) -> np.ndarray:
    """hotcoco's matrix would call a detection in an ignored region background: leave those out."""
    evaluator = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
    return np.asarray(evaluator.confusion_matrix(MATCH_IOU, max_det=len(results) + 1)["matrix"])


def _truth(samples: Sequence[Sample], classes: Sequence[str], protocol: Protocol) -> hotcoco.COCO:
    """An ignored region becomes a crowd of every class: a detection inside it is not counted."""
    every_class = np.arange(len(classes) if protocol.honours_regions else 0)
    parts = []
    for image, sample in enumerate(samples, 1):
        is_region = sample.ignored_labels == ANY_CLASS
        regions = sample.ignored[is_region]
        boxes = [sample.boxes, sample.ignored[~is_region], regions.repeat(len(every_class), axis=0)]
        labels = [sample.labels, sample.ignored_labels[~is_region], *[every_class] * len(regions)]
        areas = np.concatenate([sample.areas, np.full(sum(map(len, boxes[1:])), -1)])
        rows = np.concatenate(boxes), np.concatenate(labels), areas, np.full(len(areas), image)
        parts.append(rows)
    corners, label, area, image_id = map(np.concatenate, zip(*parts, strict=True))
    return hotcoco.COCO.from_arrays(
        [{"id": n, "width": s.size[0], "height": s.size[1]} for n, s in enumerate(samples, 1)],
        [{"id": n, "name": str(n)} for n in range(1, len(classes) + 1)],
        image_id,
        label + 1,
        rectangles(corners),
        area=np.abs(area).round(9),
        iscrowd=area < 0,
    )


def _results(detections: Sequence[Detections], protocol: Protocol) -> np.ndarray:
    """Rows of image id, x, y, width, height, score and category id."""
    rows = []
    for image, found in enumerate(detections, 1):
        if not protocol.per_class and len(found) > protocol.max_detections:
            found = found[np.argsort(-found.scores, kind="stable")[: protocol.max_detections]]
        columns = (
            np.full(len(found), image),
            rectangles(found.boxes),
            found.scores,
            found.labels + 1,
        )
        rows.append(np.column_stack(columns))
    return np.concatenate(rows, dtype=np.float64)


def rectangles(boxes: np.ndarray) -> np.ndarray:
    """x, y, width and height. Rounding undoes the error of having added x to a file's width."""
    return np.column_stack([boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]).round(9)])


def _mean(values: np.ndarray) -> float | None:
    known = values[values > -1]
    return float(known.mean()) if known.size else None
