"""Decoded images within a memory cap.

A batch of crops reads dozens of images, so a cache that missed would spend its time decoding.
A dataset that does not fit is therefore dealt into pools that do, and they take turns:
one each in every epoch.
"""

import math
from collections.abc import Sequence

import numpy as np

from aeroyolo.data.dataset import Sample
from aeroyolo.ir.card import Size
from aeroyolo.runtime.letterbox import fitted_size
from aeroyolo.train.batches import Picture


class Pools:
    """`lanes` processes draw the batches in turn, and each may hold `cache_bytes`."""

    def __init__(
        self, samples: Sequence[Sample], frame: Size, cache_bytes: float, lanes: int
    ) -> None:
        self.samples, self.frame, self.lanes = samples, frame, lanes
        pixels = np.array([math.prod(fitted_size(s.size, frame)) for s in samples])
        self.pixels = int(pixels.sum())
        count = math.ceil(3 * self.pixels / max(cache_bytes, 1))
        if count > 1:  # so that each lane keeps to its own pools
            count = min(lanes * math.ceil(count / lanes), len(samples))
        # Dealt by size, so that the pools are equal, and at random among images of one size.
        order = np.lexsort((np.random.default_rng(0).random(len(samples)), pixels))
        self.members = [np.sort(order[first::count]) for first in range(count)]
        self._current, self._pictures = 0, dict[int, Picture]()

    def choose(self, batch: int, batches_per_epoch: float) -> int:
        """Make the pool of this batch the cached one, and return its number."""
        batches_per_turn = math.ceil(batches_per_epoch / len(self.members))
        own_batch, lane = divmod(batch, self.lanes)
        pool = (lane + self.lanes * (own_batch // batches_per_turn)) % len(self.members)
        if pool != self._current:
            self._current, self._pictures = pool, {}
        return pool

    def picture(self, index: int) -> Picture:
        if index not in self._pictures:
            self._pictures[index] = Picture.read(self.samples[index], self.frame)
        return self._pictures[index]
