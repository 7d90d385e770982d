"""The default batches: grids of small crops around objects, and at the end of a run wide views.

Aerial frames are mostly background, so crops teach more per second than whole frames. The wide
views then teach the context and the share of background that the network will really meet.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch

from aeroyolo import defaults
from aeroyolo.data.dataset import Sample
from aeroyolo.errors import UserError
from aeroyolo.ir.card import ModelCard
from aeroyolo.launch import world_size
from aeroyolo.model.network import best_device
from aeroyolo.runtime.letterbox import fitted_size
from aeroyolo.train.anchors import box_sizes
from aeroyolo.train.batches import Batch, Picture, Pieces, Sampler, assemble
from aeroyolo.train.loader import worker_count
from aeroyolo.train.pools import Pools
from aeroyolo.train.run import Run

LEAST_SIDE = 320
BATCH_PIXELS = 4 * LEAST_SIDE**2  # on a CPU, and at least
PIXELS_A_MULTIPROCESSOR = LEAST_SIDE**2  # of a GPU, to keep it busy
BYTES_A_PIXEL = 2500  # of a GPU's memory, for a network of scale x
LEAST_STEPS = 2000  # a run of few epochs learns more from more steps than it loses in speed
LEAST_CROP = 64
CONTEXT = 1.5  # a crop's side over that of nearly the largest object
WIDE_FROM = 0.96  # of the run
# Variation slows the first epochs and guards the later ones, so it grows from one to the other.
FULL_VARIATION_EPOCHS = 20
LOG_ZOOM = (0.16, 0.4)  # either way: at first, and in full
EXPOSURE, WHITE_BALANCE = 0.25, 0.06  # either way, in full
RARITY = 0.6  # a class is drawn in proportion to its count to the power of 1 - RARITY
ANYWHERE_SHARE = 0.15  # crops that ignore the objects, so that empty ground is learnt too
# Interpolation blurs a crop by the square of its zoom, and a network that met only blurred crops
# does poorly on sharp frames. So crops are sharpened, to either side of where they began.
SHARPENING, MOST_SHARPENING = (0.2, 1.4), 3.0
EDGE_SLACK = 0.06  # of a crop may hang over the image's edge, as letterbox padding does


def batch_pixels(samples: Sequence[Sample], card: ModelCard, run: Run) -> int:
    """The user's choice, or as many as keep the device busy and leave the run enough steps."""
    if run.tuning.batch:
        return run.tuning.batch * math.prod(card.size)
    if (device := best_device()).type != "cuda":
        return BATCH_PIXELS
    gpu = torch.cuda.get_device_properties(device)
    epoch = sum(math.prod(fitted_size(sample.size, card.size)) for sample in samples)
    most = (
        gpu.multi_processor_count * PIXELS_A_MULTIPROCESSOR,
        gpu.total_memory / BYTES_A_PIXEL,
        (run.budget.epochs or math.inf) * epoch / world_size() / LEAST_STEPS,
    )
    return max(BATCH_PIXELS, int(min(most)))


