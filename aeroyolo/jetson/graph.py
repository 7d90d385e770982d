"""The graph that an engine is built from: the network, between uint8 frames and the best boxes.

It keeps to operators that TensorRT 8.6 has, and to fixed shapes, which a CUDA graph needs.
"""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from aeroyolo.errors import UserError
from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.onnx_builder import GraphBuilder, Port, port
from aeroyolo.ir.onnx_decoding import decode_head, reshape
from aeroyolo.jetson import tensors

DECODE_PREFIX = "decode."  # of the nodes behind the network, all of them FP32


def engine_graph(
    network: onnx.ModelProto, card: ModelCard, batch: int, kept: int
) -> onnx.ModelProto:
    """With the inputs and outputs of `tensors.engine_tensors`. The network may be FP16."""
    body, graph = network.graph, GraphBuilder("normalise.")
    _normalise(graph, card, body.input[0])
    graph.include(body)
    graph.prefix = DECODE_PREFIX
    heads = [_decode(graph, head, card, index, batch) for index, head in enumerate(body.output)]
    graph.add("Concat", *(rows for rows, _ in heads), axis=1, outputs=[tensors.CANDIDATES])
    _select(graph, graph.add("Concat", *(best for _, best in heads), axis=1), card, batch, kept)
    ports = {x: port(x, *form) for x, form in tensors.engine_tensors(card, batch, kept).items()}
    inputs = [ports.pop(tensors.FRAMES), ports.pop(tensors.CONF)]
    opset = next(entry.version for entry in network.opset_import if not entry.domain)
    return graph.model(body.name, inputs, list(ports.values()), opset=opset)


def in_half_precision(network: onnx.ModelProto) -> onnx.ModelProto:
    """The weights, input and outputs, as TensorRT 10 and later take each type from the graph.

    Resize's factors stay FP32, as ONNX requires.
    """
    half = onnx.ModelProto()
    half.CopyFrom(network)
    graph = half.graph
    layer_of = {
        name: node.name for node in graph.node if node.op_type != "Resize" for name in node.input
    }
    too_large = []
    for tensor in graph.initializer:
        if tensor.data_type != TensorProto.FLOAT or tensor.name not in layer_of:
            continue
        values = numpy_helper.to_array(tensor)
        if not (np.abs(values) <= np.finfo(np.float16).max).all():
            too_large.append(layer_of[tensor.name])
            continue
        tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), tensor.name))
    if too_large:
        raise UserError(
            f"FP16 cannot hold the weights of {', '.join(dict.fromkeys(too_large))}. "
            "Use --precision fp32."
        )
    for end in (*graph.input, *graph.output):
        end.type.tensor_type.elem_type = TensorProto.FLOAT16
    del graph.value_info[:]
    return half


def _normalise(graph: GraphBuilder, card: ModelCard, image: Port) -> None:
    # In TensorRT, only a cast may read a uint8 input.
    pixels = graph.add("Cast", tensors.FRAMES, to=TensorProto.FLOAT)
    planes = graph.add("Transpose", pixels, perm=[0, 3, 1, 2])
    divisor, wanted = np.float32(card.preprocessing.divide_by), image.type.tensor_type.elem_type
    if wanted == TensorProto.FLOAT:
        graph.add("Div", planes, divisor, outputs=[image.name])
    else:
        graph.add("Cast", graph.add("Div", planes, divisor), to=wanted, outputs=[image.name])


def _decode(
    graph: GraphBuilder, head: Port, card: ModelCard, index: int, batch: int
) -> tuple[str, str]:
    """A head's candidates and their best scores, in the order of `runtime.decode`."""
    (rows, columns, anchors), logits = card.head_shapes[index], head.name
    if head.type.tensor_type.elem_type != TensorProto.FLOAT:
        # FP16 holds a coordinate beyond 1,024 only to a whole pixel.
        logits = graph.add("Cast", logits, to=TensorProto.FLOAT)
    top_left, bottom_right, scores, _ = decode_head(graph, logits, card, index, batch)
    best = scores.apply("ReduceMax", axes=[scores.axis], keepdims=1)
    joined = top_left.apply("Concat", bottom_right, best, scores, axis=scores.axis)
    count = rows * columns * anchors
    candidates = reshape(graph, joined.name, batch, count, tensors.row_length(card))
    return candidates, reshape(graph, best.name, batch, count)


def _select(graph: GraphBuilder, scores: str, card: ModelCard, batch: int, kept: int) -> None:
    passed = graph.add("GreaterOrEqual", scores, tensors.CONF)
    ones = graph.add("Cast", passed, to=TensorProto.FLOAT)
    total = graph.add("ReduceSum", ones, _integers(1), keepdims=1)
    graph.add("Cast", total, to=TensorProto.INT32, outputs=[tensors.COUNT])

    top = [f"{DECODE_PREFIX}top_scores", f"{DECODE_PREFIX}top_places"]
    graph.add("TopK", scores, _integers(kept), axis=1, outputs=top)
    places = graph.add("Cast", top[1], to=TensorProto.INT32, outputs=[tensors.PLACES])
    count = tensors.count_candidates(card)
    starts = np.arange(0, batch * count, count, dtype=np.int32)[:, None]
    rows = reshape(graph, tensors.CANDIDATES, batch * count, tensors.row_length(card))
    graph.add("Gather", rows, graph.add("Add", places, starts), axis=0, outputs=[tensors.BEST])


def _integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
