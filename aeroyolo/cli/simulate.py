import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.fpga.sim.cosimulation import Simulation

FIFOS_SHOWN = 10


def command(
    folder: options.FpgaFolder,
    source: Annotated[Path | None, Option(help="Images; generated scenes by default.")] = None,
    frames: Annotated[int | None, Option(help="By default, enough to fill the pipeline.")] = None,
    stalls: Annotated[float, Option(help="The share of cycles in which each port stalls.")] = 0.0,
    dram_latency: Annotated[int, Option(help="In cycles.")] = defaults.DRAM_LATENCY,
    seed: Annotated[int, Option(help="Seeds the stalls and the scenes.")] = 0,
    json: options.Json = False,
) -> None:
    """Run an FPGA folder's RTL in Verilator, and compare it with the integer reference."""
    conditions = {"stalls": stalls, "dram_latency": dram_latency, "seed": seed}
    result = run("simulate", json, show, folder, source=source, frames=frames, **conditions)
    if not result["passed"]:
        first = next(iter(result["differing_layers"]), "the transfer of the results")
        sys.exit(f"Error: The RTL differs from the integer reference, first in {first}.")


def show(result: "Simulation") -> Iterator[str]:
    yield (
        f"Simulated {result['frames']} frames: {result['mismatches']:,} of {result['values']:,} "
        f"output values differ, and {len(result['differing_layers'])} of {result['layers']} layers"
    )
    planned = result["planned"]
    yield from table(
        [
            ("", "simulated", "planned"),
            ("cycles a frame", result["cycles_per_frame"], planned["cycles_per_frame"]),
            ("latency in cycles", result["latency_cycles"], planned["latency_cycles"]),
        ]
    )
    yield f"{result['fps']:.1f} FPS at an assumed {result['clock_mhz']:g} MHz"
    if not result["pipeline_filled"]:
        yield "Too few frames to fill the pipeline: its sustained rate may differ."
    deepest = sorted(result["fifos"], key=lambda row: -row["depth"])[:FIFOS_SHOWN]
    yield from table(
        [
            (f"deepest of {len(result['fifos'])} FIFOs; --json has all", "in", "depth", "peak"),
            *((row["edge"], row["style"], row["depth"], row["peak"]) for row in deepest),
        ]
    )
