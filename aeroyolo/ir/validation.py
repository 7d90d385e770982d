"""What every target assumes of a graph and its numbers, checked once, when a file is read.

Each check raises ValueError with the first fault. The file's reader names the file.
"""

import re
from collections.abc import Mapping

import numpy as np

from aeroyolo.ir.card import BOX_FIELDS, ModelCard
from aeroyolo.ir.graph import Graph, Layer

MAX_LAYERS = 5000
MAX_CHANNELS = 200_000  # a head of the most classes has 30,015
MAX_WINDOW = 255  # the cells that a kernel spans, with its dilation
LAYER_NAME = re.compile(r"[A-Za-z]\w{0,199}", re.ASCII)  # it becomes part of names in the HDL


def check_graph(graph: Graph, card: ModelCard) -> None:
    if not 0 < len(graph.layers) <= MAX_LAYERS:
        raise ValueError(f"it has {len(graph.layers):,} layers, and the limit is {MAX_LAYERS:,}")
    earlier: dict[str, Layer] = {}
    for layer in graph:
        if not LAYER_NAME.fullmatch(layer.name) or layer.name in earlier:
            raise ValueError(f"a layer cannot be named {layer.name[:40]!r}")
        if not 0 < layer.channels <= MAX_CHANNELS:
            raise ValueError(
                f"{layer.name} has {layer.channels:,} channels, and the limit is {MAX_CHANNELS:,}"
            )
        if not _has_plain_window(layer):
            raise ValueError(
                f"the kernel, stride and padding of {layer.name} do not go together, "
                f"or its window is over the limit of {MAX_WINDOW} cells"
            )
        inputs = [earlier[name] for name in layer.inputs if name in earlier]
        in_order = len(inputs) == len(layer.inputs) and (layer.op == "input") == (not earlier)
        if not in_order or (layer.channels, layer.output_stride) != _output_form(layer, inputs):
            raise ValueError(f"{layer.name} does not fit the layers that it reads")
        if layer.output_stride and card.size_multiple % layer.output_stride:
            raise ValueError(f"the stride of {layer.name} does not divide {card.size_multiple}")
        if not 0 < layer.gain < np.inf:
            raise ValueError(f"{layer.name} has a gain of {layer.gain}")
        earlier[layer.name] = layer
    check_heads([(head.output_stride, head.channels) for head in graph.heads], card)


def check_heads(heads: list[tuple[int, int]], card: ModelCard) -> None:
    """From each head's stride and channels. A wrong card would put boxes in the wrong places."""
    strides = [stride for stride, _ in heads]
    if strides != list(card.strides):
        raise ValueError(f"its card has the strides {list(card.strides)}, its heads {strides[:9]}")
    for (stride, channels), anchors in zip(heads, card.anchors, strict=True):
        if channels != len(anchors) * (BOX_FIELDS + len(card.classes)):
            raise ValueError(
                f"its card's {len(anchors)} anchors and {len(card.classes):,} classes do not fit "
                f"the {channels:,} channels of the head at stride {stride}"
            )


def check_values(name: str, values: np.ndarray, shape: tuple[int, ...], above: float) -> None:
    if values.shape != shape:
        raise ValueError(f"{name} has the shape {values.shape}, where the graph needs {shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds a value that is not finite")
    if (values <= above).any():
        raise ValueError(f"{name} holds {values.min():g}, and must be above {above:g}")


def check_tied_scales(graph: Graph, scales: Mapping[str, np.float32]) -> None:
    for layer in graph:
        if len({scales[name] for name in layer.tied_tensors}) > 1:
            raise ValueError(f"the scales around {layer.name} differ")


def _has_plain_window(layer: Layer) -> bool:
    """Whether its output is its input's size divided by its stride, as `Layer.shape` has it."""
    lengths = layer.kernel, layer.stride, layer.dilation, layer.span
    if not all(0 < length <= MAX_WINDOW for length in lengths):
        return False
    if layer.op != "conv" and (layer.stride, layer.dilation) != (1, 1):
        return False
    return layer.padding >= 0 and 0 <= layer.span - 1 - 2 * layer.padding < layer.stride


def _output_form(layer: Layer, inputs: list[Layer]) -> tuple[int, int] | None:
    """The channels and the output stride that it makes of these inputs, if it can read them."""
    if any(x.op == "head" for x in inputs):
        return None
    match layer.op, inputs:
        case "input", []:
            return 3, 1
        case "conv" | "head", [x]:
            return x.channels if layer.depthwise else layer.channels, x.output_stride * layer.stride
        case "add", [x, y] if (x.channels, x.output_stride) == (y.channels, y.output_stride):
            return x.channels, x.output_stride
        case "concat", [*_, last] if all(
            x.output_stride in (0, last.output_stride) for x in inputs
        ):
            return sum(x.channels for x in inputs), last.output_stride
        case "pool", [x]:
            return x.channels, x.output_stride
        case "upsample", [x] if x.output_stride and x.output_stride % 2 == 0:
            return x.channels, x.output_stride // 2
        case "mean", [x]:
            return x.channels, 0
    return None
