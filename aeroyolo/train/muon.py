"""Muon: momentum whose update to each convolution is made nearly orthogonal.

torch.optim.Muon takes only matrices, one at a time, and always iterates in bfloat16, which many
CPUs emulate slowly.
"""

from typing import Any

import torch
from torch import Tensor

from aeroyolo.model.network import has_bfloat16
from aeroyolo.train import cuda_graphs

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic of Jordan and others' Muon
ITERATIONS = 4
MOMENTUM = 0.88
# Wide layers cost most to orthogonalise and see the fewest cells in a batch, so they move less
# often, and further. In a CUDA graph, where every step is alike, they move as far in small steps.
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
    return weight.permute(0, 2, 3, 1).view(len(weight), -1)


class Muon(torch.optim.Optimizer):
    """A group's weights have one shape, and move together."""

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})
        device = groups[0]["params"][0].device
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self._takes_turns = not cuda_graphs.can_capture(device)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for number, group in enumerate(self.param_groups):
            if group["params"][0].grad is None:  # dormant
                continue
            weights = [_rows(weight) for weight in group["params"]]
            gradients = torch.stack([_rows(weight.grad) for weight in group["params"]])
            state, shape = self.state[group["params"][0]], weights[0].shape
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
                state["count"] = torch.tensor(number)  # so that the wide groups take turns
            momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            period = WIDE_PERIOD if min(shape) >= WIDE else 1
            rate = group["lr"] * period ** (0.5 if self._takes_turns else -0.5)
            if period == 1:
                momentum = momentum.lerp(gradients, 1 - MOMENTUM)  # Nesterov's
            elif self._takes_turns:
                state["count"] = state["count"].cpu() + 1
                if state["count"].item() % period:
                    continue
            # Inputs that are all positive make each row's mean a far steeper direction.
            updates = orthogonalise(momentum - momentum.mean(2, keepdim=True), self._dtype)
            size = -0.2 * max(shape) ** 0.5  # AdamW's
            moves = torch.stack(weights).mul_(-group["weight_decay"]).add_(updates, alpha=size)
            torch._foreach_add_(weights, list(moves.mul_(rate)))
