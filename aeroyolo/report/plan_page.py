"""An FPGA plan's pictures, and its own page."""

from pathlib import Path

import numpy as np

from aeroyolo.files import require_replaceable, write_atomically
from aeroyolo.fpga.plan.summary import PlanSummary, Resource
from aeroyolo.report.canvas import COLOURS, COLUMN_INCHES, new_figure, open_axes, svg_uri
from aeroyolo.report.templates import kind_name, templates

LAYERS_NAMED = 8
MARK, MARK_WITHIN = b"Estimated by the planner", 16_000  # its first words, after the styles


def prepare_plan_page(path: Path) -> None:
    require_replaceable(path, "a plan", MARK, within=MARK_WITHIN)


def write_plan_page(summary: PlanSummary, path: Path) -> None:
    page = templates().get_template("plan.html")
    write_atomically(path, page.render(fpga=summary, plan_figures=plan_figures(summary)))


def plan_figures(summary: PlanSummary) -> dict[str, str]:
    return {"memory": _memory(summary), "trade_offs": _trade_offs(summary)}


def _memory(summary: PlanSummary) -> str:
    figure, rows = new_figure(2 * COLUMN_INCHES, 4), summary["plan"]
    axes, below = figure.subplots(), np.zeros(len(rows))
    for kind, colour in zip(summary["memory_by_kind"], COLOURS, strict=False):
        amounts = np.array([row["memory_by_kind"][kind] for row in rows]) / 1e6
        axes.bar(range(len(rows)), amounts, bottom=below, color=colour, label=kind_name(kind))
        below += amounts
    largest = np.argsort(below)[-LAYERS_NAMED:]
    names = [rows[index]["layer"] for index in largest]
    axes.set_xticks(largest, names, rotation=90, fontsize=8, parse_math=False)
    axes.set(ylabel="MB in the layer", xlabel="layers, from the image to the heads")
    axes.set_ylim(0, 1.2 * below.max())  # no bar may seem to cross the budget's line
    total, budget = axes.twinx(), summary["budget_bytes"] / 1e6
    total.plot(np.cumsum(below), color="black", label="running total")
    total.axhline(budget, color="black", linestyle=":", label="budget")
    total.set(ylabel="MB in all", ylim=(0, 1.05 * budget))
    figure.legend(loc="outside upper center", ncols=8, frameon=False, fontsize=9)
    return svg_uri(figure)


def _trade_offs(summary: PlanSummary) -> str:
    figure, rows = new_figure(COLUMN_INCHES, 3), summary["trade_offs"]
    axes, board = open_axes(figure), summary["board_resources"]
    wholes: dict[Resource, tuple[str, int]] = {
        "memory_bytes": ("memory, of the budget", summary["budget_bytes"]),
        "dsp": ("DSPs, of the board", board["dsp"]),
        "lut": ("LUTs, of the board", board["lut"]),
    }
    for key, (label, whole) in wholes.items():
        shares = [100 * row[key] / whole for row in rows]
        axes.plot([row["fps"] for row in rows], shares, marker="o", label=label)
    axes.set(xlabel="FPS", ylabel="%", xlim=(0, None), ylim=(0, 105))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return svg_uri(figure)
