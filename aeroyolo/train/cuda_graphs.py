"""A training step as one CUDA graph, fed by one upload.

A step is thousands of kernels of a few microseconds, and Python takes longer to launch each than a
GPU takes to run it. So they are captured once, and launched together from then on.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from aeroyolo.launch import world_size
from aeroyolo.train.batches import Arrays

ALIGNMENT = 256  # bytes
STEPS_AHEAD = 2  # of the GPU at most, so that the clock still tells how far the run is

Work = Callable[[dict[str, Tensor]], None]


class Slot(NamedTuple):
    """An array's place in a buffer of bytes."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    start: int
    end: int


def can_capture(device: torch.device) -> bool:
    """Where it can, a step must keep its shapes and never wait for a value."""
    return device.type == "cuda" and world_size() == 1


def launcher(work: Work, device: torch.device) -> Callable[[Arrays], None]:
    """`work` as a function of NumPy arrays. It leaves its results in tensors of its own."""
    if can_capture(device):
        return _Replayer(work, device)
    return lambda arrays: work({k: torch.from_numpy(x).to(device) for k, x in arrays.items()})


class Capturer:
    """All that is asked of CUDA itself."""

    def __init__(self, device: torch.device) -> None:
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._launched: deque[torch.cuda.Event] = deque()

    def staging(self, size: int) -> Tensor:
        """Host memory that torch gives out again only once its upload is over."""
        self._launched.append(
            torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True))
        )
        if len(self._launched) > STEPS_AHEAD:
            self._launched.popleft().synchronize()
        return torch.empty(size, dtype=torch.uint8, pin_memory=True)

    def run_and_capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """The run lets the libraries set themselves up, which they cannot do in a capture."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
            step()
        return graph.replay


class _Replayer:
    """One graph for each set of shapes."""

    def __init__(self, work: Work, device: torch.device) -> None:
        self._work, self._device, self._capturer = work, device, Capturer(device)
        self._graphs: dict[tuple[Slot, ...], tuple[Tensor, Callable[[], None]]] = {}

    def __call__(self, arrays: Arrays) -> None:
        slots = _laid_out(arrays)
        staged = self._capturer.staging(slots[-1].end)
        memory = staged.numpy()
        for slot in slots:
            array = arrays[slot.name]
            memory[slot.start : slot.end].view(array.dtype).reshape(slot.shape)[...] = array
        if slots in self._graphs:
            uploaded, replay = self._graphs[slots]
            uploaded.copy_(staged, non_blocking=True)
            return replay()
        uploaded = staged.to(self._device, copy=True)
        inputs = {x.name: uploaded[x.start : x.end].view(x.dtype).view(x.shape) for x in slots}
        self._graphs[slots] = uploaded, self._capturer.run_and_capture(lambda: self._work(inputs))


def _laid_out(arrays: Arrays) -> tuple[Slot, ...]:
    slots, start = [], 0
    for name, array in arrays.items():
        dtype = getattr(torch, array.dtype.name)
        slots.append(Slot(name, dtype, array.shape, start, start + array.nbytes))
        start += ALIGNMENT * math.ceil(array.nbytes / ALIGNMENT)
    return tuple(slots)
