"""The batch and the outputs of an ONNX file: raw heads, or one that other programs parse."""

import numpy as np
import onnx
from onnx import helper

from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.heads import AnchorLayout
from aeroyolo.ir.onnx_builder import GraphBuilder, Value, port
from aeroyolo.ir.onnx_decoding import decode_head, reshape

OUTPUT_NAME = "output0"
LEAST_OBJECTNESS = 1e-12  # to divide by


def with_outputs(
    network: onnx.ModelProto, card: ModelCard, layout: str, batch: int | None
) -> onnx.ModelProto:
    """`network` has raw heads and a batch of 1. A `batch` of None is dynamic."""
    model = onnx.ModelProto()
    model.CopyFrom(network)
    if layout != "heads":
        _append_decoding(model, card, layout, batch)
    if batch != 1:
        set_batch(model.graph, batch)
    onnx.checker.check_model(model, full_check=True)
    return model


def set_batch(graph: onnx.GraphProto, batch: int | None) -> None:
    constants = {tensor.name for tensor in graph.initializer}
    for end in (x for x in (*graph.input, *graph.output) if x.name not in constants):
        first = end.type.tensor_type.shape.dim[0]
        if batch is None:
            first.dim_param = "batch"
        else:
            first.dim_value = batch
    del graph.value_info[:]


def _append_decoding(
    model: onnx.ModelProto, card: ModelCard, layout: str, batch: int | None
) -> None:
    graph, frames = GraphBuilder("decode."), -1 if batch is None else batch
    fields = len(card.classes) + (5 if layout == "yolov5" else 4)
    parts, counts = [], [rows * columns * anchors for rows, columns, anchors in card.head_shapes]
    for index, head in enumerate(model.graph.output):
        rows = _rows(graph, head.name, card, index, frames, layout)
        by_anchor = graph.add("Transpose", rows.name, perm=[0, 2, 1, 3])
        parts.append(reshape(graph, by_anchor, frames, counts[index], fields))
    shape = [1, sum(counts), fields]
    if layout == "yolov5":
        graph.add("Concat", *parts, axis=1, outputs=[OUTPUT_NAME])
    else:
        joined, shape = graph.add("Concat", *parts, axis=1), [1, fields, sum(counts)]
        graph.add("Transpose", joined, perm=[0, 2, 1], outputs=[OUTPUT_NAME])
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants.values())
    del model.graph.output[:]
    model.graph.output.append(port(OUTPUT_NAME, np.float32, shape))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(model, metadata | _metadata(card, batch))


def _rows(
    graph: GraphBuilder, head: str, card: ModelCard, index: int, batch: int, layout: str
) -> Value:
    """Each box's centre and size, its objectness if the layout has one, and its classes."""
    top_left, bottom_right, scores, logits = decode_head(graph, head, card, index, batch)
    centre, size = (top_left + bottom_right) * 0.5, bottom_right - top_left
    if layout == "yolov8":
        beliefs = [scores]
    elif isinstance(card.layout, AnchorLayout):
        beliefs = [logits[card.layout.OBJECTNESS :].sigmoid()]
    else:  # parsers filter by objectness, and some take it for the score, so it is the best score
        best = scores.apply("ReduceMax", axes=[scores.axis], keepdims=1) + LEAST_OBJECTNESS
        beliefs = [best, scores.apply("Div", best)]
    return centre.apply("Concat", size, *beliefs, axis=centre.axis)


def _metadata(card: ModelCard, batch: int | None) -> dict[str, str]:
    """As YOLOv5 and Ultralytics write it: Python's own text for each value."""
    entries = {
        "stride": card.size_multiple,
        "names": dict(enumerate(card.classes)),
        "task": "detect",
        "batch": 1 if batch is None else batch,
        "imgsz": list(card.size[::-1]),
    }
    return {key: str(value) for key, value in entries.items()}
