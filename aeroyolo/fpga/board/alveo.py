"""An Alveo card, through XRT."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.fpga.board.hardware import Hardware, NoBoard, explained
from aeroyolo.fpga.board.xrt_registers import Registers
from aeroyolo.fpga.driver import Buffer
from aeroyolo.fpga.kernel import INSTANCE, TOP, Port


class AlveoBuffer(Buffer):
    """XRT frees the memory when the last reference to it goes."""

    def __init__(self, memory: Any, directions: Any) -> None:
        self._memory, self._directions = memory, directions
        self.address, self.array = memory.address(), np.frombuffer(memory.map(), np.uint8)

    def to_device(self, offset: int, size: int) -> None:
        with explained("copy a frame to the card"):
            self._memory.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE, size, offset)

    def from_device(self, offset: int, size: int) -> None:
        with explained("copy results from the card"):
            self._memory.sync(self._directions.XCL_BO_SYNC_BO_FROM_DEVICE, size, offset)


class AlveoDevice(Hardware):
    def __init__(self, board: str, bank: str, bitstream: Path, patience_seconds: float) -> None:
        super().__init__(patience_seconds)
        try:
            import pyxrt
        except ImportError as error:
            raise NoBoard(
                f"Running on the {board} needs XRT: source its setup.sh ({error})."
            ) from error
        self._xrt = pyxrt
        index, self._card = _find_card(pyxrt, board)
        with explained(f"load {bitstream} into the {board}"):
            xclbin = pyxrt.xclbin(str(bitstream))
            self._bank = _find_bank(xclbin, bank)
            self._card.load_xclbin(xclbin)
        self._registers = Registers(index, bitstream, f"{TOP}:{{{INSTANCE}}}")

    def allocate(self, port: Port, size: int) -> Buffer:
        xrt = self._xrt
        with explained(f"allocate {size:,} bytes on the card"):
            memory = xrt.bo(self._card, size, xrt.bo.flags.normal, self._bank)
            buffer = AlveoBuffer(memory, xrt.xclBOSyncDirection)
        # DDR with ECC answers a read of what was never written with an error.
        buffer.to_device(0, size)
        return buffer

    def write(self, offset: int, words: np.ndarray) -> None:
        self._registers.write(offset, words)

    def read(self, offset: int) -> int:
        return self._registers.read(offset)

    def close(self) -> None:
        self._registers.close()


def _find_card(pyxrt: Any, board: str) -> tuple[int, Any]:
    """The first card of this kind. Older releases of pyxrt cannot count the cards."""
    names = []
    for index in itertools.count():
        try:
            card = pyxrt.device(index)
        except RuntimeError:
            break
        names.append(card.get_info(pyxrt.xrt_info_device.name))
        if board.lower() in names[-1].lower().split("_"):
            return index, card
    raise NoBoard(f"XRT finds no {board} here. It finds: {', '.join(names) or 'no card'}.")


def _find_bank(xclbin: Any, bank: str) -> int:
    tags = {bank, bank.replace("DDR[", "bank").rstrip("]")}  # some platforms call DDR[0] bank0
    for memory in xclbin.get_mems():
        if memory.get_used() and memory.get_tag() in tags:
            return int(memory.get_index())
    raise UserError(
        f"The xclbin does not use {bank}. Build it with the link.cfg that came with it."
    )
