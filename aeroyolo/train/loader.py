"""Drawing batches and their targets: in this process on a CPU, and in workers for a GPU."""

import math
import mmap
from collections.abc import Callable, Generator, Iterable

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from aeroyolo.errors import UserError
from aeroyolo.launch import local_world_size, usable_cores
from aeroyolo.runtime.cores import opencv_threads
from aeroyolo.train.batches import Arrays, Batch, Sampler

MAX_WORKERS = 12
PREFETCH = 2  # batches, by each worker

Request = tuple[int, float]  # the arguments of `Sampler.batch`
Prepare = Callable[[Batch], Arrays]  # gives the `frames`, and whatever else a loss needs


def worker_count(device: torch.device) -> int:
    """On a CPU a worker would only take a core from the network."""
    if device.type == "cpu":
        return 0
    return max(1, min(MAX_WORKERS, usable_cores() // local_world_size() - 1))


def load_batches(
    sampler: Sampler, prepare: Prepare, requests: Iterable[Request], workers: int, held: int = 1
) -> Generator[Arrays, None, None]:
    """Only the frames of the last `held` batches stay as they were given."""
    if not workers:
        with opencv_threads(0):  # they would wait for the cores that torch's spin on
            yield from (prepare(sampler.batch(*request)) for request in requests)
        return
    drawn = _Drawn(sampler, prepare, workers * PREFETCH + held)
    loader = DataLoader(
        drawn,
        None,
        sampler=enumerate(requests),
        num_workers=workers,
        collate_fn=lambda arrays: arrays,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        multiprocessing_context="fork",
        prefetch_factor=PREFETCH,
    )
    for number, arrays in enumerate(loader):
        if isinstance(arrays, UserError):
            raise arrays
        yield {"frames": drawn.frames(number), **arrays}


class _Drawn(Dataset):
    """Frames come back through a ring of shared memory.

    The loader's own way maps new memory for each batch, which costs more than drawing it, and needs
    a larger /dev/shm than a container has.
    """

    def __init__(self, sampler: Sampler, prepare: Prepare, slots: int) -> None:
        self.sampler, self.prepare = sampler, prepare
        shape = (slots, *sampler.shape)
        self._ring = np.frombuffer(mmap.mmap(-1, math.prod(shape)), np.uint8).reshape(shape)

    def frames(self, number: int) -> np.ndarray:
        return self._ring[number % len(self._ring)]

    def __getitem__(self, numbered: tuple[int, Request]) -> Arrays | UserError:
        try:
            arrays = self.prepare(self.sampler.batch(*numbered[1]))
        except UserError as error:  # raised here, it would come back wrapped in a traceback
            return error
        self.frames(numbered[0])[...] = arrays.pop("frames")
        return arrays
