"""A network in YOLOv5's YAML form, in which each row is [from, repeats, module, arguments]."""

import inspect
import math
import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import BaseModel, Field, PositiveInt, TypeAdapter, ValidationError

from aeroyolo.errors import UserError, unknown
from aeroyolo.files import read_text
from aeroyolo.ir.card import MAX_ANCHORS, Length, ModelCard, Size
from aeroyolo.ir.class_names import MAX_CLASSES
from aeroyolo.ir.graph import USUAL_SLOPE, Graph, Layer
from aeroyolo.ir.heads import AnchorFreeLayout, AnchorLayout
from aeroyolo.ir.ops import IMAGE_CHANNELS, Activation
from aeroyolo.ir.validation import MAX_CHANNELS, MAX_LAYERS, check_graph
from aeroyolo.model import yaml_blocks
from aeroyolo.model.blocks import up
from aeroyolo.model.importing import (
    ACTIVATION_MODULES,
    Lacking,
    OtherInput,
    at,
    fitted,
    refusals,
    unknown_activation,
    unknown_head,
    unknown_module,
)
from aeroyolo.model.scope import Scope
from aeroyolo.model.yaml_blocks import BLOCKS
from aeroyolo.progress import say
from aeroyolo.stored import first_fault

MAX_BYTES = 1_000_000
MAX_REPEATS = 100
BINS = 16  # of an anchor-free head
TORCH_SLOPE = 0.01  # of a LeakyReLU() that is given none
ACTIVATION = re.compile(
    r"(?:torch\.)?(?:nn\.)?(\w+)\(\s*(?:negative_slope\s*=)?\s*([\d.][\d.e-]*)?[^)]*\)"
)
SCALE_IN_NAME = re.compile(r"yolov?\d+([a-z])", re.IGNORECASE)
MODULE_NAMES = (*BLOCKS, "Concat", "nn.Upsample", "Detect")

Row = tuple[int | list[int], PositiveInt, str, list[Any]]
Multiple = Annotated[float, Field(gt=0, le=100)]
Anchors = Annotated[int, Field(gt=0, le=MAX_ANCHORS)] | list[list[Length]]


class Description(BaseModel):
    backbone: list[Row]
    head: list[Row] = Field(min_length=1)
    nc: Annotated[int, Field(gt=0, le=MAX_CLASSES)] | None = None
    ch: int = IMAGE_CHANNELS
    depth_multiple: Multiple = 1.0
    width_multiple: Multiple = 1.0
    scales: dict[str, tuple[Multiple, Multiple, PositiveInt]] = {}  # depth, width, most channels
    scale: str | None = None
    anchors: Anchors | None = None
    activation: str | None = None


