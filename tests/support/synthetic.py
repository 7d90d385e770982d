"""Integer graphs with random weights, calibrated so that no layer is constant. No torch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aeroyolo.data.dataset import ANY_CLASS, Sample
from aeroyolo.export.reference import pad, rearranged, windows
from aeroyolo.fpga.boards import find_board
from aeroyolo.fpga.plan.fitting import fit
from aeroyolo.fpga.plan.limits import read_limits
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.shapes import model_shapes
from aeroyolo.ir.card import ModelCard, Size, SizeLike
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.ir.integer_graph import (
    IMAGE_LEVELS,
    IMAGE_SCALE,
    IntegerConv,
    IntegerGraph,
    weight_limit,
)
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from aeroyolo.quant.scales import has_zero_point, tied_groups

CALIBRATION_SIZE = (96, 96)
CLASSES = ("car", "person", "boat")


def sample_of(path, size, boxes, labels, ignored=()) -> Sample:
    boxes, ignored = (np.array(rows, float).reshape(-1, 4) for rows in (boxes, ignored))
    areas, labels = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), np.array(labels, int)
    return Sample(1, path, size, boxes, labels, areas, ignored, np.full(len(ignored), ANY_CLASS))


def random_frame(size: Size, seed: int = 0) -> np.ndarray:
    """Noisy patches of colour, so that deep layers vary from place to place too."""
    rng = np.random.default_rng(seed)
    width, height = size
    patches = rng.integers(0, 192, (height // 16, width // 16, 3)).repeat(16, 0).repeat(16, 1)
    return (patches + rng.integers(0, 64, patches.shape)).astype(np.uint8)


def random_integer_graph(
    name: str = "el-yolov5n", size: SizeLike = 64, seed: int = 0, activation: str = "relu"
) -> IntegerGraph:
    return with_random_weights(*build_network(name, CLASSES, size, activation), seed)


def tiny_graph(size: SizeLike = (64, 32)) -> IntegerGraph:
    """Every kind of layer in a few, with a long skip, two heads, and weights of 4 to 8 bits."""
    scope = Scope()
    skip = scope.conv("down1", scope.conv("stem", scope.image(), 4, 6, stride=2), 8, 3, stride=2)
    x = scope.conv("down2", skip, 12, 3, stride=2)
    y = scope.conv(
        "dilated", scope.emit("pool", "pool", [x], kernel=5, padding=2), 12, 3, dilation=2
    )
    y = scope.depthwise("depthwise", y, 3, activation="none")
    deep = scope.emit("add", "add", [x, y], activation="relu")
    up = scope.emit("up", "upsample", [scope.conv("reduce", deep, 4, activation="none")])
    heads = scope.head(scope.concat([up, skip]), 24), scope.head(deep, 24)
    card = build_network("yolov5p", CLASSES, size)[1]
    card = card.model_copy(
        update={"strides": tuple(head.output_stride for head in heads), "anchors": card.anchors[:2]}
    )
    bits = {"down1": 7, "down2": 4, "dilated": 5, "depthwise": 6, "reduce": 6}
    return with_random_weights(Graph(tuple(scope.layers)), card, bits=bits)


def with_random_weights(
    graph: Graph, card: ModelCard, seed: int = 0, bits=None, symmetric: bool = False
) -> IntegerGraph:
    """With zero points wherever calibration gives them, unless it is to be `symmetric`."""
    rng = np.random.default_rng(seed)
    scales = _tied_scales(graph, rng)
    convs, zeros = {}, {}
    for group in [] if symmetric else tied_groups(graph):
        if has_zero_point(graph, group):
            zeros |= dict.fromkeys(group, int(rng.integers(10, 40)))
            scales |= {name: scales[name] / 2 for name in group}

    def calibrate(layer: Layer, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Choose the layer's weights, and return its output, not rounded, in steps from 0."""
        if not layer.rule.accumulates:
            return rearranged(layer, inputs)
        x = inputs[0]
        input_scale = np.float64(scales[layer.inputs[0]])
        if not layer.has_weights:
            real = (x + inputs[1]) * input_scale
        else:
            weight = rng.standard_normal(graph.weight_shape(layer), np.float32)
            limit = weight_limit((bits or {}).get(layer.name, 8))
            weight = np.rint(weight * limit / np.abs(weight).max(axis=(1, 2, 3), keepdims=True))
            dense = weight * np.eye(layer.channels)[..., None, None] if layer.depthwise else weight
            sums = np.tensordot(windows(pad(x, layer, 0), layer), dense.transpose(2, 3, 1, 0), 3)
            # As batch norm would: each channel gets its own spread and mean.
            spread = rng.uniform(0.3, 0.9, layer.channels)
            mean = rng.normal(-4 if layer.is_head else 0.1, 0.3, layer.channels)
            weight_scale = (spread / sums.std(axis=(0, 1)).clip(min=100) / input_scale).astype(
                np.float32
            )
            step = input_scale * weight_scale.astype(np.float64)
            bias = np.rint(mean / step - sums.mean(axis=(0, 1))) * step
            convs[layer.name] = IntegerConv(
                weight.astype(np.int8), weight_scale, bias.astype(np.float32)
            )
            real = sums * step + bias
        if layer.is_head:
            return real
        steps = layer.activation_rule.function(real, layer.slope) / scales[layer.name]
        return np.clip(steps, *np.subtract(ints.limits(layer), ints.zero_point(layer)), dtype="f")

    card = card.model_copy(update={"precision": "int8"})
    ints = IntegerGraph(card, graph, convs, scales, zeros)
    graph.run(IMAGE_LEVELS[random_frame(CALIBRATION_SIZE, seed)].astype(np.float32), calibrate)
    return ints


def _tied_scales(graph: Graph, rng: np.random.Generator) -> dict[str, np.float32]:
    scales = {}
    for group in tied_groups(graph):
        scales.update(dict.fromkeys(group, np.float32(rng.uniform(3, 6) / 127)))
    return scales | {graph.input.name: IMAGE_SCALE}


def plan_for(ints: IntegerGraph, board: str = "KV260", **limits) -> Plan:
    return fit(model_shapes(ints), read_limits(board, **limits))


def tiny_plan(ints: IntegerGraph, board: str = "KV260") -> Plan:
    """For `tiny_graph`, whose memories are all small enough for LUTs."""
    styles = {("stem", "weights"): "block", ("down2", "window"): "block", ("up", "row"): "block"}
    if find_board(board).uram:
        styles |= {(name, "weights"): "ultra" for name in ("dilated", "head4")}
        styles |= {(name, "weights"): "shared" for name in ("depthwise", "head8")}
    plan = plan_for(ints, board, dsp=60)
    changes = {key: {"style": style} for key, style in styles.items()}
    changes["add", "input"] = {"style": "block", "long": True, "frame_bytes": 384}
    changes["cat", "input"] = {"style": "dram"}
    memories = [
        x if x.is_fifo and x.words < 100 else replace(x, **changes.get((x.layer, x.role), {}))
        for x in plan.memories
    ]
    return replace(plan, memories=tuple(memories))
