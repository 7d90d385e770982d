"""The two kinds of COCO JSON file, checked as they are parsed."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AliasChoices, Field, FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from aeroyolo.data.dataset import Id
from aeroyolo.errors import UserError
from aeroyolo.files import read_text
from aeroyolo.stored import first_fault

MAX_JSON_BYTES = 4_000_000_000

Parsed = TypeVar("Parsed")
Pixels = Annotated[FiniteFloat, Field(ge=-(10**12), le=10**12)]  # so that no area overflows
Rectangle = tuple[Pixels, Pixels, Pixels, Pixels]


class Image(TypedDict):
    id: Id
    file_name: Annotated[str, Field(validation_alias=AliasChoices("file_name", "filename"))]
    width: NotRequired[int | None]
    height: NotRequired[int | None]


class Category(TypedDict):
    id: Id
    name: NotRequired[str]
    supercategory: NotRequired[str | None]


class Annotation(TypedDict):
    image_id: Id
    category_id: Id
    bbox: Rectangle
    area: NotRequired[FiniteFloat | None]
    iscrowd: NotRequired[bool | None]
    ignore: NotRequired[bool | None]
    uncertain: NotRequired[bool | None]
    logo: NotRequired[bool | None]


class Labels(TypedDict):
    images: list[Image]
    categories: list[Category]
    annotations: NotRequired[
        Annotated[
            list[Annotation], Field(validation_alias=AliasChoices("annotations", "annotation"))
        ]
    ]


class Result(TypedDict):
    image_id: Id
    category_id: Id
    bbox: Rectangle
    score: FiniteFloat
    held_out: NotRequired[bool]  # ours: the file covers only the images that training held out


LABELS, RESULTS = TypeAdapter(Labels), TypeAdapter(list[Result])


def read_json(file: Path, form: TypeAdapter[Parsed]) -> Parsed:
    try:
        return form.validate_json(read_text(file, MAX_JSON_BYTES))
    except ValidationError as error:
        kind = "results" if form is RESULTS else "labels"
        raise UserError(f"{file} is not COCO {kind}: {first_fault(error)}.") from None