@dataclass(frozen=True)
class YamlNetwork:
    path: Path
    description: Description
    lines: list[int]  # of each row

    def build(
        self, classes: Sequence[str], size: Size, activation: Activation | None
    ) -> tuple[Graph, ModelCard]:
        """With the file's own activation, or SiLU as in YOLOv5, unless one is given."""
        place = ""
        try:
            with refusals(self.path):
                if self.description.ch != IMAGE_CHANNELS:
                    raise OtherInput(self.description.ch)
                scope = Scope(activation=activation) if activation else self._own_scope()
                outputs, scale = [scope.image()], self._scale()
                rows = [*self.description.backbone, *self.description.head]
                for index, (row, line) in enumerate(zip(rows, self.lines, strict=True)):
                    place, own = f", line {line}", scope.within(f"l{index}")
                    with at(f"layer {index}, on line {line}"):
                        inputs = _inputs(row[0], outputs)
                        if index < len(rows) - 1:
                            outputs.append(self._row(own, row, inputs, scale))
                        else:
                            heads = self._heads(scope, own, row, inputs, len(classes))
                place, graph = "", Graph(tuple(scope.layers))
                card = ModelCard(network=self.path.stem, classes=tuple(classes), size=size, **heads)
                check_graph(graph, card := fitted(card, graph))
        except ValueError as error:
            raise UserError(f"{self.path}{place}: {first_fault(error)}.") from error
        return graph, card

    def _own_scope(self) -> Scope:
        text = (self.description.activation or "SiLU()").strip()
        match = ACTIVATION.fullmatch(text if "(" in text else f"{text}()")
        known = {title.lower(): name for title, name in ACTIVATION_MODULES.items()}
        if not match or match[1].lower() not in known:
            raise unknown_activation(text[:40])
        activation = known[match[1].lower()]
        slope = float(match[2] or TORCH_SLOPE) if activation == "leaky_relu" else USUAL_SLOPE
        return Scope(activation=activation, slope=slope)

    def _scale(self) -> tuple[float, float, float]:
        """Of `scales`: the one that `scale` names, or the file's name, or else the first."""
        own = self.description
        if not own.scales:
            return own.depth_multiple, own.width_multiple, math.inf
        match = SCALE_IN_NAME.search(self.path.stem)
        name = own.scale or (match[1] if match and match[1] in own.scales else None)
        if name is None and len(own.scales) > 1:
            say(f"{self.path} names no `scale`, so it gets its first, {next(iter(own.scales))}.")
        if name is not None and name not in own.scales:
            raise unknown("scale", name, own.scales)
        return own.scales[name or next(iter(own.scales))]

    def _row(
        self, scope: Scope, row: Row, inputs: list[Layer], scale: tuple[float, float, float]
    ) -> Layer:
        (_, repeats, _, arguments), name = row, _module_name(row[2])
        if name == "Detect":
            raise ValueError("Detect must be the last row")
        if name == "Concat":
            if arguments not in ([], [1]):
                raise Lacking("a Concat that does more than join channels")
            if len(strides := sorted({x.output_stride for x in inputs})) > 1:
                raise ValueError(f"Concat joins maps of the strides {strides}")
            return scope.concat(inputs)
        if len(inputs) > 1:
            raise ValueError(f"{name} reads one layer, not {len(inputs)}")
        x, arguments = inputs[0], [None if value == "None" else value for value in arguments]
        if name == "nn.Upsample":
            if arguments not in ([None, 2], [None, 2, "nearest"]):
                raise Lacking(
                    f"an Upsample with {reprlib.repr(arguments)}", "It must be nearest, by 2."
                )
            return up(scope, x)
        depth, width, most = scale
        if (repeats := max(1, round(repeats * depth)) if repeats > 1 else 1) > MAX_REPEATS:
            raise ValueError(f"it has {repeats:,} repeats, and the limit is {MAX_REPEATS}")
        block, given = BLOCKS[name], _arguments(name, arguments)
        given["channels"] = 8 * math.ceil(min(given["channels"], most) * width / 8)
        if block is yaml_blocks.bottleneck and self.description.anchors is None:
            block = partial(block, first_kernel=3)  # as Ultralytics' own is
        if "repeats" in inspect.signature(block).parameters:
            x = block(scope, x, repeats=repeats, **given)
        else:
            for index in range(repeats):
                x = block(scope.within(f"b{index}") if repeats > 1 else scope, x, **given)
        if len(scope.layers) > MAX_LAYERS:
            raise ValueError(f"the network is over the limit of {MAX_LAYERS:,} layers")
        return x

    def _heads(
        self, scope: Scope, row_scope: Scope, row: Row, inputs: list[Layer], classes: int
    ) -> dict[str, Any]:
        """Adds the heads, finest first, and returns their fields of the card."""
        if row[2] != "Detect":
            raise unknown_head(row[2][:40])
        finest_first = sorted(inputs, key=lambda x: x.output_stride)
        strides = tuple(x.output_stride for x in finest_first)
        if len(set(strides)) < len(strides):
            raise Lacking("two heads at one stride")
        if len(row[3]) < 2:
            layout = AnchorFreeLayout(classes, BINS)
            _anchor_free_heads(scope, row_scope, finest_first, inputs[0].channels, layout)
            return {"strides": strides, "anchors": ((),) * len(strides), "bins": BINS}
        given = self.description.anchors if row[3][1] == "anchors" else row[3][1]
        if given is None:
            raise ValueError("Detect names `anchors`, and the file has none")
        anchors = _anchors(TypeAdapter(Anchors).validate_python(given), strides)
        for x, own in zip(finest_first, anchors, strict=True):
            scope.head(x, AnchorLayout(classes).channels(len(own)))
        return {"strides": strides, "anchors": anchors}


