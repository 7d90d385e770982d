"""How many bits each layer's weights get, and their scales."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from aeroyolo.errors import UserError
from aeroyolo.files import read_text
from aeroyolo.ir.graph import WEIGHT_BITS, Graph
from aeroyolo.ir.integer_graph import weight_limit
from aeroyolo.stored import first_fault

CLIP_SHARES = np.linspace(1.0, 0.3, 15, dtype=np.float32)  # of a channel's largest weight
LEAST_PEAK = 1e-8  # keeps the scale of a channel of zeros above zero
MAX_FILE_BYTES = 1_000_000
RULES = TypeAdapter(dict[str, object])

BitsLike = int | str | Path | Mapping[str, int]


def layer_bits(graph: Graph, bits: BitsLike | None) -> dict[str, int]:
    """From `6`, `"l8_*=4,head*=8"`, a mapping of that kind or a JSON file of one.

    A later pattern overrides an earlier one, and the layers that none matches get 8 bits.
    """
    chosen = {layer.name: max(WEIGHT_BITS) for layer in graph.convolutions}
    place = f"{bits}: " if _is_file(bits) else ""
    for pattern, count in _rules(bits):
        if (number := str(count).strip().removesuffix(".0")) not in map(str, WEIGHT_BITS):
            raise UserError(
                f"{place}Weights take {min(WEIGHT_BITS)} to {max(WEIGHT_BITS)} bits, "
                f"not '{number[:40]}' for '{pattern}'. "
                "Give one number, LAYER=BITS pairs such as 'l8_*=4,head*=8', or a .json file."
            )
        names = [name for name in chosen if fnmatchcase(name, pattern.strip().lower())]
        if not names:
            raise UserError(f"{place}No layer matches '{pattern}'. `aeroyolo info` lists them.")
        chosen |= dict.fromkeys(names, int(number))
    return chosen


def _is_file(bits: BitsLike | None) -> bool:
    return isinstance(bits, str | Path) and str(bits).lower().endswith(".json")


def _rules(bits: BitsLike | None) -> list[tuple[str, object]]:
    if bits is None or isinstance(bits, Mapping):
        return list((bits or {}).items())
    if _is_file(bits):
        try:
            return list(RULES.validate_json(read_text(Path(str(bits)), MAX_FILE_BYTES)).items())
        except ValidationError as error:
            raise UserError(
                f"{bits} is not a JSON object of layers and bits: {first_fault(error)}."
            ) from error
    rules = (rule.rpartition("=") for rule in str(bits).strip(", ").split(","))
    return [(pattern or "*", count) for pattern, _, count in rules]


def weight_scales(weight: np.ndarray, bits: int) -> np.ndarray:
    """For each output channel, the scale of least squared error. Few bits gain by clipping."""
    rows, limit = weight.reshape(len(weight), -1), weight_limit(bits)
    candidates = CLIP_SHARES[:, None] * np.abs(rows).max(axis=1).clip(min=LEAST_PEAK) / limit
    errors = [
        np.square(np.rint(rows / scales).clip(-limit, limit) * scales - rows).sum(axis=1)
        for scales in candidates[..., None]
    ]
    return candidates[np.argmin(errors, axis=0), np.arange(len(rows))]
