"""What rank 0 does between steps: it keeps the time, saves, validates and writes the curves."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.progress import say
from aeroyolo.train.curves import Curves
from aeroyolo.train.run import Run
from aeroyolo.train.state import State

CURVE_POINTS = 100
# Seconds between two, and the most of the time that they may take.
SAVING = (10.0, 0.01)
VALIDATING = (300.0, 0.02)
LAST_VALIDATION = 0.9  # of the run; the result is validated anyway

# From the convolutions' tensors and the run's record.
MakeCheckpoint = Callable[[dict[str, np.ndarray], dict[str, Any]], Checkpoint]


class Callbacks:
    def __init__(self, run: Run, state: State, make_checkpoint: MakeCheckpoint) -> None:
        self.run, self.state, self._make_checkpoint = run, state, make_checkpoint
        self._curves = Curves(run.curves_folder, state.position)
        self._recent: list[dict[str, float]] = []
        self._chores = {self._save: SAVING, self._validate: VALIDATING}
        self._due = {chore: run.budget.seconds + wait for chore, (wait, _) in self._chores.items()}
        self._step_started = run.budget.seconds

    def keep_time(self) -> float:
        """After each step. Returns the share of the run that is now over."""
        budget, position = self.run.budget, self.state.position
        position.seconds = budget.seconds
        step_seconds, self._step_started = position.seconds - self._step_started, position.seconds
        return budget.used(position.epochs, position.setup_seconds, step_seconds)

    def after_reading(self, terms: dict[str, float]) -> None:
        """Only now is it known that the weights are sound."""
        budget, position = self.run.budget, self.state.position
        self._recent.append(terms)
        if position.passed * CURVE_POINTS >= len(position.losses) + 1:
            means = {name: float(np.mean([row[name] for row in self._recent])) for name in terms}
            position.losses.append({"step": position.step, **means})
            self._recent = []
            self._curves.write(position)
        for chore, (wait, share) in self._chores.items():
            if (started := budget.seconds) >= self._due[chore]:
                chore()
                self._due[chore] = started + max(wait, (budget.seconds - started) / share)
        self._step_started = budget.seconds

    def checkpoint(self) -> Checkpoint:
        """Of the weights' moving average."""
        tensors = {
            name: tensor.to("cpu", copy=True).numpy() for name, tensor in self.state.average.items()
        }
        # The lists stay shared, so a checkpoint's record gains its own validation.
        return self._make_checkpoint(tensors, dict(vars(self.state.position)))

    def save_latest(self) -> Path:
        return self.checkpoint().save(self.run.latest_checkpoint)

    def finish(self) -> Checkpoint:
        """The last validation is not counted in the run's time."""
        self.state.position.seconds = self.run.budget.seconds
        checkpoint = self.checkpoint()
        if self.state.position.step:
            self._save()  # so that a failure from here on costs no training
            self._score(checkpoint)
        return checkpoint

    def close(self) -> None:
        self._curves.close()

    def _save(self) -> None:
        self.state.save(self.run.state_file)

    def _validate(self) -> None:
        if self.run.validate and self.state.position.passed < LAST_VALIDATION:
            self._score(self.checkpoint())

    def _score(self, checkpoint: Checkpoint) -> None:
        position, validate = self.state.position, self.run.validate
        if validate and (scores := validate(checkpoint.save(self.run.latest_checkpoint))):
            earlier = [row for row in position.validations if row["step"] < position.step]
            position.validations[:] = [*earlier, {"step": position.step, **scores}]
            say(f"Step {position.step}: AP50 {scores['ap50']:.4f}, AP {scores['ap']:.4f}")
            self._curves.write(position)
