"""Working as one of several processes under `torchrun`. Alone, each function is a plain call."""

import atexit
import gc
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from aeroyolo.errors import UserError
from aeroyolo.launch import rank, world_size
from aeroyolo.model.network import best_device

Value = TypeVar("Value")
STEP_TIMEOUT = timedelta(minutes=10)
LEADER_TIMEOUT = timedelta(days=7)  # a leader that dies closes its socket, which ends the wait


@cache
def _patient_group() -> Any:
    """Where the others wait for rank 0. It is on the CPU, as NCCL aborts a long wait."""
    if not distributed.is_initialized():
        device = best_device()
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=STEP_TIMEOUT)
        atexit.register(_leave)
    return distributed.new_group(backend="gloo", timeout=LEADER_TIMEOUT)


def _leave() -> None:
    """A group's threads abort the process if they outlive the interpreter, so free them all."""
    _patient_group.cache_clear()
    gc.collect()
    distributed.destroy_process_group()


def lead(work: Callable[[], Value]) -> Value:
    """Run `work` on rank 0 alone. Every rank gets its result, or its error."""
    if world_size() == 1:
        return work()
    group = _patient_group()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = work()
        except (UserError, OSError) as error:
            outcome[1] = error
    distributed.broadcast_object_list(outcome, src=0, group=group)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


def copy_from_leader(tensor: Tensor) -> None:
    if world_size() > 1:
        _patient_group()
        distributed.broadcast(tensor, src=0)


def average_over_ranks(tensor: Tensor) -> Tensor:
    """In place."""
    if world_size() > 1:
        distributed.all_reduce(tensor.div_(world_size()))
    return tensor
