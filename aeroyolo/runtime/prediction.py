"""What `Detector.predict` yields."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from aeroyolo.ir.card import Size
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.picture import Picture, Video


@dataclass
class Prediction:
    name: str  # the file, the stream without its password, or "array N"
    frame: int  # its number in a video, from 0; 0 for an image
    seconds: float  # from the video's start
    video: Video | None
    size: Size
    detections: Detections
    _picture: Picture

    @property
    def is_first(self) -> bool:
        """Whether it is an image, or the first result of its video."""
        return self._picture.is_first

    @property
    def file_name(self) -> str:
        """What files about this source are named after."""
        return "stream" if "://" in self.name else Path(self.name).name

    @cached_property
    def image(self) -> np.ndarray:
        """RGB, at full size. An image file is read again, so that results hold no pixels."""
        return self._picture.pixels().rgb()
