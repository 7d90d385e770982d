"""The weight bits with which a network fits a board, which `quantize` then trains."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from aeroyolo.extras import require
from aeroyolo.files import value_hash, write_json
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.shapes import network_shapes, with_bits
from aeroyolo.ir.card import Size
from aeroyolo.ir.graph import Graph
from aeroyolo.progress import say

BITS_FILE = "planned_bits.json"


def must_lower_bits(
    graph: Graph, size: Size, bits: Mapping[str, int], limits: Limits, may_lower: bool
) -> bool:
    """What cannot fit either way is refused, before any time is spent on training."""
    require("plan")
    from aeroyolo.fpga.plan.fitting import fit, fits, likely_losses

    shapes = with_bits(network_shapes(graph, size), bits)
    if fits(shapes, limits):
        return False
    fit(shapes, limits, partial(likely_losses, shapes) if may_lower else None)
    return True


def lowered_bits(
    graph: Graph,
    size: Size,
    bits: Mapping[str, int],
    limits: Limits,
    measure: Callable[[], Mapping[str, Mapping[int, float]]],
    inputs: Sequence[object],
    out: Path,
) -> dict[str, int]:
    """Kept in `out`, as a second measurement might differ a little, and so restart the QAT."""
    from aeroyolo.fpga.plan.fitting import fit, measured_losses

    key = value_hash(inputs, bits, repr(limits))
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads((out / BITS_FILE).read_bytes())
        if stored["key"] == key:
            return dict(stored["bits"])
    shapes = with_bits(network_shapes(graph, size), bits)
    chosen = fit(shapes, limits, lambda: measured_losses(shapes, measure())).weight_bits
    lowered = sum(chosen[name] < bits[name] for name in bits)
    say(f"To fit the {limits.board.name}, {lowered} layers get fewer weight bits.")
    write_json(out / BITS_FILE, {"key": key, "bits": chosen})
    return chosen
