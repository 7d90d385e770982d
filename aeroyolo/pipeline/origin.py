"""The model that a user gives, the dataset as it reads it, and what training starts from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, DataOptions, open_dataset
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.ir.class_names import match_classes
from aeroyolo.model.checkpoint import LIFTED, Checkpoint
from aeroyolo.model.networks import is_network_name
from aeroyolo.model.start import Start, plan_start
from aeroyolo.runtime.bands import parse_bands
from aeroyolo.runtime.starters import locate


class Origin:
    """`model` is a network's name, a trained model, or None for a network of our choice."""

    def __init__(
        self,
        model: PathLike | None,
        weights: PathLike | None = None,
        size: SizeLike | None = None,
        activation: str | None = None,
        alpha: float | None = None,
        needs_relu: bool = False,
    ) -> None:
        model = model and locate(model)
        self.name = str(model) if model and is_network_name(model) else None
        self.path = Path(model) if model and not self.name else None
        weights_path = Path(locate(weights)) if weights else None
        self.files = [path for path in (self.path, weights_path) if path]
        self.trained = open_trainable(self.path) if self.path else None
        self._weights = open_trainable(weights_path) if weights_path else None
        if self.trained and needs_relu and self.trained.graph.non_relu_activations:
            activation = activation or "relu"
        self._size, self._activation, self._alpha = size, activation, alpha

    @property
    def own_bits(self) -> dict[str, int] | None:
        """An INT8 model's."""
        return self.trained.training.get(LIFTED) if self.trained else None

    def open_dataset(self, data: DataLike, options: DataOptions) -> Dataset:
        return open_dataset_for(self._weights or self.trained, data, ("train", "val"), options)

    def draft(self) -> Start:
        """A start without the dataset, by which a mistake is refused before that is read."""
        return self._plan(self.trained or self.name or defaults.MODEL, self._size, ("any",))

    def start(self, dataset: Dataset) -> Start:
        network, size = (self.trained, self._size) if self.trained else self._choose()
        start = self._plan(network, size, dataset.classes)
        return replace(start, card=start.card.model_copy(update={"bands": dataset.bands}))

    def _choose(self) -> tuple[str, SizeLike]:
        """The network and the input size, for a user who left either open."""
        return self.name or defaults.MODEL, defaults.SIZE if self._size is None else self._size

    def _plan(
        self, network: str | Checkpoint, size: SizeLike | None, classes: Sequence[str]
    ) -> Start:
        return plan_start(
            network,
            classes,
            weights=self._weights,
            size=size,
            activation=self._activation,
            alpha=self._alpha,
        )

    def knows(self, classes: Sequence[str]) -> bool:
        return bool(self.trained and match_classes(classes, self.trained.card.classes) is not None)

    def needs_training(self, classes: Sequence[str]) -> bool:
        changes = (self._weights, self._activation, self._alpha, self.own_bits)
        return not self.knows(classes) or any(change is not None for change in changes)


def open_trainable(model: PathLike) -> Checkpoint:
    """As a float checkpoint. Under torchrun only rank 0 needs the file."""
    from aeroyolo.export.lift import load_trainable
    from aeroyolo.train.ranks import lead

    return lead(partial(load_trainable, model))


def open_dataset_for(
    model: Checkpoint | None, data: DataLike, splits: Sequence[str], options: DataOptions
) -> Dataset:
    """With the bands that the model was trained on, unless others are chosen."""
    chosen = options.get("bands") or (data.bands if isinstance(data, Dataset) else None)
    bands = chosen or (model.card.bands if model else None)
    dataset = open_dataset(data, splits, bands=bands, map_classes=options.get("map_classes"))
    return dataset.with_bands(parse_bands(bands))
