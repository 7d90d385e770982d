"""The plan to build, with fewer weight bits if it must, or a refusal that says what would fit."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from aeroyolo.errors import UserError
from aeroyolo.export.integer_graph import WEIGHT_BITS
from aeroyolo.fpga.boards import BOARDS
from aeroyolo.fpga.plan.limits import DEFAULT_DSP_SHARE, Limits
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.planner import Losses, Planner
from aeroyolo.fpga.plan.shapes import Shape, with_bits

Shapes = Mapping[str, Shape]

# Without a wanted FPS, bits are chosen for the first of these multiples of the least cycles that
# fits: going slower still would save few of them.
BIT_SLOWDOWNS = (3, 8, 32)
BUDGET_MARGIN = 0.995  # so that the trained model, whose widths differ a little, fits too
OTHER_BOARDS_TRIED = 4
RESOURCES = {
    "memory_bytes": "bytes of memory",
    "bram18": "BRAM18s",
    "uram": "URAMs",
    "dsp": "DSPs",
    "lut": "LUTs",
    "dram_bytes": "bytes of DRAM traffic a frame",
    "dram_skips": "skips in DRAM",
}


def fit(shapes: Shapes, limits: Limits, losses: Callable[[], Losses] | None = None) -> Plan:
    """`losses` allows fewer weight bits, and is called only if nothing else fits."""
    plan = Planner(dict(shapes), limits).best()
    if plan is None and losses and (lowered := _with_fewer_bits(shapes, limits, losses())):
        plan = Planner(with_bits(shapes, lowered.weight_bits), limits).best() or lowered
    if plan is None:
        raise UserError(_refusal(shapes, limits, may_lower=losses is not None))
    return replace(plan, limits=limits)


def fits(shapes: Shapes, limits: Limits) -> bool:
    """Quicker than finding the best plan."""
    planner = Planner(dict(shapes), limits)
    return planner.at(planner.most_cycles) is not None


def likely_losses(shapes: Shapes) -> Losses:
    """Before there are weights to measure: each bit less makes four times the rounding noise."""
    most = max(WEIGHT_BITS)
    return {
        name: {bits: 4.0 ** (most - bits) - 1 for bits in WEIGHT_BITS if bits <= shape.weight_bits}
        for name, shape in shapes.items()
        if shape.layer.op == "conv" and shape.has_matrix and shape.inputs[0].channels > 3
    }


def _with_fewer_bits(shapes: Shapes, limits: Limits, losses: Losses) -> Plan | None:
    tighter = replace(limits, budget_bytes=int(limits.budget_bytes * BUDGET_MARGIN))
    planner = Planner(dict(shapes), tighter, losses)
    speeds = [planner.least_cycles * slowdown for slowdown in BIT_SLOWDOWNS]
    speeds = [limits.wanted_cycles] if limits.wanted_cycles else speeds
    return next(filter(None, map(planner.at, speeds)), None)


def _refusal(shapes: Shapes, limits: Limits, may_lower: bool) -> str:
    planner = Planner(dict(shapes), limits)
    speed = "" if limits.fps is None else f" at {limits.fps:g} FPS"
    nearest = planner.nearest(planner.most_cycles)
    if nearest is None:
        cause = "Some layer cannot be so fast, however many DSPs it has."
    else:
        amounts = [
            f"{used:,.0f} {RESOURCES[name]}, which is {used - limit:,.0f} over {limit:,.0f}"
            for name, (used, limit) in nearest.excess.items()
        ]
        cause = f"The nearest plan takes {'; '.join(amounts or ['all that there is'])}."
    lines = [f"This network does not fit the {limits.board.name}{speed}. {cause}"]
    ways = list(_ways_out(shapes, limits, nearest, may_lower))
    lines += ["These do fit:", *(f"  {way}" for way in ways)] if ways else []
    return "\n".join(lines if ways else [*lines, "Choose a smaller network or --size."])


def _ways_out(
    shapes: Shapes, limits: Limits, nearest: Plan | None, may_lower: bool
) -> Iterator[str]:
    """Each is one change, and has been planned."""
    if limits.on_chip and fits(shapes, replace(limits, on_chip=False)):
        yield "long skips in DRAM: leave out --on-chip"
    if limits.fps and (slower := Planner(dict(shapes), replace(limits, fps=None)).fastest()):
        yield f"--fps {math.floor(100 * slower.fps) / 100:g}"
    if not may_lower and _with_fewer_bits(shapes, limits, likely_losses(shapes)):
        yield "fewer weight bits in some layers: run `quantize` with the same --board and limits"
    excess = nearest.excess if nearest else {}
    if "memory_bytes" in excess:
        budget = math.ceil(excess["memory_bytes"][0] / 1e5 * 1.01) * 10**5
        if fits(shapes, replace(limits, budget_bytes=budget)):
            yield f"--budget {budget / 1e6:g}MB"
    if "dsp" in excess:
        dsp = min(limits.board.dsp, math.ceil(excess["dsp"][0] * 1.02))
        if fits(shapes, replace(limits, dsp=dsp)):
            yield f"--dsp {dsp}"
    larger = sorted((x for x in BOARDS.values() if x.lut > limits.board.lut), key=lambda x: x.lut)
    for board in larger[:OTHER_BOARDS_TRIED]:
        if fits(shapes, replace(limits, board=board, dsp=int(board.dsp * DEFAULT_DSP_SHARE))):
            yield f"--board {board.name}"
            break
