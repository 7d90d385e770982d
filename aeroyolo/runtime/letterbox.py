"""Fitting an image into the network's frame, and boxes back out of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from aeroyolo.ir.card import Preprocessing, Size

PAD_VALUE = Preprocessing().pad_value


def fitted_size(source: Size, frame: Size) -> Size:
    """The largest size of the source's shape that fits the frame."""
    scale = min(frame[0] / source[0], frame[1] / source[1])
    return max(1, round(source[0] * scale)), max(1, round(source[1] * scale))


def resize(image: np.ndarray, size: Size, into: np.ndarray | None = None) -> np.ndarray:
    """Shrink without aliasing, which would break up objects of a few pixels.

    Whole factors are averaged first, because OpenCV's area filter is fast only for those.
    """
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return image if image.shape[1::-1] == size and into is None else cv2.resize(image, size, into)


@dataclass(frozen=True)
class Letterbox:
    """Where an image of the size `source` lies in a frame of the size `frame`."""

    source: Size
    frame: Size
    origin: Size = (0, 0)  # of a tile, in the whole image
    overhang: Size = (0, 0)  # source pixels past the edge, where a reduced JPEG rounds its size up

    @property
    def content(self) -> Size:
        return fitted_size(self.source, self.frame)

    @property
    def offset(self) -> Size:
        width, height = self.content
        return (self.frame[0] - width) // 2, (self.frame[1] - height) // 2

    @property
    def window(self) -> tuple[int, int, int, int]:
        """What the frame shows, as a box in the whole image."""
        left, top = self.origin
        return left, top, left + self.source[0], top + self.source[1]

    def to_source(self, boxes: np.ndarray) -> np.ndarray:
        scale = np.add(self.source, self.overhang) / self.content
        corners = (boxes.reshape(-1, 2) - self.offset) * scale
        return (corners.clip(0, self.source) + self.origin).reshape(-1, 4)

    def fill(self, pixels: np.ndarray, is_bgr: bool = False) -> np.ndarray:
        """The RGB frame. `pixels` show the window, at any scale."""
        (left, top), (width, height) = self.offset, self.content
        frame = np.full((self.frame[1], self.frame[0], 3), PAD_VALUE, np.uint8)
        content = resize(pixels, (width, height), frame[top : top + height, left : left + width])
        if is_bgr:  # only now, when the pixels are fewest
            cv2.cvtColor(content, cv2.COLOR_BGR2RGB, content)
        return frame


def letterbox(image: np.ndarray, size: Size) -> tuple[np.ndarray, Letterbox]:
    placement = Letterbox((image.shape[1], image.shape[0]), size)
    return placement.fill(image), placement
