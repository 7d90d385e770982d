"""The papers' recipe: whole mosaics of 640 pixels, SGD and a cosine schedule."""

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import ModelCard
from aeroyolo.launch import world_size
from aeroyolo.model.network import Network
from aeroyolo.model.start import Start
from aeroyolo.train import anchors
from aeroyolo.train.assign import mismatch
from aeroyolo.train.iou import alpha_ciou
from aeroyolo.train.matching import Matching
from aeroyolo.train.mosaics import MosaicSampler
from aeroyolo.train.run import Run
from aeroyolo.train.state import Position
from aeroyolo.train.step import Method

MAX_RATIO, RESCUE = 4.0, False
LEAST_MATCHED = 0.98  # of the boxes; with fewer, the anchors are fitted
IMAGES_PER_BATCH, IMAGES_PER_STEP = 8, 64
RATE, MOMENTUM, WEIGHT_DECAY = 0.01, 0.937, 0.0005
WARM_UP_EPOCHS = 3
AVERAGE_DECAY = 0.9999
LEVEL_WEIGHTS = {3: (4.0, 1.0, 0.4)}  # of objectness, finest first
FALLING_WEIGHTS = (4.0, 1.0, 0.25, 0.06, 0.02)


def prepare(start: Start) -> Start:
    return start


def fit_anchors(card: ModelCard, samples: Sequence[Sample], kept: Container[int]) -> ModelCard:
    ratios = mismatch(anchors.box_sizes(samples, card.size), np.concatenate(card.anchors))
    suit = np.mean(ratios.min(axis=1) < MAX_RATIO) >= LEAST_MATCHED
    return card if suit else anchors.fit_anchors(card, samples, kept)


def method(network: Network, start: Start, samples: Sequence[Sample], run: Run) -> Method:
    learning = [p for p in network.parameters() if p.requires_grad]
    weights, others = [p for p in learning if p.ndim == 4], [p for p in learning if p.ndim != 4]
    images = run.tuning.batch or IMAGES_PER_BATCH
    groups: list[dict[str, Any]] = [
        {"params": weights, "weight_decay": WEIGHT_DECAY},
        {"params": others},
    ]
    # The v5.0 layout, whose pyramid block is not the backbone's last, ended at a higher rate.
    last = 0.2 if start.card.network.startswith("el-") or "-v5" in start.card.network else 0.1

    def rate_factor(position: Position) -> float:
        cosine = last + (1 - last) * (1 + math.cos(math.pi * position.passed)) / 2
        return cosine * min(1.0, max(position.epochs / WARM_UP_EPOCHS, 0.01))

    return Method(
        MosaicSampler(samples, start.card.size, images, run.seed, run.tuning.augment),
        [torch.optim.SGD(groups, run.tuning.lr or RATE, MOMENTUM, nesterov=True, fused=True)],
        rate_factor,
        AVERAGE_DECAY,
        max(1, round(IMAGES_PER_STEP / (images * world_size()))),
    )


def loss(matching: Matching, card: ModelCard, alpha: float, passed: Tensor) -> dict[str, Tensor]:
    """Means within each head, summed. It grows with the batch, which the ranks share."""
    heads, classes = len(card.strides), len(card.classes)
    gain = matching.images * world_size() * 3 / heads
    by_head = matching.weights.split(matching.positives_by_head)
    positives = torch.cat([gain * own / own.sum().clamp(min=1) for own in by_head])
    levels = zip(LEVEL_WEIGHTS.get(heads, FALLING_WEIGHTS), matching.anchors_by_head, strict=False)
    cells = torch.cat([positives.new_full((n,), gain * weight / n) for weight, n in levels])
    box_losses, _ = alpha_ciou(matching.boxes, matching.true_boxes, alpha)
    qualities = (1 - box_losses.detach()).clamp(min=0)
    objectness = matching.objectness_loss(qualities, cells * matching.counted)
    return {
        "box": 0.05 * (positives @ box_losses),
        "objectness": (max(card.size) / 640) ** 2 * objectness,
        "class": (classes > 1) * 0.5 / 80 * (positives @ matching.class_losses),
    }
