from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options, plan
from aeroyolo.cli.shell import Result, run


def command(
    model: Annotated[Path, Argument(help="A checkpoint or an .onnx file.")],
    to: Annotated[str, Option(help="onnx, qonnx, tensorrt or fpga.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to write; for fpga, a folder.")],
    size: options.Size = None,
    board: options.Board = defaults.BOARD,
    budget: options.Budget = defaults.BUDGET,
    dsp: options.Dsp = None,
    fps: options.Fps = None,
    clock: options.Clock = defaults.CLOCK_MHZ,
    on_chip: options.OnChip = False,
    bitstream: Annotated[bool, Option(help="Build it, where AMD's tools are installed.")] = True,
    json: options.Json = False,
) -> None:
    """Write a model as ONNX, QONNX, a TensorRT engine or an FPGA accelerator."""
    limits = {"budget": budget, "dsp": dsp, "fps": fps, "clock": clock, "on_chip": on_chip}
    run("export", json, show, model, to, out, size=size, board=board, bitstream=bitstream, **limits)


def show(result: Result) -> Iterator[str]:
    if "memory_bytes" in result:
        yield from plan.show(result)
        yield f"{result['path']}: {_fpga_outcome(result)}"
    elif "convolutions" in result:
        yield (
            f"{result['path']}: {result['int8_convolutions']} of {result['convolutions']} "
            f"convolutions in INT8, built by {result['builder']}"
        )
    else:
        yield f"{result['path']}: {result['bytes'] / 1e6:.2f} MB"


def _fpga_outcome(result: Result) -> str:
    if "command" not in result:
        return "the plan alone. The RTL needs an INT8 model: run `train` and `quantize --board`."
    if result["bitstream"]:
        routed = result["routed"]
        return (
            f"RTL, and {result['bitstream']}, which occupies {routed['memory_bytes']:,} bytes and "
            f"meets {routed['clock_mhz']:g} MHz by Vivado's reports."
        )
    missing = " and ".join(result["missing_tools"])
    why = f", as {missing} is not installed" if missing else ""
    return f"RTL and build scripts, but no bitstream{why}. To build it, run: {result['command']}"
