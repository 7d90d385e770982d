"""A network's predictions beside what they should be, before any loss is taken.

Objectness is wanted in every cell, but boxes and classes in only a few. So the heads' weights are
applied here, and the other channels of the other cells are never computed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import linear

from aeroyolo.ir.card import ModelCard


@dataclass(frozen=True)
class Matching:
    """Every head's rows in one list. Boxes are centre x, centre y, width and height, in cells."""

    objectness: Tensor  # the logit of each anchor in each cell
    counted: Tensor  # 0 for the negatives in ignored regions, else 1
    index: Tensor  # of each positive among those
    weights: Tensor  # of each positive: 1, or 0 for padding
    boxes: Tensor
    true_boxes: Tensor
    class_losses: Tensor  # of each positive, summed over the classes
    images: int
    anchors_by_head: list[int]
    positives_by_head: list[int]  # with the padding

    def objectness_loss(self, qualities: Tensor, weights: Tensor) -> Tensor:
        """A positive's target is its quality; the best, where objects share it."""
        targets = torch.zeros_like(self.counted)
        targets.scatter_reduce_(0, self.index, qualities * self.weights, "amax")
        return cross_entropy(self.objectness, targets, weights, reduction="sum")


def match(
    features: Sequence[Tensor], heads: Sequence[Any], targets: Mapping[str, Tensor], card: ModelCard
) -> Matching:
    """`heads` are the 1x1 convolutions that read `features`. `targets` are an `Assigner`'s."""
    layout = card.require_anchors()
    objectness: list[Tensor] = []
    rows, counted, indices = [], [], []
    for number, (x, head) in enumerate(zip(features, heads, strict=True)):
        index, anchors = targets[f"index{number}"], len(card.anchors[number])
        indices.append(index + sum(map(len, objectness)))
        counted.append(targets[f"counted{number}"].view(-1, 1).expand(-1, anchors).flatten())
        cells = x.permute(0, 2, 3, 1).flatten(0, 2)
        weight = head.weight.permute(0, 2, 3, 1).flatten(1)
        dense = linear(cells, weight[layout.objectness_channels].to(cells.dtype))
        objectness.append((dense.float() + head.bias[layout.objectness_channels]).flatten())
        logits = linear(cells.index_select(0, index // anchors).float(), weight, head.bias)
        own = torch.arange(len(index), device=index.device) * anchors + index % anchors
        rows.append(logits.view(-1, layout.fields).index_select(0, own))

    def joined(name: str) -> Tensor:
        return torch.cat([targets[f"{name}{number}"] for number in range(len(heads))])

    matched, index, weights = torch.cat(rows), torch.cat(indices), joined("weights")
    centres = layout.centre(matched[:, layout.CENTRE].sigmoid())
    sizes = layout.size(matched[:, layout.SIZE].sigmoid(), joined("anchors"))
    class_logits = matched[:, layout.CLASSES]
    classes = torch.zeros_like(class_logits).scatter_(1, joined("labels")[:, None], 1.0)
    return Matching(
        torch.cat(objectness),
        torch.cat(counted).float().scatter_reduce_(0, index, weights, "amax"),
        index,
        weights,
        torch.cat([centres, sizes], dim=1),
        joined("boxes"),
        cross_entropy(class_logits, classes, reduction="none").sum(1),
        len(features[0]),
        list(map(len, objectness)),
        list(map(len, rows)),
    )
