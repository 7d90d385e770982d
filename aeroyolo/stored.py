"""JSON from files, checked as it is parsed, with its first fault as one line."""

from typing import TypeVar

from pydantic import BaseModel, PositiveInt, ValidationError

from aeroyolo.errors import NewerFormat, UserError

MAX_RECORD_BYTES = 100_000_000  # of a JSON file that aeroyolo wrote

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


def first_fault(error: Exception) -> str:
    """pydantic's own text lists every fault, with its input and a link."""
    if not isinstance(error, ValidationError):
        return str(error).strip().partition("\n")[0].rstrip(".")[:200]
    first = error.errors(include_url=False, include_input=False, include_context=False)[0]
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p:.40}" for p in first["loc"])
    where = f"{place.lstrip('.')}: " if place else ""
    return where + first["msg"].removeprefix("Value error, ")
