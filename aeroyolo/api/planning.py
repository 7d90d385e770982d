"""`plan`, and the FPGA's part of `export`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from aeroyolo import defaults
from aeroyolo.api.describing import open_network
from aeroyolo.errors import NewerFormat, UserError
from aeroyolo.export.limits import require_fpga_support
from aeroyolo.extras import require
from aeroyolo.files import PathLike
from aeroyolo.fpga.folder import DESIGN_FILE, PAGE_FILE, open_folder
from aeroyolo.fpga.plan.limits import LimitOptions, Limits, read_limits
from aeroyolo.ir.card import SizeLike
from aeroyolo.progress import say

if TYPE_CHECKING:
    from aeroyolo.ir.integer_graph import IntegerGraph


def plan(
    model: PathLike,
    *,
    board: str = defaults.BOARD,
    size: SizeLike | None = None,
    classes: int | None = None,
    out: PathLike | None = None,
    **limits: Unpack[LimitOptions],
) -> dict[str, Any]:
    """The fastest FPGA design that fits, or the cheapest at `fps`. `out` gets its report.

    `limits` are `budget`, `dsp`, `fps`, `clock` and `on_chip`. A network name or a float model may
    be planned with ReLU for SiLU and with fewer weight bits, which `quantize` with the same options
    then trains.
    """
    require("plan")
    from aeroyolo.fpga.plan.fitting import fit, likely_losses
    from aeroyolo.fpga.plan.shapes import model_shapes, network_shapes
    from aeroyolo.fpga.plan.summary import summarise
    from aeroyolo.report.plan_page import prepare_plan_page, write_plan_page

    chosen = read_limits(board, **limits)
    graph, card, ints = open_network(model, classes, size)
    if graph.has_silu and not ints:
        say("An FPGA needs ReLU, so this plans what `quantize --board` distils the model into.")
        graph = graph.with_relu()
    require_fpga_support(graph)
    if out and Path(out, DESIGN_FILE).exists():
        raise UserError(
            f"{out} holds a design, whose report this would replace. Choose another -o."
        )
    if out:
        prepare_plan_page(Path(out, PAGE_FILE))
    say("Planning")
    shapes = model_shapes(ints) if ints else network_shapes(graph, card.size)
    found = fit(shapes, chosen, None if ints else partial(likely_losses, shapes))
    summary = summarise(found, card)
    if out:
        write_plan_page(summary, Path(out, PAGE_FILE))
    return {"path": str(out) if out else None, **summary}


def export_fpga(ints: "IntegerGraph", out: Path, limits: Limits, bitstream: bool) -> dict[str, Any]:
    from aeroyolo.fpga.design import write_design
    from aeroyolo.fpga.plan.fitting import fit
    from aeroyolo.fpga.plan.shapes import model_shapes
    from aeroyolo.fpga.vendor.flow import build_bitstream, without_bitstream
    from aeroyolo.report.plan_page import prepare_plan_page, write_plan_page

    require_fpga_support(ints.graph)
    prepare_plan_page(out / PAGE_FILE)
    _refuse_newer_design(out)
    say("Planning")
    found = fit(model_shapes(ints), limits)
    say("Generating the RTL")
    design = write_design(ints, found, out)
    write_plan_page(design, out / PAGE_FILE)
    folder = open_folder(out)
    built = build_bitstream(folder) if bitstream else without_bitstream(folder, [])
    shown = {
        key: value for key, value in design.items() if key not in ("kernel", "probes", "hashes")
    }
    return {"path": str(out), **shown, **built}


def _refuse_newer_design(out: Path) -> None:
    """Any other design there, even a damaged one, is what an export replaces."""
    try:
        open_folder(out)
    except UserError as error:
        if isinstance(error, NewerFormat):
            raise
