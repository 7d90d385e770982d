"""PYNQ and XRT with the simulator inside. Only calls that the real ones have, with their rules."""

import ctypes
import enum
import subprocess
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from aeroyolo.fpga.kernel import Register

HERE = Path(__file__).parent
CONTROL_ADDRESS = 0xA0000000
NATIVE_CALL = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint32, ctypes.c_uint32
)


class Chip:
    """The host's view of a buffer is a copy, so a transfer left out shows in the results."""

    def __init__(self, device, ports):
        self.device, self.ports = device, ports
        self.loaded, self.buffers = [], []
        self.most_in_flight = self.finished = self.submitted = 0
        self.hangs = False

    def allocate(self, size):
        port = self.ports[len(self.buffers) % len(self.ports)]
        memory = Memory(self.device.allocate(port, size), size)
        self.buffers.append(weakref.ref(memory))
        return memory

    def read(self, offset):
        assert self.loaded
        if offset in (Register.FINISHED, Register.WEIGHT_SUM) and not self.hangs:
            turns = iter([False])
            self.device.wait_until(lambda: next(turns, True), "time to pass")
        value = self.device.read(offset)
        if offset == Register.FINISHED:
            self.finished = value
        return value

    def write(self, offset, words):
        assert self.loaded
        self.device.write(offset, np.array(words, np.uint32))
        if offset == Register.SUBMITTED:
            assert all(memory() for memory in self.buffers[-len(self.ports) :]), "freed in use"
            self.submitted = int(words[0])
            self.most_in_flight = max(self.most_in_flight, self.submitted - self.finished)


class Memory:
    def __init__(self, buffer, size):
        self.buffer, self.host = buffer, np.full(size, 0xA5, np.uint8)

    def sync(self, to_device, offset, size):
        if offset + size > len(self.host):
            raise RuntimeError("Invalid argument")
        span = slice(offset, offset + size)
        if to_device:
            self.buffer.array[span] = self.host[span]
            self.buffer.to_device(offset, size)
        else:
            self.buffer.from_device(offset, size)
            self.host[span] = self.buffer.array[span]


class Clocks:
    """The .hwh file of the stand-in assumes a source of 1500 MHz."""

    def __init__(self, source_mhz):
        self.source_mhz, self.fclk0_mhz, self.at_download = source_mhz, 100.0, None

    def set_pl_clk(self, clk_idx, div0=None, div1=None):
        assert clk_idx == 0 and 0 < div0 < 64 and 0 < div1 < 64
        self.fclk0_mhz = round(self.source_mhz / (div0 * div1), 6)


