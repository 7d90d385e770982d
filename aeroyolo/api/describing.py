"""`info` and `doctor`."""

from aeroyolo.export.summary import NetworkSummary, open_network, summarise_network
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.runtime.backends import Readiness, diagnose


def info(
    model: PathLike, *, classes: int | None = None, size: SizeLike | None = None
) -> NetworkSummary:
    """The layers and cost of a network's name, a YAML file, or any trained model but an engine."""
    graph, card, _ = open_network(model, classes, size)
    return summarise_network(graph, card)


def doctor() -> dict[str, Readiness]:
    """What each job and target lacks here, and the command that installs it."""
    return diagnose()
