"""Running a list of steps so that a second run redoes only what has changed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from aeroyolo.api.jobs import set_aside
from aeroyolo.files import file_hash, read_text, value_hash, write_json
from aeroyolo.progress import clock, say
from aeroyolo.stored import MAX_RECORD_BYTES, parse_stored

FORMAT_VERSION = 1
RECORD_FILE = "steps.json"
PATH_KEYS = (
    "path",
    "checkpoint",
    "calibrated",
    "curves",
    "command",
)  # not recorded, as the folder may be moved
PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    work: Callable[[], dict[str, Any]]
    inputs: Sequence[Any]  # JSON values, and Paths, which stand for the files' contents
    outputs: Sequence[Path] = ()
    libraries: Sequence[str] = ()  # whose versions are inputs too
    trains: bool = False  # too dear to redo for a change in aeroyolo's own code
    optional: bool = False  # the later steps go on if it fails


class _Record(BaseModel):
    inputs: str
    result: dict[str, Any]
    seconds: float
    outputs: list[str | None]


class _Records(BaseModel):
    steps: dict[str, _Record]


class StepRunner:
    """Skips a step that was done from the same inputs and whose outputs are still whole."""

    def __init__(self, folder: Path) -> None:
        self.results: dict[str, Any] = {}
        self.failures: dict[str, str] = {}
        self.ran: list[str] = []
        self._path = folder / RECORD_FILE
        self._records = _read_records(self._path) if self._path.exists() else {}
        sources = sorted(x for x in PACKAGE.rglob("*.*") if x.is_file() and x.suffix != ".pyc")
        self._code = value_hash([file_hash(source) for source in sources])

    def run(self, steps: Sequence[Step]) -> None:
        for number, step in enumerate(steps, 1):
            try:
                self._run(step, f"[{number}/{len(steps)}] {step.title}")
            except Exception as error:
                if not step.optional:
                    raise
                self.failures[step.name] = f"{step.title}: {error}"
                say(f"        failed: {error}")

    def _run(self, step: Step, heading: str) -> None:
        inputs = value_hash(
            [file_hash(x) if isinstance(x, Path) else x for x in step.inputs],
            [version(library) for library in step.libraries],
            None if step.trains else self._code,
        )
        record = self._records.get(step.name, {})
        if record.get("inputs") == inputs and record["outputs"] == _output_hashes(step):
            say(f"{heading}: up to date")
        else:
            say(heading)
            self._keep_others_files(step, record.get("outputs", []))
            self._records.pop(step.name, None)  # so that a failure leaves no old result
            started = time.monotonic()
            result = {key: value for key, value in step.work().items() if key not in PATH_KEYS}
            record = self._records[step.name] = {"inputs": inputs, "result": result}
            record.update(seconds=time.monotonic() - started, outputs=_output_hashes(step))
            write_json(self._path, {"format_version": FORMAT_VERSION, "steps": self._records})
            self.ran.append(step.name)
            say(f"        took {clock(record['seconds'])}")
        self.results[step.name] = record["result"]

    def _keep_others_files(self, step: Step, written: Sequence[str | None]) -> None:
        """A file that the step would replace, but did not write. Training looks after its own."""
        for path in () if step.trains else step.outputs:
            is_ours = path.is_file() and file_hash(path) in written
            if path.parent == self._path.parent and not is_ours:
                set_aside(path)


def _read_records(path: Path) -> dict[str, Any]:
    text, damaged = read_text(path, MAX_RECORD_BYTES), "is damaged, or is not aeroyolo's"
    advice = "Move it away and run again; finished training will be kept."
    return parse_stored(text, _Records, FORMAT_VERSION, path, damaged, advice).model_dump()["steps"]


def _output_hashes(step: Step) -> list[str | None]:
    return [file_hash(path) if path.is_file() else None for path in step.outputs]
