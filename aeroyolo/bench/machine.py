"""What a timing was measured on."""

import os
import platform
import re
import sys
from importlib.metadata import PackageNotFoundError, version

from aeroyolo.bench.results import Machine
from aeroyolo.bench.sysfs import read_text
from aeroyolo.launch import usable_cores

LIBRARIES = ("numpy", "cv2", "onnxruntime", "torch", "brevitas")


def describe_machine() -> Machine:
    """The same on every call, until the hardware, its power mode or the cores allowed change."""
    kilobytes = _match("proc/meminfo", r"MemTotal:\s*(\d+) kB")
    release = _match("etc/nv_tegra_release", r"R(\d+) ")
    revision = _match("etc/nv_tegra_release", r"REVISION: ([\d.]+)")
    return {
        "board": read_text("proc/device-tree/model"),
        "cpu": _match("proc/cpuinfo", r"model name\s*: (.+)") or platform.machine(),
        "cores": os.cpu_count(),
        "usable_cores": usable_cores(),
        "memory_bytes": int(kilobytes) * 1024 if kilobytes else None,
        "system": platform.system(),
        "jetson_linux": release and f"{release}.{revision}",
        "power_mode": _power_mode(),
        "python": platform.python_version(),
    }


def name_device(machine: Machine, gpu: str | None) -> str:
    name = machine["board"] or gpu or machine["cpu"]
    return ", ".join(filter(None, (name, machine["power_mode"])))


def loaded_versions() -> dict[str, str | None]:
    try:
        own = version("aeroyolo")
    except PackageNotFoundError:  # run from a copy of the source
        own = None
    loaded = {name: sys.modules[name] for name in LIBRARIES if sys.modules.get(name)}
    return {"aeroyolo": own} | {name: str(module.__version__) for name, module in loaded.items()}


def _power_mode() -> str | None:
    """From nvpmodel's own files, as the command may ask for root."""
    mode = _match("var/lib/nvpmodel/status", r"pmode:0*(\d+)")
    if mode is None:
        return None
    name = _match("etc/nvpmodel.conf", rf"(?m)^<\s*POWER_MODEL\s+ID={mode}\s+NAME=([^\s>]+)")
    return name or f"mode {mode}"


def _match(path: str, pattern: str) -> str | None:
    found = re.search(pattern, read_text(path) or "")
    return found[1] if found else None
