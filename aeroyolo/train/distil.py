"""How far one network's detections are from another's."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from aeroyolo.ir.card import ModelCard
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
    belief = theirs[:, layout.OBJECTNESS].sigmoid()
    total = belief.sum().clamp(min=1.0)
    objectness = _divergence(ours[:, layout.OBJECTNESS], theirs[:, layout.OBJECTNESS]).sum()
    belief = belief * (belief > LEAST_OBJECTNESS)
    if not cuda_graphs.can_capture(belief.device):  # where shapes may vary, skip the rest
        likely = belief.nonzero()[:, 0]
        ours, theirs, belief = ours.index_select(0, likely), theirs[likely], belief[likely]
    boxes = (ours[:, layout.BOX].sigmoid() - theirs[:, layout.BOX].sigmoid()).square().sum(1)
    classes = _divergence(ours[:, layout.CLASSES], theirs[:, layout.CLASSES]).sum(1)
    return {
        "box": BOX_GAIN * (belief @ boxes) / total,
        "objectness": objectness / total,
        "class": (belief @ classes) / total,
    }


def _divergence(logits: Tensor, true_logits: Tensor) -> Tensor:
    """Kullback-Leibler, in the form that stays exact in float32 for the many unlikely cells."""
    return softplus(logits) - softplus(true_logits) - true_logits.sigmoid() * (logits - true_logits)
