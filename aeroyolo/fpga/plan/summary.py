"""A plan's figures, as `plan` returns them and `design.json` holds them."""

from collections.abc import Iterable, Iterator
from typing import Any

from aeroyolo.fpga.plan.cost import CHIP_RESOURCES, Cost, whole
from aeroyolo.fpga.plan.cycle_model import layer_timing
from aeroyolo.fpga.plan.memory import BLOCK_BYTES, Memory, Role
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.planner import Planner
from aeroyolo.fpga.plan.schedule import latency_cycles
from aeroyolo.fpga.plan.shapes import with_bits
from aeroyolo.ir.card import ModelCard

SLOWDOWNS = (1.5, 2, 4)
KINDS: dict[Role, str] = {  # as `memory_by_kind` groups them
    "weights": "weights",
    "constants": "requant_constants",
    "window": "line_buffers",
    "replay": "line_buffers",
    "row": "line_buffers",
    "input": "fifos",
    "vectors": "fifos",
    "queue": "queues",
    "dma": "queues",
}


def summarise(plan: Plan, card: ModelCard) -> dict[str, Any]:
    limits, cost = plan.limits, plan.cost
    board = limits.board
    luts = sum(memory.blocks.get("distributed", 0) for memory in plan.memories)
    return {
        "basis": "estimated",
        "network": card.network,
        "size": list(card.size),
        "board": board.name,
        "part": board.part,
        "board_resources": {key: getattr(board, key) for key in ("bram18", "uram", "dsp", "lut")},
        "clock_mhz": limits.clock_mhz,
        "budget_bytes": limits.budget_bytes,
        "dsp_limit": limits.dsp,
        **_resources(cost),
        "lut_ram_bytes": int(luts) * BLOCK_BYTES["distributed"],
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


def _trade_offs(plan: Plan) -> Iterator[dict[str, Any]]:
    """This plan, and slower ones within the same limits."""
    planner = Planner(with_bits(plan.shapes, plan.weight_bits), plan.limits)
    for other in (plan, *(planner.at(int(plan.cycles * factor)) for factor in SLOWDOWNS)):
        if other:
            yield {
                "fps": other.fps,
                **_resources(other.cost),
                "dram_skips": int(other.cost.dram_skips),
            }


def _resources(cost: Cost) -> dict[str, float]:
    return {name: whole(getattr(cost, name)) for name in CHIP_RESOURCES}


def _layer_row(plan: Plan, name: str) -> dict[str, Any]:
    shape, folding, cost = plan.shapes[name], plan.foldings[name], plan.layer_cost(name)
    memories = [memory for memory in plan.memories if memory.layer == name]
    return {
        "layer": name,
        **vars(folding),
        "cycles": layer_timing(shape, folding).period(shape),
        **_resources(cost),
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
