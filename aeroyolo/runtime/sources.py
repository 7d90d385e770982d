"""Anything that holds images, as one sequence of pictures."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import Size
from aeroyolo.progress import say
from aeroyolo.runtime.addresses import Address, as_address, public_name
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.images import (
    IMAGE_SUFFIXES,
    Pixels,
    as_pixels,
    choose_bands,
    list_files,
    read_pixels,
)
from aeroyolo.runtime.video import VIDEO_SUFFIXES, Video, read_video, video_name

DRAWN_MARK = ".boxes"  # between a source's whole name and the suffix of its drawn copy

SourceLike = PathLike | int | np.ndarray | Iterable[PathLike | np.ndarray]


@dataclass(frozen=True)
class Picture:
    """An image or a video's frame. A file is read only when its pixels are asked for."""

    name: str
    content: Path | np.ndarray  # a video's frame is grey or BGR
    frame: int = 0
    seconds: float = 0.0
    video: Video | None = None
    is_first: bool = True  # of its video, whose frame 0 may have been dropped
    may_skip: bool = False
    bands: Bands | None = None

    def pixels(self, frame: Size | None = None) -> Pixels:
        if isinstance(self.content, Path):
            return read_pixels(self.content, frame, self.bands)
        if self.video:
            return choose_bands(self.content, self.bands, self.name, is_bgr=True)
        return as_pixels(self.content, self.bands)


class Source:
    """A bad file is an error if it was named, and one of the `problems` if a folder holds it."""

    def __init__(self, source: SourceLike) -> None:
        self.problems: list[dict[str, str]] = []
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
        self._entries = _entries(source)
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
        name = video_name(source)
        with closing(read_video(source, threads, lambda text: self.report(name, text))) as frames:
            for count, (bgr, number, seconds, video) in enumerate(frames):
                yield Picture(name, bgr, number, seconds, video, count == 0)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def source_files(source: PathLike, suffixes: set[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The file itself, or the folder's files of these kinds, less the copies that were drawn on."""
    path = Path(source)
    if source == "":  # as from an unset variable, and Path would make it the current folder
        raise UserError("The source is empty. Give a file or a folder.")
    if path.is_file():
        return [path]
    if not path.is_dir():
        if (address := as_address(source)) is not None:
            raise UserError(f"{public_name(address)} is live, and a file or a folder is needed.")
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    paths = [p for p in list_files(path, suffixes) if not p.stem.endswith(DRAWN_MARK)]
    if not paths:
        raise UserError(f"{path} holds no images ({', '.join(sorted(suffixes))}).")
    return paths


def _entries(items: Iterable[PathLike | np.ndarray]) -> Iterator[Picture]:
    for index, item in enumerate(items):
        if isinstance(item, np.ndarray):
            # A camera's iterator may fill the same buffer again while this one is still in flight.
            is_lasting = isinstance(items, Sequence | np.ndarray)
            yield Picture(f"array {index}", item if is_lasting else item.copy())
        elif isinstance(item, str | os.PathLike):
            in_folder = Path(item).is_dir()
            for path in source_files(item, IMAGE_SUFFIXES | VIDEO_SUFFIXES):
                yield Picture(str(path), path, may_skip=in_folder)
        else:
            raise _not_a_source(item)


def _not_a_source(value: object) -> UserError:
    return UserError(f"Give paths or RGB arrays, not a {type(value).__name__}.")
