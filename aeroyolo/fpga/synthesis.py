"""Mapping a folder's layers with Yosys, for counts that do not rest on the planner's formulas."""

import json
import math
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from typing_extensions import TypedDict

from aeroyolo.errors import UserError
from aeroyolo.extras import tool_environment
from aeroyolo.fpga.folder import Folder, Instance
from aeroyolo.fpga.kernel import TOP
from aeroyolo.fpga.plan.cost import Cost, total
from aeroyolo.fpga.plan.memory import BLOCK_BYTES
from aeroyolo.fpga.plan.summary import LayerRow, Resources, chip_resources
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


class Comparison(TypedDict):
    planned: Resources
    synthesised: Resources


class LayerComparison(Comparison):
    layer: str


class PartCounts(Instance, Resources):
    pass


class Synthesis(Comparison):
    """The counts are of the chosen layers together."""

    basis: str
    layers: list[LayerComparison]
    parts: list[PartCounts]


def synthesise_layers(folder: Folder, patterns: str | None) -> Synthesis:
    chosen = _covering(folder) if patterns is None else _matching(folder, patterns.split(","))
    parts = [part for part in folder.probes.parts if any(map(part.share, chosen))]
    mapped = list(zip(parts, _map_parts(folder, parts), strict=True))
    rows = [row for row in folder.design["plan"] if row["layer"] in chosen]
    planned = {row["layer"]: _planned_cost(row) for row in rows}
    found = {
        layer: total(cost.times(part.share(layer)) for part, cost in mapped) for layer in planned
    }
    return {
        "basis": "synthesised",
        **_compare(total(planned.values()), total(found.values())),
        "layers": [{"layer": layer, **_compare(planned[layer], found[layer])} for layer in planned],
        "parts": [
            {"name": part.name, "kind": part.kind, "layer": part.layer, **chip_resources(cost)}
            for part, cost in mapped
        ],
    }


def _planned_cost(row: LayerRow) -> Cost:
    return Cost(row["memory_bytes"], row["bram18"], row["uram"], row["dsp"], row["lut"])


def _compare(planned: Cost, synthesised: Cost) -> Comparison:
    return {"planned": chip_resources(planned), "synthesised": chip_resources(synthesised)}


def _matching(folder: Folder, patterns: Sequence[str]) -> set[str]:
    names, chosen = {part.layer for part in folder.probes.parts}, set()
    for pattern in patterns:
        found = {name for name in names if fnmatchcase(name, pattern.strip().lower())}
        if not found:
            raise UserError(f"No layer matches '{pattern}'. The folder's plan.html lists them.")
        chosen |= found
    return chosen


def _covering(folder: Folder) -> set[str]:
    """For each kind of part, the rarest first, the layer with the fewest LUTs that has one."""
    parts, luts = folder.probes.parts, {row["layer"]: row["lut"] for row in folder.design["plan"]}
    chosen: set[str] = set()
    for kind, _ in reversed(Counter(part.kind for part in parts).most_common()):
        having = [part.layer for part in parts if part.kind == kind]
        if chosen.isdisjoint(having):
            chosen.add(min(having, key=luts.__getitem__))
    return chosen


def _map_parts(folder: Folder, parts: Sequence[Part]) -> Iterator[Cost]:
    """Each part's resources. It is mapped alone, so nothing is saved across its ports."""
    rounds = math.ceil(len(parts) / (PARTS_PER_RUN * usable_cores()))
    each = math.ceil(len(parts) / (rounds * usable_cores()))  # so that no core is left idle
    runs = [parts[start : start + each] for start in range(0, len(parts), each)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        results = pool.map(partial(_run_yosys, folder), runs)
        for run, cells in zip(track(runs, "Synthesising"), results, strict=True):
            yield from (_count_cells(part, cells[f"\\{part.name}"]) for part in run)


def _run_yosys(folder: Folder, parts: Sequence[Part]) -> dict[str, dict[str, int]]:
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


def _count_cells(part: Part, cells: dict[str, int]) -> Cost:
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
    return Cost(**counts)
