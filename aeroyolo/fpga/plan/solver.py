"""One choice from each group, within limits on their sum: an integer program, for HiGHS.

Its variables are a 0 or 1 for each choice, then the number of URAMs, then a spare half of one: a
choice may take half of a URAM, and a design takes whole ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, milp
from scipy.sparse import csr_array

from aeroyolo.fpga.plan.cost import Cost
from aeroyolo.fpga.plan.memory import BLOCK_BYTES

GAP = 0.005  # from the best that is possible, at which the search ends
MOST_NODES = 200  # not a time, so that the same question has the same answer
SPARE_HALF = Cost(memory_bytes=BLOCK_BYTES["ultra"] / 2, uram=0.5)


class Menu(NamedTuple):
    """Such as the places where one memory may go."""

    items: Sequence[object]
    costs: np.ndarray  # a row for each item


@dataclass(frozen=True)
class Group:
    """Choices that depend on each other: one variant, and one item from each of its menus.

    The solver sees them flattened, with a row for every combination.
    """

    variants: Sequence[Sequence[Menu]]

    def costs(self) -> np.ndarray:
        return np.concatenate(
            [reduce(_all_sums, (menu.costs for menu in menus)) for menus in self.variants]
        )

    def picks(self, row: int) -> list[object]:
        """The items that make up a row of `costs`."""
        for menus in self.variants:
            sizes = [len(menu.items) for menu in menus]
            if row < math.prod(sizes):
                places = np.unravel_index(row, sizes)
                return [menu.items[int(i)] for menu, i in zip(menus, places, strict=True)]
            row -= math.prod(sizes)
        raise IndexError(row)


def _all_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each row of the first plus each row of the second."""
    return (first[:, None] + second).reshape(-1, first.shape[1])


class Choices:
    def __init__(self, groups: Sequence[np.ndarray]) -> None:
        """Each group has a row for each choice, in the order of `Cost`."""
        self._kept = [undominated(group) for group in groups]
        self._firsts = np.cumsum([0, *map(len, self._kept)])
        rows = [group[kept] for group, kept in zip(groups, self._kept, strict=True)]
        self._costs = np.concatenate([*rows, [Cost(), SPARE_HALF]]).T

    def may_fit(self, limits: Cost) -> bool:
        """Quick, and never wrongly false: it lets a choice be a blend."""
        nothing = np.zeros(self._costs.shape[1])
        return self._solve(nothing, self._costs, np.array(limits), whole=False) is not None

    def best(self, limits: Cost, aims: Sequence[Cost]) -> list[int] | None:
        """Each group's choice. Each aim weighs the costs, and gives way to those before it."""
        chosen, bounds = None, np.array(limits, float)
        for aim in map(np.array, aims):
            if not (weights := aim @ self._costs).any():
                continue
            found = self._solve(weights / weights.max(), self._costs, bounds)
            if found is None:
                break
            chosen = np.rint(found)
            bounds = np.where(aim > 0, self._costs @ chosen, bounds)
        return None if chosen is None else self._indices(chosen)

    def nearest(self, limits: Cost) -> list[int]:
        """The choices that pass the limits by the least, as shares of them."""
        bounds = np.array(limits, float)
        over = -np.diag(np.where(np.isfinite(bounds), bounds, 0))  # one more variable for each
        weights = np.concatenate([np.zeros(self._costs.shape[1]), np.ones(len(limits))])
        found = self._solve(weights, np.hstack([self._costs, over]), bounds)
        if found is None:
            raise RuntimeError("HiGHS found no plan even without limits.")
        return self._indices(found)

    def _solve(
        self, weights: np.ndarray, costs: np.ndarray, bounds: np.ndarray, whole: bool = True
    ) -> np.ndarray | None:
        choices, variables = self._firsts[-1], len(weights)
        members = csr_array(  # each group's choices sum to 1
            (np.ones(choices), np.arange(choices), self._firsts), (len(self._kept), variables)
        )
        urams = np.zeros(variables)  # the choices' URAMs and the spare half make a whole number
        urams[: choices + 2] = Cost(*self._costs).uram
        urams[choices] = -1
        result = milp(
            weights,
            constraints=[
                LinearConstraint(members, 1, 1),
                LinearConstraint(urams, 0, 0),
                LinearConstraint(costs, ub=bounds * (1 + 1e-9)),
            ],
            integrality=whole & (np.arange(variables) < choices + 2),
            options={"mip_rel_gap": GAP, "node_limit": MOST_NODES},
        )
        return result.x

    def _indices(self, chosen: np.ndarray) -> list[int]:
        parts = np.split(chosen, self._firsts[1:])[:-1]
        return [kept[int(part.argmax())] for kept, part in zip(self._kept, parts, strict=True)]


def undominated(table: np.ndarray) -> list[int]:
    """The positions of the rows that no other matches or beats in everything."""
    left, kept = np.argsort((table / (table.max(axis=0) + 1e-30)).sum(axis=1), kind="stable"), []
    while len(left):
        kept.append(int(left[0]))
        left = left[(table[left] < table[left[0]]).any(axis=1)]
    return kept
