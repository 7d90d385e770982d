"""From any model file to a float checkpoint that training can start from."""

from dataclasses import replace

import numpy as np

from aeroyolo.export.load import load_network
from aeroyolo.files import PathLike
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.model.checkpoint import LIFTED, NORM_EPSILON, Checkpoint


def load_trainable(model: PathLike) -> Checkpoint:
    loaded = load_network(model)
    return lift(loaded) if isinstance(loaded, IntegerGraph) else loaded


def lift(ints: IntegerGraph) -> Checkpoint:
    """The rounded weights as floats, behind batch norms that do nothing but add the bias."""
    layers = [
        replace(layer, norm=False) if layer.is_head or not layer.output_stride else layer
        for layer in ints.graph
    ]
    graph, tensors = Graph(tuple(layers)), dict[str, np.ndarray]()
    for layer in graph.convolutions:
        conv = ints.convs[layer.name]
        weight = conv.weight * conv.weight_scale[:, None, None, None] / np.float32(layer.gain)
        bias, ones = conv.bias / np.float32(layer.gain), np.ones_like(conv.bias)
        rest = (ones, bias, 0 * ones, ones - NORM_EPSILON) if layer.norm else (bias,)
        names = (f"{layer.name}.{part}" for part in layer.parts)
        tensors.update(zip(names, (weight, *rest), strict=True))
    card = ints.card.model_copy(update={"precision": "float"})
    return Checkpoint(
        card, graph, tensors, {LIFTED: {name: conv.bits for name, conv in ints.convs.items()}}
    )
