"""An engine behind the Runner contract."""

import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from aeroyolo.jetson.device import Device
from aeroyolo.jetson.layouts import BestBoxes, Layout, RawHeads
from aeroyolo.jetson.library import TITLES
from aeroyolo.jetson.loading import EngineFile, LoadedEngine
from aeroyolo.jetson.slot import Slot
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.prefetch import Prefetcher
from aeroyolo.runtime.runner import DeviceFacts, Runner

SLOTS = 2  # one computes while the other is read out and refilled


class EngineFacts(DeviceFacts):
    tensorrt: str
    cuda: str
    batch: int
    cuda_graph: bool


@dataclass
class Batch:
    """Frames on their way through a slot."""

    slot: Slot
    results: list[list[np.ndarray]] | None = None
    transfer_seconds: float = 0.0

    def finish(self) -> list[list[np.ndarray]]:
        if self.results is None:
            self.results = self.slot.finish()
            self.transfer_seconds = self.slot.transfer_seconds
        return self.results


class EngineRunner(Runner):
    """Calls and streams may interleave, from any thread."""

    def __init__(self, file: EngineFile, conf: float) -> None:
        self.card, self.backend = file.card, f"{TITLES[file.library.name]} ({file.gpu.name})"
        self._layout: Layout = (
            BestBoxes(file.card, file.build, conf) if file.build else RawHeads(file.card)
        )
        self.frames_in_flight = SLOTS * self._layout.batch
        self._lock = threading.Lock()
        self._device = Device(file.gpu)
        # The buffers must outlive the work in flight, even if nobody calls `close`.
        self._stop = weakref.finalize(self, self._device.close)
        try:
            with self._gpu():
                self._load(file)
        except BaseException:
            self._stop()
            raise

    def infer(self, frame: np.ndarray) -> list[np.ndarray]:
        with self._gpu():
            started = self._start([frame], timed=True)
            (outputs,) = started.finish()
            self.transfer_seconds = started.transfer_seconds
        return outputs

    def stream(self, frames: Iterable[np.ndarray]) -> Generator[list[np.ndarray], None, None]:
        """A batch starts when it is full, or with the frames there are when the GPU is idle."""
        running: deque[Batch] = deque()
        finished: list[list[np.ndarray]] = []
        # Only one batch is read ahead, as a live source's frames go stale while they wait.
        with closing(Prefetcher(map(self.checked, frames), self._layout.batch)) as feed:
            while True:
                # The GPU gets its next work before the caller gets the last results.
                while len(running) < SLOTS and (batch := feed.take_if_full()):
                    running.append(self._submit(batch))
                if finished:
                    yield from finished
                    finished = []
                elif running:
                    with self._gpu():
                        finished = running.popleft().finish()
                elif batch := feed.take(self._layout.batch):
                    running.append(self._submit(batch))
                else:
                    break

    def candidates(self, outputs: list[np.ndarray], conf: float, multi_label: bool) -> Detections:
        return self._layout.candidates(outputs, conf, multi_label)

    def describe(self) -> EngineFacts:
        return self._description.copy()

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _load(self, file: EngineFile) -> None:
        engine = LoadedEngine(file, self._device)
        self._device.at_close(engine.release)
        if engine.tensors() != self._layout.tensors:
            raise file.refusal("does not have the inputs and outputs that its card describes.")
        slots = [Slot(self._device, engine, self._layout) for _ in range(SLOTS)]
        self._latest = deque(Batch(slot, results=[]) for slot in slots)  # of each slot
        earlier_precision = "int8" if file.card.precision == "int8" else "fp32"
        self._description: EngineFacts = {
            "gpu": file.gpu.name,
            "device_memory_bytes": engine.memory_bytes() + self._device.allocated_bytes,
            "tensorrt": file.library.title,
            "cuda": file.gpu.cuda,
            "batch": self._layout.batch,
            "precision": file.build.precision if file.build else earlier_precision,
            "cuda_graph": all(slot.graph is not None for slot in slots),
        }

    @contextmanager
    def _gpu(self) -> Iterator[None]:
        with self._lock:
            if not self._stop.alive:
                raise RuntimeError("The engine was closed.")
            with self._device.current():
                yield

    def _submit(self, frames: list[np.ndarray]) -> Batch:
        with self._gpu():
            return self._start(frames, timed=False)

    def _start(self, frames: list[np.ndarray], timed: bool) -> Batch:
        """On the slot that was used longest ago, whose results are first set aside."""
        self._latest[0].finish()
        started = Batch(self._latest[0].slot)
        self._latest[0] = started
        self._latest.rotate(-1)
        started.slot.start(frames, timed)
        return started
