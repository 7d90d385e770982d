"""The precision-recall curves and the confusion matrix of an `eval` result."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aeroyolo.metrics.coco import Metrics
from aeroyolo.metrics.result_files import MARK
from aeroyolo.report.canvas import COLUMN_INCHES, encode, literal, new_figure, open_axes

MOST_NAMED = 20  # classes in a legend, or with counts in the matrix's cells
MOST_IN_MATRIX = 140  # more would not be legible, and thousands take minutes to label


def pr_curves(result: Metrics) -> Figure:
    curves, recall = result["pr_curves"], np.linspace(0, 1, 101)
    named = len(curves) <= MOST_NAMED
    legend_rows = len(curves) // 2 + 1 if named else 1
    figure = new_figure(COLUMN_INCHES, 3.6 + 0.2 * legend_rows)
    axes = open_axes(figure)
    if curves:
        mean, label = np.mean(list(curves.values()), axis=0), f"{result['ap50']:.3f}  all classes"
        axes.plot(recall, mean, "k", linewidth=2.5, label=label, zorder=3)
        for index, (name, curve) in enumerate(curves.items()):
            # The score comes first, as a label that starts with an underscore is left out.
            label = f"{result['per_class'][name]['ap50']:.3f}  {literal(name)}"
            own: dict[str, Any] = {"linestyle": "--" if index >= 10 else "-", "label": label}
            axes.plot(recall, curve, linewidth=1, **(own if named else {"color": "0.8"}))
        figure.legend(loc="outside lower center", ncols=2, frameon=False, title="AP50", fontsize=9)
    axes.set(xlabel="recall", ylabel="precision at IoU 0.5", xlim=(0, 1.01), ylim=(0, 1.02))
    return figure


def confusion_matrix(result: Metrics) -> Figure:
    classes, whole = [*result["per_class"], "background"], np.array(result["confusion_matrix"])
    shown = _shown_classes(whole)
    names, counts = [literal(classes[index]) for index in shown], whole[np.ix_(shown, shown)]
    side = max(0.14 * len(names) + 4, 6)
    figure = new_figure(side + 1, side)
    axes, shares = figure.subplots(), counts / whole[shown].sum(axis=1, keepdims=True).clip(min=1)
    if len(names) < len(classes):
        axes.set_title(f"The {len(names) - 1} most frequent of {len(classes) - 1:,} classes")
    picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(picture, shrink=0.7, label="share of the row")
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set(xlabel=f"detected, with a score of {result['conf']:g} or more", ylabel="labelled")
    for row, column in np.argwhere(counts) if len(names) <= MOST_NAMED + 1 else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=7, color=colour)
    return figure


def _shown_classes(counts: np.ndarray) -> list[int]:
    """Of many, those that are labelled or detected most often. Background is last."""
    background = len(counts) - 1
    if background <= MOST_NAMED:
        return list(range(len(counts)))
    totals = (counts.sum(axis=0) + counts.sum(axis=1))[:background]
    frequent = np.argsort(-totals, kind="stable")[: min(MOST_IN_MATRIX, np.count_nonzero(totals))]
    return [*sorted(frequent.tolist()), background]


def png(figure: Figure) -> bytes:
    return encode(figure, "png", MARK)
