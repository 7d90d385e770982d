"""The step cache: a second run into a folder redoes only what has changed, and loses nothing.

A step is done if the hash of its inputs is the one stored with its result. Most results are stored
in `steps.json`. A checkpoint holds its own hash, so that training outlives that file, and is found
again in `earlier/` when its settings come back.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.files import (
    PathLike,
    file_hash,
    locked_folder,
    read_text,
    value_hash,
    writable_folder,
    write_json,
)
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.load import load_checkpoint
from aeroyolo.pipeline import upgrading
from aeroyolo.progress import clock, say
from aeroyolo.stored import MAX_RECORD_BYTES, parse_stored
from aeroyolo.train.run import Run

FORMAT_VERSION = 1
RECORD_FILE = "steps.json"
EARLIER = "earlier"
PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    work: Callable[[], Mapping[str, Any]]  # JSON values, with no path, as the folder may be moved
    # JSON values, and Paths, which stand for the files' contents. None for work that consists of
    # `CheckpointStep`s: it is always called, and they know whether they are done.
    inputs: Sequence[Any] | None
    outputs: Sequence[Path] = ()
    libraries: Sequence[str] = ()  # whose versions are inputs too
    outdates: Sequence[Path] = ()  # what was made from its outputs, to set aside if they change
    is_costly: bool = False  # too dear to redo for a change in aeroyolo's own code
    is_optional: bool = False  # the later steps go on if it fails


@dataclass(frozen=True)
class CheckpointStep:
    """Training or calibration on a dataset. An interrupted one resumes."""

    stage: str  # its key in the checkpoint's training record
    path: Path
    dataset: Dataset
    key: Callable[[str], str]  # hashes all its inputs, given the training split's fingerprint
    work: Callable[[Run], Checkpoint]
    run: Run  # whose stem the cache completes with the key


class _Record(BaseModel):
    inputs: str
    result: dict[str, Any]
    seconds: float
    outputs: list[str | None]
    is_costly: bool = False


class _Records(BaseModel):
    steps: dict[str, _Record]
    adopted: dict[str, str] = {}  # by a fingerprint of 0.1.0, the one that it was taken to mean


class StepCache:
    """Under torchrun every rank may call `checkpoint`, and only rank 0 the rest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results: dict[str, Any] = {}
        self.errors: dict[str, Exception] = {}  # of the optional steps
        self.failures: dict[str, str] = {}  # the same, as messages
        self.ran: list[str] = []

    def run_all(self, *steps: Step) -> None:
        for number, step in enumerate(steps, 1):
            try:
                self.results[step.name] = self.run(step, f"[{number}/{len(steps)}] ")
            except Exception as error:
                if not step.is_optional:
                    raise
                self.errors[step.name], self.failures[step.name] = error, f"{step.title}: {error}"
                say(f"        failed: {error}")
        records = self._stored.steps  # those that this run did not confirm may be another model's
        kept = {name: x for name, x in records.items() if name in self.results or x.is_costly}
        if kept != records:
            self._stored.steps = kept
            self._save()

    def run(self, step: Step, prefix: str = "") -> dict[str, Any]:
        """Skips a step that was done from the same inputs and whose outputs are still whole."""
        key, records = _key(step), self._stored.steps
        last = records.get(step.name)
        written = last.outputs if last else []
        if last and key and last.inputs == key and written == _hashes(step.outputs):
            say(f"{prefix}{step.title}: up to date")
            return last.result
        say(prefix + step.title)
        started = time.monotonic()
        result = self._replace_outputs(step, written) if key else dict(step.work())
        outputs, seconds = _hashes(step.outputs), time.monotonic() - started
        if outputs != written:
            for path in step.outdates:
                set_aside(path)
        elif not key:
            return result
        records[step.name] = _Record(
            inputs=key, result=result, seconds=seconds, outputs=outputs, is_costly=step.is_costly
        )
        self._save()
        self.ran.append(step.name)
        say(f"        took {clock(seconds)}")
        return result

    def _replace_outputs(self, step: Step, written: Sequence[str | None]) -> dict[str, Any]:
        """Neither another's file is lost, nor does a failure leave an old result in its place."""
        files = [path for path in step.outputs if path.parent == self.folder]
        for path, content in zip(files, _hashes(files), strict=True):
            if content is None or content not in written:
                set_aside(path)
        try:
            return dict(step.work())
        except Exception:
            for path in files:
                set_aside(path)
            raise

    def checkpoint(self, step: CheckpointStep) -> tuple[Checkpoint, Run]:
        """Every rank does the work, if it is not done already, and rank 0 keeps the files."""
        from aeroyolo.train.ranks import lead

        own_key = step.key(step.dataset.fingerprint("train"))
        if lead(lambda: own_key) != own_key:
            raise UserError("This rank's dataset or options differ from those of rank 0.")
        key = lead(partial(self._stored_key, step, own_key))
        run = _named_run(step, key)
        if not lead(partial(_reuse, step, key)):
            lead(partial(_store, step, key, step.work(run)))
        return lead(partial(_tidy, step, run)), run

    def _stored_key(self, step: CheckpointStep, key: str) -> str:
        """That of 0.1.0, if it left this work here and the images can be taken for the same."""
        if _progress(step, key) or not any(self.folder.iterdir()):
            return key
        old, new = upgrading.old_fingerprint(step.dataset), step.dataset.fingerprint("train")
        if old is None or (found := _progress(step, step.key(old))) is None:
            return key
        if old not in self._stored.adopted:
            upgrading.require_same_images(step.dataset, found)
            self._stored.adopted[old] = new
            self._save()
        return step.key(old) if self._stored.adopted[old] == new else key

    @cached_property
    def _stored(self) -> _Records:
        if not (path := self.folder / RECORD_FILE).exists():
            return _Records(steps={})
        text, damaged = read_text(path, MAX_RECORD_BYTES), "is damaged, or is not aeroyolo's"
        advice = "Move it away and run again; finished training will be kept."
        return parse_stored(text, _Records, FORMAT_VERSION, path, damaged, advice)

    def _save(self) -> None:
        records = self._stored.model_dump(exclude_defaults=True)
        write_json(self.folder / RECORD_FILE, {"format_version": FORMAT_VERSION, **records})


