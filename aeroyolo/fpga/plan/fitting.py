"""The plan to build, with fewer weight bits if it must, or a refusal that says what would fit."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from aeroyolo.fpga.boards import built_in_boards
from aeroyolo.fpga.plan.limits import DoesNotFit, Limits
from aeroyolo.fpga.plan.margins import Utilisation
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.planner import Losses, Planner
from aeroyolo.fpga.plan.shapes import Shape, with_bits
from aeroyolo.ir.graph import WEIGHT_BITS
from aeroyolo.ir.ops import IMAGE_CHANNELS

Shapes = Mapping[str, Shape]

MARGINS = (0.005, 0.02, 0.05)  # of memory, as the trained model's widths will differ a little
TIE_BREAK = 1e-7  # of the likely loss, so that no layer loses bits for nothing
OTHER_BOARDS_TRIED = 4
CROWDED = Utilisation(lut=85, bram=100)
RESOURCES = {
    "memory_bytes": "bytes of memory",
    "cautious_bram18": "BRAM18s",
    "rom_bytes": "bytes of ROM in LUTs",
    "uram": "URAMs",
    "dsp": "DSPs",
    "lut": "LUTs",
    "dram_bytes": "bytes of DRAM traffic a frame",
    "dram_skips": "skips in DRAM",
}


def fit(shapes: Shapes, limits: Limits, losses: Callable[[], Losses] | None = None) -> Plan:
    """`losses` allows fewer weight bits, and is called only if nothing else fits."""
    plan = Planner(shapes, limits).best()
    if plan is None and losses and (bits := _fewer_bits(shapes, limits, losses())):
        plan = Planner(with_bits(shapes, bits), limits).best()
    if plan is None:
        raise DoesNotFit(_refusal(shapes, limits, may_lower=losses is not None))
    return plan


def fits(shapes: Shapes, limits: Limits) -> bool:
    """Quicker than finding the best plan."""
    planner = Planner(shapes, limits)
    return any(map(planner.at, planner.easiest_cycles)) or bool(limits.fps and planner.best())


def likely_losses(shapes: Shapes) -> Losses:
    """Before there are weights to measure: each bit less makes four times the rounding noise."""
    most = max(WEIGHT_BITS)
    return {
        name: {bits: 4.0 ** (most - bits) - 1 for bits in WEIGHT_BITS if bits <= shape.weight_bits}
        for name, shape in shapes.items()
        if shape.has_mvau and not shape.layer.is_head and shape.inputs[0].channels > IMAGE_CHANNELS
    }


def measured_losses(shapes: Shapes, distances: Losses) -> Losses:
    """From `sensitivity`. A loss is never less than with more bits, whatever its noise says."""

    def loss(own: Mapping[int, float], bits: int) -> float:
        return max(own[more] for more in WEIGHT_BITS if more >= bits) - own[max(WEIGHT_BITS)]

    return {
        name: {bits: loss(distances[name], bits) + TIE_BREAK * x for bits, x in likely.items()}
        for name, likely in likely_losses(shapes).items()
    }


def _fewer_bits(shapes: Shapes, limits: Limits, losses: Losses) -> dict[str, int] | None:
    """Bits with which the network fits when it is planned again, as it will be once trained."""
    for cycles in Planner(shapes, limits).easiest_cycles:
        for margin in MARGINS:
            plan = Planner(shapes, limits.tightened(margin), losses).at(cycles)
            if plan is None:
                break
            trained = Planner(with_bits(shapes, plan.weight_bits), limits.tightened(margin / 2))
            if trained.at(cycles):
                return plan.weight_bits
    return None


def _refusal(shapes: Shapes, limits: Limits, may_lower: bool) -> str:
    planner = Planner(shapes, limits)
    speed = "" if limits.fps is None else f" at {limits.fps:g} FPS"
    plans = filter(None, map(planner.nearest, planner.easiest_cycles))
    nearest = min(plans, key=lambda plan: plan.overshoot, default=None)
    if nearest is None:
        cause = "Some layer cannot be so fast, however many DSPs it has."
    else:
        amounts = [
            f"{used:,.0f} {RESOURCES[name]}, which is {used - limit:,.0f} over {limit:,.0f}"
            for name, (used, limit) in nearest.excess.items()
        ]
        cause = f"The nearest plan takes {'; '.join(amounts or ['all that there is'])}."
    verdict = f"This network does not fit the {limits.board.name}{speed}. {cause}"
    ways = list(_ways_out(shapes, limits, nearest, may_lower)) or _roomier(shapes, limits)
    if not ways:
        return f"{verdict}\nChoose a smaller network or --size."
    return "\n".join([verdict, "These do fit:", *(f"  {way}" for way in ways)])


def _ways_out(
    shapes: Shapes, limits: Limits, nearest: Plan | None, may_lower: bool
) -> Iterator[str]:
    """Each is one change, and has been planned."""
    if limits.on_chip and fits(shapes, replace(limits, on_chip=False)):
        yield "long skips in DRAM: leave out --on-chip"
    if limits.fps and (slower := Planner(shapes, replace(limits, fps=None)).fastest()):
        yield f"--fps {_rounded_down(slower.fps):g}"
    if not may_lower and _fewer_bits(shapes, limits, likely_losses(shapes)):
        yield "fewer weight bits in some layers: run `quantize` with the same --board and limits"
    excess = nearest.excess if nearest else {}
    if "memory_bytes" in excess:
        budget = _rounded_up(excess["memory_bytes"][0])
        if fits(shapes, replace(limits, budget_bytes=budget)):
            yield f"--budget {budget / 1e6:g}MB"
    if "dsp" in excess:
        dsp = min(limits.board.dsp, math.ceil(excess["dsp"][0] * 1.02))
        if fits(shapes, replace(limits, dsp=dsp)):
            yield f"--dsp {dsp}"
    if excess.keys() & {"lut", "cautious_bram18"}:
        fuller = Utilisation(*map(max, limits.utilisation, CROWDED))
        if fits(shapes, replace(limits, utilisation=fuller)):
            yield f"--utilisation {fuller}, at which the clock is harder to meet"
    by_size = sorted(built_in_boards().values(), key=lambda board: board.lut)
    larger = [board for board in by_size if board.lut > limits.board.lut]
    for board in larger[:OTHER_BOARDS_TRIED]:
        dsp = min(board.dsp, max(limits.dsp, limits.utilisation.of("dsp", board.dsp)))
        if fits(shapes, replace(limits, board=board, dsp=dsp)):
            yield f"--board {board.name} --dsp {dsp}"
            break


def _roomier(shapes: Shapes, limits: Limits) -> list[str]:
    """Where no one change is enough: all that it takes, on this board or else on the largest."""
    largest = max(built_in_boards().values(), key=lambda board: board.lut)
    for board, fps in ((limits.board, limits.fps), (largest, limits.fps), (largest, None)):
        roomy = replace(
            limits, board=board, budget_bytes=10**9, dsp=board.dsp, fps=fps, on_chip=False
        )
        if plan := Planner(shapes, roomy).best():
            budget, speed = _rounded_up(plan.cost.memory_bytes), fps or _rounded_down(plan.fps)
            way = f"--budget {budget / 1e6:g}MB --dsp {board.dsp} --fps {speed:g}"
            if board.is_built_in:
                way = f"--board {board.name} {way}"
            return [f"{way}, without --on-chip" if limits.on_chip else way]
    return []


def _rounded_up(memory_bytes: float) -> int:
    return math.ceil(memory_bytes / 1e5 * 1.01) * 10**5


def _rounded_down(fps: float) -> float:
    """To three digits."""
    step = 10.0 ** (math.floor(math.log10(fps)) - 2)
    return math.floor(fps / step) * step
