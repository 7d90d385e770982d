"""The one training loop: for float training and QAT, alone or under `torchrun`."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from aeroyolo.errors import UserError
from aeroyolo.launch import rank, world_size
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import Network
from aeroyolo.progress import clock, progress, say
from aeroyolo.train.allocator import keep_freed_memory
from aeroyolo.train.batches import Batch, Sampler
from aeroyolo.train.callbacks import Keeper, MakeCheckpoint
from aeroyolo.train.loader import load_batches, worker_count
from aeroyolo.train.ranks import lead, mean_over_ranks, synchronised
from aeroyolo.train.run import Run
from aeroyolo.train.state import Position, State, read_state

WARM_UP = 0.04  # of the run

# The named terms of the loss on a batch.
Objective = Callable[[Batch, Position], dict[str, Tensor]]


def rise_and_fall(position: Position) -> float:
    """A linear rise, then a linear fall to zero."""
    return min(0.05 + position.passed / WARM_UP, (1 - position.passed) / (1 - WARM_UP), 1.0)


@dataclass(frozen=True)
class Method:
    sampler: Sampler
    optimisers: Sequence[Optimizer]
    rate_factor: Callable[[Position], float] = rise_and_fall
    average_decay: float = 0.99
    batches_per_step: int = 1  # on each rank; their gradients are summed


class _Loss(nn.Module):
    """DDP follows the parameters only through a module's own forward."""

    def __init__(self, network: Network, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: Batch, position: Position) -> dict[str, Tensor]:
        return self.objective(batch, position)


def fit(
    title: str,
    network: Network,
    objective: Objective,
    method: Method,
    make_checkpoint: MakeCheckpoint,
    run: Run,
    loss_scale: float = 1.0,
) -> Checkpoint:
    """Train until the budget is spent. The result holds the weights' moving average.

    If the run has a state file it continues. The caller removes that once the result is safe.
    """
    keep_freed_memory()
    loss = synchronised(_Loss(network, objective).train())
    state = _first_state(title, network, method, run)
    position, parameters = state.position, list(network.parameters())
    rates = [(group, group["lr"]) for own in method.optimisers for group in own.param_groups]
    position.loss_scale = position.loss_scale if position.step else loss_scale
    drawn = method.batches_per_step * world_size()
    requests = (
        (n, position.passed) for n in itertools.count(position.batches + rank(), world_size())
    )
    with (
        closing(Keeper(run, state, make_checkpoint)) as keeper,
        closing(
            load_batches(method.sampler, requests, worker_count(parameters[0].device))
        ) as batches,
        progress(title, done=min(position.passed, 1.0)) as update,
    ):
        while position.passed < 1:
            for group, rate in rates:
                group["lr"] = rate * method.rate_factor(position)
            terms = _backpropagate(loss, parameters, batches, method, position)
            fault = next((k for k, value in terms.items() if not math.isfinite(value)), None)
            if fault == "gradient" and position.loss_scale > 1:  # float16 overflowed
                position.loss_scale /= 2
                continue
            if fault:
                raise UserError(
                    f"{title} diverged: the {fault} at step {position.step} is not finite. "
                    f"The last good weights are in {lead(keeper.save_latest)}."
                )
            for optimiser in method.optimisers:
                optimiser.step()
            position.step += 1
            position.batches += drawn
            position.epochs += drawn / method.sampler.batches_per_epoch
            state.update_average(method.average_decay)
            total, _ = terms.pop("loss"), terms.pop("gradient")
            position.passed = lead(partial(keeper.after_step, terms))
            update(min(position.passed, 1.0), f"step {position.step}, loss {total:.4f}")
        return lead(keeper.finish)


def _first_state(title: str, network: Network, method: Method, run: Run) -> State:
    state, budget = State(network.convs, method.optimisers), run.budget
    if saved := lead(partial(read_state, run.state_file)):
        state.restore(saved)
        budget.earlier_seconds = state.position.seconds
        say(f"{title}: continuing from step {saved[0].step}, after {clock(saved[0].seconds)}.")
    else:
        state.position.setup_seconds = budget.seconds
        state.position.passed = lead(lambda: float(budget.used(0, budget.seconds) >= 1))
    return state


def _backpropagate(
    loss: nn.Module,
    parameters: Sequence[Tensor],
    batches: Iterator[Batch],
    method: Method,
    position: Position,
) -> dict[str, float]:
    """Leave one step's gradients. Returns the loss, its terms and the gradients' norm."""
    for parameter in parameters:
        parameter.grad = None
    rows = []
    for batch in itertools.islice(batches, method.batches_per_step):
        terms = loss(batch, position)
        values = torch.stack(list(terms.values()))
        (position.loss_scale * values.sum()).backward()
        rows.append(values.detach())
    means = mean_over_ranks(torch.stack(rows).mean(0))
    gradients = [p.grad for p in parameters if p.grad is not None]
    if position.loss_scale != 1:
        torch._foreach_div_(gradients, position.loss_scale)
    norm = nn.utils.get_total_norm(gradients, foreach=True)
    numbers = torch.cat([means.sum()[None], means, norm[None]]).tolist()  # one wait for the GPU
    return dict(zip(["loss", *terms, "gradient"], numbers, strict=True))
