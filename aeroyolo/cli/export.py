import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from aeroyolo import defaults
from aeroyolo.cli import options, plan
from aeroyolo.cli.shell import run

if TYPE_CHECKING:
    from aeroyolo.export.backend import ExportedFile
    from aeroyolo.jetson.export import ExportedEngine
    from aeroyolo.runtime.backends import Exported


@options.with_groups(options.FPGA_LIMITS)
def command(
    model: Annotated[Path, Argument(help="A checkpoint, a .pt or an .onnx file.")],
    to: Annotated[str, Option(help="onnx, qonnx, tensorrt or fpga.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to write; for fpga, a folder.")],
    size: options.Size = None,
    for_tensorrt: Annotated[
        bool,
        Option(
            "--for-tensorrt",
            help="INT8 ONNX in the form that trtexec and DeepStream need. OpenVINO misreads it.",
        ),
    ] = False,
    layout: Annotated[
        str,
        Option(help="An ONNX file's outputs: raw heads, or decoded as yolov5 or yolov8 exports."),
    ] = "heads",
    precision: Annotated[
        str | None, Option(help="Of an engine from a float model: fp16 (the default) or fp32.")
    ] = None,
    batch: Annotated[
        str,
        Option(
            metavar="N",
            help="The frames that an engine or an ONNX file takes at once; for ONNX, also dynamic.",
        ),
    ] = "1",
    builder: Annotated[
        str | None, Option(help="rtx (the default where it is installed) or tensorrt.")
    ] = None,
    timing_cache: Annotated[
        Path | None, Option(help="TensorRT's kernel timings; by default in ~/.cache/aeroyolo.")
    ] = None,
    board: options.Board = defaults.BOARD,
    bitstream: Annotated[bool, Option(help="Build it, where AMD's tools are installed.")] = True,
    ip: Annotated[
        bool, Option("--ip", help="Stop at a packaged IP, for a block design of your own.")
    ] = False,
    input: Annotated[
        str, Option(help="An FPGA's frames: memory, or stream for AXI4-Stream video into an IP.")
    ] = "memory",
    json: options.Json = False,
    **limits: object,
) -> None:
    """Write a model as ONNX, QONNX, a TensorRT engine or an FPGA accelerator."""
    fpga = {"board": board, "bitstream": bitstream, "ip": ip, "input": input, **limits}
    frames = int(batch) if re.fullmatch(r"\d{1,9}", batch) else batch.lower()
    engine = {"precision": precision, "batch": frames, "builder": builder}
    chosen = {
        "size": size,
        "layout": layout,
        "for_tensorrt": for_tensorrt,
        "timing_cache": timing_cache,
    }
    run("export", json, show, model, to, out, **chosen, **engine, **fpga)


def show(result: "Exported") -> Iterable[str]:
    own = SHOW_BY_KIND.get(result["kind"])
    return own(result) if own else [result["path"]]


def _show_file(result: "ExportedFile") -> Iterator[str]:
    yield f"{result['path']}: {result['bytes'] / 1e6:.2f} MB"


def _show_engine(result: "ExportedEngine") -> Iterator[str]:
    is_int8, total = result["precision"] == "int8", result["convolutions"]
    share = f"{result['int8_convolutions']} of " if is_int8 else ""
    yield (
        f"{result['path']}: {share}{total} convolutions in {result['precision'].upper()}, "
        f"batch {result['batch']}, built by {result['builder']} "
        f"for {result['gpu'] or 'RTX GPUs from Ampere on'}"
    )
    if is_int8:
        fused = result["fused_convolutions"]
        doubt = ", so this may be no faster than FP16: compare them with `bench`"
        yield (
            f"The builder's listing fuses the requantising into {fused or 'none'} of them"
            f"{doubt if 2 * fused < total else ''}."
        )


SHOW_BY_KIND: dict[str, Callable[[Any], Iterable[str]]] = {
    "onnx": _show_file,
    "qonnx": _show_file,
    "tensorrt": _show_engine,
    "plan": plan.show_plan_export,
    "fpga": plan.show_fpga_export,
}
