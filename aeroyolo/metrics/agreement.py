"""How far an INT8 model's boxes are those of its float model. It needs no labels."""

import numpy as np
from typing_extensions import TypedDict

from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.metrics.coco import count_matches
from aeroyolo.metrics.evaluation import detect_all
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.detector import Detector


class BoxCounts(TypedDict):
    float_boxes: int
    int8_boxes: int
    shared: int  # pairs of one class that overlap by half or more
    agreement: float | None  # the share of all boxes that are in a pair; None without boxes


class Agreement(BoxCounts):
    images: int
    conf: float
    backend: str  # of the INT8 model
    per_class: dict[str, BoxCounts]  # of those that have a box


def measure_agreement(
    float_model: PathLike,
    int8_model: PathLike,
    dataset: Dataset,
    size: SizeLike | None = None,
    backend: str | None = None,
) -> Agreement:
    """Of the boxes that `predict` gives by default, on the validation images."""
    samples, bands = dataset.split("val"), dataset.bands
    with Detector(int8_model, size=size, backend=backend, bands=bands) as int8:
        found = detect_all(int8, samples)
    with Detector(float_model, conf=int8.conf, size=int8.card.size, bands=bands) as original:
        truth = list(map(_labelled, samples, detect_all(original, samples)))
    counts = count_matches(truth, found, int8.card.classes)
    by_class = zip(int8.card.classes, counts.T, strict=True)
    return {
        **_counted(counts.sum(axis=1)),
        "images": len(samples),
        "conf": int8.conf,
        "backend": int8.runner.backend,
        "per_class": {name: _counted(own) for name, own in by_class if own.any()},
    }


def _labelled(sample: Sample, found: Detections) -> Sample:
    areas = (found.boxes[:, 2:] - found.boxes[:, :2]).prod(axis=1)
    no_regions = sample.ignored[:0], sample.ignored_labels[:0]
    return Sample(
        sample.id, sample.path, sample.size, found.boxes, found.labels, areas, *no_regions
    )


def _counted(counts: np.ndarray) -> BoxCounts:
    shared, int8_boxes, float_boxes = map(int, counts)
    agreement = 2 * shared / total if (total := float_boxes + int8_boxes) else None
    return BoxCounts(
        float_boxes=float_boxes, int8_boxes=int8_boxes, shared=shared, agreement=agreement
    )
