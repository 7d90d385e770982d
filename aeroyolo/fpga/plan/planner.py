"""The search for the fastest plan that fits.

For one number of cycles per frame, the solver picks each layer's folding and each memory's kind of
block together, with FIFO depths from a likely folding. The depths are then worked out for the
folding that it picked, and it places the memories again.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

from aeroyolo.fpga.plan.buffers import layer_memories
from aeroyolo.fpga.plan.cost import Cost, logic_cost, memory_cost, total
from aeroyolo.fpga.plan.folding import foldings_for
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.schedule import frame_cycles, waits
from aeroyolo.fpga.plan.shapes import Folding, Shape
from aeroyolo.fpga.plan.solver import Choices

Losses = Mapping[str, Mapping[int, float]]  # by layer, what each number of weight bits would lose
Foldings = Mapping[str, Sequence[Folding]]

CLOSE_ENOUGH = 1.01  # the search ends when it knows the least cycles within this factor
SLOWEST = 32  # times the cycles that the DSPs allow; going slower frees nothing more
RETRIES = (1, 1.02, 1.06, 1.15, 1.35, 2, 4)  # when a blend of choices fits and no whole one does
# FINN's sliding window takes nothing of a frame until it has given all of the last, so a row waits
# before each. A short pause between frames saves most of those rows, where memory is short.
PAUSES = (0, 0.02)


class Option(NamedTuple):
    cost: Cost
    foldings: dict[str, Folding]
    memories: tuple[Memory, ...]


@dataclass(frozen=True)
class Planner:
    shapes: dict[str, Shape]
    limits: Limits
    losses: Losses = field(default_factory=dict)  # layers that are not here keep their bits
    pause: float = 0

    @property
    def least_cycles(self) -> int:
        """A bound: every DSP makes three products in every cycle."""
        products = sum(shape.products for shape in self.shapes.values())
        return max(
            products // (3 * self.limits.dsp), *(x.output.pixels for x in self.shapes.values())
        )

    @property
    def most_cycles(self) -> int:
        return self.limits.wanted_cycles or self.least_cycles * SLOWEST

    def best(self) -> Plan | None:
        """The cheapest at the wanted speed, or the fastest."""
        wanted = self.limits.wanted_cycles
        return self.fastest() if wanted is None else self.at(wanted)

    def fastest(self) -> Plan | None:
        slow, fast = self.most_cycles, self.least_cycles
        if not self.may_fit(slow):
            return None
        while slow > fast * CLOSE_ENOUGH:
            middle = math.isqrt(slow * fast + slow)
            slow, fast = (middle, fast) if self.may_fit(middle) else (slow, middle)
        tries = [*(int(slow * factor) for factor in RETRIES), self.most_cycles]
        return next(filter(None, map(self.at, tries)), None)

    def may_fit(self, cycles: int) -> bool:
        return any(
            _choices(planner._groups(foldings)).may_fit(self.limits.at(cycles))
            for planner, foldings in self._attempts(cycles)
        )

    def at(self, cycles: int) -> Plan | None:
        """The cheapest plan that takes at most `cycles` a frame."""
        plans = (planner._settle(foldings, cycles) for planner, foldings in self._attempts(cycles))
        return next(filter(None, plans), None)

    def _attempts(self, cycles: int) -> Iterator[tuple["Planner", Foldings]]:
        for pause in PAUSES:
            if foldings := foldings_for(self.shapes, int(cycles / (1 + pause))):
                yield replace(self, pause=pause), foldings

    def _settle(self, foldings: Foldings, cycles: int) -> Plan | None:
        limits = self.limits.at(cycles)
        for _ in range(2):
            rough = self._solve(foldings, limits)
            if rough is None:
                return None
            exact = {name: [folding] for name, folding in rough.foldings.items()}
            placer = replace(self, losses={})
            plan = placer._solve(exact, self.limits.at(rough.cycles))
            if plan and not plan.excess:
                return plan
            # Ask again, with room for what the true depths added.
            over = placer._nearest(exact, limits).cost
            limits = Cost(*(x - 2 * max(0, y - x) for x, y in zip(limits, over, strict=True)))
        return None

    def nearest(self, cycles: int) -> Plan | None:
        """The plan that is least over the limits."""
        for planner, foldings in reversed(list(self._attempts(cycles))):
            rough = planner._nearest(foldings, self.limits.at(cycles))
            return replace(planner, losses={}).place(rough.foldings)
        return None

    def place(self, foldings: Mapping[str, Folding]) -> Plan:
        """Given foldings, with their memories where they pass the limits least."""
        exact = {name: [folding] for name, folding in foldings.items()}
        limits = self.limits.at(frame_cycles(self.shapes, foldings, self.pause))
        return self._solve(exact, limits) or self._nearest(exact, limits)

    def _solve(self, foldings: Foldings, limits: Cost) -> Plan | None:
        shares = Cost(*(1 / limit if limit else 0 for limit in limits))._replace(dram_skips=0)
        groups = self._groups(foldings)
        chosen = _choices(groups).best(limits, [Cost(loss=1), Cost(dram_skips=1), shares])
        return None if chosen is None else self._plan(groups, chosen)

    def _nearest(self, foldings: Foldings, limits: Cost) -> Plan:
        groups = self._groups(foldings)
        return self._plan(groups, _choices(groups).nearest(limits))

    def _plan(self, groups: Sequence[Sequence[Option]], chosen: Sequence[int]) -> Plan:
        options = [group[index] for group, index in zip(groups, chosen, strict=True)]
        foldings = {name: x for option in options for name, x in option.foldings.items()}
        memories = [memory for option in options for memory in option.memories]
        sharing = [index for index, memory in enumerate(memories) if memory.style == "shared"]
        if len(sharing) % 2:  # the last has no partner
            memories[sharing[-1]] = replace(memories[sharing[-1]], style="ultra")
        return Plan(self.limits, self.shapes, foldings, tuple(memories), self.pause)

    def _groups(self, foldings: Foldings) -> list[list[Option]]:
        """A layer's memories depend on its folding, so they are one group, unless that is fixed."""
        likely = {name: own[0] for name, own in foldings.items()}
        period = frame_cycles(self.shapes, likely, self.pause)
        waiting = waits(self.shapes, likely, self.pause)
        has_uram = bool(self.limits.board.uram)
        placements = partial(_placements, has_uram=has_uram, on_chip=self.limits.on_chip)
        groups = []
        for name, shape in self.shapes.items():
            lanes = [likely[source].out_lanes for source in shape.layer.inputs]
            variants = [
                [
                    [Option(logic_cost(shape, x, lanes)._replace(loss=loss), {name: x}, ())],
                    *map(placements, layer_memories(shape, x, waiting[name], period)),
                ]
                for x, loss in self._with_bits(name, foldings[name])
            ]
            if len(variants) == 1:
                groups += variants[0]
            else:
                groups.append([_joined(x) for parts in variants for x in itertools.product(*parts)])
        return groups

    def _with_bits(self, name: str, foldings: Sequence[Folding]) -> Iterator[tuple[Folding, float]]:
        for folding in foldings:
            for bits, loss in self.losses.get(name, {folding.weight_bits: 0.0}).items():
                yield replace(folding, weight_bits=bits), loss


@lru_cache(maxsize=2**16)  # most memories are the same in many foldings, and at many speeds
def _placements(memory: Memory, has_uram: bool, on_chip: bool) -> list[Option]:
    barred = {"ultra": not has_uram, "shared": not has_uram, "dram": on_chip}
    return [
        Option(memory_cost(x), {}, (x,)) for x in memory.placements() if not barred.get(x.style)
    ]


def _joined(parts: Sequence[Option]) -> Option:
    memories = tuple(memory for part in parts for memory in part.memories)
    return Option(total(part.cost for part in parts), parts[0].foldings, memories)


def _choices(groups: Sequence[Sequence[Option]]) -> Choices:
    return Choices([[option.cost for option in group] for group in groups])
