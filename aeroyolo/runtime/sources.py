"""Anything that holds images, as one sequence of pictures."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from typing_extensions import TypedDict

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.progress import say
from aeroyolo.runtime.addresses import Address, as_address, public_name
from aeroyolo.runtime.images import IMAGE_SUFFIXES, list_files
from aeroyolo.runtime.picture import Picture

VIDEO_SUFFIXES = {
    *(".avi", ".flv", ".h264", ".h265", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
}
# What `predict` itself leaves in a folder.
DRAWN_MARK = ".boxes"  # between a source's whole name and the suffix of its drawn copy
JSON_NAME, CSV_NAME = "detections.json", "detections.csv"
MOST_KINDS_SHOWN = 10

SourceLike = PathLike | int | np.ndarray | Iterable[PathLike | np.ndarray]


class SourceProblem(TypedDict):
    file: str
    cause: str


class Source:
    """A bad file is an error if it was named, and one of the `problems` if a folder holds it."""

    def __init__(self, source: SourceLike) -> None:
        self.problems: list[SourceProblem] = []
        self.passed_over: list[str] = []  # what its folders hold besides images and videos
        self.has_dropped = False  # a camera or a stream stopped sending
        self.address = as_address(source)
        self.files: list[Path] = []  # where they are known beforehand
        self._entries: Iterable[Picture] = ()  # a video is one entry
        if self.address is not None:
            return
        if isinstance(source, str | os.PathLike):
            source = [source]
        elif isinstance(source, np.ndarray):
            source = source if source.ndim == 4 else [source]
        elif not isinstance(source, Iterable):
            raise _not_a_source(source)
        self._entries = self._find_entries(source)
        if isinstance(source, Sequence):
            self._entries = list(self._entries)
            self.files = [x.content for x in self._entries if isinstance(x.content, Path)]

    @property
    def is_one_image(self) -> bool:
        is_one = isinstance(self._entries, list) and len(self._entries) == 1
        return is_one and not any(map(is_video, self.files))

    def pictures(self, threads: int) -> Generator[Picture, None, None]:
        if self.address is not None:
            yield from self._video(self.address, threads)
        for entry in self._entries:
            if not (isinstance(entry.content, Path) and is_video(entry.content)):
                yield entry
                continue
            try:
                yield from self._video(entry.content, threads)
            except UserError as error:
                self.skip(entry, error)

    def skip(self, picture: Picture, error: UserError) -> None:
        if not picture.may_skip:
            raise error
        self.report(picture.name, str(error))

    def report(self, name: str, message: str) -> None:
        self.problems.append({"file": name, "cause": message})
        say(f"Warning: {message}")

    def _video(self, source: Path | Address, threads: int) -> Generator[Picture, None, None]:
        from aeroyolo.runtime.video import StreamDropped, read_video  # PyAV is slow to load

        name = str(source) if isinstance(source, Path) else public_name(source)
        try:
            yield from read_video(source, name, threads, lambda text: self.report(name, text))
        except StreamDropped as drop:
            self.has_dropped = True
            self.report(name, str(drop))

    def _find_entries(self, items: Iterable[PathLike | np.ndarray]) -> Iterator[Picture]:
        for index, item in enumerate(items):
            if isinstance(item, np.ndarray):
                # A camera's iterator may fill the same buffer again while this one is in flight.
                is_lasting = isinstance(items, Sequence | np.ndarray)
                yield Picture(f"array {index}", item if is_lasting else item.copy())
            elif isinstance(item, str | os.PathLike):
                paths = source_files(item, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
                if in_folder := Path(item).is_dir():
                    self._note_passed_over(Path(item), set(paths))
                yield from (Picture(str(path), path, may_skip=in_folder) for path in paths)
            else:
                raise _not_a_source(item)

    def _note_passed_over(self, folder: Path, taken: set[Path]) -> None:
        others = sorted(
            path
            for path in folder.iterdir()
            if not (path in taken or path.name.startswith(".") or _is_output(path))
        )
        self.passed_over += map(str, others)
        if others:
            say(f"Passed over in {folder}, as not of a kind that is read: {_by_kind(others)}.")


def _by_kind(paths: list[Path]) -> str:
    """One example of each kind, so that a thousand label files cannot hide one photograph."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        kinds["folder" if path.is_dir() else path.suffix.lower()].append(path.name)
    listed = [
        f"{first} and {len(rest):,} like it" if rest else first for first, *rest in kinds.values()
    ]
    return ", ".join([*listed[:MOST_KINDS_SHOWN], "..."][: len(listed)])


def _is_output(path: Path) -> bool:
    return path.stem.endswith(DRAWN_MARK) or path.name in (JSON_NAME, CSV_NAME)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def source_files(source: PathLike, suffixes: set[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The file itself, or the folder's files of these kinds, less the copies that were drawn on."""
    path = Path(source)
    if source == "":  # as from an unset variable, and Path would make it the current folder
        raise UserError("The source is empty. Give a file or a folder.")
    if (address := as_address(source)) is not None:
        raise UserError(f"{public_name(address)} is live, and a file or a folder is needed.")
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    paths = [p for p in list_files(path, suffixes) if not _is_output(p)]
    if not paths:
        raise UserError(f"{path} holds no images ({', '.join(sorted(suffixes))}).")
    return paths


def _not_a_source(value: object) -> UserError:
    return UserError(f"Give paths or RGB arrays, not a {type(value).__name__}.")
