"""The model that `deploy` is given, and whether it must be trained first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aeroyolo.api.training import open_models
from aeroyolo.files import PathLike
from aeroyolo.ir.card import Size
from aeroyolo.ir.class_names import match_classes
from aeroyolo.model.checkpoint import LIFTED
from aeroyolo.model.start import Start, plan_start
from aeroyolo.runtime.starters import locate


class Origin:
    def __init__(
        self,
        model: PathLike,
        weights: PathLike | None,
        size: Size | None,
        activation: str | None,
        alpha: float | None,
        needs_relu: bool,
    ) -> None:
        self.model, self.weights = locate(model), Path(locate(weights)) if weights else None
        self._size = size
        self._network, self._given = open_models(self.model, self.weights)
        self.trained = None if isinstance(self._network, str) else self._network
        if self.trained and needs_relu and self.trained.graph.has_silu:
            activation = activation or "relu"
        self.choices: dict[str, Any] = {"activation": activation, "alpha": alpha}

    @property
    def own_bits(self) -> dict[str, int] | None:
        """An INT8 model's."""
        return self.trained.training.get(LIFTED) if self.trained else None

    def start(self, classes: Sequence[str] = ("any",)) -> Start:
        """All but the heads is known before the dataset is read."""
        options = {"weights": self._given, "size": self._size, **self.choices}
        return plan_start(self._network, classes, **options)

    def knows(self, classes: Sequence[str]) -> bool:
        return bool(self.trained and match_classes(classes, self.trained.card.classes) is not None)

    def needs_training(self, classes: Sequence[str]) -> bool:
        changes = (self.weights, *self.choices.values(), self.own_bits)
        return not self.knows(classes) or any(change is not None for change in changes)
