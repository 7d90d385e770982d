"""How much training a machine gets done. It is known without importing torch, but for a GPU."""

import ctypes
import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from aeroyolo.extras import is_installed
from aeroyolo.launch import usable_cores, world_size

FLOAT32_RATE = 0.5  # of a core with bfloat16
MOST_USEFUL_CORES = 8  # as a CPU's batch is small


@dataclass(frozen=True)
class Machine:
    cores: int
    has_bfloat16: bool = True
    has_gpu: bool = False

    def core_minutes(self, minutes: float | None) -> float:
        """On cores with bfloat16. A GPU, or a run that is not bounded by time, has plenty."""
        if minutes is None or self.has_gpu:
            return math.inf
        rate = 1.0 if self.has_bfloat16 else FLOAT32_RATE
        return minutes * rate * min(self.cores, MOST_USEFUL_CORES)

    def __str__(self) -> str:
        if self.has_gpu:
            return "a GPU"
        cores = f"{self.cores} core{'s' * (self.cores > 1)}"
        return cores if self.has_bfloat16 else f"{cores} without bfloat16"


def this_machine() -> Machine:
    threads, cpu = os.environ.get("OMP_NUM_THREADS", ""), Path("/proc/cpuinfo")
    cores = min(usable_cores(), int(threads) * world_size()) if threads.isdecimal() else 0
    has_bfloat16 = cpu.exists() and "avx512_bf16" in cpu.read_text()
    return Machine(cores or usable_cores(), has_bfloat16, _has_gpu())


def _has_gpu() -> bool:
    """Only torch knows whether it can use one, but without a driver there is no need to ask."""
    if not (sys.modules.get("torch") or (_has_cuda_driver() and is_installed("torch"))):
        return False
    from aeroyolo.model.network import best_device

    return best_device().type == "cuda"


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
