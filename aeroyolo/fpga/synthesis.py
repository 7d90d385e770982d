"""Mapping a folder's parts with Yosys, for counts that do not rest on the planner's formulas."""

import json
import math
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from aeroyolo.errors import UserError
from aeroyolo.extras import tool_environment
from aeroyolo.fpga.folder import Folder
from aeroyolo.fpga.kernel import TOP
from aeroyolo.fpga.plan.memory import BLOCK_BYTES
from aeroyolo.fpga.probes import STREAMER, Part
from aeroyolo.launch import usable_cores
from aeroyolo.progress import track

PARTS_PER_RUN = 24  # Yosys takes seconds to load its libraries
# VERILATOR selects the MVAU's behavioural branch, so Yosys finds the DSPs for itself.
READ = (
    "read_slang -DVERILATOR --allow-use-before-declare --timescale 1ns/1ps -Wnone "
    "--ignore-timing --ignore-assertions --unroll-limit 1000000"
)
SYNTHESISE = "synth_xilinx -family xcup -uram -noiopad -noclkbuf"
# Yosys has another word for a ROM in LUTs than Vivado, and reads a parameter's text as a number.
LUT_ROMS = 'setattr -set rom_style "logic" a:rom_style=88\'h' + b"distributed".hex()
BLOCK_CELLS = {
    "RAMB18E2": ("bram18", 1),
    "RAMB36E2": ("bram18", 2),
    "URAM288": ("uram", 1),
    "DSP48E2": ("dsp", 1),
}
MEMORY_LUTS = {  # in each cell
    **dict.fromkeys(("SRL16E", "SRLC32E", "RAM32X1S", "RAM64X1S"), 1),
    **dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2),
    **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4),
    **dict.fromkeys(("RAM32M16", "RAM64M8", "RAM256X1D", "RAM512X1S", "RAM32X16DR8"), 8),
    "RAM64X8SW": 8,
}


def synthesise_parts(folder: Folder, parts: Sequence[Part]) -> Iterator[Counter[str]]:
    """Each part's resources. It is mapped alone, so nothing is saved across its ports."""
    rounds = math.ceil(len(parts) / (PARTS_PER_RUN * usable_cores()))
    each = math.ceil(len(parts) / (rounds * usable_cores()))  # so that no core is left idle
    runs = [parts[start : start + each] for start in range(0, len(parts), each)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        results = pool.map(partial(_run, folder), runs)
        for run, cells in zip(track(runs, "Synthesising"), results, strict=True):
            yield from (_resources(part, cells[f"\\{part.name}"]) for part in run)


def _run(folder: Folder, parts: Sequence[Part]) -> dict[str, dict[str, int]]:
    sources = [name for name in folder.kernel.sources if name != f"{TOP}.v"]
    with tempfile.TemporaryDirectory() as scratch:
        script = []
        for part in parts:
            own = [x for x in sources if "_rtl_" not in x or x.startswith(part.module)]
            settings = [f"-G{key}={value}" for key, value in part.settings().items()]
            script += [" ".join([READ, "--top", part.module, *settings, *own])]
            script += [f"rename {part.module} {part.name}"]
        script += [LUT_ROMS]
        script += [
            f"read_verilog -lib -specify +/xilinx/cells_{name}.v" for name in ("sim", "xtra")
        ]
        script += [f"{SYNTHESISE} -run prepare:check", "tee -q -o /dev/stdout stat -json"]
        Path(scratch, "parts.ys").write_text("\n".join(script))
        run = subprocess.run(
            ["yosys", "-qq", "-s", Path(scratch, "parts.ys")],
            cwd=folder.rtl(),
            env=tool_environment(),
            capture_output=True,
            text=True,
        )
    if run.returncode:
        raise UserError(f"Yosys could not map the RTL: {run.stderr.strip()[-1000:]}")
    modules = json.loads(run.stdout[run.stdout.index("{") :])["modules"]
    return {name: module["num_cells_by_type"] for name, module in modules.items()}


def _resources(part: Part, cells: dict[str, int]) -> Counter[str]:
    counts = Counter[str]()
    for cell, (resource, each) in BLOCK_CELLS.items():
        counts[resource] += each * cells.get(cell, 0)
    memory_luts = sum(each * cells.get(cell, 0) for cell, each in MEMORY_LUTS.items())
    logic_luts = sum(count for cell, count in cells.items() if cell.startswith("LUT"))
    counts["lut"] = memory_luts + logic_luts
    if part.kind == STREAMER and part.parameters["STYLE"] == "distributed":
        memory_luts += logic_luts  # a ROM in LUTs is logic
    blocks = {"distributed": memory_luts, "block": counts["bram18"], "ultra": counts["uram"]}
    counts["memory_bytes"] = sum(size * blocks[style] for style, size in BLOCK_BYTES.items())
    return counts
