"""The frames that a network is measured on: as it will get them, and with objects in them.

Where images have no labels, the float network's own detections say where the objects are.
"""

import math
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
from aeroyolo.train.anchors import box_sizes
from aeroyolo.train.crops import CONTEXT, LEAST_SIDE

MOST_BOXES = 100  # of an image


def object_frames(
    samples: list[Sample], source: Checkpoint, count: int, seed: int, cropped: bool = False
) -> list[np.ndarray]:
    """From up to `count` different images. If `cropped`, around an object, with its context."""
    holding = [x for x in with_objects(samples, source, count) if len(x.labels)]
    rng, card = np.random.default_rng(seed), source.card
    side = CONTEXT * np.quantile(box_sizes(holding, card.size).max(axis=1), 0.99)
    side = math.ceil(max(side, LEAST_SIDE) / card.size_multiple) * card.size_multiple
    window, frames = np.minimum(side, card.size) if cropped else np.array(card.size), []
    for index in rng.permutation(len(holding))[:count]:
        sample = holding[index]
        frame, placement = letterbox(sample.read(), card.size)
        centre = rng.choice(sample.boxes).reshape(2, 2).mean(axis=0)
        centre = centre * placement.content / sample.size + placement.offset
        left, top = (centre - window / 2).clip(0, card.size - window).astype(int)
        frames.append(frame[top : top + window[1], left : left + window[0]])
    return frames


def with_objects(
    samples: list[Sample], source: Checkpoint, enough: int | None = None
) -> list[Sample]:
    """Labelled samples stay as they are. Of others, only so many that `enough` hold objects."""
    if any(len(sample.labels) for sample in samples):
        return samples
    runner, seen, holding = TorchRunner(source, RunOptions()), [], 0
    for index in track(
        np.random.default_rng(0).permutation(len(samples)).tolist(), "Finding objects"
    ):
        frame, placement = letterbox(samples[index].read(), source.card.size)
        candidates = runner.candidates(runner(frame), source.card.default_conf, multi_label=False)
        found = suppress(candidates, IOU, MOST_BOXES)
        seen.append(_labelled(samples[index], placement.to_source(found.boxes), found.labels))
        if (holding := holding + bool(len(seen[-1].labels))) == enough:
            break
    if holding:
        return seen
    say_once(
        "The float model finds nothing in these images. Some with its objects would do better."
    )
    return [_labelled(x, np.array([[0.0, 0.0, *x.size]]), np.zeros(1, int)) for x in seen]


def _labelled(sample: Sample, boxes: np.ndarray, labels: np.ndarray) -> Sample:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    inside = areas > 0  # the others lay in the letterbox's padding
    return replace(sample, boxes=boxes[inside], labels=labels[inside], areas=areas[inside])
