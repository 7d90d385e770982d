"""What is wrong with a dataset, and like problems as one."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# An error stops the jobs that use the split. The others say what was done about the problem.
Effect = Literal["error", "clipped", "dropped", "note"]
# Numbers, quoted names and tags: all that differs between two problems of one kind.
PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|<[^>]*>|-?\d[\d.,]*(?:e[-+]\d+)?""")


@dataclass(frozen=True)
class Problem:
    file: Path
    line: int | None
    cause: str
    effect: Effect = "note"

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


def counted(count: int, noun: str = "image") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def group_alike(problems: Iterable[Problem]) -> list[list[Problem]]:
    """Errors first, and otherwise in the order met."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.effect, PARTICULARS.sub("", problem.cause)].append(problem)
    return sorted(groups.values(), key=lambda group: group[0].effect != "error")
