"""Mapped netlists: their cells, the most LUTs between two registers, and the most loads of a net.

Yosys's own timing analysis has no arcs for UltraScale+ DSPs and memories.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

Bits = Sequence[int | str]  # nets by their numbers; a constant is a string
Net = tuple[str, int]  # the part that drives it, and its number there

CLOCK = "clk"
ROM_PREFIX = "rom_column"  # in the names of the LUTs that are a ROM
FREE_CELLS = ("MUXF", "CARRY")  # beside the LUTs of a slice, with wires of their own


class Arc(NamedTuple):
    """The logic that drives a net."""

    levels: int
    inputs: tuple[int, ...]


@dataclass(frozen=True)
class Netlist:
    cells: Counter[str]
    rom_luts: int
    inputs: dict[str, Bits]
    outputs: dict[str, Bits]
    arcs: dict[int, Arc] = field(default_factory=dict)
    loads: Counter[int] = field(default_factory=Counter)
    names: dict[int, str] = field(default_factory=dict)


class Worst(NamedTuple):
    number: int
    where: str


def read_netlist(module: Mapping[str, Any]) -> Netlist:
    """From Yosys's JSON."""
    cells, ports = module["cells"].values(), module["ports"].items()
    netlist = Netlist(
        Counter(cell["type"] for cell in cells),
        sum(ROM_PREFIX in name and x["type"][:3] == "LUT" for name, x in module["cells"].items()),
        inputs={name: port["bits"] for name, port in ports if port["direction"] == "input"},
        outputs={name: port["bits"] for name, port in ports if port["direction"] == "output"},
    )
    for name, net in sorted(module["netnames"].items(), key=lambda item: -len(item[0])):
        if not net["hide_name"]:
            netlist.names.update(dict.fromkeys(_nets(net["bits"]), name.removeprefix("core.")))
    stores: dict[int, str] = {}  # nets that have no name but that of a register which they feed
    for cell in cells:
        pins = cell["connections"]
        inputs = [name for name in pins if cell["port_directions"][name] == "input"]
        netlist.loads.update(net for name in inputs for net in _nets(pins[name]))
        for output in pins.keys() - inputs:
            if through := _feeding(cell["type"], output, inputs):
                nets = tuple(net for name in through for net in _nets(pins[name]))
                arc = Arc(int(not cell["type"].startswith(FREE_CELLS)), nets)
                netlist.arcs.update(dict.fromkeys(_nets(pins[output]), arc))
            elif pins[output] and (name := netlist.names.get(pins[output][0])):
                stores |= {net: f"{name} (input)" for x in inputs for net in _nets(pins[x])}
    netlist.names.update(stores | netlist.names)
    return netlist


def worst_cases(
    netlists: Mapping[str, Netlist], connections: Mapping[str, Mapping[str, Bits]]
) -> tuple[Worst, Worst]:
    """The longest path and the most loaded net, of these parts as the top level joins them."""
    source = _sources(netlists, connections)
    arcs: dict[Net, tuple[int, list[Net]]] = {}
    loads = Counter[Net]()
    for part, netlist in netlists.items():
        for net, arc in netlist.arcs.items():
            arcs[part, net] = arc.levels, [source.get((part, x), (part, x)) for x in arc.inputs]
        for net, count in netlist.loads.items():
            if net not in netlist.inputs[CLOCK]:
                loads[source.get((part, net), (part, net))] += count

    def name(net: Net) -> str:
        return f"{net[0]}/{netlists[net[0]].names.get(net[1], 'logic')}"

    paths: dict[Net, tuple[int, Net]] = {}  # the levels up to a net, and where that path starts
    for end in TopologicalSorter({net: arc[1] for net, arc in arcs.items()}).static_order():
        own, inputs = arcs.get(end, (0, []))
        levels, start = max((paths[x] for x in inputs), default=(0, end))
        paths[end] = levels + own, start
    end = max(reversed(paths), key=lambda net: paths[net][0])
    ((busiest, fanout),) = loads.most_common(1)
    levels, start = paths[end]
    return Worst(levels, f"{name(start)} -> {name(end)}"), Worst(fanout, name(busiest))


def _nets(bits: Bits) -> Iterator[int]:
    return (bit for bit in bits if isinstance(bit, int))


def _feeding(cell: str, output: str, inputs: Sequence[str]) -> Sequence[str]:
    """The inputs that reach an output without a clock edge. Our DSPs have every register on."""
    if cell.startswith(("LUT", "INV", *FREE_CELLS)):
        return inputs
    if cell.startswith("RAM") and not cell.startswith("RAMB"):  # in LUTs, so its read is logic
        address = f"ADDR{output[2:]}" if output.startswith("DO") else "A"
        return [x for x in inputs if x.startswith("DPRA" if output == "DPO" else address)]
    return []


def _sources(
    netlists: Mapping[str, Netlist], connections: Mapping[str, Mapping[str, Bits]]
) -> dict[Net, Net]:
    """For each input of a part, the net that drives it, through any parts that only pass it on."""

    def joined(part: str, ports: Mapping[str, Bits]) -> Iterator[tuple[Net, int]]:
        for port, bits in ports.items():
            for own, outer in zip(bits, connections[part].get(port, ()), strict=False):
                if isinstance(own, int) and isinstance(outer, int):
                    yield (part, own), outer

    drivers = {outer: own for part, x in netlists.items() for own, outer in joined(part, x.outputs)}
    inputs = (pair for part, x in netlists.items() for pair in joined(part, x.inputs))
    source = {own: drivers[outer] for own, outer in inputs if outer in drivers}
    for net, driver in source.items():
        while driver in source:
            driver = source[net] = source[driver]
    return source
