"""Opening an ONNX file of ours: its card, and whether the network around it is whole."""

from pathlib import Path

import numpy as np
import onnx
from onnx import checker, helper, numpy_helper

from aeroyolo.export.onnx_layers import INPUT_NAME
from aeroyolo.export.onnx_outputs import OUTPUT_NAME, set_batch
from aeroyolo.ir.card import CARD_KEY, ModelCard
from aeroyolo.ir.onnx_builder import port
from aeroyolo.ir.ops import IMAGE_CHANNELS
from aeroyolo.ir.validation import check_heads, check_values
from aeroyolo.model.load import require_model_file
from aeroyolo.model.onnx_import import onnx_refusals, open_onnx, require_own_tail
from aeroyolo.model.onnx_tail import partition

FILE_START = b"\x08\x08\x12\x08aeroyolo"  # the IR version, then the producer's name


def load_onnx(path: Path) -> tuple[onnx.ModelProto, ModelCard | None]:
    """A file of ours with raw heads and a batch of 1, however it was exported, and its card.

    Another program's has no card, and is for `as_checkpoint` to read.
    """
    model, card = open_onnx(require_model_file(path))
    if card is None:
        return model, None
    with onnx_refusals(path):
        if [end.name for end in model.graph.output] == [OUTPUT_NAME]:
            _remove_decoding(model, card)
        _check_ports(model.graph, card)
        if _shape(model.graph.output[0])[0] != 1:
            set_batch(model.graph, 1)
        if card.precision == "float":  # it runs as it is; an INT8 file is read node by node
            _check_float(model)
    return model, card


def _remove_decoding(model: onnx.ModelProto, card: ModelCard) -> None:
    parts = partition(model.graph, [OUTPUT_NAME])
    require_own_tail(model, parts, card)
    batch, used = (
        _shape(model.graph.output[0])[0],
        {x for node in parts.network for x in node.input},
    )
    heads = [
        port(name, np.float32, [batch, anchors * card.layout.fields, rows, columns])
        for name, (rows, columns, anchors) in zip(parts.heads, card.head_shapes, strict=True)
    ]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in used]
    graph = helper.make_graph(parts.network, model.graph.name, model.graph.input, heads, constants)
    model.graph.CopyFrom(graph)
    helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})


def _check_float(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        check_values(tensor.name, values, tuple(tensor.dims), above=-np.inf)
    checker.check_model(model, full_check=True)


def _check_ports(graph: onnx.GraphProto, card: ModelCard) -> None:
    width, height = card.size
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [end for end in graph.input if end.name not in constants]
    if [(x.name, _shape(x)[1:]) for x in inputs] != [(INPUT_NAME, [IMAGE_CHANNELS, height, width])]:
        raise ValueError(f"its input is not `{INPUT_NAME}` at its card's {width}x{height}")
    ports = (*inputs, *graph.output)
    if any(end.type.tensor_type.elem_type != onnx.TensorProto.FLOAT for end in ports):
        raise ValueError("its input and outputs are not all float32")
    heads = [_shape(end) for end in graph.output]
    if not all(len(shape) == 4 and min(shape[1:]) > 0 for shape in heads):
        raise ValueError("its outputs are not heads of a fixed size")
    check_heads([(height // rows, channels) for _, channels, rows, _ in heads], card)


def _shape(end: onnx.ValueInfoProto) -> list[int]:
    return [side.dim_value for side in end.type.tensor_type.shape.dim]
