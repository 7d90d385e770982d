"""A picture as the network sees it: whole, and in tiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aeroyolo.ir.card import Size
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.letterbox import Letterbox
from aeroyolo.runtime.picture import Picture
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.tiles import Tiling


class Views(NamedTuple):
    picture: Picture
    placements: list[Letterbox]  # the whole image's first
    frames: Iterator[np.ndarray]  # a large scene's hundreds of tiles are cut only when wanted

    def prediction(self, found: Detections) -> Prediction:
        picture, size = self.picture, self.placements[0].source
        place = picture.name, picture.frame, picture.seconds, picture.video
        return Prediction(*place, size, found, picture)


def make_views(picture: Picture, frame: Size, tiling: Tiling | None) -> Views:
    pixels = picture.pixels(None if tiling else frame)
    whole = Letterbox(pixels.size, frame, overhang=pixels.overhang)
    first = whole.fill(pixels.array, pixels.is_bgr)
    if tiling is None:
        return Views(picture, [whole], iter([first]))
    tiles = tiling.tiles(pixels.size, frame)

    def frames() -> Iterator[np.ndarray]:
        yield first
        for tile in tiles:
            left, top, right, bottom = tile.window
            yield tile.fill(pixels.array[top:bottom, left:right], pixels.is_bgr)

    return Views(picture, [whole, *tiles], frames())
