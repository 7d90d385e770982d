"""From a network's name, such as `yolov5s+vb`, or from its YAML file, to its graph and its card."""

import math
from collections.abc import Sequence
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.errors import unknown
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, SizeLike, parse_size
from aeroyolo.ir.class_names import numbered
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.heads import AnchorLayout
from aeroyolo.ir.ops import ACTIVATIONS, Activation
from aeroyolo.model.scope import Scope
from aeroyolo.model.tables import CHANGES, FAMILIES, Cat, Family, with_changes

USUAL_CLASSES = 10
DEFAULT_ANCHORS = {
    4: ((5, 6), (8, 14), (15, 11)),
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}
SCALES = {  # depth, width
    "p": (0.33, 0.125),
    "n": (0.33, 0.25),
    "s": (0.33, 0.5),
    "m": (0.67, 0.75),
    "l": (1.0, 1.0),
    "x": (1.33, 1.25),
}
NETWORKS = {name.format(scale): (FAMILIES[name], scale) for name in FAMILIES for scale in SCALES}


def is_yaml(model: PathLike) -> bool:
    return Path(model).suffix.lower() in (".yaml", ".yml")


def is_network_name(model: PathLike) -> bool:
    """Whether MODEL is a network without weights: a name, known or mistyped, or a YAML file."""
    path = Path(model)
    if is_yaml(path):
        return True
    is_known = not path.suffix and str(model).lower().split("+")[0] in NETWORKS
    return is_known or not (path.suffix or path.exists() or path.parent.name)


def find_network(name: str) -> tuple[Family, str]:
    base, *changes = name.lower().split("+")
    if base not in NETWORKS:
        listing = f"{', '.join(FAMILIES).replace('{}', 'S')}, with S one of {', '.join(SCALES)}"
        raise unknown("network", base, NETWORKS, listing)
    for change in changes:
        if change not in CHANGES:
            raise unknown("block", change, CHANGES)
    family, scale = NETWORKS[base]
    return with_changes(family, set(changes)), scale


def parse_activation(name: str) -> Activation:
    known: dict[str, Activation] = {key: key for key in ACTIVATIONS if key != "none"}
    if name.lower() not in known:
        raise unknown("activation", name, known)
    return known[name.lower()]


def build_network(
    name: str,
    classes: Sequence[str] | None,
    size: SizeLike = defaults.SIZE,
    activation: str | None = None,
) -> tuple[Graph, ModelCard]:
    """A network's graph, and a card with its first anchors. Without `classes`, they are numbered.

    By default a named network has ReLU, and a YAML file's has what YOLOv5 would give it.
    """
    chosen = parse_activation(activation) if activation else None
    if is_yaml(name):
        from aeroyolo.model.yaml_network import read_yaml_network

        network = read_yaml_network(Path(name))
        classes = classes or numbered(network.description.nc or USUAL_CLASSES)
        return network.build(classes, parse_size(size), chosen)
    classes = classes or numbered(USUAL_CLASSES)
    family, scale = find_network(name)
    depth, width = SCALES[scale]
    scope = Scope(activation=chosen or "relu")
    x = scope.image()
    outputs: list[Layer] = []
    for index, row in enumerate(family.rows):
        row_scope = scope.within(f"l{index}")
        if isinstance(row, Cat):
            x = row_scope.concat([x, outputs[row.row]])
        else:
            channels = 8 * math.ceil(row.channels * width / 8)
            x = row.block(row_scope, x, channels, max(1, round(row.repeats * depth)))
        outputs.append(x)
    layout = AnchorLayout(len(classes))
    for x in (outputs[index] for index in family.head_rows):
        scope.head(x, layout.channels(len(DEFAULT_ANCHORS[x.output_stride])))
    graph = Graph(tuple(scope.layers))
    strides = tuple(head.output_stride for head in graph.heads)
    card = ModelCard(
        network=name.lower(),
        classes=tuple(classes),
        size=parse_size(size),
        strides=strides,
        anchors=tuple(DEFAULT_ANCHORS[stride] for stride in strides),
    )
    return graph, card
