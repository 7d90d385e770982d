"""A plan's figures, as `plan` returns them and `design.json` holds them."""

from collections.abc import Iterable, Iterator
from typing import Literal

from typing_extensions import TypedDict

from aeroyolo.fpga.plan.cost import Cost
from aeroyolo.fpga.plan.cycle_model import layer_timing
from aeroyolo.fpga.plan.memory import BLOCK_BYTES, Memory, Role
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.schedule import latency_cycles
from aeroyolo.fpga.plan.shapes import with_bits
from aeroyolo.ir.card import ModelCard

SLOWDOWNS = (1.5, 2, 4)
KINDS: dict[Role, str] = {  # as `memory_by_kind` groups them
    "weights": "weights",
    "constants": "requant_constants",
    "table": "requant_constants",
    "window": "line_buffers",
    "lines": "line_buffers",
    "replay": "line_buffers",
    "row": "line_buffers",
    "input": "fifos",
    "vectors": "fifos",
    "sums": "queues",
    "queue": "queues",
    "skew": "queues",
    "dma": "queues",
}


Resource = Literal["memory_bytes", "bram18", "uram", "dsp", "lut"]


class Resources(TypedDict):
    """Whole numbers, but where a layer has half of a URAM."""

    memory_bytes: float
    bram18: float
    uram: float
    dsp: float
    lut: float


class BoardResources(TypedDict):
    bram18: int
    uram: int
    dsp: int
    lut: int


DramSkip = TypedDict("DramSkip", {"from": str, "to": str})


class TradeOff(Resources):
    fps: float
    dram_skips: int


class MemoryRow(TypedDict):
    role: str
    bits: int
    words: int
    style: str
    bytes: int


class LayerRow(Resources):
    layer: str
    die: int
    lanes: int
    out_lanes: int
    pe: int
    simd: int
    whole_window: bool
    weight_bits: int
    cycles: int
    memory_by_kind: dict[str, int]
    memories: list[MemoryRow]


class PlanSummary(Resources):
    basis: str
    network: str
    size: list[int]
    board: str
    part: str
    board_resources: BoardResources
    clock_mhz: float
    budget_bytes: int
    dsp_limit: int
    lut_limit: int  # for the kernel, which leaves some to its shell
    uram_limit: int
    bram18_limit: int
    cautious_bram18: int  # which is held to that limit
    lut_ram_bytes: int
    lut_rom_bytes: int  # the part of those that is ROM
    memory_by_kind: dict[str, int]
    cycles_per_frame: int
    latency_cycles: int
    fps: float
    dram_bytes_per_second: float
    dram_skips: list[DramSkip]
    weight_bits: dict[str, int]
    trade_offs: list[TradeOff]
    plan: list[LayerRow]


def summarise(plan: Plan, card: ModelCard) -> PlanSummary:
    limits, cost = plan.limits, plan.cost
    board, most = limits.board, limits.at(plan.cycles)
    luts = sum(memory.blocks.get("distributed", 0) for memory in plan.memories)
    return {
        "basis": "estimated",
        "network": card.network,
        "size": list(card.size),
        "board": board.name,
        "part": board.part,
        "board_resources": BoardResources(
            bram18=board.bram18, uram=board.uram, dsp=board.dsp, lut=board.lut
        ),
        "clock_mhz": limits.clock_mhz,
        "budget_bytes": limits.budget_bytes,
        "dsp_limit": limits.dsp,
        **chip_resources(cost),
        "lut_limit": int(most.lut),
        "uram_limit": int(most.uram),
        "bram18_limit": int(most.cautious_bram18),
        "cautious_bram18": int(cost.cautious_bram18),
        "lut_ram_bytes": int(luts) * BLOCK_BYTES["distributed"],
        "lut_rom_bytes": int(cost.rom_bytes),
        "memory_by_kind": _by_kind(plan.memories),
        "cycles_per_frame": plan.cycles,
        "latency_cycles": latency_cycles(plan.shapes, plan.foldings),
        "fps": plan.fps,
        "dram_bytes_per_second": cost.dram_bytes * plan.fps,
        "dram_skips": [
            {"from": plan.shapes[memory.layer].layer.inputs[memory.port], "to": memory.layer}
            for memory in plan.memories
            if memory.style == "dram"
        ],
        "weight_bits": plan.weight_bits,
        "trade_offs": list(_trade_offs(plan)),
        "plan": [_layer_row(plan, name) for name in plan.shapes],
    }


def _trade_offs(plan: Plan) -> Iterator[TradeOff]:
    """This plan, and slower ones within the same limits."""
    from aeroyolo.fpga.plan.planner import Planner  # scipy, which a board does without

    planner = Planner(with_bits(plan.shapes, plan.weight_bits), plan.limits)
    for other in (plan, *(planner.at(int(plan.cycles * factor)) for factor in SLOWDOWNS)):
        if other:
            yield {
                "fps": other.fps,
                **chip_resources(other.cost),
                "dram_skips": int(other.cost.dram_skips),
            }


def chip_resources(cost: Cost) -> Resources:
    return {
        "memory_bytes": _whole(cost.memory_bytes),
        "bram18": _whole(cost.bram18),
        "uram": _whole(cost.uram),
        "dsp": _whole(cost.dsp),
        "lut": _whole(cost.lut),
    }


def _whole(count: float) -> float:
    return int(count) if count == int(count) else count


def _layer_row(plan: Plan, name: str) -> LayerRow:
    shape, folding, cost = plan.shapes[name], plan.foldings[name], plan.layer_cost(name)
    memories = [memory for memory in plan.memories if memory.layer == name]
    return {
        "layer": name,
        "die": plan.die(name),
        "lanes": folding.lanes,
        "out_lanes": folding.out_lanes,
        "pe": folding.pe,
        "simd": folding.simd,
        "whole_window": folding.whole_window,
        "weight_bits": folding.weight_bits,
        "cycles": layer_timing(shape, folding).period(shape),
        **chip_resources(cost),
        "memory_by_kind": _by_kind(memories),
        "memories": [
            {"role": x.role, "bits": x.bits, "words": x.words, "style": x.style, "bytes": x.bytes}
            for x in memories
        ],
    }


def _by_kind(memories: Iterable[Memory]) -> dict[str, int]:
    kinds = dict.fromkeys(KINDS.values(), 0)
    for memory in memories:
        kinds[KINDS[memory.role]] += memory.bytes
    return kinds
