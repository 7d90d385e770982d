from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import Result, run, table

SLOWEST_SHOWN = 3
LEAST_HARMLESS_BITS = 6


def command(
    model: Annotated[str, Argument(help="A network name, a checkpoint or an INT8 .onnx file.")],
    board: options.Board = defaults.BOARD,
    budget: options.Budget = defaults.BUDGET,
    dsp: options.Dsp = None,
    fps: options.Fps = None,
    clock: options.Clock = defaults.CLOCK_MHZ,
    on_chip: options.OnChip = False,
    size: options.Size = None,
    classes: Annotated[int | None, Option(help="With a name: how many. 10 by default.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A folder for the report.")] = None,
    json: options.Json = False,
) -> None:
    """Plan the fastest FPGA design that fits, before or after training."""
    limits = {"budget": budget, "dsp": dsp, "fps": fps, "clock": clock, "on_chip": on_chip}
    run("plan", json, show, model, board=board, size=size, classes=classes, out=out, **limits)


def show(result: Result) -> Iterator[str]:
    width, height = result["size"]
    yield (
        f"{result['network']} at {width}x{height} on the {result['board']}, estimated at "
        f"{result['clock_mhz']:g} MHz: {result['fps']:.1f} FPS, {result['cycles_per_frame']:,} "
        f"cycles a frame, latency {result['latency_cycles']:,} cycles"
    )
    names = {"bram18": "BRAM18s", "uram": "URAMs", "dsp": "DSPs", "lut": "LUTs"}
    yield from table(
        [
            ("", "used", "of"),
            ("memory bytes", result["memory_bytes"], result["budget_bytes"]),
            *((f"  {kind}", count, "") for kind, count in result["memory_by_kind"].items()),
            *((name, result[key], result["board_resources"][key]) for key, name in names.items()),
        ]
    )
    slowest = sorted(result["plan"], key=lambda row: -row["cycles"])[:SLOWEST_SHOWN]
    yield f"Slowest layers: {', '.join(row['layer'] for row in slowest)}"
    if result["dram_skips"]:
        yield "In DRAM: " + ", ".join(f"{x['from']} -> {x['to']}" for x in result["dram_skips"])
    counts = sorted(Counter(result["weight_bits"].values()).items(), reverse=True)
    yield "Layers by weight bits: " + ", ".join(f"{count} at {bits}" for bits, count in counts)
    if counts[-1][0] < LEAST_HARMLESS_BITS:
        yield "So few bits cost accuracy: compare the scores that `quantize` prints."
