"""A runner that finds painted rectangles exactly, and images and videos for it."""

from contextlib import closing

import av
import cv2
import numpy as np

from aeroyolo.ir.card import ModelCard
from aeroyolo.runtime import detector
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.outputs.video_file import VideoFile
from aeroyolo.runtime.runner import Runner

CLASSES = ("=1+1", "green", "blue")


class Painted(Runner):
    """A patch of red, green or blue is an object of class 0, 1 or 2, if it is large enough."""

    backend = "painted"
    card = ModelCard(
        network="test", classes=CLASSES, size=(128, 96), strides=(32,), anchors=[[(8, 8)]]
    )

    def infer(self, frame):
        return [frame]

    def candidates(self, outputs, conf, multi_label):
        rows = [
            (x, y, x + width, y + height, label)
            for label, plane in enumerate(cv2.split((outputs[0] > 140).astype(np.uint8)))
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(plane)[2][1:]
            if min(width, height) >= 4
        ]
        rows = np.array(rows, np.int64).reshape(-1, 5)
        return Detections(rows[:, :4].astype(np.float32), np.full(len(rows), 0.9), rows[:, 4])


def use_painted(monkeypatch):
    monkeypatch.setattr(detector, "open_runner", lambda *_: Painted())


def paint(size, *boxes, label=0):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2, label] = 255
    return image


def moving_box(frame):
    return [2 * frame, 20, 2 * frame + 24, 60]


def write_clip(path, frames=10):
    with closing(VideoFile(path, (128, 96), 20)) as video:
        for frame in range(frames):
            video.add(paint((128, 96), moving_box(frame)))
    return path


def write_latin1_clip(path):
    """A Matroska file whose title is not UTF-8."""
    with av.open(path, "w") as container:
        container.metadata["title"] = "caf?"
        stream = container.add_stream("libx264", 20)
        stream.codec_context.width, stream.codec_context.height = 128, 96
        for frame in range(3):
            image = av.VideoFrame.from_ndarray(paint((128, 96), moving_box(frame)), "rgb24")
            container.mux(stream.encode(image))
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    return path


def frame_times(path):
    """In seconds, of each frame. Raises at any damage."""
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def count_frames(path):
    return len(frame_times(path))
