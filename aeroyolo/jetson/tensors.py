"""An engine's inputs and outputs, for the graph that makes them and the runner that reads them."""

from typing import NamedTuple

from aeroyolo.ir.card import ModelCard

FRAMES, CONF = "frames", "conf"
COUNT, BEST, PLACES, CANDIDATES = "count", "best", "places", "candidates"

# A candidate is a row: x1, y1, x2, y2, its best score, then each class's score.
SCORE = 4
FIRST_CLASS = 5

BEST_BYTES = 128_000  # of a frame's best rows, where the classes are few enough
LEAST_KEPT = 256
MOST_KEPT = 2048  # TensorRT's TopK stops at 3,840, and slows as it grows


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


def row_length(card: ModelCard) -> int:
    return FIRST_CLASS + len(card.classes)


def count_candidates(card: ModelCard) -> int:
    return sum(rows * columns * anchors for rows, columns, anchors in card.head_shapes)


def count_kept(card: ModelCard) -> int:
    fitting = max(BEST_BYTES // (4 * row_length(card)), LEAST_KEPT)
    return min(fitting, MOST_KEPT, count_candidates(card))


def engine_tensors(card: ModelCard, batch: int, kept: int) -> dict[str, Tensor]:
    width, height = card.size
    return {
        FRAMES: Tensor("uint8", (batch, height, width, 3)),
        CONF: Tensor("float32", (batch, 1)),
        COUNT: Tensor("int32", (batch, 1)),
        BEST: Tensor("float32", (batch, kept, row_length(card))),
        PLACES: Tensor("int32", (batch, kept)),
        CANDIDATES: Tensor("float32", (batch, count_candidates(card), row_length(card))),
    }
