"""A result's keys, and its file. docs/benchmarking.md says what each key holds."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import NotRequired, TypedDict

from aeroyolo.errors import UserError
from aeroyolo.files import read_text, require_writable, write_json
from aeroyolo.stored import MAX_RECORD_BYTES, first_fault, parse_stored

FORMAT = "aeroyolo.bench"
FORMAT_VERSION = 1
SUFFIX = ".json"
FINGERPRINT_RULE = 2  # by the images' content; rule 1, which is not stored, went by their lengths

# Bounded, so that no stored number overflows in a table or a plot.
Amount = Annotated[float, Field(ge=0, lt=1e18)]
Signed = Annotated[float, Field(gt=-1e18, lt=1e18)]
Count = Annotated[int, Field(ge=0, lt=10**18)]
Size = Annotated[list[Count], Field(min_length=2, max_length=2)]


class Percentiles(TypedDict):
    p50: Amount
    p90: Amount
    p99: Amount


class Stages(TypedDict):
    preprocess: Amount
    transfer: Amount | None
    network: Signed  # a difference between two clocks
    postprocess: Amount


class Latency(TypedDict):
    frames: Count
    latency_ms: Percentiles
    stages_ms: Stages


class Throughput(TypedDict):
    fps: Annotated[float, Field(gt=0, lt=1e18)]
    fps_frames: Count
    frames_in_flight: Count


class Power(TypedDict):
    watts: Amount | None
    joules_per_frame: Amount | None
    sum_of: list[str]
    rails: dict[str, float]
    samples: Count


class Readings(TypedDict):
    """None stands for what the machine has no sensor for."""

    power: Power | None
    temperature_c: Signed | None
    throttled_by: list[str] | None


class Machine(TypedDict):
    board: str | None
    cpu: str
    cores: int | None
    usable_cores: int
    memory_bytes: int | None
    system: str
    jetson_linux: str | None
    power_mode: str | None
    python: str


class SourceFacts(TypedDict):
    name: str
    size: Size
    decoded: bool


class Timing(Latency, Throughput, Readings):
    """What running a model shows, with where and how it ran."""

    device: str
    backend: str
    network: str
    precision: str
    size: Size
    source: SourceFacts
    device_memory_bytes: Count | None
    caveats: list[str]
    runner: dict[str, Any]  # whatever the back end adds
    machine: Machine
    versions: dict[str, str | None]
    date: str


class Accuracy(TypedDict):
    ap: Amount | None
    ap50: Amount | None
    ap75: Amount | None
    ap_small: Amount | None
    ap_medium: Amount | None
    ap_large: Amount | None
    protocol: str
    split: str
    images: Count
    scored_on: str
    fingerprint: str
    fingerprint_rule: NotRequired[int]


class Training(TypedDict):
    """What a float checkpoint tells of how it was made."""

    seed: int | None
    budget: str | None
    setup: str | None  # a hash of all that the training depended on but its seed
    recipe: str | None
    alpha: Amount | None
    activation: str


class Row(Timing):
    model: str
    sha256: str
    threads: int | None
    peak_memory_bytes: Count | None
    accuracy: Accuracy | None
    # Rows that aeroyolo 0.1.0 stored lack these.
    parameters: NotRequired[Count | None]
    gflops: NotRequired[Amount | None]
    bands: NotRequired[list[int] | None]
    training: NotRequired[Training | None]


class Spread(TypedDict):
    mean: float
    std: float | None  # of the sample, so None for one row


class Group(TypedDict):
    """A line of the table: one row, or the seeds of one experiment."""

    name: str
    rows: list[int]  # indices into `results`
    ap50: Spread | None
    ap: Spread | None
    ap_small: Spread | None
    fps: Spread | None


class BenchResult(TypedDict):
    format: str
    format_version: int
    basis: Literal["measured"]
    machine: Machine | None  # None if the rows come from several
    results: list[Row]
    groups: list[Group]


class _File(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    results: list[Row] = Field(min_length=1)


def is_result_file(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def read_rows(path: Path) -> list[Row]:
    """As they were stored, with any keys that a later release added."""
    text = read_text(path, MAX_RECORD_BYTES)
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is cut short, or is not JSON: {first_fault(error)}.") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UserError(f"{path} is not a result of `aeroyolo bench -o`.")
    parse_stored(text, _File, FORMAT_VERSION, path, "is damaged")
    return list(stored["results"])


def prepare_output(path: Path) -> None:
    """Only an earlier result may be replaced."""
    if not is_result_file(path):
        raise UserError(f"The result's name should end in {SUFFIX}, unlike {path}.")
    if path.exists() and (not path.is_file() or path.stat().st_size):
        try:
            read_rows(path)
        except UserError as error:
            raise UserError(f"{path} exists and will not be replaced. {error}") from error
    require_writable(path.parent)


def write_result(result: BenchResult, path: Path) -> None:
    prepare_output(path)
    write_json(path, result)
