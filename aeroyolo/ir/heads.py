"""What a head's channels mean, and how they become boxes.

The formulas use only `+`, `-`, `*` and slices, so NumPy arrays, torch tensors and the `Value`s
of an ONNX graph all pass through them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

Array = TypeVar("Array", bound=Any)


def least_gate(conf: float) -> float:
    """The logit whose sigmoid is `conf`."""
    return math.log(max(conf, 1e-30) / max(1 - conf, 1e-30))


@dataclass(frozen=True)
class AnchorLayout:
    """YOLOv5's head. In each cell it has one run of fields for each anchor."""

    classes: int

    CENTRE: ClassVar[slice] = slice(0, 2)
    SIZE: ClassVar[slice] = slice(2, 4)
    BOX: ClassVar[slice] = slice(0, 4)
    OBJECTNESS: ClassVar[int] = 4
    CLASSES: ClassVar[slice] = slice(5, None)

    @property
    def fields(self) -> int:
        """Of one anchor."""
        return int(self.CLASSES.start) + self.classes

    def channels(self, anchors: int) -> int:
        return anchors * self.fields

    @property
    def objectness_channels(self) -> slice:
        """Of a whole head: one for each anchor."""
        return slice(self.OBJECTNESS, None, self.fields)

    def channels_for(self, labels: Sequence[int], anchors: int) -> list[int]:
        """The channels that make a head for only these classes, in this order."""
        first = self.CLASSES.start
        fields = [*range(first), *(first + label for label in labels)]
        return [anchor * self.fields + field for anchor in range(anchors) for field in fields]

    def priors(self, stride: int) -> list[float]:
        """Each field's first logit: about 8 objects in a 640-pixel frame, all classes alike."""
        logits = [0.0] * self.fields
        logits[self.OBJECTNESS] = math.log(8 / (640 / stride) ** 2)
        logits[self.CLASSES] = [math.log(0.6 / (self.classes - 0.99))] * self.classes
        return logits

    def gate(self, fields: Array) -> Array:
        """Of fields along the last axis, a logit whose sigmoid none of their scores exceeds.

        So one comparison with `least_gate` discards most cells before they are decoded.
        """
        gate: Array = fields[..., self.OBJECTNESS]
        return gate

    @property
    def gate_channels(self) -> slice:
        """Of a whole head. The greatest of them bounds every score in their cell."""
        return self.objectness_channels

    def centre(self, values: Array, cell: Any = 0, stride: Any = 1) -> Array:
        """From the sigmoid of `CENTRE`. By default in cells, from the corner of its own."""
        centre: Array = values * (2 * stride) + (cell - 0.5) * stride
        return centre

    def size(self, values: Array, anchor: Any) -> Array:
        """From the sigmoid of `SIZE`, in the anchor's unit."""
        size: Array = values * values * (4 * anchor)
        return size

    def decode(
        self, logits: Array, sigmoid: Callable[[Array], Array], cell: Any, stride: Any, anchor: Any
    ) -> tuple[Array, Array, Array]:
        """The boxes' top left and bottom right corners in pixels, and every class's score.

        A slice of `logits` must select fields. `cell` is (column, row) and `anchor` is (width,
        height), each along the axis of the fields.
        """
        values = sigmoid(logits)
        centre = self.centre(values[self.CENTRE], cell, stride)
        half = self.size(values[self.SIZE], anchor / 2)
        scores = values[self.CLASSES] * values[self.OBJECTNESS : self.OBJECTNESS + 1]
        return centre - half, centre + half, scores
