"""The one training loop: for float training and QAT, alone or under `torchrun`."""

import itertools
from contextlib import closing
from functools import partial

from aeroyolo.errors import UserError
from aeroyolo.launch import rank, world_size
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.network import Network
from aeroyolo.progress import clock, progress, say
from aeroyolo.train import cuda_graphs
from aeroyolo.train.allocator import keep_freed_memory
from aeroyolo.train.callbacks import Callbacks, MakeCheckpoint
from aeroyolo.train.loader import Prepare, load_batches, worker_count
from aeroyolo.train.ranks import copy_from_leader, lead
from aeroyolo.train.run import Run
from aeroyolo.train.state import State, read_state
from aeroyolo.train.step import Method, Objective, Step

CAPTURED_STEPS_A_READING = 25  # as reading the loss leaves a GPU idle


def fit(
    title: str,
    network: Network,
    prepare: Prepare,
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
    state = _first_state(title, network, method, run, loss_scale)
    position, device, step = state.position, state.device, Step(objective, method, state)
    period = CAPTURED_STEPS_A_READING if cuda_graphs.can_capture(device) else 1
    held, drawn = method.batches_per_step, method.batches_per_step * world_size()
    requests = (
        (n, position.passed) for n in itertools.count(position.batches + rank(), world_size())
    )
    batches = load_batches(method.sampler, prepare, requests, worker_count(device), held)
    with (
        closing(Callbacks(run, state, make_checkpoint)) as callbacks,
        closing(batches),
        progress(title, done=min(position.passed, 1.0)) as update,
    ):
        while position.passed < 1:
            step(list(itertools.islice(batches, held)))
            position.step += 1
            position.batches += drawn
            position.epochs += drawn / method.sampler.batches_per_epoch
            position.passed = lead(callbacks.keep_time)
            if position.step % period and position.passed < 1:
                continue
            terms, fault, spoilt_steps, position.loss_scale = step.read()
            if fault:
                position.step -= spoilt_steps
                raise UserError(
                    f"{title} diverged: the {fault} at step {position.step} is not finite. "
                    f"The last good weights are in {lead(callbacks.save_latest)}."
                )
            lead(partial(callbacks.after_reading, terms))
            note = f"step {position.step}, loss {sum(terms.values()):.4f}"
            update(min(position.passed, 1.0), note)
        return lead(callbacks.finish)


def _first_state(
    title: str, network: Network, method: Method, run: Run, loss_scale: float
) -> State:
    state, budget = State(network.convs, method.optimisers), run.budget
    if saved := lead(partial(read_state, run.state_file)):
        state.restore(saved)
        budget.earlier_seconds = state.position.seconds
        say(f"{title}: continuing from step {saved[0].step}, after {clock(saved[0].seconds)}.")
    else:
        copy_from_leader(state.all_live)
        state.position.setup_seconds, state.position.loss_scale = budget.seconds, loss_scale
        state.position.passed = lead(lambda: float(budget.used(0, budget.seconds) >= 1))
    return state
