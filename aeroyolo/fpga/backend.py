"""The FINN back end: `export --to fpga`, and running its folder on a board."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from aeroyolo import defaults
from aeroyolo.errors import unknown
from aeroyolo.export.limits import fpga_obstacle
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.fpga.kernel import FrameInput
from aeroyolo.ir.card import SizeLike
from aeroyolo.ir.graph import Graph
from aeroyolo.model.networks import is_network_name
from aeroyolo.progress import say
from aeroyolo.runtime.backends import FOLDER, Exported, Runtime, Target, find_runtime
from aeroyolo.runtime.runner import Runner, RunOptions
from aeroyolo.runtime.starters import locate

if TYPE_CHECKING:
    from aeroyolo.fpga.boards import BoardLike


@dataclass(frozen=True)
class FpgaOptions:
    board: "BoardLike" = defaults.BOARD
    budget: str | int = defaults.BUDGET
    dsp: int | None = None
    fps: float | None = None
    clock: float = defaults.CLOCK_MHZ
    on_chip: bool = False
    utilisation: str | float | None = None
    bitstream: bool = True
    ip: bool = False
    input: FrameInput = "memory"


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
        """A network's name has no weights, so it gives the plan alone."""
        from aeroyolo.fpga.plan.limits import LimitOptions, read_limits

        given = {name: getattr(options, name) for name in LimitOptions.__annotations__}
        limits = read_limits(options.board, **given)
        if options.input not in get_args(FrameInput):
            raise unknown("input", str(options.input), get_args(FrameInput))
        has_weights = not is_network_name(model := locate(model))
        require(self.extra if has_weights else "plan")
        from aeroyolo.fpga.exporting import export_design, export_plan

        if has_weights:
            return export_design(
                model, out, size, limits, options.bitstream, options.ip, options.input
            )
        return export_plan(model, out, size, limits)

    def files(self, out: Path) -> list[Path]:
        from aeroyolo.export.load import FOLDER_MODEL
        from aeroyolo.fpga.folder import DESIGN_FILE, GRAPH_FILE, WEIGHTS_FILE

        return [out / name for name in (FOLDER_MODEL, GRAPH_FILE, WEIGHTS_FILE, DESIGN_FILE)]

    def libraries(self) -> list[str]:
        return ["finn-plus"]

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        """The folder's board where it can be used, and else the integer reference.

        A board that is there and fails is an error, not a reason to use the reference.
        """
        from aeroyolo.fpga.board.hardware import NoBoard
        from aeroyolo.fpga.vendor.bitstream import BITSTREAM_FOLDER, NoBitstream

        if (path / BITSTREAM_FOLDER).exists():
            try:
                return find_runtime("board").open_runner(path, options)
            except (NoBitstream, NoBoard) as reason:
                say(f"Using the integer reference. {reason}")
        return find_runtime("reference").open_runner(path, options)


class OnBoard(Runtime):
    """`--backend board`, which never falls back."""

    def open_runner(self, path: Path, options: RunOptions) -> Runner:
        from aeroyolo.fpga.board.runner import open_runner

        return open_runner(path, options)
