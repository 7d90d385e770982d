"""What the readers of other programs' networks share: weights into layers, and refusals."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import ModelCard, Size
from aeroyolo.ir.class_names import MAX_CLASSES, distinct_names, numbered
from aeroyolo.ir.graph import USUAL_SLOPE, Graph, Layer
from aeroyolo.ir.ops import ACTIVATIONS, IMAGE_CHANNELS, Activation
from aeroyolo.model.checkpoint import Checkpoint, checked
from aeroyolo.model.scope import Scope
from aeroyolo.progress import say

ACTIVATION_MODULES = {rule.title: name for name, rule in ACTIVATIONS.items()}
ATTENTION = re.compile(r"PSA|A2C2f|TR$|Transformer|Att(n|ention)|AIFI|CBAM|^(SE|ECA|CA)(Layer)?$")
OTHER_HEADS = {  # by how a head's class, or a file's task, begins
    "segment": "a segmentation head",
    "pose": "a pose head",
    "obb": "a head of oriented boxes",
    "classify": "a classifier's head",
}
USE_KNOWN_BLOCKS = "Train the network without it: docs/importing.md lists what can be read."


class Lacking(Exception):
    """The network has a part that no layer of ours computes."""

    def __init__(self, what: str, advice: str = USE_KNOWN_BLOCKS) -> None:
        super().__init__(what)
        self.advice, self.place = advice, ""


class OtherInput(Exception):
    """Its first convolution reads so many channels."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Where a `Lacking` from inside is said to be, such as `layer 2`."""
    try:
        yield
    except Lacking as error:
        error.place = error.place or f" in {place}"
        raise


