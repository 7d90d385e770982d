"""One choice from each group, within limits on their sum: an integer program, for HiGHS."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array, hstack

from aeroyolo.fpga.plan.cost import Cost

GAP = 0.005  # from the best that is possible, at which the search ends
MOST_NODES = 200  # not a time, so that the same question has the same answer


class Choices:
    def __init__(self, groups: Sequence[np.ndarray]) -> None:
        """Each group has a row for each choice, in the order of `Cost`."""
        self._kept = [undominated(group) for group in groups]
        sizes = [len(kept) for kept in self._kept]
        self._firsts = np.cumsum([0, *sizes])
        rows = np.concatenate([x[kept] for x, kept in zip(groups, self._kept, strict=True)])
        self._costs = rows.T
        columns = np.arange(len(rows))
        self._members = csr_array((np.ones(len(rows)), columns, self._firsts))

    def may_fit(self, limits: Cost) -> bool:
        """Quick, and never wrongly false: it lets a choice be a blend."""
        return self._solve(np.zeros(len(limits)), limits, whole=False) is not None

    def best(self, limits: Cost, aims: Sequence[Cost]) -> list[int] | None:
        """Each group's choice. Each aim weighs the costs, and gives way to those before it."""
        chosen, bounds = None, np.array(limits, float)
        for aim in map(np.array, aims):
            if not (aim @ self._costs).any():
                continue
            found = self._solve(aim, Cost(*bounds), whole=True)
            if found is None:
                break
            chosen = found
            bounds = np.where(aim > 0, self._costs @ chosen, bounds)
        return None if chosen is None else self._indices(chosen)

    def nearest(self, limits: Cost) -> list[int]:
        """The choices that pass the limits by the least, as shares of them."""
        count, slacks = self._costs.shape[1], len(limits)
        scale = _scale(limits)
        over = np.diag(-1.0 * (np.array(limits) > 0))
        result = milp(
            np.concatenate([np.zeros(count), np.ones(slacks)]),
            constraints=[
                LinearConstraint(
                    hstack([self._members, np.zeros((len(self._kept), slacks))]), 1, 1
                ),
                LinearConstraint(
                    np.hstack([self._costs / scale[:, None], over]), ub=limits / scale
                ),
            ],
            integrality=np.arange(count + slacks) < count,
            options={"mip_rel_gap": 4 * GAP, "node_limit": MOST_NODES},
        )
        return self._indices(result.x[:count])

    def _solve(self, aim: np.ndarray, limits: Cost, whole: bool) -> np.ndarray | None:
        weights = aim @ self._costs
        result = milp(
            weights / (np.abs(weights).max() or 1),
            constraints=[
                LinearConstraint(self._members, 1, 1),
                LinearConstraint(self._costs, ub=np.array(limits) * (1 + 1e-9)),
            ],
            integrality=int(whole),
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": GAP, "node_limit": MOST_NODES},
        )
        return None if result.x is None else np.rint(result.x) if whole else result.x

    def _indices(self, chosen: np.ndarray) -> list[int]:
        parts = np.split(chosen, self._firsts[1:-1])
        return [kept[int(part.argmax())] for kept, part in zip(self._kept, parts, strict=True)]


def undominated(table: np.ndarray) -> list[int]:
    """The positions of the rows that no other matches or beats in everything."""
    left, kept = np.argsort((table / (table.max(axis=0) + 1e-30)).sum(axis=1), kind="stable"), []
    while len(left):
        kept.append(int(left[0]))
        left = left[(table[left] < table[left[0]]).any(axis=1)]
    return kept


def _scale(limits: Cost) -> np.ndarray:
    values = np.array(limits, float)
    return np.where(np.isfinite(values) & (values > 0), values, 1.0)
