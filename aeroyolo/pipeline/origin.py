"""The model that a user gives, the dataset as it reads it, and what training starts from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, DataOptions, NoLabels, open_dataset
from aeroyolo.data.unlabelled import is_footage, open_unlabelled
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.ir.card import SizeLike
from aeroyolo.ir.class_names import match_classes
from aeroyolo.ir.graph import Graph
from aeroyolo.model.checkpoint import LIFTED, Checkpoint
from aeroyolo.model.networks import is_network_name, is_yaml
from aeroyolo.model.start import Start, plan_start
from aeroyolo.pipeline.choices import (
    SCRATCH,
    Choice,
    Request,
    choose,
    describe_choice,
    network_for,
    size_text,
)
from aeroyolo.pipeline.input_size import without_padding
from aeroyolo.pipeline.machine import this_machine
from aeroyolo.pipeline.steps import Step, StepCache
from aeroyolo.progress import say
from aeroyolo.quant.weights import BitsLike, layer_bits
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
    ) -> None:
        model = model and locate(model)
        self.name = str(model) if model and is_network_name(model) else None
        self.path = Path(model) if model and not self.name else None
        weights_path = Path(locate(weights)) if weights else None
        self.files = [path for path in (self.path, weights_path) if path]
        self.trained = open_trainable(self.path) if self.path else None
        self._weights = open_trainable(weights_path) if weights_path else None
        self.size, self._activation, self._alpha = size, activation, alpha
        self.choices: list[Choice] = []

    @property
    def own_bits(self) -> dict[str, int] | None:
        """An INT8 model's."""
        return self.trained.training.get(LIFTED) if self.trained else None

    @property
    def is_changed(self) -> bool:
        """By an option that only training can apply."""
        return any(x is not None for x in (self._weights, self._activation, self._alpha))

    def open_dataset(
        self, data: DataLike, options: DataOptions, out: Path | None = None
    ) -> Dataset:
        model = self._weights or self.trained
        return open_dataset_for(model, data, ("train", "val"), options, out)

    def draft(self) -> Start:
        """A start without the dataset, by which a mistake is refused before that is read."""
        return self._plan(self._network, self.size, ("any",))

    def start(self, dataset: Dataset) -> Start:
        start = self._plan(self._network, self.size, dataset.classes)
        return replace(start, card=start.card.model_copy(update={"bands": dataset.bands}))

    @property
    def _network(self) -> str | Checkpoint:
        fallback = network_for(self._weights.graph) if self._weights else defaults.MODEL
        return self.trained or self.name or fallback

    def choose(
        self,
        cache: StepCache,
        dataset: Dataset,
        minutes: float | None,
        limits: Limits | None = None,
        bits: BitsLike | None = None,
    ) -> None:
        """Settle what the user left open for training.

        The folder keeps the choices, so that a run continues on any machine.
        """
        from aeroyolo.train.ranks import lead

        if self.knows(dataset.classes) or (self.size is not None and (self.name or self.trained)):
            return
        if not any(len(sample.labels) for sample in dataset.split("train")):
            raise UserError("The training split has no boxes.")

        def work() -> dict[str, list[Choice]]:
            return {"choices": self.proposals(dataset, minutes, limits, bits)}

        card = self.draft().card
        network = Path(self.name) if self.name and is_yaml(self.name) else self.name
        given = [*self.files, network, self.size and card.size, self._activation, minutes]
        board = limits and (limits.options(), bits and layer_bits(self.draft().graph, bits))
        inputs = [*given, board, dataset.fingerprint("train")]
        step = Step("choices", "Choose the settings", work, inputs, is_costly=True)
        self._adopt(lead(partial(cache.run, step))["choices"])

    def proposals(
        self,
        dataset: Dataset,
        minutes: float | None,
        limits: Limits | None,
        bits: BitsLike | None = None,
    ) -> list[Choice]:
        card, source = self.draft().card, self._weights or self.trained
        request = Request(
            minutes,
            network=card.network if self.trained else self.name,
            size=None if self.size is None else card.size,
            size_multiple=card.size_multiple,
            weights=source.graph if source else None,
            may_use_starter=(self._activation or "relu").lower() == "relu",
            limits=limits,
            bits=bits,
        )

        def graph_of(name: str) -> Graph:
            return self._plan(self.trained or name, None, dataset.classes).graph

        return choose(dataset.split("train"), request, this_machine(), graph_of)

    def trim_padding(self, dataset: Dataset) -> None:
        """Of a trained model's square input, what none of these images would fill."""
        if self.size is not None or not self.trained:
            return
        card = self.trained.card
        size = without_padding(dataset.split("train"), card.size, card.size_multiple)
        if card.size[0] == card.size[1] and size != card.size:
            saved = 1 - math.prod(size) / math.prod(card.size)
            reason = f"The images leave {saved:.0%} of the model's {size_text(card.size)} empty."
            self._adopt([Choice(setting="size", value=size_text(size), reason=reason)])

    def _adopt(self, choices: list[Choice]) -> None:
        self.choices = choices
        for choice in choices:
            say(describe_choice(choice))
        values = {choice["setting"]: choice["value"] for choice in choices}
        self.name, self.size = values.get("network", self.name), values.get("size", self.size)
        if (starter := values.get("start", SCRATCH)) != SCRATCH:
            self.files.append(path := Path(locate(starter)))
            self._weights = open_trainable(path)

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
        return not self.knows(classes) or self.is_changed or self.own_bits is not None


def open_trainable(model: PathLike) -> Checkpoint:
    """As a float checkpoint. Under torchrun only rank 0 needs the file."""
    from aeroyolo.export.lift import load_trainable
    from aeroyolo.train.ranks import lead

    return lead(partial(load_trainable, model))


def open_dataset_for(
    model: Checkpoint | None,
    data: DataLike,
    splits: Sequence[str],
    options: DataOptions,
    out: Path | None = None,
) -> Dataset:
    """With the bands that the model was trained on, unless others are chosen.

    Given a trained model and a folder `out` for a video's frames, the data needs no labels.
    """
    chosen = options.get("bands") or (data.bands if isinstance(data, Dataset) else None)
    bands = parse_bands(chosen or (model.card.bands if model else None))
    if isinstance(data, Dataset):
        return data.with_bands(bands)
    try:
        if out is not None and is_footage(Path(data)):
            raise NoLabels(f"{data} has no labels.")
        return open_dataset(data, splits, bands=bands, map_classes=options.get("map_classes"))
    except NoLabels:
        if out is None or model is None:
            raise
    if options.get("map_classes"):
        raise UserError(f"{data} has no labels in a known layout, so no classes to map.")
    return open_unlabelled(Path(data), model.card.classes, bands, out)
