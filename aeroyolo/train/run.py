"""One run's settings, and the files that it keeps while it lasts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.train.budget import Budget, check_amount

MOST_AUGMENTATION = 2.0


@dataclass(frozen=True)
class Tuning:
    """A user's changes to a recipe."""

    lr: float | None = None  # of the convolutions; the other rates keep their ratio to it
    batch: int | None = None  # on each rank, in frames of the input's size
    freeze: int = 0  # the first blocks, which keep the weights that they were given
    augment: float = 1.0  # times the recipe's changes of zoom and colour

    def __post_init__(self) -> None:
        check_amount("lr", self.lr)
        check_amount("batch", self.batch)
        check_amount("freeze", self.freeze, zero=True)
        if not 0 <= self.augment <= MOST_AUGMENTATION:
            raise UserError(f"augment is from 0 to {MOST_AUGMENTATION:g}, not {self.augment}.")


@dataclass(frozen=True)
class Run:
    budget: Budget
    stem: Path  # a name of the run's own, in the output folder
    seed: int = 0
    cache_gb: float = defaults.CACHE_GB
    validate: Callable[[Path], dict[str, float]] | None = None  # scores a checkpoint
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def state_file(self) -> Path:
        return self.stem.with_suffix(".resume")

    @property
    def latest_checkpoint(self) -> Path:
        return self.stem.with_suffix(".latest.safetensors")

    @property
    def curves_folder(self) -> Path:
        return self.stem.parent / "curves" / self.stem.name
