"""Scores by COCO's method, under any protocol. hotcoco does the matching."""

from collections.abc import Sequence

import hotcoco
import numpy as np
from typing_extensions import NotRequired, TypedDict

from aeroyolo import defaults
from aeroyolo.data.dataset import ANY_CLASS, Sample
from aeroyolo.metrics.protocols import COCO_BANDS, NO_LIMIT, Protocol
from aeroyolo.runtime.decode import Detections

COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()
MATCH_IOU = 0.5  # for precision, recall, F1, the curves and the confusion matrix
SCORE, CATEGORY = 5, 6  # in a row of results, after the image and the rectangle
EVERY_CLASS = slice(None)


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
    conf: float = defaults.CONF,
) -> Metrics:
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

    confident = results[results[:, SCORE] >= conf]
    counts, confusion = _count_matches(truth, confident, protocol, every_size, len(classes))
    hits, claimed, objects = counts

    def averages(band: tuple[float, float], labels: int | slice = EVERY_CLASS) -> Averages:
        by_iou = precision[:, :, labels, bands.index(band)]
        ap = _mean(by_iou[-len(COCO_IOUS) :])
        ap50, ap75 = (_mean(by_iou[ious.index(iou)]) for iou in (0.5, 0.75))
        if protocol.has_ap25:
            return {"ap": ap, "ap25": _mean(by_iou[0]), "ap50": ap50, "ap75": ap75}
        return {"ap": ap, "ap50": ap50, "ap75": ap75}

    def rate(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        return np.where(objects > 0, numerator / np.maximum(denominator, 1), -1)

    rates = np.stack([rate(hits, claimed), rate(hits, objects), rate(2 * hits, claimed + objects)])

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


def _count_matches(
    truth: hotcoco.COCO,
    results: np.ndarray,
    protocol: Protocol,
    band: tuple[float, float],
    classes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's true detections, detections and objects; and the confusion matrix."""
    counts, counted = np.zeros((3, classes), np.int64), np.zeros(len(results), bool)
    for cell in filter(None, _evaluate(truth, results, protocol, [MATCH_IOU], [band]).eval_imgs):
        wanted = ~np.array(cell["dtIgnore"][0], bool)
        counted[np.array(cell["dtIds"], np.int64)[wanted] - 1] = True
        hits = np.array(cell["dtMatched"][0], bool)[wanted].sum()
        counts[:, cell["category_id"] - 1] += hits, wanted.sum(), cell["gtIgnore"].count(False)
    # Without the detections in ignored regions, which hotcoco's matrix would call background.
    evaluator = hotcoco.COCOeval(truth, truth.load_res(results[counted]), "bbox")
    return counts, evaluator.confusion_matrix(MATCH_IOU, max_det=len(results) + 1)["matrix"]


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
