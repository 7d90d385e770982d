"""The papers' batches: whole frames, each a mosaic of four images."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import Size
from aeroyolo.train.batches import Batch, Picture, Pieces, Sampler, assemble

ZOOM, LEAST_ZOOM = 0.5, 0.1  # either way; and the least, however strong the augmentation
SHIFT = 0.1  # of the frame
HSV_GAINS = (0.015, 0.7, 0.4)
HUE_LEVELS = 180  # OpenCV's


class MosaicSampler(Sampler):
    """In an epoch each image leads one mosaic, and three at random join it."""

    def __init__(
        self, samples: Sequence[Sample], frame: Size, images: int, seed: int, augment: float = 1.0
    ) -> None:
        self.samples, self.frame, self.images, self.seed = samples, frame, images, seed
        self.batches_per_epoch = len(samples) / images
        self.shape, self.augment = (images, frame[1], frame[0], 3), augment

    def batch(self, index: int, passed: float) -> Batch:
        rng = np.random.default_rng((self.seed, index))
        rows = [row for image in range(self.images) for row in self._mosaic(index, image, rng)]
        pictures, *columns = zip(*rows, strict=True)
        batch = assemble(Pieces(pictures, *map(np.array, columns)), self.images, self.frame)
        for frame in batch.frames:
            _vary_hsv(frame, self.augment, rng)
        return batch

    def _mosaic(
        self, index: int, image: int, rng: np.random.Generator
    ) -> Iterator[tuple[Any, ...]]:
        """A row of `Pieces` for each of the four images that shows."""
        count, frame = len(self.samples), np.array(self.frame)
        epoch, place = divmod(index * self.images + image, count)
        chosen = [_order(self.seed, epoch, count)[place], *rng.integers(count, size=3)]
        zoom = max(LEAST_ZOOM, 1 + self.augment * rng.uniform(-ZOOM, ZOOM))
        flip = rng.random() < 0.5
        offset = zoom * rng.uniform(-0.5, 0.5, 2) + rng.uniform(-SHIFT, SHIFT, 2)
        meeting = np.rint(frame * (0.5 + offset)).astype(int)  # of the four images' corners
        edges = np.stack([0 * frame, meeting.clip(0, frame), frame])
        for (column, row), own in zip(np.ndindex(2, 2), rng.permutation(chosen), strict=True):
            low, high = edges[[column, row], [0, 1]], edges[[column + 1, row + 1], [0, 1]]
            if (high > low).all():
                picture = Picture.read(self.samples[own], self.frame)
                origin = meeting - low - zoom * np.multiply(picture.size, (1 - column, 1 - row))
                if flip:
                    low[0], high[0] = frame[0] - high[0], frame[0] - low[0]
                yield picture, image, [*low, *high], zoom, origin, flip


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng((seed, epoch, count)).permutation(count)


def _vary_hsv(pixels: np.ndarray, strength: float, rng: np.random.Generator) -> None:
    table = np.arange(256)[:, None] * (1 + strength * rng.uniform(-1, 1, 3) * HSV_GAINS)
    table[:, 0] %= HUE_LEVELS
    levels = table.clip(0, 255).astype(np.uint8)[:, None]
    varied = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), levels)
    cv2.cvtColor(varied, cv2.COLOR_HSV2RGB, pixels)