def read_yaml_network(path: Path) -> YamlNetwork:
    try:
        loader = yaml.SafeLoader(read_text(path, MAX_BYTES))
        root = loader.get_single_node()
        values = loader.construct_document(root) if root else None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, fault = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise UserError(f"{path} is not YAML{line}: {fault or first_fault(error)}.") from error
    if not isinstance(values, dict) or not values.keys() & {"backbone", "head"}:
        raise UserError(
            f"{path} has no `backbone` and `head`, so it does not describe a network. "
            "A dataset's file goes with --data."
        )
    nodes = {str(key.value): node for key, node in root.value}
    for key in nodes.keys() - Description.model_fields:  # a slip would silently mean the default
        if meant := get_close_matches(key.lower(), Description.model_fields, cutoff=0.85):
            line = f"line {nodes[key].start_mark.line + 1}"
            raise UserError(f"{path}, {line}: {key} is not a key. Did you mean {meant[0]}?")
    try:
        description = Description.model_validate(values)
    except ValidationError as error:
        key, *rest = map(str, error.errors()[0]["loc"])
        node, fault = nodes.get(key), first_fault(error)
        if key in ("backbone", "head") and rest and isinstance(node, yaml.SequenceNode):
            node, fault = node.value[int(rest[0])], "a row is [from, repeats, module, [arguments]]"
        line = f", line {node.start_mark.line + 1}" if node else ""
        raise UserError(f"{path}{line}: {fault}.") from error
    rows = (*nodes["backbone"].value, *nodes["head"].value)
    return YamlNetwork(path, description, [row.start_mark.line + 1 for row in rows])


def _inputs(sources: int | list[int], outputs: list[Layer]) -> list[Layer]:
    """`outputs` starts with the image. A negative source counts back from this row."""
    sources = sources if isinstance(sources, list) else [sources]
    if not sources or not all(-len(outputs) <= n < len(outputs) - 1 for n in sources):
        raise ValueError(f"it reads {reprlib.repr(sources)}, which must be rows before it")
    return [outputs[n if n < 0 else n + 1] for n in sources]


def _module_name(text: str) -> str:
    def key(name: str) -> str:
        return re.sub(r"^(torch\.)?nn\.|[-_]", "", name).lower()

    for name in MODULE_NAMES:
        if key(name) == key(text):
            return name
    raise unknown_module(text[:40], f"A file may name {', '.join(MODULE_NAMES)}.")


def _arguments(name: str, values: list[Any]) -> dict[str, Any]:
    """By the block's own parameters, which also say what type each must have."""
    parameters = [
        x
        for x in list(inspect.signature(BLOCKS[name]).parameters.values())[2:]
        if x.name != "repeats" and x.kind != x.KEYWORD_ONLY
    ]
    if not 0 < len(values) <= len(parameters):
        raise ValueError(f"{name} takes the arguments [{', '.join(x.name for x in parameters)}]")
    return {x.name: _argument(name, x, value) for x, value in zip(parameters, values, strict=False)}


def _argument(module: str, parameter: inspect.Parameter, value: Any) -> Any:
    with suppress(ValidationError):
        typed = TypeAdapter(parameter.annotation).validate_python(value)
        numbers: Any = [] if isinstance(typed, bool | None) else np.ravel(typed)
        if all(0 < n <= MAX_CHANNELS or (n, parameter.name) == (0, "padding") for n in numbers):
            return typed
    raise ValueError(f"the {parameter.name} of {module} cannot be {reprlib.repr(value)}")


def _anchors(given: int | list[list[float]], strides: Sequence[int]) -> list[Any]:
    """A number gives so many squares for each head, which training then fits to the boxes."""
    if isinstance(given, int):
        sides = np.geomspace(1.5, 6, given).round(2)
        return [[(side * stride,) * 2 for side in sides.tolist()] for stride in strides]
    if len(given) != len(strides) or not all(row and len(row) % 2 == 0 for row in given):
        raise ValueError(f"`anchors` needs {len(strides)} rows of widths and heights, one a head")
    pairs = [np.reshape(row, (-1, 2)) for row in given]
    return [x.tolist() for x in sorted(pairs, key=lambda sizes: sizes.prod(axis=1).mean())]


def _anchor_free_heads(
    scope: Scope, row_scope: Scope, inputs: list[Layer], first: int, layout: AnchorFreeLayout
) -> None:
    """The branches' widths follow from the `first` input's."""
    widths = {
        "box": max(first // 4, 4 * layout.bins),
        "class": max(first, min(layout.classes, 100)),
    }

    def branch(name: str, x: Layer) -> Layer:
        for index in range(2):
            x = row_scope.conv(f"{name}{x.output_stride}_{index}_conv", x, widths[name], 3)
        return x

    for pair in [[branch(name, x) for name in widths] for x in inputs]:
        scope.head(scope.head_input(pair), layout.fields)
