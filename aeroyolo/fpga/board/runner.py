"""The board behind the Runner contract."""

import threading
import weakref
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from aeroyolo.export.load import FOLDER_MODEL, load_integer_graph
from aeroyolo.fpga.board.alveo import AlveoDevice
from aeroyolo.fpga.board.zynq import ZynqDevice
from aeroyolo.fpga.boards import AlveoShell
from aeroyolo.fpga.driver import Accelerator, Device
from aeroyolo.fpga.folder import Folder, open_folder
from aeroyolo.fpga.kernel import MOST_SLOTS
from aeroyolo.fpga.vendor.bitstream import NoBitstream, find_bitstream
from aeroyolo.ir.card import ModelCard
from aeroyolo.runtime.prefetch import prefetch
from aeroyolo.runtime.runner import Runner, RunOptions

HOST_SLOTS = 2  # beside those in the pipeline: one being filled, and one being read
LEAST_PATIENCE_SECONDS = 5.0
PATIENCE_FACTOR = 20  # times the plan, before a wait counts as a hang


class BoardRunner(Runner):
    """Takes over the device, and closes it."""

    def __init__(self, device: Device, folder: Folder, card: ModelCard) -> None:
        self.card, self.backend = card, f"FPGA ({folder.design['board']})"
        self.frames_in_flight = count_slots(folder)
        self._scales = [np.array(head["scales"], np.float32) for head in folder.design["outputs"]]
        width, height = card.size
        shapes = [
            (height // stride, width // stride, len(scales))
            for stride, scales in zip(card.strides, self._scales, strict=True)
        ]
        try:
            self._accelerator = Accelerator(device, folder, shapes, self.frames_in_flight)
        except BaseException:
            device.close()
            raise
        # The buffers must outlive the frames in flight, even if nobody calls `close`.
        self._stop = weakref.finalize(self, self._accelerator.close)
        self._lock = threading.Lock()
        self._owner: object = None

    def infer(self, frame: np.ndarray) -> list[np.ndarray]:
        (heads,) = self._run([frame])
        return heads

    def stream(self, frames: Iterable[np.ndarray]) -> Generator[list[np.ndarray], None, None]:
        """One thread makes the frames and one moves data, while the caller uses the results."""
        with closing(prefetch(map(self.checked, frames))) as made:
            yield from prefetch(self._run(made))

    def close(self) -> None:
        with self._lock:
            self._owner = None
            self._stop()

    def _run(self, frames: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """A new run takes the ring over, and an older one would then read the newer's results."""
        results = self._accelerator.run(frames)
        self._owner = results
        while True:
            with self._lock:
                if self._owner is not results or not self._stop.alive:
                    raise RuntimeError("The board was closed, or given other frames meanwhile.")
                heads = next(results, None)
            if heads is None:
                return
            yield [head * scales for head, scales in zip(heads, self._scales, strict=True)]


def count_slots(folder: Folder) -> int:
    return min(folder.frames_in_pipeline + HOST_SLOTS, MOST_SLOTS)


def open_runner(path: Path, options: RunOptions) -> Runner:
    """Raises NoBitstream or NoBoard, before it touches the board, where it cannot be used."""
    folder = open_folder(path)
    design, bitstream = folder.design, find_bitstream(folder).path
    card = load_integer_graph(folder.checked(FOLDER_MODEL)).card
    if card.resized(options.size) != card:
        raise NoBitstream("The bitstream in {} is fixed at {}x{}.".format(path, *card.size))
    cycles = design["latency_cycles"] + count_slots(folder) * design["cycles_per_frame"]
    patience = LEAST_PATIENCE_SECONDS + PATIENCE_FACTOR * cycles / (design["clock_mhz"] * 1e6)
    board = folder.board
    if isinstance(board.shell, AlveoShell):
        alveo = AlveoDevice(board.name, board.shell.bank, bitstream, patience)
        return BoardRunner(alveo, folder, card)
    return BoardRunner(ZynqDevice(board, bitstream, patience), folder, card)
