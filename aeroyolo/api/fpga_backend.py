"""The FINN back end."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

from aeroyolo import defaults
from aeroyolo.api.planning import export_fpga, plan
from aeroyolo.export.limits import fpga_obstacle
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.fpga.folder import DESIGN_FILE, GRAPH_FILE, WEIGHTS_FILE
from aeroyolo.fpga.plan.limits import read_limits
from aeroyolo.ir.card import SizeLike
from aeroyolo.ir.graph import Graph
from aeroyolo.model.networks import is_network_name
from aeroyolo.runtime.backends import FOLDER, Exported, Runtime, Target
from aeroyolo.runtime.runner import Runner, RunOptions
from aeroyolo.runtime.starters import locate


@dataclass(frozen=True)
class FpgaOptions:
    board: str = defaults.BOARD
    budget: str | int = defaults.BUDGET
    dsp: int | None = None
    fps: float | None = None
    clock: float = defaults.CLOCK_MHZ
    on_chip: bool = False
    bitstream: bool = True


class Fpga(Target[FpgaOptions], Runtime):
    options, extra = FpgaOptions, "fpga"
    writes = runs = (FOLDER,)
    title = "Plan the accelerator and write its RTL"
    output_key = output_name = "fpga"

    def obstacle(self, graph: Graph) -> str | None:
        return fpga_obstacle(graph)

    def export(
        self, model: PathLike, out: Path, size: SizeLike | None, options: FpgaOptions
    ) -> Exported:
        from aeroyolo.export.load import load_integer_graph

        given = {name: value for name, value in vars(options).items() if name != "bitstream"}
        limits = read_limits(**given)
        if is_network_name(model := locate(model)):
            return cast(Exported, {"kind": "plan", **plan(model, size=size, out=out, **given)})
        require(self.extra)
        design = export_fpga(load_integer_graph(model, size), out, limits, options.bitstream)
        return cast(Exported, {"kind": "fpga", **design})

    def files(self, out: Path) -> list[Path]:
        from aeroyolo.export.load import FOLDER_MODEL

        return [out / name for name in (FOLDER_MODEL, GRAPH_FILE, WEIGHTS_FILE, DESIGN_FILE)]

    def libraries(self) -> list[str]:
        return ["finn-plus"]

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        from aeroyolo.fpga.board.choice import open_runner

        return open_runner(path, options)


class Board(Runtime):
    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        from aeroyolo.fpga.board.runner import open_runner

        return open_runner(path, options)
