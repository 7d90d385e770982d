"""A kernel's registers on an Alveo card.

XRT gives those of a user-managed kernel through `xrt::ip`, which pyxrt does not bind. So a few
lines of C++ are compiled against the installed XRT, once in each process.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from aeroyolo.errors import UserError

SOURCE = Path(__file__).with_suffix(".cpp")
HANDLE, WORD, TEXT = ctypes.c_void_p, ctypes.c_uint32, ctypes.c_char_p
ARGUMENTS: dict[str, list[type]] = {
    "kernel_open": [ctypes.POINTER(HANDLE), ctypes.c_uint, TEXT, TEXT],
    "kernel_write": [HANDLE, WORD, ctypes.c_void_p, ctypes.c_size_t],
    "kernel_read": [HANDLE, WORD, ctypes.POINTER(WORD)],
    "kernel_close": [HANDLE],
}


class Registers:
    """No other process can open the kernel until `close`."""

    def __init__(self, card: int, xclbin: Path, name: str) -> None:
        self._library = _compile(Path(os.environ.get("XILINX_XRT", "/usr")))
        self._handle = HANDLE()
        opening = ctypes.byref(self._handle), card, os.fsencode(xclbin), name.encode()
        _check(self._library.kernel_open(*opening), "open the kernel; is it in use?")

    def write(self, offset: int, words: np.ndarray) -> None:
        words = np.ascontiguousarray(words, np.uint32)
        error = self._library.kernel_write(self._handle, offset, words.ctypes.data, len(words))
        _check(error, "write a register.")

    def read(self, offset: int) -> int:
        word = WORD()
        error = self._library.kernel_read(self._handle, offset, ctypes.byref(word))
        _check(error, "read a register.")
        return word.value

    def close(self) -> None:
        handle, self._handle = self._handle, HANDLE()
        _check(self._library.kernel_close(handle), "close the kernel.")


def _check(error: bytes | None, action: str) -> None:
    if error is not None:
        raise UserError(f"XRT could not {action} It says: {error.decode(errors='replace')}")


@cache
def _compile(xrt: Path) -> ctypes.CDLL:
    compiler = shutil.which("g++")
    if compiler is None:
        raise UserError("Running on an Alveo card needs g++, to reach the kernel's registers.")
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "xrt_registers.so")
        command = [compiler, "-std=c++17", "-shared", "-fPIC", "-w", str(SOURCE), f"-o{output}"]
        command += [f"-I{xrt}/include", f"-I{xrt}/include/xrt"]  # AMD's layout, and Debian's
        command += [f"-L{xrt}/lib", f"-Wl,-rpath,{xrt}/lib", "-lxrt_coreutil"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise UserError(
                f"Could not compile against XRT in {xrt}. Source its setup.sh, and install its "
                f"headers and uuid-dev.\n{result.stderr.strip()[:1000]}"
            )
        library = ctypes.CDLL(str(output))
    for name, arguments in ARGUMENTS.items():
        function = getattr(library, name)
        function.argtypes, function.restype = arguments, TEXT
    return library
