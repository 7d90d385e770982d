"""A drawn copy of each image and each video."""

from contextlib import ExitStack, closing

from aeroyolo.files import write_atomically
from aeroyolo.runtime.draw import draw
from aeroyolo.runtime.images import encode_jpeg
from aeroyolo.runtime.outputs.writer import Destination, FileNames, Row, Summary, Writer
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import DRAWN_MARK


class Drawings(Writer):
    def __init__(self, destination: Destination) -> None:
        self._destination, self._open = destination, ExitStack()
        # An earlier drawing may be among the sources.
        drawn = (path.stem for path in destination.sources if path.stem.endswith(DRAWN_MARK))
        self._names = FileNames(*(stem.removesuffix(DRAWN_MARK) for stem in drawn))

    def add(self, result: Prediction, rows: list[Row]) -> None:
        drawn = draw(result.image, result.detections, self._destination.classes)
        if result.is_first:
            self._open.close()
            folder, name = self._destination.folder, self._names.claim(result.file_name)
            if result.video is None:
                write_atomically(folder / f"{name}{DRAWN_MARK}.jpg", encode_jpeg(drawn))
                return
            from aeroyolo.runtime.outputs.video_file import VideoFile  # PyAV is slow to load

            video = VideoFile(folder / f"{name}{DRAWN_MARK}.mp4", result.size, result.video.fps)
            self._video, self._start = self._open.enter_context(closing(video)), result.seconds
        self._video.add(drawn, result.seconds - self._start)

    def finish(self, summary: Summary) -> None:
        self._open.close()
