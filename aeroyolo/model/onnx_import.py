"""A float ONNX file as a checkpoint: one that YOLOv5 or Ultralytics exported, or one of ours."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import checker, defs, shape_inference
from onnx.external_data_helper import uses_external_data

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.ir.card import CARD_KEY, MAX_SIDE, SIZE_MULTIPLE, ModelCard, Size, parse_card
from aeroyolo.ir.graph import Layer
from aeroyolo.ir.heads import AnchorLayout
from aeroyolo.ir.ops import IMAGE_CHANNELS
from aeroyolo.ir.validation import MAX_LAYERS
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.importing import (
    Assembly,
    Lacking,
    OtherInput,
    at,
    class_names,
    refusals,
    unknown_head,
)
from aeroyolo.model.onnx_constants import Constants, opset_of
from aeroyolo.model.onnx_names import layer_names
from aeroyolo.model.onnx_tail import (
    EXPORT_PLAINLY,
    Parts,
    other_decoding,
    partition,
    probe_logits,
    require_our_decoding,
    run_tail,
)
from aeroyolo.model.onnx_trunk import Map, Trunk
from aeroyolo.stored import first_fault

LEAST_OPSET = 11  # the first in which Resize says how it rounds
MAX_NODES = 10 * MAX_LAYERS
MAX_LITERAL = 1_000_000  # characters of an entry in the metadata
DAMAGE = (  # what a damaged file raises as it is read
    *(ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, MemoryError),
    *(checker.ValidationError, shape_inference.InferenceError, defs.SchemaError),
)


def open_onnx(path: Path) -> tuple[onnx.ModelProto, ModelCard | None]:
    """With its card, if aeroyolo wrote it."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise UserError(f"{path} is not an ONNX file, or is damaged.") from error
    text = _metadata(model).get(CARD_KEY)
    is_foreign = text is None and model.producer_name != "aeroyolo"
    card = None if is_foreign else parse_card(text, path)
    if any(map(uses_external_data, _tensors(model))):
        raise UserError(f"{path} keeps its weights in other files. Save it as one file.")
    return model, card


def import_onnx(path: Path) -> Checkpoint:
    model, card = open_onnx(path)
    if card and card.precision == "int8":
        raise UserError(f"{path} is an INT8 ONNX file, and this needs a checkpoint or a float one.")
    return as_checkpoint(model, card, path)


def as_checkpoint(model: onnx.ModelProto, card: ModelCard | None, path: Path) -> Checkpoint:
    with onnx_refusals(path):
        outputs = [port.name for port in model.graph.output]
        if card is None:
            _require_detector(model)
        image, batch, size = _input(model)
        parts = partition(model.graph, outputs if card else outputs[:1])
        trunk = Trunk(Constants(model), image, card.size if card else size)
        trunk.read(parts.network)
        heads = list(map(trunk.map, parts.heads))
        strides = list(dict.fromkeys(x.layer.output_stride for x in heads))
        levels = [[x for x in heads if x.layer.output_stride == stride] for stride in strides]
        assembly = _assembled(levels, keep_names=card is not None)
        if card is None:
            with at("its head"):
                card = _probed_card(path.stem, model, trunk, parts, levels, batch)
        elif parts.tail:
            require_own_tail(model, parts, card)
        return assembly.checkpoint(card)


def require_own_tail(model: onnx.ModelProto, parts: Parts, card: ModelCard) -> None:
    """Of a file that `--layout` wrote. Its card is what aeroyolo decodes by."""
    shapes = [(*shape[:2], shape[2] * card.layout.fields) for shape in card.head_shapes]
    logits = probe_logits(shapes)
    require_our_decoding(run_tail(parts, Constants(model), logits, _input(model)[1]), logits, card)


@contextmanager
def onnx_refusals(path: Path) -> Iterator[None]:
    try:
        with refusals(path):
            yield
    except DAMAGE as error:
        fault = f"nothing makes {error}" if isinstance(error, KeyError) else first_fault(error)
        raise UserError(f"{path} is damaged: {fault}.") from error


def _require_detector(model: onnx.ModelProto) -> None:
    operators = {node.op_type for node in model.graph.node}
    if not (operators and model.graph.output and model.opset_import):
        raise ValueError("it holds no whole network")
    if len(model.graph.node) > MAX_NODES:
        raise ValueError(f"it is over the limit of {MAX_NODES:,} nodes")
    if opset_of(model) < LEAST_OPSET:
        raise Lacking(f"opset {opset_of(model)}", f"Export it with opset {LEAST_OPSET} or later.")
    if operators & {"QuantizeLinear", "QLinearConv", "ConvInteger"}:
        raise Lacking("another program's quantisation", "Give the float file, and quantise that.")
    if "NonMaxSuppression" in operators:
        raise Lacking("NMS in its graph", "Export it again without NMS, or give the `.pt`.")
    ranks = [len(port.type.tensor_type.shape.dim) for port in model.graph.output]
    by_outputs = {(3, 4): "segment", (2,): "classify"}.get(tuple(ranks), "detect")
    if (task := _metadata(model).get("task", by_outputs)) != "detect":
        raise unknown_head(task[:40])
    if ranks[0] > 3:
        raise Lacking("raw heads without their anchors or decoding", EXPORT_PLAINLY)


