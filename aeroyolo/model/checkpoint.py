"""Checkpoints: safetensors files that hold the card and the graph beside the tensors.

They are read as numpy arrays, so opening one needs no torch and runs none of its contents.
"""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, write_atomically
from aeroyolo.ir.card import CARD_KEY, ModelCard, SizeLike, parse_card
from aeroyolo.ir.graph import NORM_PARTS, WEIGHT_BITS, Graph, Layer
from aeroyolo.ir.validation import check_graph, check_tied_scales, check_values, check_zero_points
from aeroyolo.stored import first_fault

GRAPH_KEY = "aeroyolo.graph"
TRAINING_KEY = "aeroyolo.training"
NORM_EPSILON = 1e-3
ZERO_POINTS_VERSION = 2  # of the card
# In the training record of a float checkpoint made from INT8 weights: the bits that they had.
LIFTED = "lifted"
GRAPH_JSON = TypeAdapter(Graph)
TRAINING_JSON = TypeAdapter(dict[str, dict[str, Any]])
LOWER_BOUNDS = {"scale": 0.0, "weight_scale": 0.0, "norm.running_var": -NORM_EPSILON}


@dataclass(frozen=True)
class Checkpoint:
    card: ModelCard
    graph: Graph
    tensors: dict[str, np.ndarray]  # `<layer>.<part>`, as docs/formats.md lists them
    training: dict[str, Any] = field(default_factory=dict)  # how it was made

    def resized(self, size: SizeLike | None) -> "Checkpoint":
        return replace(self, card=self.card.resized(size))

    def folded(self, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """A convolution's float weight and bias, with its batch norm and gain merged in."""
        weight = self.tensors[f"{layer.name}.weight"]
        if not layer.norm or self.card.precision == "int8":
            return weight, self.tensors[f"{layer.name}.bias"]
        gamma, beta, mean, variance = (self.tensors[f"{layer.name}.{part}"] for part in NORM_PARTS)
        factor = gamma / np.sqrt(variance + NORM_EPSILON)
        return weight * (layer.gain * factor)[:, None, None, None], layer.gain * (
            beta - mean * factor
        )

    def activation_scales(self) -> dict[str, np.float32]:
        """Of an INT8 checkpoint: one for each layer but the heads."""
        names = (layer.name for layer in self.graph if not layer.is_head)
        return {name: self.tensors[f"{name}.scale"][0] for name in names}

    def zero_points(self) -> dict[str, int]:
        """Of an INT8 checkpoint: of the layers whose output is uint8."""
        found = ((x.name, self.tensors.get(f"{x.name}.zero_point")) for x in self.graph)
        return {name: int(zero.item()) for name, zero in found if zero is not None}

    def weight_bits(self, layer: Layer) -> int:
        """Of an INT8 checkpoint."""
        return int(self.tensors[f"{layer.name}.weight_bits"][0])

    def steps_here(self, recipe: str | None = None) -> int:
        """Of its last float training, if that was in aeroyolo and by any recipe named; else 0."""
        record = self.training.get("float", {})
        return record.get("step", 0) if recipe in (None, record.get("recipe")) else 0

    def save(self, path: PathLike) -> Path:
        card = self.card.model_dump_json()
        if self.zero_points():  # which an older reader would ignore
            stored = json.loads(card)
            version = max(stored["format_version"], ZERO_POINTS_VERSION)
            card = json.dumps(stored | {"format_version": version})
        metadata = {
            CARD_KEY: card,
            GRAPH_KEY: GRAPH_JSON.dump_json(self.graph, by_alias=True).decode(),
            TRAINING_KEY: json.dumps(self.training),
        }
        # safetensors copies memory as it lies, so a channels-last array would be scrambled.
        tensors = {name: np.asarray(array, order="C") for name, array in self.tensors.items()}
        return write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            card = parse_card(metadata.get(CARD_KEY), path)
            graph = GRAPH_JSON.validate_json(metadata.get(GRAPH_KEY, ""))
            training = TRAINING_JSON.validate_json(metadata.get(TRAINING_KEY, ""))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        tensors = {name: array.astype(np.float32, copy=False) for name, array in tensors.items()}
        return checked(Checkpoint(card, graph, tensors, training))
    except (SafetensorError, ValueError, TypeError) as error:  # numpy has no bfloat16
        raise UserError(
            f"{path} is not an aeroyolo checkpoint, or is damaged: {first_fault(error)}."
        ) from error


def checked(checkpoint: Checkpoint) -> Checkpoint:
    """ValueError if its card, graph and tensors do not make one network."""
    graph, is_int8 = checkpoint.graph, checkpoint.card.precision == "int8"
    check_graph(graph, checkpoint.card)
    for layer in graph:
        for part, shape in _shapes(graph, layer, is_int8).items():
            if (name := f"{layer.name}.{part}") not in checkpoint.tensors:
                raise ValueError(f"it has no tensor {name}")
            check_values(name, checkpoint.tensors[name], shape, LOWER_BOUNDS.get(part, -np.inf))
    if is_int8:
        check_tied_scales(graph, checkpoint.activation_scales())
        zeros = {x.name: checkpoint.tensors.get(f"{x.name}.zero_point") for x in graph}
        check_zero_points(graph, {k: zero.item() for k, zero in zeros.items() if zero is not None})
        for layer in graph.convolutions:
            if (bits := checkpoint.weight_bits(layer)) not in WEIGHT_BITS:
                raise ValueError(f"{layer.name} has weights of {bits} bits")
    return checkpoint


def _shapes(graph: Graph, layer: Layer, is_int8: bool) -> dict[str, tuple[int, ...]]:
    """Of each of the layer's parts."""
    shapes: dict[str, tuple[int, ...]] = {"scale": (1,)} if is_int8 and not layer.is_head else {}
    if layer.has_weights:
        shapes |= dict.fromkeys(
            ("bias", "weight_scale") if is_int8 else layer.parts, (layer.channels,)
        )
        shapes |= {"weight": graph.weight_shape(layer)} | ({"weight_bits": (1,)} if is_int8 else {})
    return shapes
