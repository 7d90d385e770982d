"""Muon: momentum whose update to each convolution is made nearly orthogonal.

torch.optim.Muon takes only matrices, one at a time, and always iterates in bfloat16, which many
CPUs emulate slowly.
"""

from typing import Any

import torch
from torch import Tensor

from aeroyolo.model.network import has_bfloat16
from aeroyolo.train.cuda_graphs import Replayed

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic of Jordan and others' Muon
ITERATIONS = 4
MOMENTUM = 0.88
# Wide layers cost most to orthogonalise and see the fewest cells in a batch, so they move less
# often, and further.
WIDE = 64
WIDE_PERIOD = 4


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """A stack of matrices with their singular values pushed towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    a, b, c = NEWTON_SCHULZ
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)).to(dtype)
    gram = x @ x.mT
    # A far tighter bound on the largest eigenvalue than the trace, which saves an iteration.
    bound = (gram.norm(dim=(1, 2), keepdim=True) + 1e-12).rsqrt()
    x, gram = x * bound, gram * bound.square()
    for remaining in reversed(range(ITERATIONS)):
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
        if remaining:
            gram = x @ x.mT
    return x


def _rows(weight: Tensor) -> Tensor:
    """A view, for a channels-last weight."""
    return weight.permute(0, 2, 3, 1).flatten(1)


class Muon(torch.optim.Optimizer):
    """A group's weights have one shape, and move together."""

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})
        dtype = torch.bfloat16 if has_bfloat16(groups[0]["params"][0].device) else torch.float32
        # Inputs that are all positive make each row's mean a far steeper direction.
        self._updates = Replayed(lambda x: [orthogonalise(x - x.mean(2, keepdim=True), dtype)])

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for number, group in enumerate(self.param_groups):
            weights = group["params"]
            if weights[0].grad is None:
                continue
            gradients, state = [_rows(weight.grad) for weight in weights], self.state[weights[0]]
            shape = gradients[0].shape
            if not state:
                state["momentum"] = gradients[0].new_zeros(len(weights), *shape)
                state["count"] = torch.tensor(number)  # so that the wide groups take turns
            momentum, period = state["momentum"], WIDE_PERIOD if min(shape) >= WIDE else 1
            torch._foreach_lerp_(list(momentum), gradients, 1 - MOMENTUM)
            state["count"] = state["count"].cpu() + 1
            if state["count"].item() % period:
                continue
            if period == 1:
                momentum = momentum.lerp(torch.stack(gradients), 1 - MOMENTUM)  # Nesterov's
            [updates] = self._updates(momentum)
            rate = group["lr"] * period**0.5
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            step = -rate * 0.2 * max(shape) ** 0.5  # AdamW's size
            for weight, update in zip(weights, updates, strict=True):
                weight.permute(0, 2, 3, 1).view(shape).add_(update, alpha=step)