def _input(model: onnx.ModelProto) -> tuple[str, int, Size]:
    """Its name, its batch or 0, and its size."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in constants]
    shapes = [[side.dim_value for side in port.type.tensor_type.shape.dim] for port in inputs]
    if list(map(len, shapes)) != [4] or shapes[0][3] == IMAGE_CHANNELS:
        raise Lacking("an input that is not one image, channels first", EXPORT_PLAINLY)
    batch, bands, *fixed = shapes[0]
    if bands not in (0, IMAGE_CHANNELS):
        raise OtherInput(bands)
    sides = zip(fixed, _exported_sides(model), strict=True)
    height, width = (side if side > 0 else other for side, other in sides)
    if not 0 < min(height, width) <= max(height, width) <= MAX_SIDE:
        raise ValueError(f"its input is {width}x{height}, and a side's limit is {MAX_SIDE:,}")
    return inputs[0].name, batch, (width, height)


def _exported_sides(model: onnx.ModelProto) -> list[int]:
    """The height and the width at which a dynamic file was exported, where it tells."""
    told, stride = _literal(model, "imgsz"), _literal(model, "stride")
    if isinstance(told, list) and list(map(type, told)) == [int, int]:
        return told
    # Some releases of YOLOv5 leave the grids of that size in it, so that it decodes no other.
    shapes = (x.dims for x in _tensors(model.graph) if len(x.dims) == 5 and x.dims[4] == 2)
    if grids := [(rows, columns) for _, _, rows, columns, _ in shapes if rows * columns > 1]:
        return [
            side * (stride if isinstance(stride, int) else SIZE_MULTIPLE) for side in min(grids)
        ]
    return [defaults.SIZE] * 2


def _assembled(levels: Sequence[Sequence[Map]], keep_names: bool) -> Assembly:
    """The maps that the heads need, in the file's order, and then the heads, finest first."""
    needed, waiting = dict[Map, None](), [head.inputs[0] for level in levels for head in level]
    while waiting:
        if (x := waiting.pop()) not in needed:
            needed[x] = None
            waiting += x.inputs
    if not needed:
        raise ValueError("it has no convolution")
    image, *maps = sorted(needed, key=lambda x: (x.order, x.first_filter or 0))
    assembly = Assembly()
    layers: dict[Map, Layer] = {image: assembly.scope.image()}
    names = [x.layer.name for x in maps] if keep_names else layer_names(maps)
    for x, name in zip(maps, names, strict=True):
        inputs = [layers[source] for source in x.inputs]
        if x.conv:
            with at(x.place):
                layers[x] = assembly.conv(assembly.scope, name, inputs[0], x.conv)
        else:
            layers[x] = replace(x.layer, name=name, inputs=tuple(y.name for y in inputs))
            assembly.scope.layers.append(layers[x])
    for level in sorted(levels, key=lambda level: level[0].layer.output_stride):
        with at(level[0].place):
            assembly.head([(layers[x.inputs[0]], x.conv) for x in level if x.conv])
    return assembly


def _probed_card(
    name: str,
    model: onnx.ModelProto,
    trunk: Trunk,
    parts: Parts,
    levels: Sequence[Sequence[Map]],
    batch: int,
) -> ModelCard:
    """One convolution for each stride is YOLOv5's head, and two are an anchor-free one."""
    branches = {len(level) for level in levels}
    if not parts.tail or branches not in ({1}, {2}):
        raise other_decoding()
    heads = list(map(trunk.map, parts.heads))
    by_map = dict(zip(heads, probe_logits([x.layer.shape(trunk.size) for x in heads]), strict=True))
    output = run_tail(parts, trunk.constants, list(by_map.values()), batch)
    logits = [np.concatenate([by_map[x] for x in level], axis=2) for level in levels]
    anchors: list[Any] = [[]] * len(levels)
    if branches == {2}:
        bins, classes = levels[0][0].layer.channels // 4, levels[0][1].layer.channels
    else:
        bins, classes = None, output.shape[-1] - AnchorLayout.CLASSES.start
        anchors = list(_anchors(output, logits))
    if classes < 1 or not (bins > 1 if bins else all(anchors)):
        raise other_decoding()
    card = ModelCard(
        network=name,
        classes=class_names(_literal(model, "names"), classes),
        size=trunk.size,
        strides=tuple(level[0].layer.output_stride for level in levels),
        anchors=tuple(anchors),
        bins=bins,
    )
    require_our_decoding(output, logits, card)
    strides, sizes = zip(*sorted(zip(card.strides, card.anchors, strict=True)), strict=True)
    return card.model_copy(update={"strides": strides, "anchors": sizes})  # finest first


def _anchors(output: np.ndarray, logits: Sequence[np.ndarray]) -> Iterator[Any]:
    """Each head's: the sizes of the boxes in its first cell, whose logits are zero."""
    start = 0
    for rows, columns, channels in (x.shape for x in logits):
        count, rest = divmod(channels, output.shape[-1])
        stop = start + count * rows * columns
        sizes = output[start : stop : rows * columns, AnchorLayout.SIZE]
        yield [] if rest or not (sizes > 0).all() else sizes.tolist()
        start = stop


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def _literal(model: onnx.ModelProto, key: str) -> Any:
    """The exporters write Python's own text for a value."""
    try:
        return ast.literal_eval(_metadata(model).get(key, "")[:MAX_LITERAL])
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _tensors(part: Message) -> Iterator[onnx.TensorProto]:
    """Wherever they lie: in attributes, sparse tensors, subgraphs and functions too."""
    if isinstance(part, onnx.TensorProto):
        yield part
    elif not isinstance(part, onnx.ValueInfoProto):  # they are many, and hold none
        for field, value in part.ListFields():
            if field.message_type:
                for inner in [value] if isinstance(value, Message) else value:
                    yield from _tensors(inner)
