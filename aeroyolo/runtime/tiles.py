"""Where the tiles of a large image lie."""

import itertools
import math
from dataclasses import dataclass

from aeroyolo.errors import UserError
from aeroyolo.ir.card import Size
from aeroyolo.runtime.letterbox import Letterbox

LEAST_ZOOM, MOST_ZOOM = 0.05, 4.0
LEVEL_STEP = 4  # an object too big for one level's overlap is still a fair size at the next
LEAST_GAIN = (
    1.2  # in scale over the whole image's pass, for which a level of tiles is worth running
)


@dataclass(frozen=True)
class Tiling:
    zoom: float = 1.0  # the network's pixels along one of the source's
    overlap: float = 0.2  # at least, of the tile's shorter side

    def __post_init__(self) -> None:
        if not LEAST_ZOOM <= self.zoom <= MOST_ZOOM:
            raise UserError(f"The zoom is from {LEAST_ZOOM} to {MOST_ZOOM:g}, not {self.zoom}.")
        if not 0 <= self.overlap <= 0.5:
            raise UserError(f"The overlap is from 0 to 0.5, not {self.overlap}.")

    def tiles(self, source: Size, frame: Size) -> list[Letterbox]:
        """At `zoom`, then ever coarser until the pass over the whole image shows as much."""
        whole_zoom = min(frame[0] / source[0], frame[1] / source[1])
        tiles, zoom = [], self.zoom
        while zoom >= LEAST_GAIN * whole_zoom:
            width, height = (min(round(f / zoom), s) for f, s in zip(frame, source, strict=True))
            overlap = self.overlap * min(frame) / zoom
            corners = itertools.product(
                _starts(source[1], height, overlap), _starts(source[0], width, overlap)
            )
            tiles += [Letterbox((width, height), frame, (left, top)) for top, left in corners]
            zoom /= LEVEL_STEP
        return tiles


def choose_tiling(tiles: bool, zoom: float | None) -> Tiling | None:
    """A zoom asks for tiles too."""
    return Tiling(zoom) if zoom is not None else Tiling() if tiles else None


def _starts(length: int, tile: int, overlap: float) -> list[int]:
    """Evenly spread, with the first and the last tile at the image's edges."""
    steps = math.ceil((length - tile) / (tile - overlap)) if length > tile else 0
    return [round(step * (length - tile) / max(steps, 1)) for step in range(steps + 1)]
