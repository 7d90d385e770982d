"""The default recipe, tuned for the accuracy reached in a given time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import ModelCard
from aeroyolo.model.network import Network
from aeroyolo.model.start import Start
from aeroyolo.train.anchors import fit_anchors as fit_anchors
from aeroyolo.train.crops import CropSampler, batch_pixels
from aeroyolo.train.dormancy import is_deep
from aeroyolo.train.iou import alpha_ciou
from aeroyolo.train.liveness import keeping_alive
from aeroyolo.train.matching import Matching
from aeroyolo.train.muon import Muon
from aeroyolo.train.run import Run
from aeroyolo.train.state import Position
from aeroyolo.train.step import Method, adam, rise_and_fall
from aeroyolo.train.weight_transfer import with_standard_magnitudes

MAX_RATIO, RESCUE = 2.0, True
RATE = 0.012
TAKEN_SHARE = 0.25  # of the rates, for layers that have learned already
CAUTION, CAUTIOUS_STEPS = 0.2, 5000
POLISHING_PIXELS = 16 * 320**2  # in a batch
NORM_RATE, HEAD_RATE = 0.024, 0.004
WEIGHT_DECAY = 0.05
ALPHA_RISE = (0.5, 0.85)  # from and to these shares of the run
GAINS = {"box": 0.3, "objectness": 0.3, "class": 0.06}  # for each positive
OFFSET_GAIN = 0.5
LEAST_POSITIVES = 100  # a batch with fewer is weighed as if it had this many

prepare = with_standard_magnitudes


def method(network: Network, start: Start, samples: Sequence[Sample], run: Run) -> Method:
    """Muon for the weights that mix channels, and Adam for the rest."""
    for_muon, for_adam = defaultdict(list), defaultdict(list)
    for layer in network.graph.convolutions:
        share = (TAKEN_SHARE if layer.name in start.twins else 1.0) * (run.tuning.lr or RATE) / RATE
        for part, parameter in network.convs[layer.name].named_parameters():
            if not parameter.requires_grad:
                continue
            if part == "weight" and layer.is_hidden_conv and not layer.depthwise:
                for_muon[share * RATE, parameter.shape, is_deep(layer)].append(parameter)
            else:
                rate = NORM_RATE if part.startswith("norm") else HEAD_RATE
                for_adam[share * rate,].append(parameter)
    mixing, others = (
        [{"params": members, "lr": key[0]} for key, members in groups.items()]
        for groups in (for_muon, for_adam)
    )
    optimisers = [
        *([Muon(mixing, WEIGHT_DECAY)] if mixing else []),
        adam(others, betas=(0.9, 0.99)),
    ]
    same_size = start.source is not None and start.source.card.size == start.card.size
    cautious = start.is_whole and (same_size or start.reactivated > 0)
    # A finished network gains from wide views in large batches, and loses by more small crops.
    only_begun = start.source is not None and 0 < start.source.steps_here() < CAUTIOUS_STEPS
    finished = cautious and not start.reactivated and not only_begun
    pixels = batch_pixels(samples, start.card, run)
    pixels = max(pixels, POLISHING_PIXELS) if finished and not run.tuning.batch else pixels
    options: dict[str, Any] = {"wide": finished, "pixels": pixels, "augment": run.tuning.augment}
    sampler = CropSampler(samples, start.card, run.seed, run.cache_gb, **options)
    schedule = _cautious if cautious else rise_and_fall
    return Method(sampler, optimisers, schedule, constrain=keeping_alive(network))


def _cautious(position: Position) -> float:
    """For a network that does the job already: only a long run repays shaking it up."""
    boldness = np.clip(position.step / CAUTIOUS_STEPS, CAUTION**2, 1) ** 0.5
    return float(boldness) * rise_and_fall(position)


def loss(matching: Matching, card: ModelCard, alpha: float, passed: Tensor) -> dict[str, Tensor]:
    """Every term is a sum over the positives' number, so sparse and dense scenes balance alike."""
    boxes, truth = matching.boxes, matching.true_boxes
    # A high power flattens the gradient of poor boxes, so it rises as the boxes improve.
    risen = ((passed - ALPHA_RISE[0]) / (ALPHA_RISE[1] - ALPHA_RISE[0])).clamp(0, 1)
    box_losses, iou = alpha_ciou(boxes, truth, 1 + risen * (alpha - 1))
    # IoU says little about a box of a few pixels that is a little off. These errors still do.
    shift = (boxes[:, :2] - truth[:, :2]).abs() / (truth[:, 2:] + 0.5)
    growth = (boxes[:, 2:].clamp(min=1e-9) / truth[:, 2:]).log().abs() / 2
    sums = {
        "box": matching.weights @ (box_losses + OFFSET_GAIN * (shift + growth).sum(1)),
        "objectness": matching.objectness_loss(iou.detach(), matching.counted),
        "class": matching.weights @ matching.class_losses,
    }
    positives = matching.weights.sum().clamp(min=LEAST_POSITIVES)
    return {name: GAINS[name] / positives * total for name, total in sums.items()}