class CropSampler(Sampler):
    """An epoch is as many pixels as the images have at the frame's size.

    A batch has about `pixels`, and at least two frames.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        card: ModelCard,
        seed: int,
        cache_gb: float = defaults.CACHE_GB,
        *,
        wide: bool = False,
        pixels: int = BATCH_PIXELS,
        augment: float = 1.0,
    ) -> None:
        device, multiple = best_device(), card.size_multiple
        sides = box_sizes(samples, card.size).max(axis=1)
        if not len(sides):
            raise UserError("The training split has no boxes.")
        large, largest = CONTEXT * np.quantile(sides, (0.95, 0.99))
        self.side = min(math.ceil(max(largest, LEAST_SIDE) / multiple) * multiple, max(card.size))
        fitting = round(pixels / max(self.side, LEAST_SIDE) ** 2)
        self.seed, self.images = seed, max(2, fitting)
        self.shape, self.augment = (self.images, self.side, self.side, 3), augment
        self.tiles = 1 if wide else max(1, round(self.side / max(large, LEAST_CROP)))  # on a side
        workers = max(1, worker_count(device))
        self._pools = Pools(samples, card.size, 1e9 * cache_gb / workers, workers * world_size())
        self.batches_per_epoch = self._pools.pixels / (self.images * self.side**2)
        counts = np.bincount(np.concatenate([sample.labels for sample in samples]))
        self._weights = [np.cumsum(counts[sample.labels] ** -RARITY) for sample in samples]
        totals = np.array([own[-1] if len(own) else 0.0 for own in self._weights])
        self._pool_weights = [np.cumsum(totals[members]) for members in self._pools.members]

    def batch(self, index: int, passed: float) -> Batch:
        rng = np.random.default_rng((self.seed, index))
        variation = min(1.0, index / self.batches_per_epoch / FULL_VARIATION_EPOCHS)
        tiles = self.tiles if passed < WIDE_FROM else 1
        image, column, row = np.indices((self.images, tiles, tiles)).reshape(3, -1)
        windows = np.stack([column, row, column + 1, row + 1], axis=1) * self.side // tiles
        count, sizes = len(windows), windows[:, 2:] - windows[:, :2]
        pool = self._pools.choose(index, self.batches_per_epoch)
        pictures, centres = self._choose(pool, count, rng)
        spread = self.augment * np.interp(variation, (0, 1), LOG_ZOOM)
        zooms = np.exp(rng.uniform(-1, 1, (count, 1)) * spread)
        corners = zooms * centres - sizes * rng.uniform(0.15, 0.85, (count, 2))
        extents = zooms * [picture.size for picture in pictures]
        limits = np.sort([-EDGE_SLACK * sizes, extents - (1 - EDGE_SLACK) * sizes], axis=0)
        exposures = EXPOSURE * rng.uniform(-1, 1, (count, 1))
        tints = WHITE_BALANCE * rng.uniform(-1, 1, (count, 3))
        gains = 1 + self.augment * variation * (exposures + tints)
        flips = rng.random(count) < 0.5
        pieces = Pieces(pictures, image, windows, zooms[:, 0], -corners.clip(*limits), flips)
        batch = assemble(pieces, self.images, (self.side, self.side))
        _retouch(pieces, batch.frames, gains, rng)
        return batch

    def _choose(
        self, pool: int, count: int, rng: np.random.Generator
    ) -> tuple[list[Picture], np.ndarray]:
        """Pictures, and in each the point that a crop should hold."""
        members, weights = self._pools.members[pool], self._pool_weights[pool]
        pictures, centres = [], []
        for anywhere, which, x, y in rng.random((count, 4)).tolist():
            if anywhere < ANYWHERE_SHARE or not weights[-1]:
                pictures.append(self._pools.picture(members[int(which * len(members))]))
                centres.append(np.multiply((x, y), pictures[-1].size))
            else:
                index = members[_draw(weights, which)]
                pictures.append(self._pools.picture(index))
                centres.append(np.add(*pictures[-1].corners[_draw(self._weights[index], x)]) / 2)
        return pictures, np.array(centres)


def _retouch(
    pieces: Pieces, frames: np.ndarray, gains: np.ndarray, rng: np.random.Generator
) -> None:
    """Sharpen each piece, and multiply its colours by its gains."""
    blurs = np.square(pieces.zooms * [picture.enlargement for picture in pieces.pictures])
    amounts = (blurs * rng.uniform(*SHARPENING, len(blurs))).clip(max=MOST_SHARPENING)
    kernels = np.stack([-amounts / 4, 1 + amounts / 2, -amounts / 4], axis=1)
    for pixels, kernel, own in zip(pieces.views(frames), kernels, gains, strict=True):
        cv2.transform(cv2.sepFilter2D(pixels, -1, kernel, kernel), np.diag(own), pixels)


def _draw(cumulative: np.ndarray, chance: float) -> int:
    return int(cumulative.searchsorted(chance * cumulative[-1], side="right"))


def wide_batches(
    samples: Sequence[Sample], card: ModelCard, seed: int, count: int
) -> list[np.ndarray]:
    """The frames of a few small batches, for measuring a network."""
    sampler = CropSampler(samples, card, seed, wide=True, pixels=2 * LEAST_SIDE**2)
    return [sampler.batch(index, 1.0).frames for index in range(count)]
