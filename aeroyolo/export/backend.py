"""The back ends that need no hardware: ONNX and QONNX files, and the integer reference."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aeroyolo.errors import UserError, unknown
from aeroyolo.export.limits import fpga_obstacle
from aeroyolo.extras import require
from aeroyolo.files import PathLike, require_replaceable, write_atomically
from aeroyolo.ir.card import SizeLike
from aeroyolo.ir.graph import Graph
from aeroyolo.runtime.backends import Exported, NoOptions, Options, Runtime, Target
from aeroyolo.runtime.runner import Runner, RunOptions
from aeroyolo.runtime.starters import locate

if TYPE_CHECKING:
    from onnx import ModelProto

LAYOUTS = ("heads", "yolov5", "yolov8")
MOST_BATCH = 1024


class ExportedFile(Exported):
    bytes: int


@dataclass(frozen=True)
class OnnxOptions:
    for_tensorrt: bool = False
    layout: str = "heads"
    batch: int | str = 1

    def __post_init__(self) -> None:
        if self.layout.lower() not in LAYOUTS:
            raise unknown("layout", self.layout, LAYOUTS)
        if self.batch != "dynamic" and self.batch not in range(1, MOST_BATCH + 1):
            raise UserError(
                f"The batch must be from 1 to {MOST_BATCH}, or dynamic, not {self.batch}."
            )


class OnnxFileTarget(Target[Options]):
    @abstractmethod
    def build(self, model: PathLike, size: SizeLike | None, options: Options) -> "ModelProto": ...

    def export(
        self, model: PathLike, out: Path, size: SizeLike | None, options: Options
    ) -> ExportedFile:
        from aeroyolo.export.onnx_opening import FILE_START

        require_replaceable(out, "an ONNX file from aeroyolo", FILE_START)
        write_atomically(out, self.build(locate(model), size, options).SerializeToString())
        return ExportedFile(kind=self.name, path=str(out), bytes=out.stat().st_size)


class Onnx(OnnxFileTarget[OnnxOptions]):
    options, writes, extra = OnnxOptions, (".onnx",), "train"
    title = "Lower to the integer graph and write ONNX"
    output_key, output_name = "onnx", "model.onnx"

    def build(self, model: PathLike, size: SizeLike | None, options: OnnxOptions) -> "ModelProto":
        from aeroyolo.export.load import load_portable_onnx
        from aeroyolo.export.onnx_files import simplified
        from aeroyolo.export.onnx_outputs import with_outputs

        require(self.extra)
        network, card = load_portable_onnx(model, size, options.for_tensorrt)
        batch = None if options.batch == "dynamic" else int(options.batch)
        return with_outputs(simplified(network), card, options.layout.lower(), batch)


class Qonnx(OnnxFileTarget[NoOptions]):
    options, writes = NoOptions, (".onnx", ".qonnx")
    title = "Write QONNX"
    output_key, output_name = "qonnx", "model.qonnx.onnx"

    def build(self, model: PathLike, size: SizeLike | None, options: NoOptions) -> "ModelProto":
        from aeroyolo.export.load import load_integer_graph
        from aeroyolo.export.onnx_files import QonnxBuilder

        return QonnxBuilder(load_integer_graph(model, size)).build()


class Reference(Runtime):
    def obstacle(self, graph: Graph) -> str | None:
        return fpga_obstacle(graph)

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        from aeroyolo.export.load import load_integer_graph
        from aeroyolo.export.reference_runner import ReferenceRunner

        return ReferenceRunner(load_integer_graph(path, options.size))
