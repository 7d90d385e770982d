"""Driving the accelerator through its registers and buffers, on a board or in the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.fpga.folder import Folder
from aeroyolo.fpga.kernel import WEIGHT_WINDOW_WORDS, Port, Register

WORD_MASK = 2**32 - 1


class Buffer(ABC):
    """Memory that the accelerator reaches, aligned to 4 kB. Offsets and sizes are in bytes."""

    address: int  # as the accelerator sees it
    array: np.ndarray  # uint8, as the host sees it

    @abstractmethod
    def to_device(self, offset: int, size: int) -> None: ...

    @abstractmethod
    def from_device(self, offset: int, size: int) -> None: ...


class Device(ABC):
    """Something with the accelerator in it."""

    @abstractmethod
    def allocate(self, port: Port, size: int) -> Buffer: ...

    @abstractmethod
    def write(self, offset: int, words: np.ndarray) -> None:
        """Write uint32 words to consecutive registers, one by one and in order."""

    @abstractmethod
    def read(self, offset: int) -> int: ...

    @abstractmethod
    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        """Let the accelerator run. If it hangs, raise a UserError that names `what`."""

    def send_frame(self, frame: np.ndarray) -> None:
        """To a kernel that takes video."""
        raise UserError("This design takes its frames from a camera, and not from the host.")

    @abstractmethod
    def close(self) -> None: ...


class Accelerator:
    """Frames go into a ring of slots, so several are in the pipeline at once."""

    def __init__(
        self, device: Device, folder: Folder, head_shapes: Sequence[tuple[int, ...]], slots: int
    ) -> None:
        self.device, self.kernel, self.slots = device, folder.kernel, slots
        self.head_shapes = head_shapes
        if device.read(Register.SIGNATURE) != self.kernel.signature:
            raise UserError(f"The bitstream was not built from {folder.path}. Build it again.")
        self._drain()  # an earlier program may have left frames in it
        for value in (1, 0):  # from running to stopped, which starts the weights anew
            self._write(Register.RUN, value)
        self._load_weights(folder.weights())
        self._buffers = {
            port: device.allocate(port, port.bytes * (1 if port.role == "skip" else slots))
            for port in self.kernel.ports
        }
        for port, buffer in self._buffers.items():
            self._write(port.offset, buffer.address, buffer.address >> 32)
        self._write(Register.SLOTS, slots)
        self._write(Register.RUN, 1)
        self._submitted = 0

    def run(self, frames: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """RGB uint8 frames to their heads, each int16 (rows, columns, channels), in order.

        The ring is refilled before a result is yielded, so the caller's work overlaps the device's.
        """
        self._drain()  # an earlier run may have been left unfinished
        collected = self._submitted
        for frame in frames:
            heads = None
            if self._submitted - collected == self.slots:
                heads, collected = self._collect(collected), collected + 1
            self._submit(frame)
            if heads is not None:
                yield heads
        for number in range(collected, self._submitted):
            yield self._collect(number)

    def close(self) -> None:
        """A reset in the middle of a burst would hang the bus, so frames finish first."""
        try:
            self._drain()
            self._write(Register.RUN, 0)
        finally:
            self.device.close()

    def _submit(self, frame: np.ndarray) -> None:
        for port in self.kernel.ports_of("frames"):
            buffer, offset = self._buffers[port], self._submitted % self.slots * port.bytes
            buffer.array[offset : offset + frame.size] = frame.reshape(-1)
            buffer.to_device(offset, port.bytes)
        self._submitted += 1
        self._write(Register.SUBMITTED, self._submitted)
        if self.kernel.video:
            self.device.send_frame(frame)

    def _collect(self, number: int) -> list[np.ndarray]:
        later = self._submitted - number - 1
        self.device.wait_until(lambda: self._unfinished(self._submitted) <= later, "a frame")
        if self.device.read(Register.BUS_ERROR):
            raise UserError("The board's memory refused one of the accelerator's accesses.")
        heads = []
        for port, shape in zip(self.kernel.ports_of("results"), self.head_shapes, strict=True):
            buffer, offset = self._buffers[port], number % self.slots * port.bytes
            buffer.from_device(offset, port.bytes)
            values = buffer.array[offset : offset + 2 * int(np.prod(shape))]
            heads.append(np.array(values).view("<i2").reshape(shape))
        return heads

    def _drain(self) -> None:
        submitted = self.device.read(Register.SUBMITTED)
        self.device.wait_until(lambda: not self._unfinished(submitted), "earlier frames")

    def _unfinished(self, submitted: int) -> int:
        return (submitted - self.device.read(Register.FINISHED)) & WORD_MASK

    def _load_weights(self, words: np.ndarray) -> None:
        for start in range(0, len(words), WEIGHT_WINDOW_WORDS):
            self.device.write(Register.WEIGHTS, words[start : start + WEIGHT_WINDOW_WORDS])
        total = int(words.sum(dtype=np.uint64)) & WORD_MASK
        self.device.wait_until(
            lambda: self.device.read(Register.WEIGHT_SUM) == total, "the weights to load"
        )

    def _write(self, offset: int, *values: int) -> None:
        self.device.write(offset, np.array([value & WORD_MASK for value in values], np.uint32))
