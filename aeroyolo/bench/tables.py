"""A result's table and the notes under it, as plain text: a line for each group."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from aeroyolo.bench.groups import group_rows, lookup, spread
from aeroyolo.bench.results import Row

Runs = list[Row]  # of one group


@dataclass(frozen=True)
class Column:
    heading: str
    keys: tuple[str, ...]  # that lead to its figure in a row
    decimals: int
    unit: float = 1
    shows_spread: bool = False

    def cell(self, runs: Runs) -> str | None:
        if (figure := spread(runs, *self.keys)) is None:
            return None
        parts = (figure["mean"], figure["std"] if self.shows_spread else None)
        return " ± ".join(f"{x / self.unit:,.{self.decimals}f}" for x in parts if x is not None)


HEADLINE = (
    Column("M params", ("parameters",), 2, unit=1e6),
    Column("GFLOPs", ("gflops",), 2),
    Column("AP50", ("accuracy", "ap50"), 4, shows_spread=True),
    Column("AP", ("accuracy", "ap"), 4, shows_spread=True),
    Column("AP small", ("accuracy", "ap_small"), 4, shows_spread=True),
    Column("FPS", ("fps",), 1, shows_spread=True),
)
POWER = (
    Column("W", ("power", "watts"), 1),
    Column("J/frame", ("power", "joules_per_frame"), 3),
)
RESOURCES = (
    Column("peak MB", ("peak_memory_bytes",), 0, unit=1e6),
    Column("GPU MB", ("device_memory_bytes",), 0, unit=1e6),
    *POWER,
    Column("°C", ("temperature_c",), 0),
)
LATENCY = (
    *(Column(p, ("latency_ms", p), 2) for p in ("p50", "p90", "p99")),
    *(
        Column(stage, ("stages_ms", stage), 2)
        for stage in ("preprocess", "transfer", "network", "postprocess")
    ),
    Column("frames", ("frames",), 0),
)


def printable(text: str) -> str:
    """A name may hold line breaks, or codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


class Table:
    """Its lines have the numbers that their points have in the plot."""

    def __init__(self, rows: Sequence[Row]) -> None:
        groups = group_rows(rows)
        self.names = [printable(group["name"]) for group in groups]
        self.runs = [[rows[index] for index in group["rows"]] for group in groups]

    def cells(self, corner: str, columns: Sequence[Column]) -> list[tuple[str, ...]]:
        """The headings, then the lines, without the columns that no line has."""
        filled = [[corner, *(f"{number} {name}" for number, name in enumerate(self.names, 1))]]
        if any(column.shows_spread for column in columns) and self._has_seeds:
            filled.append(["seeds", *(str(len(runs)) for runs in self.runs)])
        for column in columns:
            if any(cells := [column.cell(runs) for runs in self.runs]):
                filled.append([column.heading, *(cell or "n/a" for cell in cells)])
        return list(zip(*filled, strict=True))

    def notes(self) -> Iterator[str]:
        if self._has_seeds:
            yield "Figures are means over the seeds, ± their sample standard deviation."
        for notes_of in (_files, _training, _setting, _source, _dataset, _caveats):
            yield from self._numbered(notes_of)
        yield from self._comparability()

    @property
    def _has_seeds(self) -> bool:
        return any(len(runs) > 1 for runs in self.runs)

    def _numbered(self, notes_of: Callable[[Runs], list[str]]) -> Iterator[str]:
        """Each note once, after the numbers of its lines unless it is true of all."""
        lines: dict[str, list[str]] = {}
        for number, runs in enumerate(self.runs, 1):
            for note in dict.fromkeys(notes_of(runs)):
                lines.setdefault(printable(note), []).append(str(number))
        for note, numbers in lines.items():
            yield note if len(numbers) == len(self.runs) else f"{', '.join(numbers)}: {note}"

    def _comparability(self) -> Iterator[str]:
        by_rule: dict[int, set[str]] = {}
        for first, *_ in self.runs:
            if accuracy := first["accuracy"]:
                by_rule.setdefault(_rule(first), set()).add(accuracy["fingerprint"])
        if any(len(fingerprints) > 1 for fingerprints in by_rule.values()):
            yield "Scores on different datasets, or under different protocols, cannot be compared."
        if len(by_rule) > 1:
            note = (
                "An earlier aeroyolo took this dataset's fingerprint, by another rule, so it may "
                "or may not be that of the later scores. Score the model again to be sure."
            )
            yield from self._numbered(
                lambda runs: [note] if runs[0]["accuracy"] and _rule(runs[0]) < max(by_rule) else []
            )


def _rule(row: Row) -> int:
    return lookup(row, "accuracy", "fingerprint_rule") or 1


def _files(runs: Runs) -> list[str]:
    def with_seed(row: Row) -> str:
        seed = lookup(row, "training", "seed")
        return row["model"] + ("" if seed is None else f" (seed {seed})")

    return [f"From {', '.join(map(with_seed, runs))}."]


def _training(runs: Runs) -> list[str]:
    budget = lookup(runs[0], "training", "budget")
    return [f"Trained for {budget}."] if budget else []


def _setting(runs: Runs) -> list[str]:
    row = runs[0]
    threads = f", --threads {row['threads']}" if row["threads"] else ""
    model = "{} at {}x{}".format(row["precision"], *row["size"])
    bands = f", on bands {','.join(map(str, bands))}" if (bands := row.get("bands")) else ""
    return [f"{model}{bands} in {row['backend']}{threads}, on {row['device']}."]


def _source(runs: Runs) -> list[str]:
    source = runs[0]["source"]
    decoding = "includes" if source["decoded"] else "leaves out"
    return [f"Timed on {source['name']}. FPS {decoding} decoding."]


def _dataset(runs: Runs) -> list[str]:
    if accuracy := runs[0]["accuracy"]:
        return [f"Scored on {accuracy['scored_on']} [{accuracy['fingerprint'][:6]}]."]
    return []


def _caveats(runs: Runs) -> list[str]:
    return [caveat for row in runs for caveat in row["caveats"]]