def fake_pynq(chip, is_root=True, source_mhz=999.99):
    clocks = Clocks(source_mhz)

    class PynqBuffer(np.ndarray):
        def __array_finalize__(self, parent):
            self.memory = getattr(parent, "memory", None)

        @property
        def offset(self):
            return self.ctypes.data - self.memory.host.ctypes.data

        @property
        def device_address(self):
            return self.memory.buffer.address + self.offset

        def flush(self):
            self.memory.sync(True, self.offset, self.nbytes)

        def invalidate(self):
            self.memory.sync(False, self.offset, self.nbytes)

    def allocate(shape, dtype="u4", target=None, *, cacheable=0):
        memory = chip.allocate(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        buffer = memory.host.view(dtype).reshape(shape).view(PynqBuffer)
        buffer.memory = memory
        return buffer

    class Overlay:
        def __init__(self, bitfile_name, dtbo=None, download=True):
            if not is_root:
                raise OSError("Root permissions required.")
            path = Path(bitfile_name)
            assert type(bitfile_name) is str and path.suffix == ".bit"
            assert path.is_file() and path.with_suffix(".hwh").is_file()
            self.path, self.clock_dict = path, {0: {"enable": 1, "divisor0": 15, "divisor1": 1}}
            self.ip_dict = {"aeroyolo_kernel_1": {"phys_addr": CONTROL_ADDRESS, "addr_range": 4096}}
            if download:
                self.download()

        def download(self, dtbo=None):
            clocks.set_pl_clk(0, self.clock_dict[0]["divisor0"], self.clock_dict[0]["divisor1"])
            clocks.at_download = clocks.fclk0_mhz
            chip.loaded.append(self.path)

    class MMIO:
        def __init__(self, base_addr, length=4, device=None):
            assert base_addr == CONTROL_ADDRESS
            self.length = length

        def read(self, offset=0, length=4, word_order="little"):
            assert offset + length <= self.length
            return chip.read(offset)

        def write(self, offset, data):
            if type(data) not in (int, bytes):
                raise ValueError("Data type must be int or bytes.")
            words = [data] if type(data) is int else np.frombuffer(data, np.uint32)
            assert offset + 4 * len(words) <= self.length
            chip.write(offset, words)

    board = SimpleNamespace(has_capability=lambda cap: cap == "MEMORY_MAPPED")
    return SimpleNamespace(
        Overlay=Overlay,
        MMIO=MMIO,
        allocate=allocate,
        Device=SimpleNamespace(devices=[board]),
        Clocks=clocks,
    )


def fake_pyxrt(chip, cards):
    """pybind11 takes no keywords here, and has no registers."""
    Direction = enum.Enum("Direction", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
    Info = enum.Enum("Info", "bdf name")
    banks = [("PLRAM[0]", False), ("bank0", True), ("bank1", False)]

    class xclbin:
        def __init__(self, filename, /):
            assert type(filename) is str and Path(filename).read_text() == "xclbin2"
            self.filename = filename

        def get_mems(self):
            return [
                SimpleNamespace(
                    get_tag=lambda tag=tag: tag,
                    get_used=lambda used=used: used,
                    get_index=lambda index=index: index,
                )
                for index, (tag, used) in enumerate(banks)
            ]

    class device:
        def __init__(self, index, /):
            if index >= len(cards):
                raise RuntimeError(f"Could not open device with index '{index}'")
            self.index = index

        def get_info(self, key, /):
            return {Info["name"]: cards[self.index]}[key]

        def load_xclbin(self, image, /):
            chip.loaded.append((self.index, image.filename))

    class bo:
        flags = enum.Enum("flags", "normal cacheable device_only host_only")

        def __init__(self, card, size, flags, group, /):
            assert card.index == chip.loaded[-1][0] and flags is bo.flags.normal and banks[group][1]
            self.memory = chip.allocate(size)

        def address(self):
            return self.memory.buffer.address

        def map(self):
            return memoryview(self.memory.host)

        def sync(self, direction, size, offset, /):
            self.memory.sync(direction is Direction.XCL_BO_SYNC_BO_TO_DEVICE, offset, size)

    return SimpleNamespace(
        xclbin=xclbin, device=device, bo=bo, xclBOSyncDirection=Direction, xrt_info_device=Info
    )


class NativeXrt:
    """An installation of XRT's header and library, for the real bridge to be compiled against."""

    def __init__(self, root):
        self.root, self.chip, self.is_open = root, None, False
        header, library = root / "include/experimental/xrt_ip.h", root / "lib/libxrt_coreutil.so"
        for path in (header, library):
            path.parent.mkdir(parents=True)
        header.write_text((HERE / "xrt_ip.h").read_text())
        command = ["g++", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=b"void *fake_xrt;", check=True)
        self._callback = NATIVE_CALL(self._answer)
        pointer = ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "fake_xrt")
        pointer.value = ctypes.cast(self._callback, ctypes.c_void_p).value

    def _answer(self, call, text, first, second):
        if call == b"load":
            return 0 if (first, text.decode()) == self.chip.loaded[-1] else -1
        if call == b"open":
            if self.is_open or text != b"aeroyolo_kernel:{aeroyolo_kernel_1}":
                return -1
            self.is_open = True
        elif call == b"close":
            self.is_open = False
        elif first + 4 > 4096:
            return -1
        elif call == b"read":
            return self.chip.read(first)
        else:
            self.chip.write(first, [second])
        return 0
