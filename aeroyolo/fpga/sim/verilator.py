"""Compiling a folder's RTL and the test bench into a simulator."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from aeroyolo.errors import UserError
from aeroyolo.extras import tool_environment
from aeroyolo.files import replacing, value_hash, writable_folder
from aeroyolo.fpga.folder import BUILD_FOLDER, Folder
from aeroyolo.fpga.kernel import CONTROL_PORT, DSP_MODEL, MEMORY_PORT, TOP, VIDEO_PORT
from aeroyolo.fpga.rtl.signals import CONTROL, MASTER, VIDEO, kernel_signals
from aeroyolo.fpga.rtl.templates import render
from aeroyolo.launch import usable_cores
from aeroyolo.progress import say

BENCH_FOLDER = Path(__file__).with_name("bench")
MODELS = (DSP_MODEL, BENCH_FOLDER / "ay_memory_model.sv")
FLAGS = (
    *("--cc", "--exe", "--build", "-O3", "--no-timing", "--timescale", "1ns/1ps"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--quiet", "--x-assign", "fast"),
    *("--x-initial", "unique", "--output-split", "40000", "--output-split-cfuncs", "500"),
)
# For make. A quick build takes 40% less time, and its simulator runs a third longer.
OPTIMISED = ("OPT_FAST=-O2", "OPT_GLOBAL=-O2")
QUICK = ("OPT_FAST=-Og", "OPT_GLOBAL=-O0")
ONE_FILE = "VM_PARALLEL_BUILDS=0"  # for so little C++ that its headers would take most of the time
SHORT_LATENCY_CYCLES = 1_000_000
FEW_DSPS = 300
SHOWN_CHARACTERS = 2000
DIGEST_MULTIPLIER = 1_000_003  # odd, so that one changed value always changes a layer's digest


def build_simulator(folder: Folder) -> Path:
    """It is kept in the folder, and made again when any HDL changes. It reads weights anew."""
    bench = render(
        BENCH_FOLDER / "bench.sv.jinja",
        top=TOP,
        prefix=CONTROL_PORT,
        control=CONTROL,
        master=MASTER,
        memory=MEMORY_PORT,
        camera=VIDEO_PORT if folder.kernel.video else None,
        video=VIDEO,
        signals=kernel_signals(folder.kernel.video),
        probes=folder.probes,
        multiplier=DIGEST_MULTIPLIER,
    )
    rtl = folder.rtl()
    paths = [rtl / name for name in folder.kernel.sources]
    paths += [*MODELS, BENCH_FOLDER / "host.cpp"]
    sources = {path.name: path.read_text(encoding="utf-8") for path in paths} | {"bench.sv": bench}
    settings = _make_settings(folder)
    machine = platform.node(), platform.machine()  # a folder may travel
    key = value_hash(sources, FLAGS, settings, machine)
    program = folder.path / BUILD_FOLDER / f"simulator-{key[:16]}"
    if not os.access(program, os.X_OK):
        writable_folder(program.parent)
        say("Compiling the RTL in Verilator")
        compile_bench(sources, program, settings)
        for other in set(program.parent.glob("simulator-*")) - {program}:
            other.unlink(missing_ok=True)
    return program.resolve()


def _make_settings(folder: Folder) -> tuple[str, ...]:
    """A short simulation would not win back the time that optimising takes."""
    if folder.design["latency_cycles"] > SHORT_LATENCY_CYCLES:
        return OPTIMISED
    return (*QUICK, ONE_FILE) if folder.design["dsp"] <= FEW_DSPS else QUICK


def compile_bench(sources: Mapping[str, str], program: Path, settings: Sequence[str]) -> None:
    """The top module is `bench`. It is built elsewhere, as make cannot take a path with spaces."""
    make = [word for setting in ("-s", *settings) for word in ("-MAKEFLAGS", setting)]
    command = [
        "verilator",
        *FLAGS,
        *make,
        "-j",
        str(usable_cores()),
        "--top-module",
        "bench",
        *sources,
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in sources.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        run = subprocess.run(
            command, cwd=scratch, env=tool_environment(), capture_output=True, text=True
        )
        if run.returncode:
            errors = run.stderr[max(0, run.stderr.lower().find("error") - 1) :]
            raise UserError(f"Verilator could not build the RTL:\n{errors[:SHOWN_CHARACTERS]}")
        with replacing(program) as partial:
            shutil.copy(Path(scratch, "obj_dir", "Vbench"), partial)
