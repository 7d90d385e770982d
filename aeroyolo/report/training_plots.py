"""The curves of float training and of QAT."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from aeroyolo.files import write_atomically
from aeroyolo.report.canvas import COLUMN_INCHES, encode, new_figure, open_axes, svg_uri

TITLES = {
    ("float", "losses"): "Float training: loss",
    ("float", "validations"): "Float training: validation scores, as taken then",
    ("int8", "losses"): "QAT: distance from the float network",
    ("int8", "validations"): "QAT: validation scores, as taken then",
}
NOT_CURVES = ("step", "images")
SCORE_NAMES = {"ap50": "AP50", "ap": "AP"}
MOST_MARKED = 30
HEIGHT_INCHES = 3

Rows = Sequence[Mapping[str, float]]
Training = Mapping[str, Mapping[str, Any]]  # a checkpoint's record, by stage


def training_plots(training: Training) -> dict[str, str]:
    """For the report, by title. A single point makes no curve."""
    plots = {}
    for title, rows in _series(training).items():
        if len(rows) > 1:
            _draw(figure := new_figure(COLUMN_INCHES, HEIGHT_INCHES), rows)
            plots[title] = svg_uri(figure)
    return plots


def write_curves(training: Training, path: Path) -> None:
    """Side by side in one PNG file, if anything was recorded."""
    if series := _series(training):
        figure = new_figure(COLUMN_INCHES * len(series), HEIGHT_INCHES + 0.5)
        panels = figure.subfigures(1, len(series), squeeze=False)[0]
        for panel, (title, rows) in zip(panels, series.items(), strict=True):
            _draw(panel, rows, title)
        write_atomically(path, encode(figure, "png"))


def _series(training: Training) -> dict[str, Rows]:
    found = {title: training.get(stage, {}).get(key) for (stage, key), title in TITLES.items()}
    return {title: rows for title, rows in found.items() if rows}


def _draw(figure: FigureBase, rows: Rows, title: str | None = None) -> None:
    axes, marker = open_axes(figure), "." if len(rows) <= MOST_MARKED else ""
    for term in dict.fromkeys(key for row in rows for key in row if key not in NOT_CURVES):
        steps, values = zip(*((x["step"], x[term]) for x in rows if term in x), strict=True)
        axes.plot(steps, values, marker=marker, linewidth=1.2, label=SCORE_NAMES.get(term, term))
    axes.set(xlabel="step", xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    figure.legend(loc="outside upper center", ncols=4, frameon=False, title=title)
