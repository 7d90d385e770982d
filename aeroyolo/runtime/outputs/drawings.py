"""A drawn copy of each image and each video."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import replacing, write_atomically
from aeroyolo.ir.card import Size
from aeroyolo.runtime.draw import draw
from aeroyolo.runtime.images import encode_jpeg
from aeroyolo.runtime.letterbox import resize
from aeroyolo.runtime.outputs.writer import FileNames, Job, Row, Writer
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import DRAWN_MARK
from aeroyolo.runtime.video import count_frames, name_for_opencv


class Drawings(Writer):
    def __init__(self, job: Job) -> None:
        self._job, self._video = job, ExitStack()
        # An earlier drawing may be among the sources.
        drawn = (path.stem for path in job.sources if path.stem.endswith(DRAWN_MARK))
        self._names = FileNames(*(stem.removesuffix(DRAWN_MARK) for stem in drawn))

    def add(self, result: Prediction, rows: list[Row]) -> None:
        drawn = draw(result.image, result.detections, self._job.classes)
        if result.is_first:
            self._video.close()
            stem = self._names.claim(result.file_name) + DRAWN_MARK
            if result.video is None:
                write_atomically(self._job.folder / f"{stem}.jpg", encode_jpeg(drawn))
                return
            video = video_file(self._job.folder / f"{stem}.mp4", result.size, result.video.fps)
            self._add_frame = self._video.enter_context(video)
        self._add_frame(drawn)

    def finish(self, summary: dict[str, Any]) -> None:
        self._video.close()


@contextmanager
def video_file(path: Path, size: Size, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds an RGB frame. MPEG-4 is the codec that every OpenCV can write."""
    written = 0

    def add(image: np.ndarray) -> None:
        nonlocal written
        # A stream may change its size, and OpenCV would drop such frames without a word.
        writer.write(cv2.cvtColor(resize(image, size), cv2.COLOR_RGB2BGR))
        written += 1

    with replacing(path, suffix=path.suffix) as partial:
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        fps = float(f"{fps:.4g}")  # MPEG-4 holds a rate as a fraction of 16-bit numbers
        writer = cv2.VideoWriter(name_for_opencv(partial), cv2.CAP_FFMPEG, codec, fps, size)
        try:
            if not writer.isOpened():
                raise UserError("{} cannot be written at {}x{}.".format(path, *size))
            yield add
        finally:
            writer.release()
        if count_frames(partial) != written:  # OpenCV does not tell of a failed write
            raise UserError(f"{path} could not be written. Is the disk full?")
