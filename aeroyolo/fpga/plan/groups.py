"""Choices that depend on each other, flattened into the rows that the solver picks from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np


class Menu(NamedTuple):
    items: Sequence[object]
    costs: np.ndarray  # a row for each item


@dataclass(frozen=True)
class Group:
    """One variant is chosen, and one item from each of its menus."""

    variants: Sequence[Sequence[Menu]]

    def costs(self) -> np.ndarray:
        return np.concatenate([reduce(_sums, (x.costs for x in menus)) for menus in self.variants])

    def picks(self, row: int) -> list[object]:
        for menus in self.variants:
            sizes = [len(menu.items) for menu in menus]
            if row < np.prod(sizes):
                return [
                    x.items[int(i)]
                    for x, i in zip(menus, np.unravel_index(row, sizes), strict=True)
                ]
            row -= int(np.prod(sizes))
        raise IndexError(row)


def _sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, None] + second).reshape(-1, first.shape[1])
