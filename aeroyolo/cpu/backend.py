"""The ONNX Runtime back end, and whether the library survives being loaded here."""

import ctypes
import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

from aeroyolo.errors import UserError
from aeroyolo.extras import PYTHON, Extra, is_installed
from aeroyolo.runtime.backends import Readiness, Runtime, readiness
from aeroyolo.runtime.runner import Runner, RunOptions

CORES = Path("/sys/devices/system/cpu")
LIBRARY = Extra(
    "onnxruntime",
    "Running ONNX files on the CPU",
    ("onnxruntime",),
    by_hand=f"{PYTHON} -m pip install --upgrade onnxruntime",
)
# Some releases abort on import, some on opening a session, and some only as the process ends.
TRIAL = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.path[:] = sys.argv[1:]
from aeroyolo.cpu.session import operator_session
operator_session("Identity", {"x": "f"}, "f")
"""


class OnnxRuntime(Runtime):
    runs = (".onnx",)

    def is_default_for(self, suffix: str) -> bool:
        """On a CPU it starts a `.pt` in a third of PyTorch's time, and needs no more installed."""
        return suffix in self.runs or (suffix == ".pt" and not _torch_may_have_gpu())

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        if LIBRARY.missing:
            raise UserError(LIBRARY.advice)
        _require_survival()
        from aeroyolo.cpu.runner import open_runner

        return open_runner(path, options)

    def diagnose(self) -> dict[str, Readiness]:
        return {self.name: readiness(LIBRARY, _require_survival)}


def _torch_may_have_gpu() -> bool:
    """Without importing it."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return is_installed("torch") and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def _require_survival() -> None:
    """On Arm, ONNX Runtime before 1.27 writes past an array's end if some cores are off.

    The array has a place for each core that is on, but is indexed by the numbers of cores in
    cpuinfo's list, which takes in those that are off. Whether one of those comes early enough to do
    harm depends on what the kernel still tells of it, so a second process tries.
    """
    if not platform.machine().startswith(("aarch64", "arm")):
        return
    present, online = _cores("present"), _cores("online")
    if present != online and _trial_is_killed():
        raise UserError(
            f"ONNX Runtime aborts here, because only cores {online} of {present} are on, as in a "
            "Jetson's lower power modes. Engines and FPGA folders do not need it. To run an ONNX "
            "file, turn every core on (`sudo nvpmodel -m 0` on most Jetsons), or install "
            "onnxruntime 1.27 or later, which needs Python 3.11."
        )


def _cores(which: str) -> str | None:
    """A list such as `0-7`."""
    path = CORES / which
    return path.read_text().strip() if path.exists() else None


@cache
def _trial_is_killed() -> bool:
    command = [sys.executable, "-c", TRIAL, *map(str, sys.path)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode < 0
