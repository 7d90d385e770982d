"""One image or one frame of a video, as a source hands it to the detector."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aeroyolo.ir.card import Size
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.images import Pixels, as_pixels, choose_bands, read_pixels


class Video(NamedTuple):
    fps: float
    frames: int | None  # as its header states; None where it is live or states none


@dataclass(frozen=True)
class Picture:
    """A file is read only when its pixels are asked for."""

    name: str
    content: Path | np.ndarray  # a video's frame is BGR, or a thermal camera's 16-bit grey
    frame: int = 0  # from 0, counting the frames that were dropped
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
