"""What every target assumes of a graph and its numbers, checked once, when a file is read.

Each check raises ValueError with the first fault. The file's reader names the file.
"""

import re
from collections.abc import Mapping

import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.integer_graph import IMAGE_SCALE, UINT8_MAX, IntegerGraph
from aeroyolo.ir.ops import WINDOW

MAX_LAYERS = 5000
MAX_CHANNELS = 200_000  # a head of the most classes has 30,015
MAX_WINDOW = 255  # the cells that a kernel spans, with its dilation
MAX_BIAS = 2**30  # accumulator steps, so that a sum with its bias fits 32 bits
CONV_TYPES = (np.int8, np.float32, np.float32)  # of its weights, their scales and its bias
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
        in_order = len(inputs) == len(layer.inputs) and layer.is_input == (not earlier)
        if not in_order or layer.form_from(inputs) != layer.form:
            raise ValueError(f"{layer.name} does not fit the layers that it reads")
        if not layer.rule.allows(layer.activation):
            raise ValueError(f"{layer.activation_rule.title} cannot follow {layer.name}")
        if layer.output_stride and card.size_multiple % layer.output_stride:
            raise ValueError(f"the stride of {layer.name} does not divide {card.size_multiple}")
        if not 0 < layer.gain < np.inf:
            raise ValueError(f"{layer.name} has a gain of {layer.gain}")
        if not 0 <= layer.slope <= 1:
            raise ValueError(f"{layer.name} has a slope of {layer.slope}, outside 0 to 1")
        earlier[layer.name] = layer
    check_heads([(head.output_stride, head.channels) for head in graph.heads], card)


def check_integer_graph(ints: IntegerGraph) -> None:
    check_graph(ints.graph, ints.card)
    for name, scale in ints.scales.items():
        check_values(f"{name}.scale", np.asarray(scale), (), above=0)
    check_tied_scales(ints.graph, ints.scales)
    check_zero_points(ints.graph, ints.zero_points)
    if not np.isclose(ints.scales[ints.graph.input.name], IMAGE_SCALE, rtol=1e-5, atol=0):
        raise ValueError("the scale of its image is not 1/127")
    for layer in ints.graph.convolutions:
        conv, name, each = ints.convs[layer.name], layer.name, (layer.channels,)
        if (conv.weight.dtype, conv.weight_scale.dtype, conv.bias.dtype) != CONV_TYPES:
            raise ValueError(f"{name} needs int8 weights, and float32 scales and biases")
        check_values(f"{name}.weight", conv.weight, ints.graph.weight_shape(layer), above=-128)
        check_values(f"{name}.weight_scale", conv.weight_scale, each, above=0)
        check_values(f"{name}.bias", conv.bias, each, above=-np.inf)
        if (np.abs(conv.bias) > MAX_BIAS * ints.accumulator_scale(layer)).any():
            raise ValueError(f"{name} has a bias too large for a sum of 32 bits")


def check_heads(heads: list[tuple[int, int]], card: ModelCard) -> None:
    """From each head's stride and channels. A wrong card would put boxes in the wrong places."""
    strides = [stride for stride, _ in heads]
    if strides != list(card.strides):
        raise ValueError(f"its card has the strides {list(card.strides)}, its heads {strides[:9]}")
    for (stride, channels), anchors in zip(heads, card.anchors, strict=True):
        if channels != card.layout.channels(len(anchors)):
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


def check_zero_points(graph: Graph, zero_points: Mapping[str, float]) -> None:
    for name, zero in zero_points.items():
        if zero not in range(UINT8_MAX + 1):
            raise ValueError(f"the zero point of {name} is {zero:g}, not one of 0 to {UINT8_MAX}")
        if graph[name].is_head or not graph.is_signed(graph[name]):
            raise ValueError(f"{name} cannot have a zero point")
    for layer in graph:
        if len({zero_points.get(name) for name in layer.tied_tensors}) > 1:
            raise ValueError(f"the zero points around {layer.name} differ")


def _has_plain_window(layer: Layer) -> bool:
    """Whether its output is its input's size divided by its stride, as `Layer.shape` has it."""
    lengths = layer.kernel, layer.stride, layer.dilation, layer.span
    if not all(0 < length <= MAX_WINDOW for length in lengths):
        return False
    fixed = (field for field in WINDOW if field not in layer.rule.window)
    if any(getattr(layer, field) != getattr(Layer, field) for field in fixed):  # its default
        return False
    return layer.padding >= 0 and 0 <= layer.span - 1 - 2 * layer.padding < layer.stride
