"""Opening an ONNX file of ours: its card, and whether the network around it is whole."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import checker, numpy_helper, shape_inference
from onnx.external_data_helper import uses_external_data

from aeroyolo.errors import UserError
from aeroyolo.export.onnx_layers import INPUT_NAME
from aeroyolo.ir.card import CARD_KEY, ModelCard, parse_card
from aeroyolo.ir.ops import IMAGE_CHANNELS
from aeroyolo.ir.validation import check_heads, check_values
from aeroyolo.model.load import require_model_file
from aeroyolo.stored import first_fault

FILE_START = b"\x08\x08\x12\x08aeroyolo"  # the IR version, then the producer's name
DAMAGE = (ValueError, TypeError, KeyError, checker.ValidationError, shape_inference.InferenceError)


def load_onnx(path: Path) -> tuple[onnx.ModelProto, ModelCard]:
    try:
        model = onnx.load_model_from_string(require_model_file(path).read_bytes())
    except DecodeError as error:
        raise UserError(f"{path} is not an ONNX file, or is damaged.") from error
    properties = {entry.key: entry.value for entry in model.metadata_props}
    card = parse_card(properties.get(CARD_KEY), path)
    if any(map(uses_external_data, model.graph.initializer)):
        raise UserError(f"{path} keeps its weights in other files. Save it as one file.")
    try:
        _check_ports(model.graph, card)
        if card.precision == "float":  # it runs as it is; an INT8 file is read node by node
            _check_float(model)
    except DAMAGE as error:
        raise UserError(f"{path} is damaged: {first_fault(error)}.") from error
    return model, card


def _check_float(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        check_values(tensor.name, values, tuple(tensor.dims), above=-np.inf)
    checker.check_model(model, full_check=True)


def _check_ports(graph: onnx.GraphProto, card: ModelCard) -> None:
    width, height = card.size
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in constants]
    if [(x.name, _shape(x)[1:]) for x in inputs] != [(INPUT_NAME, [IMAGE_CHANNELS, height, width])]:
        raise ValueError(f"its input is not `{INPUT_NAME}` at its card's {width}x{height}")
    ports = (*inputs, *graph.output)
    if any(port.type.tensor_type.elem_type != onnx.TensorProto.FLOAT for port in ports):
        raise ValueError("its input and outputs are not all float32")
    heads = [_shape(port) for port in graph.output]
    if not all(len(shape) == 4 and min(shape[1:]) > 0 for shape in heads):
        raise ValueError("its outputs are not heads of a fixed size")
    check_heads([(height // rows, channels) for _, channels, rows, _ in heads], card)


def _shape(port: onnx.ValueInfoProto) -> list[int]:
    return [side.dim_value for side in port.type.tensor_type.shape.dim]
