"""Where a frame's time goes, on each target that has a figure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from aeroyolo.bench.groups import lookup
from aeroyolo.bench.results import Row
from aeroyolo.report.canvas import COLUMN_INCHES, new_figure, open_axes, svg_uri

if TYPE_CHECKING:
    from aeroyolo.fpga.plan.summary import PlanSummary

STAGE_COLOURS = {"preprocess": "C1", "network": "C0", "postprocess": "C2"}


def latency_plot(timings: Mapping[str, Row], fpga: "PlanSummary | None") -> str:
    names = [f"{name}\nmeasured" for name in timings] + ["FPGA\nestimated"] * bool(fpga)
    figure = new_figure(COLUMN_INCHES, 1.3 + 0.55 * len(names))
    axes, rows = open_axes(figure), list(timings.values())
    places, left = range(len(rows)), [0.0] * len(rows)
    for stage, colour in STAGE_COLOURS.items():
        widths = [lookup(row, "stages_ms", stage) for row in rows]
        axes.barh(places, widths, 0.55, left, color=colour, label=stage)
        left = [start + width for start, width in zip(left, widths, strict=True)]
    for percentile, marker in (("p50", "|"), ("p90", "."), ("p99", "x")):
        marks = [lookup(row, "latency_ms", percentile) for row in rows]
        axes.plot(marks, places, f"k{marker}", markersize=8, label=percentile)
    if fpga:
        planned = fpga["latency_cycles"] / fpga["clock_mhz"] / 1000
        axes.barh(len(rows), planned, 0.55, color="white", edgecolor="C0", hatch="////")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="ms for one frame", xlim=(0, None))
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize=8, columnspacing=1)
    return svg_uri(figure)
