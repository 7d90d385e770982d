"""The optional libraries and tools: what each job needs, whether it is there, and how to get it."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from aeroyolo.errors import UserError

TOOLS_PREFIX = Path(sys.prefix, "eda")  # beside the Python that runs aeroyolo
INSTALL_TOOLS = (
    f"micromamba create -y -p {shlex.quote(str(TOOLS_PREFIX))} -c conda-forge "
    "'verilator>=5.052' 'yosys>=0.69'"
)


def tool_environment() -> dict[str, str]:
    """With the tools that were installed for aeroyolo first, and their compiler."""
    path = os.pathsep.join([str(TOOLS_PREFIX / "bin"), os.environ.get("PATH", os.defpath)])
    return {**os.environ, "PATH": path}


@dataclass(frozen=True)
class Extra:
    purpose: str
    modules: tuple[str, ...]
    install: str  # to be run in a checkout of the project
    programs: tuple[str, ...] = ()

    @property
    def missing(self) -> list[str]:
        path = tool_environment()["PATH"]
        modules = [name for name in self.modules if find_spec(name) is None]
        return modules + [name for name in self.programs if not shutil.which(name, path=path)]

    @property
    def advice(self) -> str:
        return (
            f"{self.purpose} needs {', '.join(self.missing)}. "
            f"In aeroyolo's checkout, run: {self.install}"
        )


EXTRAS = {
    "train": Extra(
        "Training, quantisation and ONNX export",
        ("torch", "brevitas", "onnxsim", "matplotlib", "jinja2"),
        "pip install '.[train]'",
    ),
    "tensorrt": Extra(
        "The TensorRT target",
        ("tensorrt_rtx_libs", "tensorrt_rtx_bindings"),
        "pip install '.[rtx]'",
    ),
    "plan": Extra(
        "Planning for an FPGA", ("scipy", "jinja2", "matplotlib"), "pip install '.[plan]'"
    ),
    "fpga": Extra(
        "The FPGA target (Python 3.11 or later)",
        ("finn", "qonnx", "torch", "onnxscript", "bitstring", "click", "scipy", "jinja2"),
        "pip install '.[train,finn]' && pip install --no-deps finn-plus==1.6.1",
    ),
    "simulate": Extra(
        "Simulating the FPGA's RTL",
        ("jinja2",),
        f"pip install '.[plan]' && {INSTALL_TOOLS}",
        ("verilator",),
    ),
    "synthesise": Extra("Synthesising the FPGA's RTL", (), INSTALL_TOOLS, ("yosys",)),
    "weights": Extra(
        "The starter model (non-commercial)", ("aeroyolo_weights",), "pip install ./weights"
    ),
}


def require(name: str) -> None:
    if EXTRAS[name].missing:
        raise UserError(EXTRAS[name].advice)
