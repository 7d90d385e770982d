"""Bounded reads, atomic writes, folder locks and content hashes."""

import fcntl
import hashlib
import itertools
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from aeroyolo.errors import UserError
from aeroyolo.launch import rank

PathLike = str | os.PathLike[str]

_locks: dict[int, int] = {}  # by the descriptor of each locked folder, the thread that holds it


def require_file(path: Path, most_bytes: int) -> Path:
    """Before a file is read whole, as a slip may name a video, or a pipe that never ends."""
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if (size := path.stat().st_size) > most_bytes:
        raise UserError(f"{path} has {size:,} bytes, and the limit is {most_bytes:,}.")
    return path


def read_text(path: Path, most_bytes: int) -> str:
    """Bytes that are not UTF-8 become U+FFFD, so that they matter only in a field that is used."""
    return require_file(path, most_bytes).read_text(encoding="utf-8-sig", errors="replace")


def require_writable(folder: PathLike) -> None:
    """So that a long job does not fail only when it saves. Makes nothing."""
    path = Path(folder).absolute()
    try:
        nearest = next(x for x in (path, *path.parents) if x.exists() or x.is_symlink())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be written: {error.strerror}.") from error


def writable_folder(path: PathLike) -> Path:
    require_writable(path)
    Path(path).mkdir(parents=True, exist_ok=True)
    return Path(path)


@contextmanager
def locked_folder(path: PathLike) -> Iterator[Path]:
    """Make an output folder, and refuse any other run that wants it meanwhile.

    The system holds the lock on the folder itself, so it needs no file, and ends with the process
    however that dies. The holder may lock the folder again. Under torchrun, rank 0 alone holds it.
    A folder that was made here and is still empty at the end is removed.
    """
    folder = Path(path)
    if rank() != 0 or _is_locked_here(folder):
        yield folder
        return
    made = list(itertools.takewhile(lambda x: not os.path.lexists(x), (folder, *folder.parents)))
    descriptor = _lock(folder)
    _locks[descriptor] = threading.get_ident()
    try:
        yield folder
    finally:
        if _locks.pop(descriptor, None):  # a forked child has let go already
            with suppress(OSError):
                for empty in made:
                    empty.rmdir()
            os.close(descriptor)


def _lock(folder: Path) -> int:
    while True:
        descriptor = os.open(writable_folder(folder), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise UserError(
                f"Another run is writing to {folder}. Wait for it to end, or choose another -o."
            ) from None
        except OSError:  # a file system without locks must still be usable
            return descriptor
        if _is_open_as(folder, descriptor):
            return descriptor
        os.close(descriptor)  # its last holder has just removed it


def _is_locked_here(folder: Path) -> bool:
    own = [x for x, thread in _locks.copy().items() if thread == threading.get_ident()]
    return any(_is_open_as(folder, descriptor) for descriptor in own)


def _is_open_as(folder: Path, descriptor: int) -> bool:
    return folder.is_dir() and os.path.samestat(folder.stat(), os.fstat(descriptor))


def _let_go_in_child() -> None:
    """A forked loader shares its parent's locks, and may outlive a parent that is killed."""
    while _locks:
        os.close(_locks.popitem()[0])


os.register_at_fork(after_in_child=_let_go_in_child)


def require_replaceable(path: Path, kind: str, *marks: bytes, within: int = 0) -> None:
    """An output may replace only an empty file or one of its `kind`.

    That is known by one of `marks`, at the file's start or `within` so many bytes of it.
    """
    require_writable(path.parent)
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(within + max(map(len, marks)))
        if not start or any(0 <= start.find(mark) <= within for mark in marks):
            return
    if path.exists():
        raise UserError(
            f"{path} exists and holds something other than {kind}. Move it, or write elsewhere."
        )


@contextmanager
def replacing(path: Path, suffix: str = ".partial") -> Iterator[Path]:
    """Yield a file to write. `path` is the old file or the whole new one, whenever we die."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno:  # name the user's file, not the partial one
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: bytes | str) -> Path:
    with replacing(Path(path)) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


def write_json(path: PathLike, value: Any) -> Path:
    return write_atomically(path, json.dumps(value, indent=1) + "\n")


def file_hash(path: PathLike) -> str:
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def value_hash(*values: Any) -> str:
    """The hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
