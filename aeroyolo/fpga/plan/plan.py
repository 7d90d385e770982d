"""A plan: all that the generator needs to be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from aeroyolo.fpga.plan.cost import Cost, logic_cost, memory_cost, total
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.memory import Memory, Role
from aeroyolo.fpga.plan.schedule import frame_cycles
from aeroyolo.fpga.plan.shapes import Folding, Shape


@dataclass(frozen=True)
class Plan:
    limits: Limits
    shapes: Mapping[str, Shape]
    foldings: dict[str, Folding]
    memories: tuple[Memory, ...]
    dies: Mapping[str, int] = field(default_factory=dict)  # by layer, on an Alveo card

    @cached_property
    def cycles(self) -> int:
        return frame_cycles(self.shapes, self.foldings)

    @property
    def fps(self) -> float:
        return self.limits.clock_mhz * 1e6 / self.cycles

    @cached_property
    def cost(self) -> Cost:
        return total(map(self.layer_cost, self.shapes))

    @property
    def excess(self) -> dict[str, tuple[float, float]]:
        """Of each resource that it takes too much of: what it takes, and the limit."""
        rows = zip(Cost._fields, self.cost, self.limits.at(self.cycles), strict=True)
        return {name: (used, limit) for name, used, limit in rows if used > limit}

    @property
    def overshoot(self) -> float:
        return sum(used / limit - 1 for used, limit in self.excess.values())

    @property
    def weight_bits(self) -> dict[str, int]:
        return {name: x.weight_bits for name, x in self.foldings.items() if x.weight_bits}

    def die(self, layer: str) -> int:
        return self.dies.get(layer, 0)

    def layer_cost(self, layer: str) -> Cost:
        shape = self.shapes[layer]
        lanes = [self.foldings[source].out_lanes for source in shape.layer.inputs]
        own = [memory_cost(memory) for memory in self.memories if memory.layer == layer]
        return total([logic_cost(shape, self.foldings[layer], lanes), *own])

    def memory(self, layer: str, role: Role, port: int = 0) -> Memory:
        return self._by_place[layer, role, port]

    @cached_property
    def _by_place(self) -> dict[tuple[str, Role, int], Memory]:
        return {(memory.layer, memory.role, memory.port): memory for memory in self.memories}
