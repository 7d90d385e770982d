"""`info` and `doctor`."""

import math
from pathlib import Path
from typing import Any

from aeroyolo.errors import UserError
from aeroyolo.extras import EXTRAS
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.ir.class_names import MAX_CLASSES
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.networks import build_network, is_network_name
from aeroyolo.runtime.starters import locate

DEFAULT_CLASSES = 10


def info(
    model: PathLike, *, classes: int | None = None, size: SizeLike | None = None
) -> dict[str, Any]:
    """The layers and cost of a network name, a checkpoint or an INT8 ONNX file."""
    graph, card, _ = open_network(model, classes, size)
    layers: list[dict[str, Any]] = []
    for layer in graph.convolutions:
        weights, shape = math.prod(graph.weight_shape(layer)), layer.shape(card.size)
        layers.append(
            {
                "name": layer.name,
                "kernel": layer.kernel,
                "output": list(shape),
                "parameters": weights + layer.channels,
                "macs": weights * shape[0] * shape[1],
            }
        )
    return {
        **card.model_dump(
            mode="json", include={"network", "precision", "classes", "size", "strides"}
        ),
        "parameters": sum(layer["parameters"] for layer in layers),
        "gmacs": sum(layer["macs"] for layer in layers) / 1e9,
        "layers": layers,
    }


def open_network(
    model: PathLike, classes: int | None, size: SizeLike | None
) -> tuple[Graph, ModelCard, IntegerGraph | None]:
    """Any kind of model's layers and card, and its integers if it has any."""
    if is_network_name(model := locate(model)):
        count = DEFAULT_CLASSES if classes is None else classes
        if not 1 <= count <= MAX_CLASSES:
            raise UserError(f"The number of classes must be from 1 to {MAX_CLASSES}.")
        graph, card = build_network(str(model), [str(label) for label in range(count)])
        return graph, card.resized(size), None
    if classes is not None:
        raise UserError(f"{model} has its own classes; their number goes with a network name.")
    if Path(model).suffix.lower() != ".onnx" and not Path(model).is_dir():
        checkpoint = load_checkpoint(model)
        if checkpoint.card.precision == "float":
            return checkpoint.graph, checkpoint.card.resized(size), None
    from aeroyolo.export.load import load_integer_graph

    ints = load_integer_graph(model, size)
    return ints.graph, ints.card, ints


def doctor() -> dict[str, Any]:
    """What each job and target lacks here, and the command that installs it."""
    from aeroyolo.jetson.gpu import find_gpu
    from aeroyolo.jetson.library import open_library

    rows: dict[str, Any] = {
        name: {
            "purpose": extra.purpose,
            "ready": not extra.missing,
            "missing": extra.missing,
            "install": extra.install,
        }
        for name, extra in EXTRAS.items()
    }
    # Being installed is not enough for these: they must load, and find their hardware.
    for name, find in (("tensorrt", open_library), ("cuda", find_gpu)):
        if rows[name]["ready"]:
            try:
                rows[name]["found"] = find().title
            except UserError as error:
                rows[name] |= {"ready": False, "problem": str(error)}
    return rows
