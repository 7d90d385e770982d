"""Result files: what they must hold, reading them and merging their rows."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from aeroyolo.errors import UserError
from aeroyolo.files import read_text, require_writable
from aeroyolo.stored import MAX_RECORD_BYTES, parse_stored

FORMAT = "aeroyolo.bench"
FORMAT_VERSION = 1
SUFFIX = ".json"

Row = dict[str, Any]
Amount = Annotated[float, Field(ge=0, lt=1e18)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Latency(_Strict):
    p50: Amount
    p90: Amount
    p99: Amount


class _Stages(_Strict):
    preprocess: Amount
    transfer: Amount | None
    network: float
    postprocess: Amount


class _Source(_Strict):
    name: str
    decoded: bool


class _Power(_Strict):
    watts: Amount | None
    joules_per_frame: Amount | None


class _Accuracy(_Strict):
    ap: Amount | None
    ap50: Amount | None
    scored_on: str
    fingerprint: str


class _Row(_Strict):
    """What the table and the plot read. A row's other keys are kept as they are."""

    model: str
    device: str
    backend: str
    precision: str
    size: list[int] = Field(min_length=2, max_length=2)
    threads: int | None
    source: _Source
    frames: int
    latency_ms: _Latency
    stages_ms: _Stages
    fps: Annotated[float, Field(gt=0, lt=1e18)]
    peak_memory_bytes: Amount | None
    device_memory_bytes: Amount | None
    power: _Power | None
    temperature_c: float | None
    throttled_by: list[str] | None
    accuracy: _Accuracy | None
    caveats: list[str]
    machine: dict[str, Any]


class _File(_Strict):
    results: list[_Row] = Field(min_length=1)


def is_result_file(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def read_rows(path: Path) -> list[Row]:
    text = read_text(path, MAX_RECORD_BYTES)
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is cut short, or is not JSON.") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UserError(f"{path} is not a result of `aeroyolo bench -o`.")
    parse_stored(text, _File, FORMAT_VERSION, path, "is damaged")
    return list(stored["results"])


def prepare_output(path: Path) -> None:
    """Only an earlier result may be replaced."""
    if not is_result_file(path):
        raise UserError(f"The result's name should end in {SUFFIX}, unlike {path}.")
    if path.exists() and (path.is_dir() or path.stat().st_size):
        try:
            read_rows(path)
        except UserError as error:
            raise UserError(f"{path} exists and will not be replaced. {error}") from error
    require_writable(path.parent)


def merge(rows: Iterable[Row]) -> dict[str, Any]:
    """A run that comes in several files counts once. `machine` is None if there are several."""
    distinct = list({json.dumps(row, sort_keys=True): row for row in rows}.values())
    first = distinct[0]["machine"]
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "basis": "measured",
        "machine": first if all(row["machine"] == first for row in distinct) else None,
        "results": distinct,
    }
