from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.fpga.exporting import FpgaExport, PlanExport
    from aeroyolo.fpga.plan.summary import PlanSummary

SLOWEST_SHOWN = 3
LEAST_HARMLESS_BITS = 6


@options.with_groups(options.FPGA_LIMITS)
def command(
    model: Annotated[str, Argument(help="A network's name or .yaml, a checkpoint, .pt or .onnx.")],
    board: options.Board = defaults.BOARD,
    size: options.Size = None,
    classes: Annotated[int | None, Option(help="With a name: how many. 10 by default.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A folder for the report.")] = None,
    json: options.Json = False,
    **limits: object,
) -> None:
    """Plan the fastest FPGA design that fits, before or after training."""
    run("plan", json, show, model, board=board, size=size, classes=classes, out=out, **limits)


def show(result: "PlanSummary") -> Iterator[str]:
    width, height = result["size"]
    yield (
        f"{result['network']} at {width}x{height} on the {result['board']}, estimated at "
        f"{result['clock_mhz']:g} MHz: {result['fps']:.1f} FPS, {result['cycles_per_frame']:,} "
        f"cycles a frame, latency {result['latency_cycles']:,} cycles"
    )
    board = result["board_resources"]
    yield from table(
        [
            ("", "used", "limit", "board"),
            ("memory bytes", result["memory_bytes"], result["budget_bytes"], ""),
            *((f"  {kind}", count, "", "") for kind, count in result["memory_by_kind"].items()),
            (
                "BRAM18s, at most",
                result["cautious_bram18"],
                result["bram18_limit"],
                board["bram18"],
            ),
            ("URAMs", result["uram"], result["uram_limit"], board["uram"]),
            ("DSPs", result["dsp"], result["dsp_limit"], board["dsp"]),
            ("LUTs", result["lut"], result["lut_limit"], board["lut"]),
        ]
    )
    slowest = sorted(result["plan"], key=lambda row: -row["cycles"])[:SLOWEST_SHOWN]
    yield f"Slowest layers: {', '.join(row['layer'] for row in slowest)}"
    if len(dies := Counter(row["die"] for row in result["plan"])) > 1:
        yield "Layers by die: " + ", ".join(f"{n} on SLR{die}" for die, n in sorted(dies.items()))
    if result["dram_skips"]:
        yield "In DRAM: " + ", ".join(f"{x['from']} -> {x['to']}" for x in result["dram_skips"])
    counts = sorted(Counter(result["weight_bits"].values()).items(), reverse=True)
    yield "Layers by weight bits: " + ", ".join(f"{count} at {bits}" for bits, count in counts)
    if counts[-1][0] < LEAST_HARMLESS_BITS:
        yield "So few bits cost accuracy: compare the scores that `quantize` prints."


def show_plan_export(result: "PlanExport") -> Iterator[str]:
    yield from show(result)
    yield (
        f"{result['path']}: the plan alone. "
        "The RTL needs an INT8 model: run `train` and `quantize --board`."
    )


def show_fpga_export(result: "FpgaExport") -> Iterator[str]:
    yield from show(result)
    if result["bitstream"]:
        routed = result["routed"]
        yield (
            f"{result['path']}: RTL, and {result['bitstream']}, which occupies "
            f"{routed['memory_bytes']:,} bytes and meets {routed['clock_mhz']:g} MHz by Vivado's "
            f"reports. That gives {result['routed_fps']:.1f} FPS."
        )
    elif result.get("packaged_ip"):
        yield f"{result['path']}: RTL, a C header, and the IP in {result['packaged_ip']}."
    else:
        missing = " and ".join(result["missing_tools"])
        goal = "packaged IP" if result["ip"] else "bitstream"
        why = f", as {missing} is not installed" if missing else ""
        yield (
            f"{result['path']}: RTL and build scripts, but no {goal}{why}. "
            f"To build it, run: {result['command']}"
        )
