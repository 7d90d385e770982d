"""The optional libraries and tools: what each job needs, whether it is there, and how to get it."""

import os
import platform
import shlex
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from aeroyolo.errors import UserError

TOOLS_PREFIX = Path(sys.prefix, "eda")  # beside the Python that runs aeroyolo
PYTHON = shlex.quote(sys.executable)

IS_JETSON = "tegra" in platform.release()
RTX_MODULES = ("tensorrt_rtx_libs", "tensorrt_rtx_bindings")
TENSORRT_MODULES = ("tensorrt",)
JETPACK_INSTALL = "sudo apt install nvidia-jetpack"
if sys.prefix != sys.base_prefix:  # its bindings are a system package, which a venv must let in
    JETPACK_INSTALL += (
        f" && /usr/bin/python3 -m venv --system-site-packages {shlex.quote(sys.prefix)}"
    )
NVIDIA_INSTALL = f"aeroyolo install cuda && {PYTHON} -m pip install tensorrt"
TENSORRT_INSTALL = {
    "rtx": "aeroyolo install tensorrt",
    "tensorrt": JETPACK_INSTALL if IS_JETSON else NVIDIA_INSTALL,
}
# A board's venv also sees Ubuntu's older releases, which do not import beside pip's NumPy 2.
OLDEST = {"matplotlib": (3, 8), "scipy": (1, 11)}


def is_installed(module: str) -> bool:
    try:
        if find_spec(module) is None:
            return False
        return module not in OLDEST or _release(module) >= OLDEST[module]
    except ModuleNotFoundError:  # its parent package
        return False


def _release(package: str) -> tuple[int, ...]:
    from importlib.metadata import version

    return tuple(map(int, version(package).split(".")[:2]))


def tool_environment() -> dict[str, str]:
    """With the tools that were installed for aeroyolo first, and their compiler."""
    path = os.pathsep.join([str(TOOLS_PREFIX / "bin"), os.environ.get("PATH", os.defpath)])
    return {**os.environ, "PATH": path}


@dataclass(frozen=True)
class Extra:
    name: str
    purpose: str
    modules: tuple[str, ...]
    groups: tuple[str, ...] = ()  # of pyproject.toml's optional dependencies
    programs: tuple[str, ...] = ()
    instead: tuple[str, ...] = ()  # modules that serve as well
    by_hand: str = ""  # a command that is for the user to run

    @property
    def missing(self) -> list[str]:
        if self.instead and all(map(is_installed, self.instead)):
            return []
        path = tool_environment()["PATH"]
        modules = [name for name in self.modules if not is_installed(name)]
        return modules + [name for name in self.programs if not shutil.which(name, path=path)]

    @property
    def install(self) -> str:
        return self.by_hand or f"aeroyolo install {self.name}"

    @property
    def advice(self) -> str:
        return f"{self.purpose} needs {', '.join(self.missing)}. Run: {self.install}"


_TABLE = (
    Extra(
        "train",
        "Training, quantisation and ONNX export",
        ("torch", "brevitas", "onnxsim", "matplotlib", "jinja2"),
        ("train",),
    ),
    Extra(
        "tensorrt",
        "The TensorRT target",
        TENSORRT_MODULES if IS_JETSON else RTX_MODULES,
        ("rtx",),
        instead=(*TENSORRT_MODULES, "cuda.bindings"),
        by_hand=JETPACK_INSTALL if IS_JETSON else "",
    ),
    Extra("cuda", "Using an NVIDIA GPU for engines", ("cuda.bindings",), ("cuda",)),
    Extra("plot", "Drawing plots", ("matplotlib",), ("plot",)),
    Extra("plan", "Planning for an FPGA", ("scipy", "jinja2", "matplotlib"), ("plan",)),
    Extra(
        "fpga",
        "The FPGA target (Python 3.11 or later)",
        ("finn", "qonnx", "torch", "onnxscript", "bitstring", "click", "scipy", "jinja2"),
        ("train", "finn"),
    ),
    Extra("simulate", "Simulating the FPGA's RTL", ("jinja2",), ("plan", "conda"), ("verilator",)),
    Extra("synthesise", "Synthesising the FPGA's RTL", (), ("conda",), ("yosys",)),
    Extra("weights", "A starter model", ("aeroyolo_weights",)),
)
EXTRAS = {extra.name: extra for extra in _TABLE}


def require(name: str) -> None:
    if EXTRAS[name].missing:
        raise UserError(EXTRAS[name].advice)
