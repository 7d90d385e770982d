"""Reading files that aeroyolo stored: their versions, and their first fault as one line."""

import codecs
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, PositiveInt, ValidationError

from aeroyolo.errors import NewerFormat, UserError

MAX_RECORD_BYTES = 100_000_000  # of a JSON file that aeroyolo wrote
LFS_POINTER = b"version https://git-lfs.github.com/spec/"

Stored = TypeVar("Stored", bound=BaseModel)


class Versioned(BaseModel):
    format_version: PositiveInt


def parse_stored(
    text: str, form: type[Stored], newest: int, source: object, damaged: str, advice: str = ""
) -> Stored:
    """The version is read first, as a newer file may differ in any other way."""
    try:
        require_readable(Versioned.model_validate_json(text).format_version, newest, source)
        return form.model_validate_json(text)
    except ValidationError as error:
        raise UserError(f"{source} {damaged}: {first_fault(error)}. {advice}".strip()) from error


def require_readable(version: int, newest: int, source: object) -> None:
    if version > newest:
        raise NewerFormat(
            f"{source} has format version {version}, and this aeroyolo reads up to {newest}. "
            "Upgrade aeroyolo."
        )


def refuse_lfs_pointer(path: Path) -> None:
    """A clone made without Git LFS has a few lines of text in place of each large file."""
    with path.open("rb") as file:
        if LFS_POINTER in file.read(len(LFS_POINTER) + len(codecs.BOM_UTF8)):
            raise UserError(
                f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its "
                "repository, or download the file again."
            )


def first_fault(error: Exception) -> str:
    """pydantic's own text lists every fault, with its input and a link."""
    if not isinstance(error, ValidationError):
        return str(error).strip().partition("\n")[0].rstrip(".")[:200]
    first = error.errors(include_url=False, include_input=False, include_context=False)[0]
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p:.40}" for p in first["loc"])
    where = f"{place.lstrip('.')}: " if place else ""
    return where + first["msg"].removeprefix("Value error, ")
