"""The simulator as a device, which the board's own driver drives."""

import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, cast

import numpy as np

from aeroyolo.defaults import DRAM_LATENCY
from aeroyolo.errors import UserError
from aeroyolo.fpga.driver import Buffer, Device
from aeroyolo.fpga.folder import Folder
from aeroyolo.fpga.kernel import Port
from aeroyolo.fpga.sim.deadlock import FifoState, explain_deadlock
from aeroyolo.fpga.sim.verilator import build_simulator

FIRST_ADDRESS = 0x8_0000_0000  # as a Zynq's upper memory, so that the high words count
PAGE = 4096
POLL_CYCLES = 256
IDLE_CYCLES = 2000  # in which no word moves anywhere; only a deadlock lasts so long
ENDS_LINE, STARTS_FRAME = 1 << 24, 1 << 25
EVENTS = ("started", "finished", "fifo", "digest")


class SimulatedDevice(Device):
    def __init__(
        self, folder: Folder, latency: int = DRAM_LATENCY, stall_percent: int = 0, seed: int = 0
    ) -> None:
        self.probes, self.cycles = folder.probes, 0
        self.on_poll: Callable[[], None] = lambda: None
        self.events: dict[str, list[list[int]]] = defaultdict(list)
        self._process = subprocess.Popen(
            [build_simulator(folder), *map(str, (latency, stall_percent, seed))],
            cwd=folder.rtl(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._commands = cast(IO[bytes], self._process.stdin)
        self.replies = cast(IO[bytes], self._process.stdout)
        self._next_address = FIRST_ADDRESS
        self._messages: list[str] = []

    def allocate(self, port: Port, size: int) -> Buffer:
        address = self._next_address
        self._next_address += (size // PAGE + 2) * PAGE  # an access past its end finds nothing
        self.command("allocate", address, size)
        return _SimulatedBuffer(self, address, size)

    def write(self, offset: int, words: np.ndarray) -> None:
        self.command("write", offset, 4 * len(words), words.astype("<u4").tobytes())

    def read(self, offset: int) -> int:
        return self.command("read", offset)

    def send_frame(self, frame: np.ndarray) -> None:
        self.send_lines(frame)

    def send_lines(self, lines: Iterable[np.ndarray]) -> None:
        """As a camera would send one frame. Each line is RGB uint8, of any length."""
        for number, line in enumerate(lines):
            red, green, blue = line.astype("<u4").T
            words = red << 16 | blue << 8 | green
            words[-1] |= ENDS_LINE
            words[0] |= 0 if number else STARTS_FRAME
            self.command("video", 0, words.nbytes, words.tobytes())

    @property
    def interrupt(self) -> bool:
        return bool(self.command("interrupt"))

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        while not condition():
            idle = self.command("run", POLL_CYCLES)
            self.cycles += POLL_CYCLES
            self.on_poll()
            if idle > IDLE_CYCLES and not condition():
                cause = explain_deadlock(self.report()[0])
                raise UserError(f"The accelerator deadlocked while waiting for {what}. {cause}")

    def report(self) -> tuple[list[FifoState], list[int]]:
        """Each FIFO's state, and the digest of each layer's output."""
        self.command("report")
        rows = zip(self.probes.fifos, self.events.pop("fifo"), strict=True)
        states = [FifoState(fifo, peak, bool(a), bool(b)) for fifo, (peak, a, b) in rows]
        return states, [digest for (digest,) in self.events.pop("digest")]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.replies.close()
        with suppress(BrokenPipeError):
            self._commands.close()

    def command(self, name: str, first: int = 0, second: int = 0, data: bytes = b"") -> int:
        with suppress(BrokenPipeError):  # its last words say why
            self._commands.write(f"{name} {first:d} {second:d}\n".encode() + data)
            self._commands.flush()
        for line in self.replies:
            kind, *numbers = line.decode(errors="replace").split() or [""]
            if kind == "done":
                return int(numbers[0])
            if kind in EVENTS:
                self.events[kind].append(list(map(int, numbers)))
            else:
                self._messages = [*self._messages[-3:], " ".join([kind, *numbers])]
        raise UserError(f"The simulation stopped: {' '.join(self._messages)}")


class _SimulatedBuffer(Buffer):
    """The host has a copy of its own, so that a transfer which the driver forgets is missed."""

    def __init__(self, device: SimulatedDevice, address: int, size: int) -> None:
        self._device, self.address, self.array = device, address, np.zeros(size, np.uint8)

    def to_device(self, offset: int, size: int) -> None:
        data = self.array[offset : offset + size].tobytes()
        self._device.command("put", self.address + offset, size, data)

    def from_device(self, offset: int, size: int) -> None:
        self._device.command("get", self.address + offset, size)
        self.array[offset : offset + size] = np.frombuffer(
            self._device.replies.read(size), np.uint8
        )
