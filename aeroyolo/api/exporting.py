"""`export`."""

from typing import Any

from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.runtime.backends import Exported, export_model


def export(
    model: PathLike, to: str, out: PathLike, *, size: SizeLike | None = None, **options: Any
) -> Exported:
    """Write a checkpoint or an ONNX file as `onnx`, `qonnx`, `tensorrt` or `fpga`.

    For `onnx`, `for_tensorrt` writes INT8 in the form that trtexec and DeepStream need.
    `layout` is `heads`, or `yolov5` or `yolov8` for the one decoded output of those programs'
    exports. `batch` is a number of frames, or `dynamic`.

    For `fpga`, `out` is a folder. `board` (a name or a .toml file), `budget`, `dsp`, `fps`, `clock`
    and `on_chip` are as for `plan`. The bitstream is built where AMD's tools are installed, unless
    `bitstream` is false. `ip` stops at a packaged IP, as does `input="stream"`, which takes frames
    as AXI4-Stream video. `utilisation` sets the margins. A network name gives the plan alone.

    For `tensorrt`, `precision` is `int8` for an INT8 model, and `fp16` (the default) or `fp32` for
    a float one. `batch` frames run at once. `builder` is `rtx` or `tensorrt`, where both are
    installed, and `timing_cache` is the file for TensorRT's kernel timings.
    """
    return export_model(model, to, out, size, **options)
