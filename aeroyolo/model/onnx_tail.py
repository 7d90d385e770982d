"""The nodes behind an ONNX file's heads, which decode them.

Every release of every exporter writes these differently. So they are not matched, but run on
made-up logits. Their output gives the anchors, and must equal what our own decoding gives.
"""

import heapq
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
import onnx

from aeroyolo.ir.card import ModelCard
from aeroyolo.model.importing import Lacking
from aeroyolo.model.onnx_constants import Constants
from aeroyolo.runtime.decode import decode

SAMPLED_CELLS = 50  # of each head
EXPORT_PLAINLY = "Give the `.pt`, or export it with YOLOv5's or Ultralytics' own exporter."


class Parts(NamedTuple):
    network: list[onnx.NodeProto]  # with the constants that the tail reads
    heads: list[str]  # the outputs of the last convolutions, as the output holds them
    tail: list[onnx.NodeProto]


def other_decoding() -> Lacking:
    return Lacking("a decoding other than YOLOv5's and YOLOv8's", EXPORT_PLAINLY)


def partition(graph: onnx.GraphProto, outputs: Sequence[str]) -> Parts:
    """Of the nodes that `outputs` need."""
    makers = {name: node.op_type for node in graph.node for name in node.output}
    needed, convolved = set(outputs), set[str]()
    nodes, heads = [], []
    for node in reversed(_in_order(graph.node)):
        if needed.isdisjoint(node.output):
            continue
        nodes.append(node)
        needed.update(node.input)
        # DFL's mean of the bins is written as a convolution too.
        is_layer = node.op_type == "Conv" and makers.get(node.input[0]) not in (
            "Softmax",
            "Transpose",
        )
        is_hidden = not convolved.isdisjoint(node.output)
        if is_layer or is_hidden:
            convolved.update(filter(None, node.input))
        if is_layer and not is_hidden:
            heads.append(node.output[0])
    parts, behind = Parts([], _as_joined(heads, outputs, nodes), []), set(heads)
    for node in reversed(nodes):
        if behind.isdisjoint(node.input):
            parts.network.append(node)
        else:
            parts.tail.append(node)
            behind.update(node.output)
    return parts


def _as_joined(
    heads: Sequence[str], outputs: Sequence[str], nodes: Sequence[onnx.NodeProto]
) -> list[str]:
    """In the order in which a walk back from the outputs meets them. A converter may move nodes."""
    sources = {x: node.input for node in nodes if node.op_type != "Shape" for x in node.output}
    met, waiting = dict[str, None](), list(outputs[::-1])
    while waiting:
        if (name := waiting.pop()) not in met:
            met[name] = None
            waiting += [] if name in heads else list(sources.get(name, ()))[::-1]
    return [name for name in met if name in heads]


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Each after those that it reads. ONNX asks for that, but converters to FP16 append Casts."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    sources = [[makers[name] for name in node.input if name in makers] for node in nodes]
    sorter = TopologicalSorter(dict(enumerate(sources)))
    sorter.prepare()
    ready, ordered = list[int](), []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        ordered.append(nodes[index := heapq.heappop(ready)])
        sorter.done(index)
    return ordered


def probe_logits(shapes: Sequence[tuple[int, int, int]]) -> list[np.ndarray]:
    """For heads of (rows, columns, channels). Zeros in the first cell decode to its anchors."""
    random = np.random.default_rng(0)
    heads = [6 * random.random(shape, np.float32) - 3 for shape in shapes]
    for head in heads:
        head[0, 0] = 0
    return heads


def run_tail(
    parts: Parts, constants: Constants, logits: Sequence[np.ndarray], batch: int
) -> np.ndarray:
    """Its output for one frame, even in a file that is fixed at a larger `batch`."""
    constants.update(zip(parts.heads, (x.transpose(2, 0, 1)[None] for x in logits), strict=True))
    last_reader = {name: node for node in parts.tail for name in node.input}
    for node in parts.tail:
        if node.op_type == "Conv":
            shares, weight = (constants[name] for name in node.input[:2])
            if weight.size != shares.shape[1] or any(node.input[2:]):
                raise other_decoding()
            constants[node.output[0]] = np.einsum("nbhw,b->nhw", shares, weight.ravel())[:, None]
        elif node.op_type == "Reshape" and constants[node.input[1]][0] == batch:
            constants.compute(node, **{node.input[1]: np.r_[1, constants[node.input[1]][1:]]})
        else:
            constants.compute(node)
        for name in (name for name in node.input if last_reader[name] is node):
            constants.pop(name, None)
    return constants[parts.tail[-1].output[0]][0]


def require_our_decoding(output: np.ndarray, logits: Sequence[np.ndarray], card: ModelCard) -> None:
    """The output has either layout of `--layout`, and `logits` are in the order of the card's."""
    cells, rows, total = [], [], 0
    for height, width, anchors in card.head_shapes:
        cells.append(np.linspace(0, height * width - 1, SAMPLED_CELLS).astype(int))
        rows.append((total + cells[-1][:, None] + height * width * np.arange(anchors)).ravel())
        total += height * width * anchors
    classes = len(card.classes)
    if output.shape == (total, 5 + classes):
        found = output[np.concatenate(rows)]
        scores = found[:, 5:] * found[:, 4:5]
    elif output.shape == (4 + classes, total):
        found = output.T[np.concatenate(rows)]
        scores = found[:, 4:]
    else:
        raise other_decoding()
    sampled = [x.reshape(-1, x.shape[-1])[own] for x, own in zip(logits, cells, strict=True)]
    ours = decode(sampled, card, 0.0, True, cells)
    low, high = np.split(ours.boxes[::classes], 2, axis=1)
    boxes = np.hstack([(low + high) / 2, high - low])
    if not (  # as nearly as FP16 holds them
        np.allclose(found[:, :4], boxes, rtol=2e-3, atol=0.05)
        and np.allclose(scores.ravel(), ours.scores, atol=2e-3)
    ):
        raise other_decoding()
