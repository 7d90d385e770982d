"""Accuracy against FPS, for `bench --plot`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from aeroyolo.bench.groups import lookup, spread
from aeroyolo.bench.results import Row, Spread
from aeroyolo.bench.tables import Table
from aeroyolo.errors import UserError
from aeroyolo.files import require_replaceable, write_atomically
from aeroyolo.progress import say
from aeroyolo.report.canvas import encode, literal, new_figure, open_axes

DESCRIPTION = "aeroyolo bench --plot"  # in the picture's metadata, to know it again
# With the field's name, as a screenshot of a terminal may hold the same words.
MARKS = {".png": f"tEXtDescription\0{DESCRIPTION}", ".svg": f"<dc:description>{DESCRIPTION}<"}
MARK_WITHIN = 2048  # bytes
MARKERS = "osD^vP"
LONGEST_LABEL = 140


@dataclass(frozen=True)
class Point:
    number: int  # of its line in the table
    name: str
    first: Row  # of its seeds, which were all run alike
    fps: Spread
    ap50: Spread


def prepare_output(path: Path) -> None:
    """Only an earlier plot may be replaced."""
    if path.suffix.lower() not in MARKS:
        raise UserError(f"The plot's name should end in {' or '.join(MARKS)}, unlike {path}.")
    require_replaceable(
        path, "a plot of `bench`", MARKS[path.suffix.lower()].encode(), within=MARK_WITHIN
    )


def write_plot(rows: list[Row], path: Path) -> None:
    """A panel for each dataset and protocol, as their scores cannot be compared."""
    prepare_output(path)
    table, panels = Table(rows), defaultdict[str, list[Point]](list)
    for number, (name, runs) in enumerate(zip(table.names, table.runs, strict=True), 1):
        if (ap50 := spread(runs, "accuracy", "ap50")) and (fps := spread(runs, "fps")):
            point = Point(number, name, runs[0], fps, ap50)
            panels[lookup(point.first, "accuracy", "fingerprint")].append(point)
        else:
            say(f"Row {number}, {name}, has no score and is not in the plot.")
    heights = [4 + 0.22 * len(panel) for panel in panels.values()] or [4]
    figure, devices = new_figure(10, sum(heights)), list(dict.fromkeys(x["device"] for x in rows))
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)
    for part, panel in zip(parts.flat, panels.values(), strict=False):
        _draw(open_axes(part), panel, devices)
        part.legend(loc="outside lower left", frameon=False, fontsize=9)
    write_atomically(path, encode(figure, path.suffix[1:].lower(), description=DESCRIPTION))


def _draw(axes: Axes, points: list[Point], devices: list[str]) -> None:
    for point in points:
        row, place = point.first, (point.fps["mean"], point.ap50["mean"])
        unsaid = [row[key] for key in ("backend", "device") if row[key] not in point.name]
        unsaid += [] if row["source"]["decoded"] else ["without decoding"]
        label = literal(", ".join([f"{point.number}  {point.name}", *unsaid]), LONGEST_LABEL)
        device = devices.index(row["device"])
        colour, marker = f"C{device % 10}", MARKERS[device % len(MARKERS)]
        axes.plot(*place, marker, color=colour, markersize=8, label=label, clip_on=False)
        if point.ap50["std"] is not None:
            axes.errorbar(*place, point.ap50["std"], point.fps["std"], fmt="none", ecolor=colour)
        axes.annotate(str(point.number), place, xytext=(7, 5), textcoords="offset points")
    speeds = [point.fps["mean"] for point in points]
    top = max(point.ap50["mean"] + (point.ap50["std"] or 0) for point in points)
    axes.set(xscale="log", xlim=(min(speeds) / 2, max(speeds) * 2), ylim=(0, 1.15 * top or 1))
    has_seeds = any(point.ap50["std"] is not None for point in points)
    bars = "\nmean ± standard deviation of the seeds" * has_seeds
    axes.set(xlabel="sustained FPS, measured", ylabel=f"AP50, measured{bars}")
    axes.set_title(literal(lookup(points[0].first, "accuracy", "scored_on"), LONGEST_LABEL), size=9)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
