"""One step: the loss, its gradients, the optimisers and the moving average.

Nothing here asks the device for a value, so a GPU can run all of it as one CUDA graph. What the
host would decide between the parts, such as that a loss is not finite, is decided in tensors.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from aeroyolo.train import cuda_graphs
from aeroyolo.train.batches import Arrays, Sampler
from aeroyolo.train.ranks import average_over_ranks
from aeroyolo.train.state import Position, State, packed

WARM_UP = 0.04  # of the run

# The named terms of the loss, from a batch's arrays and the share of the run that is over.
Objective = Callable[[Mapping[str, Tensor], Tensor], dict[str, Tensor]]


def rise_and_fall(position: Position) -> float:
    """A linear rise, then a linear fall to zero."""
    return min(0.05 + position.passed / WARM_UP, (1 - position.passed) / (1 - WARM_UP), 1.0)


@dataclass(frozen=True)
class Method:
    sampler: Sampler
    optimisers: Sequence[Optimizer]  # which take their rates as tensors
    rate_factor: Callable[[Position], float] = rise_and_fall
    average_decay: float = 0.99
    batches_per_step: int = 1  # on each rank; their gradients are summed
    constrain: Callable[[], None] = lambda: None  # the weights, after each step


def network_input(batch: Mapping[str, Tensor]) -> Tensor:
    return batch["frames"].permute(0, 3, 1, 2) / 255


def adam(groups: ParamsT, **settings: Any) -> Optimizer:
    optimiser = torch.optim.Adam(groups, fused=True, **settings)
    for group in optimiser.param_groups:
        group["capturable"] = group["params"][0].is_cuda
    return optimiser


class Reading(NamedTuple):
    terms: dict[str, float]  # the means since the last reading
    fault: str | None  # "loss" or "gradient", once that has not been finite
    spoilt_steps: int  # from the fault on; the moving average has none of them
    loss_scale: float


class Step:
    def __init__(self, objective: Objective, method: Method, state: State) -> None:
        self._objective, self._method, self._state = objective, method, state
        groups = [group for own in method.optimisers for group in own.param_groups]
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self._gradient, self._gradients = packed([torch.zeros_like(p) for p in self._parameters])
        new = self._gradient.new_tensor
        self._full_rates = new([group["lr"] for group in groups])
        self._rates = self._full_rates.clone()
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = rate
        self._scales_loss, self._loss_scale = state.position.loss_scale > 1, new(1.0)
        self._loss_scale *= state.position.loss_scale
        self._sums: dict[str, Tensor] = {}
        self._unread = 0
        self._faults, self._spoilt_steps = new([False, False], dtype=torch.bool), new(0.0)
        self._launch = cuda_graphs.launcher(self._work, self._gradient.device)

    def __call__(self, batches: Sequence[Arrays]) -> None:
        position, method = self._state.position, self._method
        decay = min(method.average_decay, (position.step + 1) / (position.step + 10))
        schedule = np.array([method.rate_factor(position), position.passed, 1 - decay], np.float32)
        numbered = {f"{n}/{k}": x for n, batch in enumerate(batches) for k, x in batch.items()}
        self._launch({"schedule": schedule, **numbered})
        self._unread += 1

    def read(self) -> Reading:
        """Waits for the device."""
        numbers = [*self._faults.float(), self._spoilt_steps, self._loss_scale]
        values = torch.stack([*numbers, *self._sums.values()]).tolist()
        bad_loss, bad_gradient, spoilt_steps, loss_scale, *sums = values
        terms = {name: total / self._unread for name, total in zip(self._sums, sums, strict=True)}
        torch._foreach_zero_(list(self._sums.values()))
        self._unread = 0
        fault = "loss" if bad_loss else "gradient" if bad_gradient else None
        return Reading(terms, fault, int(spoilt_steps), loss_scale)

    def _work(self, inputs: Mapping[str, Tensor]) -> None:
        rate_factor, passed, averaging = inputs["schedule"]
        terms = self._backpropagate(inputs, passed)
        with torch.no_grad():
            is_sound = self._check(terms)
            torch.mul(self._full_rates, rate_factor, out=self._rates)
            for optimiser in self._method.optimisers:
                optimiser.step()
            self._method.constrain()
            self._state.update_average(averaging, is_sound)

    def _backpropagate(self, inputs: Mapping[str, Tensor], passed: Tensor) -> Tensor:
        """Leave the gradients with the parameters, and return the loss's terms."""
        rows = []
        for number in range(self._method.batches_per_step):
            prefix = f"{number}/"
            batch = {k.removeprefix(prefix): x for k, x in inputs.items() if k.startswith(prefix)}
            terms = self._objective(batch, passed)
            values = torch.stack(list(terms.values()))
            loss = self._loss_scale * values.sum()
            found = torch.autograd.grad(loss, self._parameters, allow_unused=True)
            sums, parts = [], []
            for parameter, kept, new in zip(self._parameters, self._gradients, found, strict=True):
                parameter.grad = None if new is None else kept  # optimisers skip dormant layers
                if new is not None:
                    sums.append(kept)
                    parts.append(new)
            (torch._foreach_add_ if number else torch._foreach_copy_)(sums, parts)
            rows.append(values.detach())
        self._sums = self._sums or {name: torch.zeros_like(passed) for name in terms}
        average_over_ranks(self._gradient)
        means = average_over_ranks(torch.stack(rows).mean(0))
        torch._foreach_add_(list(self._sums.values()), list(means))
        return means

    def _check(self, terms: Tensor) -> Tensor:
        """Whether every step so far was finite. A float16 overflow only costs its gradient."""
        is_finite = self._gradient.sum().isfinite()
        if self._scales_loss:
            self._gradient.copy_(torch.where(is_finite, self._gradient / self._loss_scale, 0.0))
            overflowed = ~is_finite & (self._loss_scale > 1)
            self._loss_scale /= 1 + overflowed
            is_finite |= overflowed
        self._faults |= ~torch.stack([terms.sum().isfinite(), is_finite]) & ~self._faults.any()
        self._spoilt_steps += self._faults.any()
        return ~self._faults.any()
