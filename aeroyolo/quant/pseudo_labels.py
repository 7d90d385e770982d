"""The float network's own detections as labels, so that crops of unlabelled images hold objects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aeroyolo.data.dataset import Sample
from aeroyolo.defaults import IOU
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.runner import TorchRunner
from aeroyolo.progress import say_once, track
from aeroyolo.runtime.letterbox import letterbox
from aeroyolo.runtime.nms import suppress
from aeroyolo.runtime.runner import RunOptions

MOST_BOXES = 100  # of an image


def with_objects(
    samples: Sequence[Sample], source: Checkpoint, enough: int | None = None
) -> Sequence[Sample]:
    """Labelled samples stay as they are. Of others, only so many that `enough` hold objects."""
    if any(len(sample.labels) for sample in samples):
        return samples
    runner, seen, holding = TorchRunner(source, RunOptions()), [], 0
    for index in track(np.random.default_rng(0).permutation(len(samples)), "Finding objects"):
        frame, placement = letterbox(samples[index].read(), source.card.size)
        candidates = runner.candidates(runner(frame), source.card.default_conf, multi_label=False)
        found = suppress(candidates, IOU, MOST_BOXES)
        seen.append(_labelled(samples[index], placement.to_source(found.boxes), found.labels))
        if (holding := holding + bool(len(found))) == enough:
            break
    if holding:
        return seen
    say_once(
        "The float model finds nothing in these images. Some with its objects would do better."
    )
    return [_labelled(x, np.array([[0.0, 0.0, *x.size]]), np.zeros(1, int)) for x in seen]


def _labelled(sample: Sample, boxes: np.ndarray, labels: np.ndarray) -> Sample:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return replace(sample, boxes=boxes, labels=labels, areas=areas)
