"""What a head's channels mean, and how they become boxes.

The formulas use only `+`, `-`, `*` and slices, so NumPy arrays, torch tensors and the `Value`s
of an ONNX graph all pass through them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

Array = TypeVar("Array", bound=Any)


def least_gate(conf: float) -> float:
    """The logit whose sigmoid is `conf`."""
    return math.log(max(conf, 1e-30) / max(1 - conf, 1e-30))


@dataclass(frozen=True)
class Maths(Generic[Array]):
    """What decoding needs beyond arithmetic, for one kind of array."""

    sigmoid: Callable[[Array], Array]
    # For each run of so many fields: the mean of 0, 1, 2 and so on, weighted by their softmax.
    mean_bins: Callable[[Array, int], Array]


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
        self, logits: Array, maths: Maths[Array], cell: Any, stride: Any, anchor: Any
    ) -> tuple[Array, Array, Array]:
        """The boxes' top left and bottom right corners in pixels, and every class's score.

        A slice of `logits` must select fields. `cell` is (column, row) and `anchor` is (width,
        height), each along the axis of the fields.
        """
        values = maths.sigmoid(logits)
        centre = self.centre(values[self.CENTRE], cell, stride)
        half = self.size(values[self.SIZE], anchor / 2)
        scores = values[self.CLASSES] * values[self.OBJECTNESS : self.OBJECTNESS + 1]
        return centre - half, centre + half, scores


@dataclass(frozen=True)
class AnchorFreeLayout:
    """The head of YOLOv8 and YOLOv5u. It has one run of fields in each cell, and no objectness.

    The box's left, top, right and bottom each have `bins` logits: a distribution of that side's
    distance from the cell's middle, in cells (DFL). The methods are as `AnchorLayout`'s.
    """

    classes: int
    bins: int

    @property
    def BOX(self) -> slice:
        return slice(0, 4 * self.bins)

    @property
    def CLASSES(self) -> slice:
        return slice(4 * self.bins, None)

    @property
    def fields(self) -> int:
        return 4 * self.bins + self.classes

    def channels(self, anchors: int = 0) -> int:
        return self.fields

    def channels_for(self, labels: Sequence[int], anchors: int = 0) -> list[int]:
        first = self.CLASSES.start
        return [*range(first), *(first + label for label in labels)]

    def priors(self, stride: int) -> list[float]:
        likelihood = 8 / (640 / stride) ** 2 / self.classes
        return [0.0] * (4 * self.bins) + [math.log(likelihood)] * self.classes

    def gate(self, fields: Array) -> Array:
        gate: Array = fields[..., self.CLASSES].max(-1)
        return gate

    @property
    def gate_channels(self) -> slice:
        return self.CLASSES

    def decode(
        self, logits: Array, maths: Maths[Array], cell: Any, stride: Any, anchor: Any = None
    ) -> tuple[Array, Array, Array]:
        sides, middle = maths.mean_bins(logits[self.BOX], self.bins), (cell + 0.5) * stride
        top_left, bottom_right = sides[:2] * -stride + middle, sides[2:] * stride + middle
        return top_left, bottom_right, maths.sigmoid(logits[self.CLASSES])


Layout = AnchorLayout | AnchorFreeLayout
