"""Mapping a folder's layers with Yosys, for counts that do not rest on the planner's formulas."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

from typing_extensions import TypedDict

from aeroyolo.errors import UserError
from aeroyolo.fpga.folder import Folder, Instance
from aeroyolo.fpga.plan.cost import Cost, total
from aeroyolo.fpga.plan.memory import BLOCK_BYTES
from aeroyolo.fpga.plan.summary import LayerRow, Resources, chip_resources
from aeroyolo.fpga.synth.netlist import Netlist, worst_cases
from aeroyolo.fpga.synth.yosys import map_parts, top_level_connections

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
    lut_levels: int  # the most LUTs between two registers
    longest_path: str
    fanout: int  # the most loads of a net, the clock aside
    busiest_net: str
    flip_flops: int
    layers: list[LayerComparison]
    parts: list[PartCounts]


def synthesise_layers(folder: Folder, patterns: str) -> Synthesis:
    chosen, connections = _matching(folder, patterns.split(",")), top_level_connections(folder)
    parts = [part for part in folder.probes.parts if any(map(part.share, chosen))]
    netlists = dict(zip((part.name for part in parts), map_parts(folder, parts), strict=True))
    mapped = [(part, _count_cells(netlists[part.name])) for part in parts]
    path, net = worst_cases(netlists, connections)
    rows = [row for row in folder.design["plan"] if row["layer"] in chosen]
    planned = {row["layer"]: _planned_cost(row) for row in rows}
    found = {
        layer: total(cost.times(part.share(layer)) for part, cost in mapped) for layer in planned
    }
    return {
        "basis": "synthesised",
        "lut_levels": path.number,
        "longest_path": path.where,
        "fanout": net.number,
        "busiest_net": net.where,
        "flip_flops": sum(x.cells["FDRE"] + x.cells["FDSE"] for x in netlists.values()),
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


def _count_cells(netlist: Netlist) -> Cost:
    cells, counts = netlist.cells, Counter[str]()
    for cell, (resource, each) in BLOCK_CELLS.items():
        counts[resource] += each * cells[cell]
    memory_luts = sum(each * cells[cell] for cell, each in MEMORY_LUTS.items())
    counts["lut"] = memory_luts + sum(n for cell, n in cells.items() if cell.startswith("LUT"))
    memory_luts += netlist.rom_luts
    blocks = {"distributed": memory_luts, "block": counts["bram18"], "ultra": counts["uram"]}
    counts["memory_bytes"] = sum(size * blocks[style] for style, size in BLOCK_BYTES.items())
    return Cost(**counts)
