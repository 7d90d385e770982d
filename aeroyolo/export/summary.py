"""The layers and cost of any kind of model, from a network's name to an FPGA folder."""

from pathlib import Path

from typing_extensions import TypedDict

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.ir.class_names import MAX_CLASSES, numbered
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.networks import build_network, is_network_name
from aeroyolo.runtime.starters import locate


class LayerCost(TypedDict):
    name: str
    kernel: int
    output: list[int]  # rows, columns, channels
    parameters: int  # with batch norm folded
    macs: int


class NetworkSummary(TypedDict):
    network: str
    precision: str
    classes: list[str]
    size: list[int]
    strides: list[int]
    bands: list[int] | None  # those it was trained on, where they were chosen
    parameters: int
    gmacs: float
    layers: list[LayerCost]


def summarise_network(graph: Graph, card: ModelCard) -> NetworkSummary:
    layers = [
        LayerCost(
            name=layer.name,
            kernel=layer.kernel,
            output=list(layer.shape(card.size)),
            parameters=graph.layer_parameters(layer),
            macs=graph.layer_macs(layer, card.size),
        )
        for layer in graph.convolutions
    ]
    return NetworkSummary(
        network=card.network,
        precision=card.precision,
        classes=list(card.classes),
        size=list(card.size),
        strides=list(card.strides),
        bands=list(card.bands) if card.bands else None,
        parameters=graph.parameters,
        gmacs=graph.macs(card.size) / 1e9,
        layers=layers,
    )


def open_network(
    model: PathLike, classes: int | None, size: SizeLike | None
) -> tuple[Graph, ModelCard, IntegerGraph | None]:
    """Any kind of model's layers and card, and its integers if it has any."""
    if is_network_name(model := locate(model)):
        if classes is not None and not 1 <= classes <= MAX_CLASSES:
            raise UserError(f"The number of classes must be from 1 to {MAX_CLASSES}.")
        graph, card = build_network(str(model), numbered(classes or 0))
        return graph, card.resized(size), None
    if classes is not None:
        raise UserError(f"{model} has its own classes; their number goes with a network name.")
    if Path(model).suffix.lower() != ".onnx" and not Path(model).is_dir():
        checkpoint = load_checkpoint(model)
        if checkpoint.card.precision == "float":
            return checkpoint.graph, checkpoint.card.resized(size), None
    from aeroyolo.export.load import load_network

    loaded = load_network(model, size)
    return loaded.graph, loaded.card, loaded if isinstance(loaded, IntegerGraph) else None
