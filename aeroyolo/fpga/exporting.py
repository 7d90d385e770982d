"""From a model to its plan, and on to a folder with the RTL and the bitstream."""

from functools import partial
from pathlib import Path
from typing import cast

from aeroyolo.errors import NewerFormat, UserError
from aeroyolo.export.limits import require_fpga_support
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.summary import open_network
from aeroyolo.files import PathLike, locked_folder
from aeroyolo.fpga.folder import DESIGN_FILE, PAGE_FILE, DesignSummary, open_folder
from aeroyolo.fpga.kernel import FrameInput
from aeroyolo.fpga.plan.fitting import fit, likely_losses
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.shapes import model_shapes, network_shapes
from aeroyolo.fpga.plan.summary import PlanSummary, summarise
from aeroyolo.fpga.vendor.bitstream import Built, build_bitstream, without_bitstream
from aeroyolo.ir.card import SizeLike
from aeroyolo.progress import say
from aeroyolo.report.plan_page import prepare_plan_page, write_plan_page
from aeroyolo.runtime.backends import Exported


class PlanResult(PlanSummary):
    path: str | None  # the folder with the plan's page


class PlanExport(Exported, PlanSummary):
    """Of the kind "plan"."""


class FpgaExport(Exported, DesignSummary, Built):
    """Of the kind "fpga"."""


def plan_model(
    model: PathLike, size: SizeLike | None, classes: int | None, limits: Limits, out: Path | None
) -> PlanResult:
    """With `out`, the plan's page is written there."""
    if out is None:
        return {"path": None, **_plan(model, size, classes, limits)}
    return {"path": str(out), **_plan_with_page(model, size, classes, limits, out)}


def export_plan(model: PathLike, out: Path, size: SizeLike | None, limits: Limits) -> PlanExport:
    return {"kind": "plan", "path": str(out), **_plan_with_page(model, size, None, limits, out)}


def export_design(
    model: PathLike,
    out: Path,
    size: SizeLike | None,
    limits: Limits,
    bitstream: bool,
    ip: bool,
    input: FrameInput,
) -> FpgaExport:
    with locked_folder(out):
        ints = load_integer_graph(model, size)
        require_fpga_support(ints.graph)
        prepare_plan_page(out / PAGE_FILE)
        _refuse_newer_design(out)
        say("Planning")
        plan = fit(model_shapes(ints), limits)
        say("Generating the RTL")
        from aeroyolo.fpga.design import write_design  # FINN, which a plan does without

        design = write_design(ints, plan, out, ip, input)
        write_plan_page(design, out / PAGE_FILE)
        folder = open_folder(out)
        built = build_bitstream(folder) if bitstream else without_bitstream(folder, [])
    shown = {key: x for key, x in design.items() if key in DesignSummary.__annotations__}
    return {"kind": "fpga", "path": str(out), **cast(DesignSummary, shown), **built}


def _plan(
    model: PathLike, size: SizeLike | None, classes: int | None, limits: Limits
) -> PlanSummary:
    """What is not INT8 yet may get fewer weight bits, as `quantize` would give it."""
    graph, card, ints = open_network(model, classes, size)
    require_fpga_support(graph)
    say("Planning")
    shapes = model_shapes(ints) if ints else network_shapes(graph, card.size)
    return summarise(fit(shapes, limits, None if ints else partial(likely_losses, shapes)), card)


def _plan_with_page(
    model: PathLike, size: SizeLike | None, classes: int | None, limits: Limits, out: Path
) -> PlanSummary:
    with locked_folder(out):
        if (out / DESIGN_FILE).exists():
            raise UserError(
                f"{out} holds a design, whose report this would replace. Choose another -o."
            )
        prepare_plan_page(out / PAGE_FILE)
        summary = _plan(model, size, classes, limits)
        write_plan_page(summary, out / PAGE_FILE)
    return summary


def _refuse_newer_design(out: Path) -> None:
    """Any other design there, even a damaged one, is what an export replaces."""
    try:
        open_folder(out)
    except NewerFormat:
        raise
    except UserError:
        pass
