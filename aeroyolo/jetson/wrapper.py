"""The graph that an engine is built from: the network, between uint8 frames and the best boxes.

It keeps to operators that TensorRT 8.6 has, and to fixed shapes, which a CUDA graph needs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from aeroyolo.ir.card import BOX_FIELDS, OBJECTNESS, ModelCard
from aeroyolo.jetson import tensors

DECODE_PREFIX = "decode."  # of the nodes behind the network, all of them FP32


class _Nodes:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, op: str, *inputs: Any, outputs: Sequence[str] = (), **attributes: Any) -> str:
        """An input is a tensor's name or a constant. Returns the first output's name."""
        name = f"{self.prefix}{op}{len(self.nodes)}"
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, outputs or [name], name, **attributes))
        return str(self.nodes[-1].output[0])

    def reshape(self, tensor: str, *shape: int) -> str:
        return self.add("Reshape", tensor, _integers(*shape))

    def fields(self, tensor: str, start: int, end: int) -> str:
        """A range of the last of five axes."""
        return self.add("Slice", tensor, _integers(start), _integers(end), _integers(4))

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"{self.prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def wrapped(network: onnx.ModelProto, card: ModelCard, batch: int, kept: int) -> onnx.ModelProto:
    """With the inputs and outputs of `tensors.engine_tensors`. The network may be FP16."""
    body, before, after = network.graph, _Nodes("normalise."), _Nodes(DECODE_PREFIX)
    _normalise(before, card, body.input[0])
    heads = [_decode(after, head, card, index, batch) for index, head in enumerate(body.output)]
    after.add("Concat", *(rows for rows, _ in heads), axis=1, outputs=[tensors.CANDIDATES])
    _select(after, after.add("Concat", *(best for _, best in heads), axis=1), card, batch, kept)
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in tensors.engine_tensors(card, batch, kept).items()
    ]
    inputs = (tensors.FRAMES, tensors.CONF)
    graph = helper.make_graph(
        [*before.nodes, *body.node, *after.nodes],
        body.name,
        [port for port in ports if port.name in inputs],
        [port for port in ports if port.name not in inputs],
        [*before.constants, *body.initializer, *after.constants],
    )
    return helper.make_model(
        graph, opset_imports=network.opset_import, ir_version=network.ir_version
    )


def _normalise(graph: _Nodes, card: ModelCard, image: onnx.ValueInfoProto) -> None:
    # In TensorRT, only a cast may read a uint8 input.
    pixels = graph.add("Cast", tensors.FRAMES, to=TensorProto.FLOAT)
    planes = graph.add("Transpose", pixels, perm=[0, 3, 1, 2])
    divisor, wanted = np.float32(card.preprocessing.divide_by), image.type.tensor_type.elem_type
    if wanted == TensorProto.FLOAT:
        graph.add("Div", planes, divisor, outputs=[image.name])
    else:
        graph.add("Cast", graph.add("Div", planes, divisor), to=wanted, outputs=[image.name])


def _decode(
    graph: _Nodes, head: onnx.ValueInfoProto, card: ModelCard, index: int, batch: int
) -> tuple[str, str]:
    """A head's candidates and their best scores, in the order of `runtime.decode`."""
    (rows, columns, anchors), length = tensors.head_shapes(card)[index], tensors.row_length(card)
    stride, logits = card.strides[index], head.name
    if head.type.tensor_type.elem_type != TensorProto.FLOAT:
        # FP16 holds a coordinate beyond 1,024 only to a whole pixel.
        logits = graph.add("Cast", logits, to=TensorProto.FLOAT)
    cells = graph.add("Transpose", logits, perm=[0, 2, 3, 1])
    values = graph.add("Sigmoid", graph.reshape(cells, batch, rows, columns, anchors, length))

    corners = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
    origins = ((corners[None, :, :, None] - 0.5) * stride).astype(np.float32)
    offset = graph.add("Mul", graph.fields(values, 0, 2), np.float32(2 * stride))
    centre = graph.add("Add", offset, origins)
    size = graph.fields(values, 2, OBJECTNESS)
    doubled = 2 * np.array(card.anchors[index], np.float32).reshape(1, 1, 1, anchors, 2)
    half = graph.add("Mul", graph.add("Mul", size, size), doubled)

    objectness = graph.fields(values, OBJECTNESS, BOX_FIELDS)
    scores = graph.add("Mul", graph.fields(values, BOX_FIELDS, length), objectness)
    best = graph.add("ReduceMax", scores, axes=[4], keepdims=1)
    parts = graph.add("Sub", centre, half), graph.add("Add", centre, half), best, scores
    count = rows * columns * anchors
    candidates = graph.reshape(graph.add("Concat", *parts, axis=4), batch, count, length)
    return candidates, graph.reshape(best, batch, count)


def _select(graph: _Nodes, scores: str, card: ModelCard, batch: int, kept: int) -> None:
    passed = graph.add("GreaterOrEqual", scores, tensors.CONF)
    ones = graph.add("Cast", passed, to=TensorProto.FLOAT)
    total = graph.add("ReduceSum", ones, _integers(1), keepdims=1)
    graph.add("Cast", total, to=TensorProto.INT32, outputs=[tensors.COUNT])

    top = [f"{DECODE_PREFIX}top_scores", f"{DECODE_PREFIX}top_places"]
    graph.add("TopK", scores, _integers(kept), axis=1, outputs=top)
    places = graph.add("Cast", top[1], to=TensorProto.INT32, outputs=[tensors.PLACES])
    count = tensors.count_candidates(card)
    starts = np.arange(0, batch * count, count, dtype=np.int32)[:, None]
    rows = graph.reshape(tensors.CANDIDATES, batch * count, tensors.row_length(card))
    graph.add("Gather", rows, graph.add("Add", places, starts), axis=0, outputs=[tensors.BEST])


def _integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
