"""An FPGA plan's pictures, and its own page."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aeroyolo.files import write_atomically
from aeroyolo.report.figures import svg_uri
from aeroyolo.report.templates import templates

LAYERS_NAMED = 8


def write_plan_page(summary: dict[str, Any], path: Path) -> None:
    page = templates().get_template("plan.html")
    write_atomically(path, page.render(fpga=summary, plan_figures=plan_figures(summary)))


def plan_figures(summary: dict[str, Any]) -> dict[str, str]:
    return {
        "Memory by layer and kind, and its running total against the budget": _memory(summary),
        "FPS against the share of each resource that it takes": _trade_offs(summary),
    }


def _memory(summary: dict[str, Any]) -> str:
    figure, rows = Figure(figsize=(11, 4), layout="constrained"), summary["plan"]
    axes, below = figure.subplots(), np.zeros(len(rows))
    for kind in summary["memory_by_kind"]:
        amounts = np.array([row["memory_by_kind"][kind] for row in rows]) / 1e6
        axes.bar(range(len(rows)), amounts, bottom=below, label=kind.replace("_", " "))
        below += amounts
    largest = np.argsort(below)[-LAYERS_NAMED:]
    names = [rows[index]["layer"] for index in largest]
    axes.set_xticks(largest, names, rotation=90, fontsize=8, parse_math=False)
    axes.set(ylabel="MB in the layer", xlabel="layers, from the image to the heads")
    axes.legend(frameon=False, loc="center left")
    total, budget = axes.twinx(), summary["budget_bytes"] / 1e6
    total.plot(np.cumsum(below), color="black", label="running total")
    total.axhline(budget, color="black", linestyle=":", label="budget")
    total.set(ylabel="MB in all", ylim=(0, 1.05 * budget))
    total.legend(frameon=False, loc="upper left", bbox_to_anchor=(0, 0.94))
    return svg_uri(figure)


def _trade_offs(summary: dict[str, Any]) -> str:
    figure, rows = Figure(figsize=(11, 3), layout="constrained"), summary["trade_offs"]
    axes, board = figure.subplots(), summary["board_resources"]
    wholes = {
        "memory_bytes": ("memory, of the budget", summary["budget_bytes"]),
        "dsp": ("DSPs, of the board", board["dsp"]),
        "lut": ("LUTs, of the board", board["lut"]),
    }
    for key, (label, whole) in wholes.items():
        shares = [100 * row[key] / whole for row in rows]
        axes.plot([row["fps"] for row in rows], shares, marker="o", label=label)
    axes.set(xlabel="FPS", ylabel="%", xlim=(0, None), ylim=(0, 105))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return svg_uri(figure)
