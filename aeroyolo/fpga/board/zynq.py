"""A Zynq UltraScale+ board, through PYNQ."""

import math
import os
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from aeroyolo.fpga.board.hardware import Hardware, NoBoard, explained
from aeroyolo.fpga.boards import Board, ZynqShell, board_named
from aeroyolo.fpga.driver import Buffer
from aeroyolo.fpga.kernel import CONTROL_ADDRESS_BITS, INSTANCE, Port

SLOWEST_DIVISOR, ROUNDING = 63, 1e-4
PLL_LOCK_SECONDS = 0.01  # until then the bus is in reset, and an access would hang the processor


class ZynqBuffer(Buffer):
    """PYNQ frees the memory when the last reference to it goes."""

    def __init__(self, memory: Any) -> None:
        self._memory = memory
        self.address, self.array = int(memory.device_address), memory.view(np.ndarray)
        memory.flush()  # a dirty line, evicted later, would overwrite what the accelerator wrote

    def to_device(self, offset: int, size: int) -> None:
        self._memory[offset : offset + size].flush()

    def from_device(self, offset: int, size: int) -> None:
        self._memory[offset : offset + size].invalidate()


class ZynqDevice(Hardware):
    def __init__(self, board: Board, bitstream: Path, patience_seconds: float) -> None:
        super().__init__(patience_seconds)
        self._pynq = pynq = _find_pynq(board)
        with explained(f"load {bitstream} with PYNQ, which needs root"):
            # PYNQ looks for a relative path among its own overlays too.
            self._overlay = pynq.Overlay(str(bitstream.resolve()), download=False)
            self._overlay.clock_dict[0].update(divisor0=_divisor(pynq.Clocks), divisor1=1)
            self._overlay.download()
            time.sleep(PLL_LOCK_SECONDS)
            address = self._overlay.ip_dict[INSTANCE]["phys_addr"]
            self._registers = pynq.MMIO(address, 2**CONTROL_ADDRESS_BITS)

    def allocate(self, port: Port, size: int) -> Buffer:
        with explained(f"allocate {size:,} bytes of contiguous memory (see cma= at boot)"):
            # Results are read several times faster through the cache.
            return ZynqBuffer(self._pynq.allocate((size,), np.uint8, cacheable=True))

    def write(self, offset: int, words: np.ndarray) -> None:
        # Given bytes, PYNQ stores word by word. Assigning to a slice would use wider stores.
        self._registers.write(int(offset), words.astype("<u4").tobytes())

    def read(self, offset: int) -> int:
        return int(self._registers.read(int(offset)))

    def close(self) -> None:
        """The bitstream stays loaded. `Overlay.free` would close PYNQ's one device for good."""


def _divisor(clocks: Any) -> int:
    """For the PLL's reference, so that it is never faster than the design was timed for.

    The .hwh file's dividers assume a source that the boot image may not have: a Kria's would give
    67 MHz, from which the PLL might never lock. So they are corrected before the design starts.
    """
    clocks.set_pl_clk(0, SLOWEST_DIVISOR, 1)
    source_mhz = clocks.fclk0_mhz * SLOWEST_DIVISOR
    return math.ceil(source_mhz / ZynqShell.reference_mhz - ROUNDING)


def _find_pynq(board: Board) -> ModuleType:
    try:
        import pynq
    except ImportError as error:
        raise NoBoard(f"Running on the {board.name} needs its PYNQ image ({error}).") from error
    # Before 3.1, PYNQ lists Alveo cards too. Their registers are not mapped.
    if not any(device.has_capability("MEMORY_MAPPED") for device in pynq.Device.devices):
        raise NoBoard(f"PYNQ finds no {board.name} here.")
    present = board_named(os.environ.get("BOARD", ""))  # set by PYNQ's images
    if present and present.part != board.part:
        raise NoBoard(f"The bitstream is for the {board.name}, and this is a {present.name}.")
    module: ModuleType = pynq
    return module
