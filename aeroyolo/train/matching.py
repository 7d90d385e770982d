"""A network's predictions beside what they should be, before any loss is taken.

Objectness is wanted in every cell, but boxes and classes in only a few. So the heads' weights are
applied here, and the other channels of the other cells are never computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import linear, one_hot

from aeroyolo.ir.card import BOX_FIELDS, OBJECTNESS, ModelCard
from aeroyolo.train.assign import assign, counted_cells
from aeroyolo.train.batches import Batch


@dataclass(frozen=True)
class Matching:
    """Every head's rows in one list. Boxes are centre x, centre y, width and height, in cells."""

    objectness: Tensor  # the logit of each anchor in each cell
    counted: Tensor  # 0 for those in ignored regions, else 1
    index: Tensor  # of each positive among those
    boxes: Tensor
    true_boxes: Tensor
    class_losses: Tensor  # of each positive, summed over the classes
    anchors_by_head: list[int]
    positives_by_head: list[int]

    def objectness_loss(self, qualities: Tensor, weights: Tensor) -> Tensor:
        """A positive's target is its quality; the best, where objects share it."""
        targets = torch.zeros_like(self.counted).scatter_reduce_(0, self.index, qualities, "amax")
        return cross_entropy(self.objectness, targets, weights, reduction="sum")


def _sent(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the work that a GPU has been given."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def match(
    features: Sequence[Tensor],
    heads: Sequence[Any],
    batch: Batch,
    card: ModelCard,
    max_ratio: float,
    rescue: bool,
) -> Matching:
    """`heads` are the 1x1 convolutions that read `features`. The coarsest may be left out."""
    tensor = partial(_sent, device=features[0].device)
    card = card.model_copy(
        update={k: getattr(card, k)[: len(features)] for k in ("anchors", "strides")}
    )
    fields = BOX_FIELDS + len(card.classes)
    shapes = [
        (x.shape[0], x.shape[2], x.shape[3], len(anchors))
        for x, anchors in zip(features, card.anchors, strict=True)
    ]
    by_head = assign(batch, card, shapes, max_ratio, rescue)
    objectness, rows = [], []
    for x, head, shape, positives in zip(features, heads, shapes, by_head, strict=False):
        cells, weight = (
            x.permute(0, 2, 3, 1).flatten(0, 2),
            head.weight.permute(0, 2, 3, 1).flatten(1),
        )
        dense = linear(cells, weight[OBJECTNESS::fields].to(cells.dtype))
        objectness.append((dense.float() + head.bias[OBJECTNESS::fields]).flatten())
        cell, anchor = np.divmod(positives.index, shape[3])
        logits = linear(cells.index_select(0, tensor(cell)).float(), weight, head.bias)
        own = tensor(np.arange(len(cell)) * shape[3] + anchor)
        rows.append(logits.view(-1, fields).index_select(0, own))

    def joined(arrays: Any) -> Tensor:
        return tensor(np.concatenate(list(arrays)))

    sizes, matched = list(map(len, objectness)), torch.cat(rows)
    starts = np.cumsum([0, *sizes[:-1]])
    offset, growth = (2 * matched[:, :4].sigmoid()).split(2, dim=1)
    classes = one_hot(joined(own.labels for own in by_head), len(card.classes)).float()
    return Matching(
        torch.cat(objectness),
        joined(map(partial(counted_cells, batch), card.strides, shapes, by_head)),
        joined(own.index + start for own, start in zip(by_head, starts, strict=True)),
        torch.cat([offset - 0.5, growth.square() * joined(x.anchors for x in by_head)], dim=1),
        joined(own.boxes for own in by_head),
        cross_entropy(matched[:, BOX_FIELDS:], classes, reduction="none").sum(1),
        sizes,
        list(map(len, rows)),
    )
