"""The report's pictures, as data URIs."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aeroyolo.report.score_plots import confusion_matrix, png, pr_curves
from aeroyolo.runtime.images import encode_jpeg
from aeroyolo.runtime.letterbox import fitted_size, resize

PHOTO_SIZE = (1100, 1100)


def photo_sized(image: np.ndarray) -> np.ndarray:
    return resize(image, fitted_size((image.shape[1], image.shape[0]), PHOTO_SIZE))


def photo(image: np.ndarray) -> str:
    return _data_uri("image/jpeg", encode_jpeg(image, quality=85))


def score_plots(result: dict[str, Any]) -> dict[str, str]:
    plots = {"Precision-recall curves": pr_curves, "Confusion matrix": confusion_matrix}
    return {title: _data_uri("image/png", png(plot(result))) for title, plot in plots.items()}


def loss_curves(losses: Sequence[dict[str, Any]], title: str) -> str:
    figure = Figure(figsize=(5.4, 3), layout="constrained")
    axes = figure.subplots()
    steps = [row["step"] for row in losses]
    for term in (key for key in losses[0] if key != "step"):
        axes.plot(steps, [row[term] for row in losses], label=term)
    axes.set(title=title, xlabel="step", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return svg_uri(figure)


def svg_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return _data_uri("image/svg+xml", svg.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
