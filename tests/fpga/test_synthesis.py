"""The kernel in Yosys: its counts, its longest path and its busiest net."""

from collections import Counter

import pytest

from aeroyolo import api
from aeroyolo.fpga.synth.netlist import read_netlist, worst_cases

MOST_LEVELS, MOST_LOADS = 5, 200


@pytest.mark.slow
def test_a_small_kernel_has_short_paths_few_loads_and_the_planned_resources(fpga_folder):
    result = api.synthesise(fpga_folder)
    assert 2 < result["lut_levels"] <= MOST_LEVELS, result["longest_path"]
    assert 100 < result["fanout"] <= MOST_LOADS, result["busiest_net"]
    for row in result["layers"]:
        for key in ("dsp", "bram18", "uram"):
            assert row["synthesised"][key] == row["planned"][key], (row["layer"], key)
    for key in ("memory_bytes", "lut"):
        assert result["planned"][key] == pytest.approx(result["synthesised"][key], rel=0.1)
    parts = {part["name"]: part for part in result["parts"]}
    for rom in ("MVAU_rtl_1_table", "MVAU_rtl_2_table"):  # of one LUT a column, and of several
        assert parts[rom]["memory_bytes"] > 0.9 * 8 * parts[rom]["lut"] > 0


def part(*cells):
    """Each cell is its type and its pins, the output last. Net 1 is the input, and 9 the output."""
    ports = {"clk": ("input", 0), "in": ("input", 1), "out": ("output", 9)}
    return read_netlist(
        {
            "ports": {
                name: {"direction": way, "bits": [net]} for name, (way, net) in ports.items()
            },
            "netnames": {f"net{net}": {"bits": [net], "hide_name": 0} for net in range(10)},
            "cells": {
                str(number): {
                    "type": kind,
                    "connections": {pin: [net] for pin, net in pins.items()},
                    "port_directions": dict.fromkeys(pins, "input") | {[*pins][-1]: "output"},
                }
                for number, (kind, pins) in enumerate(cells)
            },
        }
    )


def test_paths_and_loads_are_followed_from_part_to_part():
    source = part(
        ("FDRE", {"C": 0, "D": 1, "Q": 2}),
        ("RAM64M8", {"WCLK": 0, "DIA": 1, "ADDRA": 2, "DOA": 3}),
        ("MUXF7", {"I0": 3, "O": 4}),
        ("LUT1", {"I0": 4, "O": 9}),
    )
    sink = part(
        ("LUT2", {"I0": 1, "I1": 1, "O": 2}),
        ("CARRY4", {"S": 2, "O": 3}),
        ("INV", {"I": 3, "O": 4}),
        *[("FDRE", {"C": 0, "D": 4, "Q": 5})] * 2,
        *[("FDRE", {"C": 0, "D": "0", "Q": 6})] * 9,
        ("LUT1", {"I0": 5, "O": 9}),
    )
    joins = {"a": {"clk": [70], "out": [71]}, "b": {"in": [71]}, "c": {"in": [71]}}
    path, net = worst_cases({"a": source, "b": sink, "c": sink}, joins)
    assert path.number == 4 and path.where in ("a/net2 -> b/net4", "a/net2 -> c/net4")
    assert net == (4, "a/net9") and sink.cells == Counter(FDRE=11, LUT1=1, LUT2=1, CARRY4=1, INV=1)
