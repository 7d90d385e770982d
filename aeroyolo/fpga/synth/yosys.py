"""Running Yosys so that it builds what Vivado would."""

import json
import math
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from aeroyolo.errors import UserError
from aeroyolo.extras import tool_environment
from aeroyolo.fpga.constants import LONGEST_FLIP_FLOP_DELAY
from aeroyolo.fpga.folder import Folder
from aeroyolo.fpga.kernel import DSP_MODEL, TOP
from aeroyolo.fpga.probes import Part
from aeroyolo.fpga.synth.netlist import ROM_PREFIX, Netlist, read_netlist
from aeroyolo.launch import usable_cores
from aeroyolo.progress import track

PARTS_PER_RUN = 48  # Yosys takes seconds to load its libraries
ERRORS_SHOWN = 4
ROM_FILES = [Path(__file__).with_name(name) for name in ("rom.txt", "rom_map.v")]
READ = "read_slang --timescale 1ns/1ps -Wnone --unroll-limit 1000000"
SYNTHESISE = "synth_xilinx -family xcup -uram -noiopad -noclkbuf -nosrl"
# Yosys reads a parameter's text as a number.
LUT_ROMS = f"a:rom_style=88'h{b'distributed'.hex()} a:rom_style=distributed"
KEEP_COPIES = "setattr -set keep 1 a:keep %ci2:+[Q] t:$*dff* %i"  # Yosys wants it on the cell
MAPPING = (
    KEEP_COPIES,
    f"{SYNTHESISE} -run prepare:map_memory",
    # Left alone, it would make a ROM a tree of multiplexers, at three times the LUTs.
    f"memory_libmap -lib rom.txt {LUT_ROMS}",
    f"{SYNTHESISE} -run map_memory:map_luts",
    "opt_expr -mux_undef -noclkinv",
    "abc -luts 2:2,3,6:5,10,20",
    "setattr -set rom 1 t:$__ROM_",
    "techmap -map rom_map.v",
    "opt_lut_ins",
    "opt_merge",
    "rename -hide a:rom",
    f"rename -enumerate -pattern {ROM_PREFIX}% a:rom",
    "clean",
    "techmap -map +/xilinx/ff_map.v",
    f"xilinx_srl -fixed -minlen {LONGEST_FLIP_FLOP_DELAY + 1} a:shreg_extract=yes %ci2:+[Q]",
    "techmap -map +/xilinx/lut_map.v -map +/xilinx/cells_map.v -D LUT_WIDTH=6",
    "xilinx_dffopt",
    "opt_lut_ins -tech xilinx",
    "clean",
)


def map_parts(folder: Folder, parts: Sequence[Part]) -> Iterator[Netlist]:
    """Each is mapped alone, so nothing is saved across its ports."""
    rounds = math.ceil(len(parts) / (PARTS_PER_RUN * usable_cores()))
    each = math.ceil(len(parts) / (rounds * usable_cores()))  # so that no core is left idle
    runs = [parts[start : start + each] for start in range(0, len(parts), each)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        results = pool.map(partial(_map_together, folder), runs)
        for _, netlists in zip(track(runs, "Synthesising"), results, strict=True):
            yield from netlists


def top_level_connections(folder: Folder) -> dict[str, dict[str, list[int | str]]]:
    """By instance and port, the numbers of the top level's nets. A constant bit is a string."""
    cells = _run(folder, [f"read_verilog {TOP}.v"], [TOP])[TOP]["cells"]
    return {name: cell["connections"] for name, cell in cells.items()}


def _map_together(folder: Folder, parts: Sequence[Part]) -> list[Netlist]:
    modules = [name for name in folder.kernel.sources if name.startswith("ay_")]
    script = []
    for part in parts:
        wrapper = [] if part.module.startswith("ay_") else [f"{part.module}.v"]
        sources = [DSP_MODEL.name, *modules, *wrapper]
        settings = [f"-G{key}={value}" for key, value in part.settings().items()]
        script += [
            " ".join([READ, "--blackboxed-module DSP48E2 --top", part.module, *settings, *sources])
        ]
        script += [f"rename {part.module} {part.name}", "delete =DSP48E2"]
    script += [f"read_verilog -lib -specify +/xilinx/cells_{name}.v" for name in ("sim", "xtra")]
    script += MAPPING
    mapped = _run(folder, script, [part.name for part in parts])
    return [read_netlist(mapped[part.name]) for part in parts]


def _run(folder: Folder, script: Sequence[str], modules: Sequence[str]) -> dict[str, Any]:
    """Every file is linked into one folder, as Yosys cannot take a path with spaces."""
    rtl, names = folder.rtl().resolve(), {*folder.kernel.sources, *folder.kernel.memories}
    files = {name: rtl / name for name in names} | {x.name: x for x in (*ROM_FILES, DSP_MODEL)}
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in files.items():
            Path(scratch, name).symlink_to(path)
        Path(scratch, ".ys").write_text("\n".join([*script, f"json -o .json {' '.join(modules)}"]))
        command = ["yosys", "-qq", "-l", ".log", "-s", ".ys"]
        run = subprocess.run(command, cwd=scratch, env=tool_environment(), capture_output=True)
        if run.returncode:
            log = Path(scratch, ".log").read_text(errors="replace").splitlines()
            errors = [line for line in log if "error:" in line.lower()][:ERRORS_SHOWN]
            raise UserError("\n".join(["Yosys could not map the RTL.", *errors]))
        return dict(json.loads(Path(scratch, ".json").read_text())["modules"])
