"""Training batches, put together from zoomed and flipped pieces of the images."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import Size
from aeroyolo.runtime.letterbox import PAD_VALUE, fitted_size, resize

IGNORED = -1
MIN_VISIBLE = 0.4  # an object cut to less of its area becomes an ignored region

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Batch:
    frames: np.ndarray  # uint8 (images, height, width, 3)
    objects: np.ndarray  # float32 (n, 6): image, label, x1, y1, x2, y2
    ignored: np.ndarray  # float32 (m, 5): image, x1, y1, x2, y2


class Sampler(ABC):
    """A batch depends on the seed and the arguments alone, so a resumed run sees the same data."""

    batches_per_epoch: float
    shape: tuple[int, int, int, int]  # of every batch's frames

    @abstractmethod
    def batch(self, index: int, passed: float) -> Batch:
        """`passed` is the share of the run that is over."""


@dataclass(frozen=True)
class Picture:
    """A decoded image at the size that it has in the network's frame, with its labels."""

    pixels: np.ndarray
    corners: np.ndarray  # (n, 2, 2)
    labels: np.ndarray  # (n,), and IGNORED for an ignored region
    enlargement: float  # 1 unless the image is smaller than the frame

    @classmethod
    def read(cls, sample: Sample, frame: Size) -> "Picture":
        size = fitted_size(sample.size, frame)
        corners = np.concatenate([sample.boxes, sample.ignored]).reshape(-1, 2, 2)
        labels = np.pad(sample.labels, (0, len(sample.ignored)), constant_values=IGNORED)
        pixels = resize(sample.read(), size)
        return cls(
            pixels,
            corners * np.divide(size, sample.size),
            labels,
            max(1.0, size[0] / sample.size[0]),
        )

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[0]


@dataclass(frozen=True)
class Pieces:
    """Parts of pictures, with a row for each in every array. Together they fill the frames."""

    pictures: Sequence[Picture]
    images: np.ndarray  # the frame that it goes into
    windows: np.ndarray  # x1, y1, x2, y2 in that frame
    zooms: np.ndarray
    origins: np.ndarray  # where the zoomed picture's corner lies in the window, before any flip
    flips: np.ndarray

    def views(self, frames: np.ndarray) -> list[np.ndarray]:
        places = zip(self.images.tolist(), self.windows.tolist(), strict=True)
        return [frames[image, y1:y2, x1:x2] for image, (x1, y1, x2, y2) in places]


def assemble(pieces: Pieces, images: int, size: Size) -> Batch:
    frames, windows = np.empty((images, size[1], size[0], 3), np.uint8), pieces.windows
    scales, shifts = np.stack([pieces.zooms] * 2, axis=1), pieces.origins.copy()
    scales[pieces.flips, 0] *= -1
    shifts[pieces.flips, 0] = (windows[:, 2] - windows[:, 0] - shifts[:, 0])[pieces.flips]
    # Boxes measure from pixels' corners, warpAffine from their centres.
    warps = np.dstack([scales[:, None] * np.eye(2), shifts + (scales - 1) / 2])
    for picture, warp, view in zip(pieces.pictures, warps, pieces.views(frames), strict=True):
        cv2.warpAffine(picture.pixels, warp, view.shape[1::-1], view, borderValue=(PAD_VALUE,) * 3)

    piece = np.repeat(np.arange(len(windows)), [len(own.labels) for own in pieces.pictures])
    corners = np.concatenate([own.corners for own in pieces.pictures])
    low, high = windows[piece, :2], windows[piece, 2:]
    ends = [corners[:, end] * scales[piece] + shifts[piece] + low for end in (0, 1)]
    whole = np.minimum(*ends), np.maximum(*ends)
    cut = [end.clip(low, high).astype(np.float32) for end in whole]
    visible = (cut[1] - cut[0]).prod(axis=1) / (whole[1] - whole[0]).prod(axis=1)
    labels = np.concatenate([own.labels for own in pieces.pictures])
    rows = np.column_stack([pieces.images[piece], labels, *cut]).astype(np.float32)
    is_object = (labels != IGNORED) & (visible >= MIN_VISIBLE)
    return Batch(frames, rows[is_object], np.delete(rows[~is_object & (visible > 0)], 1, axis=1))
