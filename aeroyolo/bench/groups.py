"""Merging rows into a result, in which the seeds of one experiment are a group."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from typing import Any

from aeroyolo.bench.results import FORMAT, FORMAT_VERSION, BenchResult, Group, Row, Spread

# Seeds must have been trained alike, and also run alike.
RUN_ALIKE = (
    *("network", "parameters", "size", "precision", "bands"),
    *("backend", "threads", "device", "machine", "source"),
)


def merge(rows: Iterable[Row]) -> BenchResult:
    """A run that comes in several files counts once."""
    distinct = list({json.dumps(row, sort_keys=True): row for row in rows}.values())
    machines = [row["machine"] for row in distinct]
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "basis": "measured",
        "machine": machines[0] if machines and all(x == machines[0] for x in machines) else None,
        "results": distinct,
        "groups": group_rows(distinct),
    }


def group_rows(rows: Sequence[Row]) -> list[Group]:
    """In the order of their first rows. A row that is not known to be another's seed is alone."""
    members: dict[object, list[int]] = defaultdict(list)
    repeats: dict[object, int] = defaultdict(int)
    for index, row in enumerate(rows):
        if (experiment := _experiment(row)) is None:
            members[index].append(index)
        else:  # a seed that comes again is no more evidence, so it starts another group
            seed = experiment, lookup(row, "training", "seed")
            repeats[seed] += 1
            members[experiment, repeats[seed]].append(index)
    names = _names([rows[indices[0]] for indices in members.values()])
    return [
        {
            "name": name,
            "rows": indices,
            "ap50": spread((rows[i] for i in indices), "accuracy", "ap50"),
            "ap": spread((rows[i] for i in indices), "accuracy", "ap"),
            "ap_small": spread((rows[i] for i in indices), "accuracy", "ap_small"),
            "fps": spread((rows[i] for i in indices), "fps"),
        }
        for name, indices in zip(names, members.values(), strict=True)
    ]


def lookup(row: Row, *keys: str) -> Any:
    """The value under these nested keys; None where it was not measured, or not yet stored."""
    value: Any = row
    for key in keys:
        value = None if value is None else value.get(key)
    return value


def spread(rows: Iterable[Row], *keys: str) -> Spread | None:
    """None unless every row has the figure."""
    values = [lookup(row, *keys) for row in rows]
    if None in values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "std": deviation}


def _experiment(row: Row) -> str | None:
    """All that the row's figures depend on but the seed, if its checkpoint tells."""
    training = row.get("training")
    if not training or None in (training["seed"], training["budget"], training["setup"]):
        return None
    ran = [lookup(row, key) for key in RUN_ALIKE]
    scored = lookup(row, "accuracy", "fingerprint")
    return json.dumps([{**training, "seed": None}, ran, scored], sort_keys=True)


def _trained(key: str, form: str) -> Callable[[Row], str | None]:
    return lambda row: (value := lookup(row, "training", key)) and form.format(value)


def _file(row: Row, parts: int) -> str:
    return str(PurePath(*PurePath(row["model"]).parts[-parts:]))


# What may tell two rows of one network apart, the most telling first.
DETAILS: tuple[Callable[[Row], str | None], ...] = (
    lambda row: row["precision"],
    lambda row: "{}x{}".format(*row["size"]),
    _trained("activation", "{}"),
    _trained("alpha", "alpha {:g}"),
    _trained("recipe", "{} recipe"),
    _trained("budget", "{}"),
    lambda row: row["device"],
    lambda row: row["backend"],
    lambda row: _file(row, 1),
    lambda row: _file(row, 2),  # an ablation's checkpoints differ only in their folders
    lambda row: row["model"],
)


def _names(rows: list[Row]) -> list[str]:
    """Each row's network, with as many details as tell it from the others of that network."""
    names = [[row["network"]] for row in rows]
    for detail in DETAILS:
        namesakes = defaultdict(list)
        for row, name in zip(rows, names, strict=True):
            namesakes[tuple(name)].append((name, detail(row)))
        for alike in namesakes.values():
            if len({value for _, value in alike} - {None}) > 1:
                for name, value in alike:
                    name += [value] if value else []
    return [f"{network} ({', '.join(rest)})" if rest else network for network, *rest in names]
