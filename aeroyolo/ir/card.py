"""The model card: what a program needs, beside the weights, to turn an image into boxes."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from aeroyolo import defaults
from aeroyolo.errors import UserError
from aeroyolo.ir.class_names import MAX_CLASSES
from aeroyolo.ir.heads import AnchorFreeLayout, AnchorLayout, Layout
from aeroyolo.stored import parse_stored

FORMAT_VERSION = 2  # which added `bands`, `bins` and a checkpoint's zero points
CARD_KEY = "aeroyolo.card"
SIZE_MULTIPLE = 32
MAX_SIDE = 4096
MAX_ANCHORS = 16  # of one head
LEAST_CONF = 0.05  # of a card; under it, a frame has thousands of boxes
MAX_BINS = 256
SINCE_VERSION_2 = ("bands", "bins")  # an older reader must refuse these, not ignore them

Size = tuple[int, int]  # width, height
SizeLike = int | str | Size
Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Anchors = Annotated[tuple[tuple[Length, Length], ...], Field(max_length=MAX_ANCHORS)]


class Preprocessing(BaseModel):
    """Frames are scaled to fit, centred on `pad_value`, and enter as RGB in 0..1."""

    model_config = ConfigDict(frozen=True)

    resize: Literal["letterbox"] = "letterbox"
    channels: Literal["RGB"] = "RGB"
    pad_value: Literal[114] = 114
    divide_by: Literal[255] = 255


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    network: str
    precision: Literal["float", "int8"] = "float"
    classes: tuple[str, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    size: tuple[PositiveInt, PositiveInt]
    strides: tuple[Annotated[int, Field(gt=0, le=MAX_SIDE)], ...] = Field(min_length=1)
    anchors: tuple[Anchors, ...]  # pixels, per head; an anchor-free head has none
    preprocessing: Preprocessing = Preprocessing()
    held_out: tuple[str, ...] = ()  # marks of a few images that training set aside to validate on
    # The bands of an image that it was trained on, numbered from 1; None for the usual ones.
    bands: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=3)] | None = None
    # The score threshold of the best F1, if training validated it.
    conf: Annotated[float, Field(ge=LEAST_CONF, le=1)] | None = None
    bins: Annotated[int, Field(ge=2, le=MAX_BINS)] | None = None  # only of anchor-free heads

    @model_validator(mode="after")
    def _has_anchors_for_each_stride(self) -> "ModelCard":
        if len(self.anchors) != len(self.strides):
            raise ValueError(f"{len(self.strides)} strides, but anchors for {len(self.anchors)}")
        if any(bool(anchors) == bool(self.bins) for anchors in self.anchors):
            raise ValueError("each head needs either anchors or bins")
        return self

    @model_serializer(mode="wrap")
    def _as_stored(
        self, serialise: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> dict[str, Any]:
        """In the oldest version that holds it."""
        fields: dict[str, Any] = serialise(self)
        if info.include is not None:
            return fields
        fields = {key: value for key, value in fields.items() if value is not None}
        return {"format_version": 2 if fields.keys() & SINCE_VERSION_2 else 1} | fields

    @property
    def default_conf(self) -> float:
        return self.conf or defaults.CONF

    @property
    def layout(self) -> Layout:
        """Of every head."""
        classes = len(self.classes)
        return AnchorFreeLayout(classes, self.bins) if self.bins else AnchorLayout(classes)

    def require_anchors(self) -> AnchorLayout:
        """The layout, for training with labels, which matches each box to anchors."""
        if not isinstance(layout := self.layout, AnchorLayout):
            raise UserError(
                f"{self.network} has an anchor-free head, which aeroyolo does not train with "
                "labels. Use it as it is, on images without labels or a dataset of its own "
                "classes; or train a network with anchors, such as yolov5s."
            )
        return layout

    @property
    def head_shapes(self) -> list[tuple[int, int, int]]:
        """Each head's rows, columns and boxes in a cell."""
        width, height = self.size
        return [
            (height // stride, width // stride, len(anchors) or 1)
            for stride, anchors in zip(self.strides, self.anchors, strict=True)
        ]

    @property
    def size_multiple(self) -> int:
        return max(SIZE_MULTIPLE, *self.strides)

    def resized(self, size: SizeLike | None) -> "ModelCard":
        if size is None:
            return self
        return self.model_copy(update={"size": parse_size(size, self.size_multiple)})


def parse_card(text: str | None, source: object) -> ModelCard:
    """The card stored in the file `source`."""
    if text is None:
        raise UserError(
            f"{source} has no model card: it is cut short, or aeroyolo did not write it."
        )
    card = parse_stored(text, ModelCard, FORMAT_VERSION, source, "has a damaged model card")
    try:
        return card.resized(card.size)
    except UserError as error:
        raise UserError(f"{source} has a damaged model card: {error}") from error


def parse_size(size: SizeLike, multiple: int = SIZE_MULTIPLE) -> Size:
    """`640`, `"640"`, `"640x384"` or `(640, 384)` as (width, height)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"\s*(\d{1,9})(?:\s*x\s*(\d{1,9}))?\s*", text, re.IGNORECASE)
    if not match:
        raise UserError(f"The size '{text}' should look like 640 or 640x384 (width first).")
    width, height = int(match[1]), int(match[2] or match[1])
    if any(side % multiple or not 0 < side <= MAX_SIDE for side in (width, height)):
        raise UserError(
            f"Each side of the size {text} must be a multiple of {multiple}, "
            f"from {multiple} to {MAX_SIDE}."
        )
    return width, height