@contextmanager
def refusals(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Lacking as error:
        raise UserError(
            f"{path} has {error}{error.place}, which aeroyolo lacks. {error.advice}"
        ) from error
    except OtherInput as error:
        bands = error.args[0]
        raise UserError(
            f"{path} takes {bands} channel{'s' * (bands != 1)} as its input, and aeroyolo's "
            f"networks take {IMAGE_CHANNELS}. Train one on {IMAGE_CHANNELS} of the images' bands, "
            "which --bands chooses."
        ) from error


def attention(kind: str) -> Lacking:
    return Lacking(f"attention ({kind})", "Train a network without it, such as YOLOv5 or YOLOv8.")


def unknown_module(kind: str, advice: str) -> Lacking:
    return attention(kind) if ATTENTION.search(kind) else Lacking(f"the module {kind}", advice)


def unknown_head(kind: str) -> Lacking:
    for task, what in OTHER_HEADS.items():
        if kind.lower().startswith(task):
            return Lacking(f"{what} ({kind})", "It finds upright boxes: give a detection model.")
    return Lacking(f"the head {kind}", "It reads the Detect of YOLOv5, YOLOv5u and YOLOv8.")


def unknown_activation(kind: str) -> Lacking:
    titles = ", ".join(rule.title for key, rule in ACTIVATIONS.items() if key != "none")
    return Lacking(f"the activation {kind}", f"Train the network with one of {titles}.")


def square(sides: Any) -> int:
    if len(set(np.ravel(sides))) != 1:
        raise Lacking(f"a window of {sides} that is not square")
    return int(np.ravel(sides)[0])


def pool_kernel(kernel: Any, *stride_padding_dilation: Any) -> int:
    if list(map(square, stride_padding_dilation)) != [1, square(kernel) // 2, 1]:
        raise Lacking("a max-pool with a stride, a dilation or an unusual padding")
    return square(kernel)


def require_plain_window(kernel: int, stride: int, padding: int, dilation: int = 1) -> None:
    if not 0 <= dilation * (kernel - 1) - 2 * padding < stride:
        raise Lacking(f"a {kernel}x{kernel} convolution with a padding of {padding}")


@dataclass(frozen=True)
class Convolution:
    """As a file holds it, before it becomes a layer."""

    parts: dict[str, np.ndarray]  # as `Layer.parts` names them
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1
    activation: Activation = "none"
    slope: float = USUAL_SLOPE

    @property
    def weight(self) -> np.ndarray:
        return self.parts["weight"]

    def cut(self, start: int, stop: int) -> "Convolution":
        """Some of its filters. So a split of its output needs no layer of its own."""
        if self.groups > 1:
            raise Lacking("a split of a grouped convolution's output")
        return replace(self, parts={key: x[start:stop] for key, x in self.parts.items()})

    def unfocused(self) -> "Convolution":
        """Focus's weights for four stacked half-size slices, as one kernel of twice the size."""
        out, _, side, _ = self.weight.shape
        by_slice = self.weight.reshape(out, 2, 2, -1, side, side)  # column offset, then row offset
        weight = by_slice.transpose(0, 3, 4, 2, 5, 1).reshape(out, -1, 2 * side, 2 * side)
        if self.dilation > 1:
            raise Lacking("a dilated Focus")
        parts = self.parts | {"weight": weight}
        return replace(self, parts=parts, stride=2 * self.stride, padding=2 * self.padding)


Branch = tuple[Layer, Convolution]  # a head's last convolution, and the layer that it reads


class Assembly:
    """Collects layers in `scope`, and their weights."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.tensors: dict[str, np.ndarray] = {}

    def conv(self, scope: Scope, name: str, x: Layer, conv: Convolution) -> Layer:
        channels, reads, kernel = *conv.weight.shape[:2], square(conv.weight.shape[2:])
        if x.is_input and reads * conv.groups != IMAGE_CHANNELS:
            raise OtherInput(reads * conv.groups)
        if conv.groups > 1 and not conv.groups == channels == x.channels:
            raise Lacking(f"a convolution of {conv.groups} groups")
        require_plain_window(kernel, conv.stride, conv.padding, conv.dilation)
        window = {"stride": conv.stride, "padding": conv.padding, "dilation": conv.dilation}
        kind = {"depthwise": conv.groups > 1, "norm": "bias" not in conv.parts}
        activation = {"activation": conv.activation, "slope": conv.slope}
        layer = scope.conv(name, x, channels, kernel, **window, **kind, **activation)
        return self._stored(layer, x, conv.parts)

    def head(self, branches: Sequence[Branch]) -> Layer:
        """Several branches become one convolution, whose weights between branches are zero.

        So every target has one output for each stride, whatever the kind of head.
        """
        for _, conv in branches:
            if (conv.weight.shape[2:], conv.stride, conv.padding) != ((1, 1), 1, 0):
                raise Lacking("a head that does not end in a 1x1 convolution")
        stride = branches[0][0].output_stride
        if any(x.is_head and x.output_stride == stride for x in self.scope.layers):
            raise Lacking(f"a second head at stride {stride}")
        x = self.scope.head_input([x for x, _ in branches])
        weights = [conv.weight for _, conv in branches]
        weight = np.concatenate(
            [
                np.hstack([own if other is own else _zeros(own, other) for other in weights])
                for own in weights
            ]
        )
        bias = np.concatenate([conv.parts["bias"] for _, conv in branches])
        return self._stored(self.scope.head(x, len(weight)), x, {"weight": weight, "bias": bias})

    def checkpoint(self, card: ModelCard) -> Checkpoint:
        graph = Graph(tuple(self.scope.layers))
        return checked(Checkpoint(fitted(card, graph), graph, self.tensors))

    def _stored(self, layer: Layer, x: Layer, parts: dict[str, np.ndarray]) -> Layer:
        for part, values in parts.items():
            shape = layer.weight_shape(x) if part == "weight" else (layer.channels,)
            if values.shape != shape:
                raise Lacking(f"{layer.name}.{part} of the shape {values.shape}, not {shape}")
            self.tensors[f"{layer.name}.{part}"] = values
        return layer


def _zeros(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.zeros((len(rows), *columns.shape[1:]), np.float32)


def fitted(card: ModelCard, graph: Graph) -> ModelCard:
    """With its size rounded up to one that the network takes."""
    multiple = card.size_multiple
    if any(layer.output_stride and multiple % layer.output_stride for layer in graph):
        raise Lacking(f"a layer whose stride does not divide {multiple}")
    width, height = (math.ceil(side / multiple) * multiple for side in card.size)
    size: Size = width, height
    return card.resized(size)


def class_names(names: Any, count: int) -> tuple[str, ...]:
    """A list until YOLOv5 v6.1 and a dictionary since. `--single-cls` can leave too many."""
    if not 0 < count <= MAX_CLASSES:
        raise ValueError(f"it has {count:,} classes, and the limit is {MAX_CLASSES:,}")
    if isinstance(names, dict):
        by_number = {str(key): name for key, name in names.items()}
        is_numbered = by_number.keys() == set(map(str, range(len(names))))
        names = [by_number[str(n)] for n in range(len(names))] if is_numbered else [*names.values()]
    names = names if isinstance(names, list | tuple) else ()
    if len(names) == count and all(isinstance(name, str | int) for name in names):
        return distinct_names(list(map(str, names)))
    say(f"The file has no list of {count} class names as text, so its classes are numbered.")
    return numbered(count)
