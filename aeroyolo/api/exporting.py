"""`export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.api.planning import export_fpga, plan
from aeroyolo.errors import UserError, unknown
from aeroyolo.extras import require
from aeroyolo.files import PathLike, require_replaceable, write_atomically
from aeroyolo.fpga.plan.limits import LimitOptions, read_limits
from aeroyolo.ir.card import SizeLike
from aeroyolo.model.networks import is_network_name
from aeroyolo.runtime.starters import locate

if TYPE_CHECKING:
    import onnx

# The suffixes that each target's output may have, so that a slip cannot overwrite a checkpoint.
TARGETS = {
    "onnx": (".onnx",),
    "qonnx": (".onnx", ".qonnx"),
    "tensorrt": (".engine", ".plan"),
    "fpga": (),
}


def export(
    model: PathLike,
    to: str,
    out: PathLike,
    *,
    size: SizeLike | None = None,
    board: str = defaults.BOARD,
    bitstream: bool = True,
    precision: str | None = None,
    batch: int = 1,
    builder: str | None = None,
    timing_cache: PathLike | None = None,
    **limits: Unpack[LimitOptions],
) -> dict[str, Any]:
    """Write a checkpoint or an ONNX file as `onnx`, `qonnx`, `tensorrt` or `fpga`.

    For `fpga`, `out` is a folder, `board` and `limits` are as for `plan`, and the bitstream is
    built where AMD's tools are installed. A network name gives the plan alone.

    For `tensorrt`, `precision` is `int8` for an INT8 model, and `fp16` (the default) or `fp32` for
    a float one. `builder` is `rtx` or `tensorrt`, where both are installed.
    """
    from aeroyolo.export.load import load_integer_graph, load_portable_onnx
    from aeroyolo.export.onnx_files import QonnxBuilder, simplified
    from aeroyolo.export.onnx_opening import FILE_START
    from aeroyolo.jetson.export import EngineOptions, write_engine

    given, model, to, path = str(model), locate(model), to.lower(), Path(out)
    if to not in TARGETS:
        raise unknown("target", to, TARGETS)
    chosen = read_limits(board, **limits)
    if to != "fpga" and chosen != read_limits():
        raise UserError("--board, --budget, --dsp, --fps, --clock and --on-chip go with --to fpga.")
    cache = None if timing_cache is None else Path(timing_cache)
    engine = EngineOptions(precision and precision.lower(), batch, builder, cache)
    if to != "tensorrt" and engine != EngineOptions():
        raise UserError("--precision, --batch, --builder and --timing-cache go with --to tensorrt.")
    if to == "fpga" and is_network_name(model):
        return plan(model, board=board, size=size, out=out, **limits)
    if to == "fpga":
        require("fpga")
        return export_fpga(load_integer_graph(model, size), path, chosen, bitstream)
    if path.suffix.lower() not in TARGETS[to]:
        raise UserError(f"{path} should end in {' or '.join(TARGETS[to])}.")
    if path.resolve() == Path(model).resolve():
        raise UserError(f"{path} is the model itself. Choose another output file.")
    if to != "tensorrt":
        require_replaceable(path, "an ONNX file from aeroyolo", FILE_START)
    if to == "qonnx":
        return _write_onnx(QonnxBuilder(load_integer_graph(model, size)).build(), path)
    if to == "onnx":
        require("train")
    proto, card = load_portable_onnx(model, size)
    if to == "onnx":
        return _write_onnx(simplified(proto), path)
    return {"path": str(path), **write_engine(proto, card, given, path, engine)}


def _write_onnx(proto: "onnx.ModelProto", path: Path) -> dict[str, Any]:
    write_atomically(path, proto.SerializeToString())
    return {"path": str(path), "bytes": path.stat().st_size}
