"""What training starts from: a graph for the dataset's classes, and the weights taken over."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.ir.class_names import is_unnamed, match_classes
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.networks import NETWORKS, build_network, parse_activation

ROW = re.compile(r"^l(\d+)_")


@dataclass(frozen=True)
class Start:
    graph: Graph
    card: ModelCard
    alpha: float  # the power in the alpha-CIoU loss
    source: Checkpoint | None = None
    twins: dict[str, Layer] = field(default_factory=dict)  # by layer taken over, the source's
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # of those layers

    @property
    def taken(self) -> set[str]:
        return set(self.twins)

    @property
    def is_whole(self) -> bool:
        """Whether every layer is taken over, heads and all."""
        return len(self.twins) == len(self.graph.convolutions)

    @property
    def reactivated(self) -> int:
        """How many layers have another activation than they learned with."""
        return sum(self.graph[k].activation != twin.activation for k, twin in self.twins.items())

    @property
    def original(self) -> Checkpoint | None:
        """If only the activation changes: the network as it was, for these classes."""
        if not (self.reactivated and self.is_whole):
            return None
        layers = (replace(x, activation=self.twins.get(x.name, x).activation) for x in self.graph)
        return Checkpoint(self.card, Graph(tuple(layers)), self.tensors)


def plan_start(
    model: str | Checkpoint,
    classes: Sequence[str],
    *,
    weights: Checkpoint | None = None,
    size: SizeLike | None = None,
    activation: str | None = None,
    alpha: float | None = None,
) -> Start:
    """`model` is a name, or a float checkpoint, which by default gives the weights too."""
    if alpha is not None and not 1 <= alpha <= 10:
        raise UserError(f"alpha must be from 1 to 10, not {alpha}.")
    if isinstance(model, str):
        size = defaults.SIZE if size is None else size
        graph, card = build_network(model, classes, size, activation)
    else:
        graph, card = _refitted(model, classes, activation)
        card, weights = card.resized(size), weights or model
        alpha = alpha or model.training.get("float", {}).get("alpha")
    family = NETWORKS.get(card.network.split("+")[0])
    start = Start(graph, card, alpha or (family[0].alpha if family else 1.0))
    if weights is None:
        return start
    start = take_over(start, weights)
    if not start.tensors:
        raise UserError(
            f"No layer of the {weights.card.network} weights fits {card.network}. "
            "Give weights of the same scale."
        )
    return start


def _refitted(
    source: Checkpoint, classes: Sequence[str], activation: str | None
) -> tuple[Graph, ModelCard]:
    """The source's network with heads for these classes, and with SiLU replaced if asked."""
    wanted = parse_activation(activation or "silu")
    if activation and wanted == "silu" and not source.graph.non_relu_activations:
        raise UserError("A ReLU checkpoint cannot become SiLU. Name its network, with --weights.")

    graph = source.graph.with_relu() if wanted == "relu" else source.graph
    card = source.card.model_copy(update={"classes": tuple(classes)})
    channels = {
        s: card.layout.channels(len(x)) for s, x in zip(card.strides, card.anchors, strict=True)
    }
    layers = (replace(x, channels=channels[x.output_stride]) if x.is_head else x for x in graph)
    return Graph(tuple(layers)), card


def take_over(start: Start, source: Checkpoint) -> Start:
    """Layers match by name, shape and stride, in the same row or the next.

    Rows are counted from the start and from the end. A head is taken, with its anchors, only if it
    knows every class. Numbered classes are the source's if there are as many.
    """
    graph, card = start.graph, start.card
    tensors: dict[str, np.ndarray] = {}
    shift = _last_row(source.graph) - _last_row(graph)
    offered = {layer.name: layer for layer in source.graph.convolutions}
    twins: dict[str, Layer] = {}

    def form(owner: Graph, layer: Layer) -> tuple[object, ...]:
        return owner.weight_shape(layer), layer.output_stride, layer.dilation

    hidden = [layer for layer in graph if layer.is_hidden_conv]
    for offset in (0, shift, -1, 1):
        for layer in (layer for layer in hidden if layer.name not in twins):
            twin = offered.get(_moved(layer.name, offset))
            if twin and form(source.graph, twin) == form(graph, layer) and twin.norm >= layer.norm:
                twins[layer.name] = offered.pop(twin.name)
    for name, twin in twins.items():
        tensors |= _converted(source, twin, graph[name])

    classes, known, anchors = card.classes, source.card.classes, list(card.anchors)
    if is_unnamed(classes) and len(classes) == len(known):
        classes = known
    labels = None if is_unnamed(classes) and classes != known else match_classes(classes, known)
    for index, head in enumerate(graph.heads):
        twin, feeders = offered.get(head.name), [twins.get(x.name) for x in graph.feeders(head)]
        if labels is None or twin is None or feeders != source.graph.feeders(twin):
            continue
        own = source.card.anchors[source.card.strides.index(head.output_stride)]
        if len(own) == len(anchors[index]):
            anchors[index], twins[head.name] = own, twin
            rows = source.card.layout.channels_for(labels, len(own))
            names = [f"{head.name}.{part}" for part in head.parts]
            tensors |= {name: source.tensors[name][rows] for name in names}
    update = {"classes": classes, "anchors": tuple(anchors), "held_out": source.card.held_out}
    card = card.model_copy(update=update)
    return replace(start, card=card, source=source, twins=twins, tensors=tensors)


def _converted(source: Checkpoint, twin: Layer, layer: Layer) -> dict[str, np.ndarray]:
    """The twin's tensors as the layer's. From ONNX, every twin has batch norm and no gain."""
    if layer.norm:
        parts = {part: source.tensors[f"{twin.name}.{part}"] for part in twin.parts}
        parts |= {k: parts[k] * (twin.gain / layer.gain) for k in ("norm.weight", "norm.bias")}
    else:
        parts = dict(zip(layer.parts, source.folded(twin), strict=True))
    return {f"{layer.name}.{part}": array for part, array in parts.items()}


def _moved(name: str, rows: int) -> str:
    return ROW.sub(lambda match: f"l{int(match[1]) + rows}_", name)


def row_of(name: str) -> int | None:
    """The number of a layer's block in its network's table. A head is in none."""
    return int(match[1]) if (match := ROW.match(name)) else None


def _last_row(graph: Graph) -> int:
    return max(row_of(layer.name) or 0 for layer in graph)
