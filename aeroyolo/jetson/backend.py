"""The TensorRT back end."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from aeroyolo.errors import UserError, unknown
from aeroyolo.extras import EXTRAS, is_installed
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.jetson.card import Precision, card_path
from aeroyolo.jetson.gpu import find_gpu
from aeroyolo.jetson.library import open_library
from aeroyolo.runtime.backends import Exported, Readiness, Runtime, Target, readiness
from aeroyolo.runtime.runner import Runner, RunOptions
from aeroyolo.runtime.starters import locate

MOST_BATCH = 64
CACHE_SUFFIX = ".cache"


@dataclass(frozen=True)
class EngineOptions:
    precision: str | None = None  # int8 for an INT8 model, else fp16
    batch: int = 1
    builder: str | None = None
    timing_cache: PathLike | None = None

    def __post_init__(self) -> None:
        if self.precision and self.precision.lower() not in get_args(Precision):
            raise unknown("precision", self.precision, get_args(Precision))
        if self.batch not in range(1, MOST_BATCH + 1):
            raise UserError(f"The batch size must be from 1 to {MOST_BATCH}, not {self.batch}.")
        if self.timing_cache and Path(self.timing_cache).suffix != CACHE_SUFFIX:
            raise UserError(f"The timing cache {self.timing_cache} should end in {CACHE_SUFFIX}.")


class TensorRt(Target[EngineOptions], Runtime):
    options, extra = EngineOptions, "tensorrt"
    writes = runs = (".engine", ".plan")
    title = "Build the TensorRT engine"
    output_key, output_name = "engine", "model.engine"

    def export(
        self, model: PathLike, out: Path, size: SizeLike | None, options: EngineOptions
    ) -> Exported:
        from aeroyolo.export.load import load_portable_onnx
        from aeroyolo.jetson.export import write_engine

        return write_engine(*load_portable_onnx(locate(model), size), str(model), out, options)

    def files(self, out: Path) -> list[Path]:
        return [out, card_path(out)]

    def libraries(self) -> list[str]:
        return ["tensorrt-rtx-cu12-libs" if is_installed("tensorrt_rtx_libs") else "tensorrt"]

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        from aeroyolo.jetson.loading import EngineFile
        from aeroyolo.jetson.runner import EngineRunner

        file = EngineFile(path, options.size)
        return EngineRunner(file, options.least_conf(file.card))

    def diagnose(self) -> dict[str, Readiness]:
        return {
            "tensorrt": readiness(EXTRAS["tensorrt"], lambda: open_library().title),
            "cuda": readiness(EXTRAS["cuda"], lambda: find_gpu().title),
        }
