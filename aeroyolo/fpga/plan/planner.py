"""The search for the fastest plan that fits.

For one number of cycles per frame, the solver picks each layer's folding and each memory's kind of
block together, with FIFO depths from a likely folding. The depths are then worked out for the
folding that it picked, and it places the memories again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from aeroyolo.fpga.plan.buffers import layer_memories
from aeroyolo.fpga.plan.cost import Cost, logic_cost, memory_cost
from aeroyolo.fpga.plan.dies import first_die, on_dies
from aeroyolo.fpga.plan.folding import PRODUCTS_PER_DSP, foldings_for
from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.memory import Memory, placements, with_whole_urams
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.schedule import frame_cycles, waits
from aeroyolo.fpga.plan.shapes import Folding, Shape
from aeroyolo.fpga.plan.solver import Choices, Group, Menu

Losses = Mapping[str, Mapping[int, float]]  # by layer, what each number of weight bits would lose
Foldings = Mapping[str, Sequence[Folding]]

CLOSE_ENOUGH = 1.01  # the search ends when it knows the least cycles within this factor
# Times the cycles that the DSPs allow. The slowest is not always the smallest: its words of weights
# are too narrow to fill a URAM.
EASIEST = (3, 8, 32)
RETRIES = (1, 1.02, 1.06, 1.15, 1.35, 2, 4)  # when a blend of choices fits and no whole one does
ROUNDS = 3  # of choosing foldings, and working out their FIFOs' depths
HOPELESS = 1.02  # times a limit: exact depths never save so much of any resource


@dataclass(frozen=True)
class Planner:
    shapes: Mapping[str, Shape]
    limits: Limits
    losses: Losses = field(default_factory=dict)  # layers that are not here keep their bits

    @property
    def least_cycles(self) -> int:
        """A bound: every DSP makes its products in every cycle."""
        products = sum(shape.products for shape in self.shapes.values())
        by_dsps = products // (PRODUCTS_PER_DSP * self.limits.dsp)
        return max(by_dsps, *(x.output.pixels for x in self.shapes.values()))

    @property
    def easiest_cycles(self) -> list[int]:
        """If it fits at none of these, it is taken not to fit."""
        wanted = self.limits.wanted_cycles
        return [wanted] if wanted else [self.least_cycles * factor for factor in EASIEST]

    def best(self) -> Plan | None:
        """The cheapest at the wanted speed, or the fastest."""
        wanted = self.limits.wanted_cycles
        if wanted is None:
            return self.fastest()
        if self.limits.board.shell.dies and (plan := self.at(wanted, in_one_die=True)):
            return plan
        if plan := self.at(wanted):
            return plan
        # Only the cheapest foldings were tried, and faster ones may fill their blocks better.
        plan = replace(self, limits=replace(self.limits, fps=None)).fastest()
        return replace(plan, limits=self.limits) if plan and plan.cycles <= wanted else None

    def fastest(self) -> Plan | None:
        slow, fast = next(filter(self.may_fit, self.easiest_cycles), None), self.least_cycles
        if slow is None:
            return None
        while slow > fast * CLOSE_ENOUGH:
            middle = math.isqrt(slow * fast + slow)
            slow, fast = (middle, fast) if self.may_fit(middle) else (slow, middle)
        tries = [*(int(slow * factor) for factor in RETRIES), *self.easiest_cycles]
        return next(filter(None, map(self.at, tries)), None)

    def may_fit(self, cycles: int) -> bool:
        foldings = foldings_for(self.shapes, cycles)
        return bool(foldings and _choices(self._groups(foldings)).may_fit(self.limits.at(cycles)))

    def at(self, cycles: int, in_one_die: bool = False) -> Plan | None:
        """The cheapest plan that takes at most `cycles` a frame."""
        planner = replace(self, limits=first_die(self.limits)) if in_one_die else self
        plan = planner._within_limits(cycles)
        return plan and on_dies(replace(plan, limits=self.limits))

    def _within_limits(self, cycles: int) -> Plan | None:
        foldings = foldings_for(self.shapes, cycles)
        if foldings is None:
            return None
        limits, likely = self.limits.at(cycles), None
        for _ in range(ROUNDS):
            groups = self._groups(foldings, likely)
            choices = _choices(groups)
            if not choices.may_fit(limits.times(HOPELESS)):
                return None
            plan = self.place(self._solve(groups, choices, limits).foldings)
            if not plan.excess:
                return plan
            # Ask again with these depths, and with room for what was over.
            over = {name: used - limit for name, (used, limit) in plan.excess.items()}
            limits = Cost(*(x - over.get(name, 0) for name, x in limits._asdict().items()))
            likely = plan.foldings
        return None

    def nearest(self, cycles: int) -> Plan | None:
        """The plan that is least over the limits."""
        foldings = foldings_for(self.shapes, cycles)
        if foldings is None:
            return None
        groups = self._groups(foldings)
        return self.place(self._solve(groups, _choices(groups), self.limits.at(cycles)).foldings)

    def place(self, foldings: Mapping[str, Folding]) -> Plan:
        """Given foldings, with the depths that they need and each memory in its best place."""
        groups = replace(self, losses={})._groups({name: [x] for name, x in foldings.items()})
        limits = self.limits.at(frame_cycles(self.shapes, foldings))
        return self._solve(groups, _choices(groups), limits)

    def _solve(self, groups: Sequence[Group], choices: Choices, limits: Cost) -> Plan:
        """The best within the limits, or else the nearest to them."""
        # Cheapest means the least sum of the shares of each limit that the plan takes.
        shares = Cost(*(1 / limit if limit else 0 for limit in limits))
        shares = shares._replace(dram_skips=0, rom_bytes=0)
        # Bits are chosen by themselves: the network is planned again once it has them.
        aims = [Cost(loss=1)] if self.losses else [Cost(dram_skips=1), shares]
        chosen = choices.best(limits, aims)
        return self._plan(groups, chosen or choices.nearest(limits))

    def _plan(self, groups: Sequence[Group], chosen: Sequence[int]) -> Plan:
        picks = [x for group, row in zip(groups, chosen, strict=True) for x in group.picks(row)]
        foldings = dict(zip(self.shapes, (x for x in picks if isinstance(x, Folding)), strict=True))
        memories = with_whole_urams([x for x in picks if isinstance(x, Memory)])
        return Plan(self.limits, self.shapes, foldings, tuple(memories))

    def _groups(
        self, foldings: Foldings, likely: Mapping[str, Folding] | None = None
    ) -> list[Group]:
        """A layer's memories depend on its folding, so they are one group, unless that is fixed."""
        likely = likely or {name: own[0] for name, own in foldings.items()}
        period = frame_cycles(self.shapes, likely)
        waiting = waits(self.shapes, likely)
        has_uram = bool(self.limits.board.uram)
        places = partial(_menu_of_places, has_uram=has_uram, on_chip=self.limits.on_chip)
        groups = []
        for name, shape in self.shapes.items():
            lanes = [likely[source].out_lanes for source in shape.layer.inputs]
            variants = [
                [
                    Menu([x], np.array([logic_cost(shape, x, lanes)._replace(loss=loss)], float)),
                    *map(places, layer_memories(shape, x, waiting[name], period)),
                ]
                for x, loss in self._with_bits(name, foldings[name])
            ]
            if len(variants) > 1:
                groups.append(Group(variants))
            else:
                groups += [Group([[menu]]) for menu in variants[0]]
        return groups

    def _with_bits(self, name: str, foldings: Sequence[Folding]) -> Iterator[tuple[Folding, float]]:
        for folding in foldings:
            for bits, loss in self.losses.get(name, {folding.weight_bits: 0.0}).items():
                yield replace(folding, weight_bits=bits), loss


@lru_cache(maxsize=2**16)  # most memories are the same in many foldings, and at many speeds
def _menu_of_places(memory: Memory, has_uram: bool, on_chip: bool) -> Menu:
    barred = {"ultra": not has_uram, "shared": not has_uram, "dram": on_chip}
    placed = [x for x in placements(memory) if not barred.get(x.style)]
    return Menu(placed, np.array([memory_cost(x) for x in placed], float))


def _choices(groups: Sequence[Group]) -> Choices:
    return Choices([group.costs() for group in groups])
