"""How far one network's detections are from another's."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import kl_div, softplus

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.heads import AnchorFreeLayout
from aeroyolo.train import cuda_graphs

LEAST_OBJECTNESS = 0.005  # below this a cell's box and class reach no result
BOX_GAIN = 10.0


def distillation_loss(
    student: Sequence[Tensor], teacher: Sequence[Tensor], card: ModelCard
) -> dict[str, Tensor]:
    """Zero when the heads are equal. Boxes and classes count as much as the teacher believes."""
    layout = card.layout
    ours, theirs = (
        torch.cat([h.permute(0, 2, 3, 1).reshape(-1, layout.fields) for h in heads]).float()
        for heads in (student, teacher)
    )
    if isinstance(layout, AnchorFreeLayout):
        return _anchor_free_loss(ours, theirs, layout)
    belief = theirs[:, layout.OBJECTNESS].sigmoid()
    total = belief.sum().clamp(min=1.0)
    objectness = _divergence(ours[:, layout.OBJECTNESS], theirs[:, layout.OBJECTNESS]).sum()
    ours, theirs, belief = _likely(ours, theirs, belief)
    boxes = (ours[:, layout.BOX].sigmoid() - theirs[:, layout.BOX].sigmoid()).square().sum(1)
    classes = _divergence(ours[:, layout.CLASSES], theirs[:, layout.CLASSES]).sum(1)
    return {
        "box": BOX_GAIN * (belief @ boxes) / total,
        "objectness": objectness / total,
        "class": (belief @ classes) / total,
    }


def _anchor_free_loss(ours: Tensor, theirs: Tensor, layout: AnchorFreeLayout) -> dict[str, Tensor]:
    """With no objectness, the classes count in every cell, and the best one is the belief."""
    belief = theirs[:, layout.CLASSES].amax(1).sigmoid()
    total = belief.sum().clamp(min=1.0)
    classes = _divergence(ours[:, layout.CLASSES], theirs[:, layout.CLASSES]).sum()
    ours, theirs, belief = _likely(ours, theirs, belief)
    ours, theirs = (x[:, layout.BOX].unflatten(1, (4, -1)).log_softmax(2) for x in (ours, theirs))
    boxes = kl_div(ours, theirs, reduction="none", log_target=True).sum((1, 2))
    return {"box": (belief @ boxes) / total, "class": classes / total}


def _likely(ours: Tensor, theirs: Tensor, belief: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The unlikely rows get no weight. Where shapes may vary, they are left out."""
    belief = belief * (belief > LEAST_OBJECTNESS)
    if cuda_graphs.can_capture(belief.device):
        return ours, theirs, belief
    likely = belief.nonzero()[:, 0]
    return ours.index_select(0, likely), theirs[likely], belief[likely]


def _divergence(logits: Tensor, true_logits: Tensor) -> Tensor:
    """Kullback-Leibler, in the form that stays exact in float32 for the many unlikely cells."""
    return softplus(logits) - softplus(true_logits) - true_logits.sigmoid() * (logits - true_logits)
