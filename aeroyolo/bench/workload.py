"""The frames that a benchmark runs on."""

import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from aeroyolo.bench.results import SourceFacts
from aeroyolo.data.scenes import make_scene
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import Picture, Source

KEPT_FRAMES = 16
KEPT_BYTES = 100_000_000  # sixteen 4K frames would take a large part of a small Jetson's memory

Files = PathLike | Sequence[PathLike]


class Workload:
    """An image, a folder, a video or a list of images; with None, a generated scene."""

    def __init__(self, source: Files | None) -> None:
        self.source: str | list[str] | None = None  # as JSON can carry it to another process
        self.name = "a generated scene"
        if isinstance(source, str | os.PathLike):
            self.source, self.name = os.fspath(source), Path(source).resolve().name
        elif source is not None:
            self.source = [os.fspath(path) for path in source]
            self.name = Path(source[0]).resolve().parent.name
        self._files = None if source is None else _Loop(source)
        if self._files and self._files.address is not None:
            raise UserError("A camera or a stream sets its own pace. Time a recording of it.")

    def frames(self, bands: Bands | None = None) -> list[np.ndarray]:
        """The first few, decoded."""
        if self._files is None:
            return [make_scene(np.random.default_rng(0))[0]]
        frames: list[np.ndarray] = []
        with closing(self._files.once()) as pictures:
            for frame in itertools.islice(self._files.decode(pictures, bands), KEPT_FRAMES):
                frames.append(frame)
                if sum(kept.nbytes for kept in frames) >= KEPT_BYTES:
                    break
        if not frames:
            raise UserError(f"{self.name} holds no frame that can be read.")
        return frames

    def endless(self, detector: Detector) -> Generator[Prediction, None, None]:
        """What `predict` does, over and over."""
        return detector.predict(self._files or itertools.cycle(self.frames()))

    def describe(self, first_frame: np.ndarray) -> SourceFacts:
        height, width = first_frame.shape[:2]
        return {"name": self.name, "size": [width, height], "decoded": self.source is not None}


class _Loop(Source):
    """Starts again at its end, without letting the detector's pipeline run empty."""

    is_one_image = False

    def pictures(self, threads: int) -> Generator[Picture, None, None]:
        while True:
            yield from self.once(threads)

    def once(self, threads: int = 1) -> Generator[Picture, None, None]:
        return super().pictures(threads)

    def decode(self, pictures: Iterator[Picture], bands: Bands | None) -> Iterator[np.ndarray]:
        for picture in pictures:
            try:
                yield replace(picture, bands=bands).pixels().rgb()
            except UserError as error:
                self.skip(picture, error)

    def report(self, name: str, message: str) -> None:
        if all(problem["file"] != name for problem in self.problems):
            super().report(name, message)
