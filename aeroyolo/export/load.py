"""A MODEL argument, whichever file or folder it is, in the form that a target starts from."""

from dataclasses import replace
from pathlib import Path

import onnx

from aeroyolo.errors import UserError
from aeroyolo.export.lower import lower
from aeroyolo.export.onnx_files import FloatBuilder, Int8FileBuilder, QdqBuilder
from aeroyolo.export.onnx_opening import load_onnx
from aeroyolo.export.onnx_reader import read_integer_graph
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, SizeLike
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.model.load import load_checkpoint

FOLDER_MODEL = "integer_graph.onnx"  # in an FPGA folder


def load_model(
    model: PathLike, size: SizeLike | None
) -> IntegerGraph | tuple[onnx.ModelProto, ModelCard]:
    """An INT8 model as its integer graph; a float one as ONNX, with its card."""
    path = Path(model)
    if path.is_dir():
        path /= FOLDER_MODEL
        if not path.exists():
            raise UserError(
                f"{model} is not an FPGA folder: it has no {FOLDER_MODEL}. Name a file."
            )
    if path.suffix.lower() != ".onnx":
        checkpoint = load_checkpoint(path)
        checkpoint = replace(checkpoint, card=checkpoint.card.resized(size))
        if checkpoint.card.precision == "int8":
            return lower(checkpoint)
        return FloatBuilder(checkpoint).build(), checkpoint.card
    proto, card = load_onnx(path)
    if card.precision == "int8":
        return read_integer_graph(proto, card.resized(size), path)
    if card.resized(size) != card:
        width, height = card.size
        raise UserError(f"{path} is fixed at {width}x{height}. Export it again at another size.")
    return proto, card


def load_integer_graph(model: PathLike, size: SizeLike | None = None) -> IntegerGraph:
    loaded = load_model(model, size)
    if not isinstance(loaded, IntegerGraph):
        raise UserError(
            f"{model} is float, and this needs INT8. Run `aeroyolo quantize` on its checkpoint, "
            "with --board if it is for an FPGA."
        )
    return loaded


def load_portable_onnx(
    model: PathLike, size: SizeLike | None, for_tensorrt: bool = True
) -> tuple[onnx.ModelProto, ModelCard]:
    """Float or Q/DQ, whichever the model is."""
    loaded = load_model(model, size)
    if not isinstance(loaded, IntegerGraph):
        return loaded
    builder = QdqBuilder(loaded.symmetric()) if for_tensorrt else Int8FileBuilder(loaded)
    return builder.build(), loaded.card
