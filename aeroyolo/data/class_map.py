"""`--map-classes`, and the names that stand for an ignored region."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from aeroyolo.data.dataset import ANY_CLASS, DROPPED, Dataset, listed
from aeroyolo.errors import UserError, unknown
from aeroyolo.files import PathLike, read_text
from aeroyolo.ir.class_names import name_key, tidy_name
from aeroyolo.stored import first_fault

# "people=person,van=drop", a .json file of such pairs, or the pairs; None or "" drops a class too.
ClassMapLike = PathLike | Mapping[str, str | None]

DROP, THE_REST = "drop", "*"
IGNORED = re.compile(r"do(n['\u2019]?t|[ _-]?not)[ _-]?care|ignored?([ _-]?regions?)?")
MAX_MAP_BYTES = 1_000_000


def is_ignored(name: str) -> bool:
    return bool(IGNORED.fullmatch(name_key(name)))


def parse_class_map(given: ClassMapLike | None) -> list[tuple[str, str]]:
    """Each class's name in the labels, and its new one."""
    if isinstance(given, Mapping):
        pairs = [(str(old), DROP if new is None else str(new)) for old, new in given.items()]
    elif (text := str(given or "")).lower().endswith(".json") and "=" not in Path(text).name:
        return parse_class_map(_read_map(Path(text)))
    else:
        pairs = [_parse_pair(pair) for pair in text.split(",") if pair.strip()]
    return [(tidy_name(old), tidy_name(new) or DROP) for old, new in pairs]


def _read_map(file: Path) -> dict[str, str | None]:
    try:
        return TypeAdapter(dict[str, str | None]).validate_json(read_text(file, MAX_MAP_BYTES))
    except ValidationError as error:
        raise UserError(f"{file} must map old names to new ones: {first_fault(error)}.") from None


def _parse_pair(pair: str) -> tuple[str, str]:
    if pair.count("=") != 1:
        raise UserError(
            f"--map-classes takes pairs such as 'van=car,bus={DROP}', not {pair.strip()[:80]!r}."
        )
    old, new = pair.split("=")
    return old, new


def map_classes(dataset: Dataset, pairs: list[tuple[str, str]]) -> Dataset:
    """All pairs act at once, so two names can be swapped. A merged class takes the first place."""
    names = _new_names(dataset.classes, pairs)
    classes: list[str] = []
    labels: list[int] = []
    places: dict[str, int] = {}
    targets = {name_key(new) for new in names if new is not None}
    for old, new in zip(dataset.classes, names, strict=True):
        name = new or old
        if new and name_key(new) == DROP:
            labels.append(DROPPED)
        elif is_ignored(name):
            labels.append(ANY_CLASS)
        else:  # `Car` and `car` stay two classes, unless a pair merges into one of them
            key = name_key(name) if name_key(name) in targets else name
            labels.append(places.setdefault(key, len(classes)))
            classes += [name] * (labels[-1] == len(classes))
    if tuple(classes) == dataset.classes:
        return dataset
    if pairs and not classes:
        raise UserError(f"--map-classes leaves none of the classes of {dataset.root}.")
    mapped = replace(dataset.relabelled(tuple(classes), labels), labels_by_number=tuple(labels))
    for name, split in mapped.splits.items():
        # Detections are written with a class's first id, which must be that of the one merged into.
        before = dataset.splits[name].categories
        own = [key for key, old in before.items() if names[old] in (None, dataset.classes[old])]
        split.categories = {key: split.categories[key] for key in own} | split.categories
    samples = (sample for split in mapped.splits.values() for sample in split.samples)
    if dataset.protocol == "coco" and any(ANY_CLASS in s.ignored_labels for s in samples):
        mapped.protocol = "coco-regions"  # COCO's own would count the regions as background
    return mapped


def _new_names(classes: tuple[str, ...], pairs: list[tuple[str, str]]) -> list[str | None]:
    """None for a class that no pair names."""
    named: dict[str, str] = {}
    by_key = {name_key(name): name for name in classes}
    for old, new in pairs:
        name = old if old == THE_REST or old in classes else by_key.get(name_key(old))
        if name is None:
            raise unknown("class", old, classes, listed(classes))
        if named.setdefault(name, new) != new:
            raise UserError(f"--map-classes makes {old} both {named[name]} and {new}.")
    # `*` spares ignored regions, and a class that others are merged into.
    kept, rest = set(map(name_key, named.values())), named.get(THE_REST)
    return [
        named.get(name, None if is_ignored(name) or name_key(name) in kept else rest)
        for name in classes
    ]