@contextmanager
def open_cache(out: PathLike) -> Iterator[StepCache]:
    """No other run may write to the folder meanwhile. Every rank learns of a refusal."""
    from aeroyolo.train.ranks import lead

    with ExitStack() as stack:
        yield StepCache(lead(lambda: stack.enter_context(locked_folder(out))))


def refuse_replacing(inputs: Iterable[PathLike], outputs: Iterable[Path]) -> None:
    """Such a step could be neither resumed nor compared with what it began from."""
    given = {Path(path).resolve() for path in inputs}
    if clash := next((path for path in outputs if path.resolve() in given), None):
        raise UserError(f"This would replace its own input, {clash}. Choose another -o.")


def set_aside(path: Path) -> None:
    """Move another run's result, if there is one, into `earlier/`."""
    if path.exists():
        names = (path.parent / EARLIER / f"{number}-{path.name}" for number in itertools.count(1))
        free = next(name for name in names if not name.exists())
        writable_folder(free.parent)
        say(f"The earlier {path.name} is now {path.replace(free)}.")


def _key(step: Step) -> str:
    from importlib.metadata import version

    if step.inputs is None:
        return ""
    return value_hash(
        [file_hash(x) if isinstance(x, Path) else x for x in step.inputs],
        [version(library) for library in step.libraries],
        None if step.is_costly else _code_hash(),
    )


@cache
def _code_hash() -> str:
    sources = sorted(x for x in PACKAGE.rglob("*.*") if x.is_file() and x.suffix != ".pyc")
    return value_hash(_hashes(sources))


def _hashes(paths: Iterable[Path]) -> list[str | None]:
    return [file_hash(path) if path.is_file() else None for path in paths]


def _named_run(step: CheckpointStep, key: str) -> Run:
    return replace(step.run, stem=step.path.with_name(f"{step.path.stem}-{key[:12]}"))


def _progress(step: CheckpointStep, key: str) -> Path | None:
    """The finished checkpoint, or else the state of an unfinished run."""
    state = _named_run(step, key).state_file
    return _finished(step, key) or (state if state.exists() else None)


def _finished(step: CheckpointStep, key: str) -> Path | None:
    def has_key(path: Path) -> bool:
        try:
            return bool(load_checkpoint(path).training.get(step.stage, {}).get("job") == key)
        except UserError:
            return False

    earlier = sorted((step.path.parent / EARLIER).glob(f"*-{step.path.name}"))
    return next(filter(has_key, (step.path, *earlier)), None)


def _reuse(step: CheckpointStep, key: str) -> bool:
    if done := _finished(step, key):
        say(f"{done} is already the result of these settings and this data.")
        _put_in_place(done, step.path)
        return True
    for other in step.path.parent.glob(f"{step.path.stem}-*.resume"):
        if other != _named_run(step, key).state_file:
            say(f"{other} is an unfinished run with other data or settings; it is kept.")
    return False


def _store(step: CheckpointStep, key: str, checkpoint: Checkpoint) -> None:
    """Written whole before the earlier result moves, as the disk may be full."""
    record = checkpoint.training.get(step.stage, {}) | {"job": key}
    marks = tuple(dict.fromkeys(checkpoint.card.held_out + step.dataset.held_out))
    card = checkpoint.card.model_copy(update={"held_out": marks, "bands": step.dataset.bands})
    checkpoint = replace(checkpoint, card=card, training=checkpoint.training | {step.stage: record})
    _put_in_place(checkpoint.save(_named_run(step, key).latest_checkpoint), step.path)


def _put_in_place(file: Path, place: Path) -> None:
    if file != place:
        set_aside(place)
        file.replace(place)


def _tidy(step: CheckpointStep, run: Run) -> Checkpoint:
    for file in (run.state_file, *step.path.parent.glob(f".{run.stem.name}.*.partial")):
        file.unlink(missing_ok=True)
    return load_checkpoint(step.path)
