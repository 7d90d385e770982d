"""A MODEL argument, whichever file or folder it is, in the form that a target starts from."""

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
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.onnx_import import as_checkpoint

FOLDER_MODEL = "integer_graph.onnx"  # in an FPGA folder


def load_network(model: PathLike, size: SizeLike | None = None) -> IntegerGraph | Checkpoint:
    """An INT8 model as its integer graph, and a float one as a checkpoint."""
    path = _file(model)
    if path.suffix.lower() == ".onnx":
        return _from_onnx(*load_onnx(path), path, size)
    checkpoint = load_checkpoint(path).resized(size)
    return lower(checkpoint) if checkpoint.card.precision == "int8" else checkpoint


def load_model(
    model: PathLike, size: SizeLike | None
) -> IntegerGraph | tuple[onnx.ModelProto, ModelCard]:
    """The same, but a float one as ONNX with its card. A float file of ours stays as it is."""
    path = _file(model)
    if path.suffix.lower() == ".onnx":
        proto, card = load_onnx(path)
        if card and card.precision == "float" and card.resized(size) == card:
            return proto, card
        loaded = _from_onnx(proto, card, path, size)
    else:
        loaded = load_network(path, size)
    return (FloatBuilder(loaded).build(), loaded.card) if isinstance(loaded, Checkpoint) else loaded


def load_integer_graph(model: PathLike, size: SizeLike | None = None) -> IntegerGraph:
    loaded = load_network(model, size)
    if not isinstance(loaded, IntegerGraph):
        raise UserError(
            f"{model} is float, and this needs INT8. Run `aeroyolo quantize` on it, "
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


def _file(model: PathLike) -> Path:
    path = Path(model)
    if path.is_dir() and not (path := path / FOLDER_MODEL).exists():
        raise UserError(f"{model} is not an FPGA folder: it has no {FOLDER_MODEL}. Name a file.")
    return path


def _from_onnx(
    proto: onnx.ModelProto, card: ModelCard | None, path: Path, size: SizeLike | None
) -> IntegerGraph | Checkpoint:
    if card and card.precision == "int8":
        return read_integer_graph(proto, card.resized(size), path)
    return as_checkpoint(proto, card, path).resized(size)
