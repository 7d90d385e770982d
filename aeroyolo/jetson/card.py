"""An engine's files: a plain plan that any TensorRT program loads, and its card beside it."""

import hashlib
import json
import mmap
import shlex
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from aeroyolo.errors import NewerFormat, UserError
from aeroyolo.files import file_hash, read_text, require_file, require_writable, write_atomically
from aeroyolo.ir.card import ModelCard, parse_card
from aeroyolo.jetson import tensors
from aeroyolo.jetson.library import Builder
from aeroyolo.model.load import MAX_MODEL_BYTES
from aeroyolo.stored import MAX_RECORD_BYTES, first_fault, refuse_lfs_pointer

ENGINE_KEY = "engine"
# What a file of ours holds, the first near its start. A plan keeps its tensors' names.
CARD_MARKS = (b'"format_version"', b'"network"')
PLAN_MARKS = (b"trt", tensors.PLACES.encode(), tensors.CANDIDATES.encode())
Precision = Literal["int8", "fp16", "fp32"]


class Build(BaseModel):
    """What the card holds under `engine`. The cards of aeroyolo 0.1.0 have none."""

    model_config = ConfigDict(frozen=True)

    sha256: str
    source: str  # the MODEL that `export` was given
    builder: Builder
    version: str
    gpu: str | None  # None suits any RTX GPU from Ampere on
    precision: Precision
    batch: PositiveInt
    kept: PositiveInt


def card_path(engine: Path) -> Path:
    return engine.with_name(f"{engine.name}.json")


def plan_hash(plan: bytes) -> str:
    return hashlib.sha256(plan).hexdigest()


def require_engine_replaceable(path: Path) -> None:
    """Other programs' engines, and ground stations' missions, have the same suffixes."""
    require_writable(path.parent)
    beside, described = card_path(path), False
    _require_marks(beside, "a model card from aeroyolo", CARD_MARKS)
    try:
        build = _read_card(beside)[1]
        described = path.is_file() and (build is None or build.sha256 == file_hash(path))
    except NewerFormat:
        raise
    except UserError:  # a card that is lost or damaged is a reason to export again
        pass
    if not described:
        _require_marks(path, "an engine from aeroyolo", PLAN_MARKS)


def write_engine_files(path: Path, plan: bytes, card: ModelCard, build: Build) -> None:
    """Two files cannot be renamed at once, so the new card waits nearby until its plan is in."""
    _settle(path)
    try:
        content = card.model_dump(mode="json") | {ENGINE_KEY: build.model_dump()}
        write_atomically(_waiting_card(path), json.dumps(content, indent=1))
        write_atomically(path, plan)
    finally:
        _settle(path)


def read_engine_files(path: Path) -> tuple[bytes, ModelCard, Build | None]:
    refuse_lfs_pointer(require_file(path, MAX_MODEL_BYTES))
    plan, beside = path.read_bytes(), card_path(path)
    digest = plan_hash(plan)
    if _waits_for(path, digest):  # the writer was killed between its two renames
        beside = _waiting_card(path)
    if not beside.is_file():
        raise UserError(
            f"{path} needs its card, {beside.name}, beside it. Copy that too, or rebuild both: "
            + rebuild_command(path)
        )
    refuse_lfs_pointer(beside)
    try:
        card, build = _read_card(beside)
    except UserError as error:
        raise UserError(f"{error}\nTo rebuild it, run: {rebuild_command(path)}") from error
    if build and build.sha256 != digest:
        raise UserError(
            f"{path} is truncated or damaged, or {beside.name} is another engine's card. "
            f"To rebuild it, run: {rebuild_command(path, card, build)}"
        )
    return plan, card, build


def rebuild_command(
    path: Path,
    card: ModelCard | None = None,
    build: Build | None = None,
    builder: str | None = None,
) -> str:
    source = build.source if build else "MODEL.onnx"
    if not Path(source).exists() and (moved := path.parent / Path(source).name).exists():
        source = str(moved)
    words = ["aeroyolo", "export", source, "--to", "tensorrt"]
    words += ["--size", "{}x{}".format(*card.size)] if card else []
    words += ["--precision", build.precision, "--batch", str(build.batch)] if build else []
    words += ["--builder", builder] if builder else []
    return shlex.join([*words, "-o", str(path)])


def _require_marks(path: Path, kind: str, marks: tuple[bytes, ...]) -> None:
    if path.is_file():
        if not path.stat().st_size:
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if marks[0] in data[:64] and all(data.find(mark) >= 0 for mark in marks):
                return
    if path.exists():
        raise UserError(
            f"{path} exists and holds something other than {kind}. Move it, or write elsewhere."
        )


def _read_card(path: Path) -> tuple[ModelCard, Build | None]:
    text = read_text(path, MAX_RECORD_BYTES)
    card, build = parse_card(text, path), json.loads(text).get(ENGINE_KEY)
    try:
        return card, None if build is None else Build.model_validate(build)
    except ValidationError as error:
        raise UserError(f"{path} has a damaged model card: {first_fault(error)}.") from error


def _waiting_card(engine: Path) -> Path:
    return engine.with_name(f".{engine.name}.next.json")


def _waits_for(engine: Path, digest: str) -> bool:
    try:
        build = _read_card(_waiting_card(engine))[1]
    except (OSError, UserError):
        return False
    return build is not None and build.sha256 == digest


def _settle(engine: Path) -> None:
    waiting = _waiting_card(engine)
    if waiting.exists() and engine.is_file() and _waits_for(engine, file_hash(engine)):
        waiting.replace(card_path(engine))
    waiting.unlink(missing_ok=True)
