"""Writing H.264 video that keeps its source's timing."""

import os
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from aeroyolo.files import replacing
from aeroyolo.ir.card import Size
from aeroyolo.runtime.letterbox import resize
from aeroyolo.runtime.outputs.writer import naming_errors
from aeroyolo.runtime.video import name_for_ffmpeg

MOST_SIDE, MOST_PIXELS = 16_384, 16_384 * 8192  # what x264 and FFmpeg take
TICKS_A_SECOND = 90_000
BT_601 = 6  # FFmpeg's number for the colour matrix that OpenCV converts with
ENCODING = {"preset": "ultrafast", "tune": "zerolatency"}  # each frame is written as it comes
# The file is whole after every frame, and becomes an ordinary MP4 as it is closed.
MUXING = {"movflags": "hybrid_fragmented+frag_every_frame", "flush_packets": "1"}


class VideoFile:
    """Close it after use. After a failed write, as on a full disk, it keeps the earlier frames."""

    def __init__(self, path: Path, size: Size, fps: float) -> None:
        self._path, self._size, self._open = path, _encodable(size), ExitStack()
        self._partial = self._open.enter_context(replacing(path))
        name = name_for_ffmpeg(self._partial)
        self._container = av.open(name, "w", "mp4", container_options=MUXING)
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = self._container.add_stream("libx264", rate, ENCODING)
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in self._size)
        codec.time_base, codec.colorspace = Fraction(1, TICKS_A_SECOND), BT_601
        self._period = round(TICKS_A_SECOND / fps)
        self._ticks = -self._period
        self._frames = self._whole_bytes = 0
        self._failure: OSError | None = None

    def add(self, image: np.ndarray, seconds: float | None = None) -> None:
        """An RGB frame, by default one period after the last. A stream may change its size."""
        image, (width, height) = resize(image, self._size), self._size
        if width % 2 or height % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        yuv: np.ndarray = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(yuv, "yuv420p")
        ticks = self._ticks + self._period if seconds is None else round(seconds * TICKS_A_SECOND)
        frame.pts = self._ticks = max(ticks, self._ticks + 1)
        for packet in self._stream.encode(frame):
            packet.duration = self._period
            try:
                with naming_errors(self._path):
                    self._container.mux(packet)
            except OSError as error:
                self._failure = error
                raise
            self._whole_bytes = self._partial.stat().st_size
            self._frames += 1

    def close(self) -> None:
        with naming_errors(self._path), self._open:
            try:
                self._container.close()
                if self._failure:
                    raise self._failure
            except OSError:
                if self._frames > 1:  # a frame is written only once the next gives its length
                    os.truncate(self._partial, self._whole_bytes)
                    self._open.close()
                raise


def _encodable(size: Size) -> Size:
    scale = min(1, MOST_SIDE / max(size), (MOST_PIXELS / (size[0] * size[1])) ** 0.5)
    return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))
