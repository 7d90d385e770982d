"""Classes' names: their one spelling, and which of two lists' names are the same class."""

import re
import unicodedata
from collections.abc import Sequence

MAX_CLASSES = 10_000
# Terminal colour codes, and characters that show nothing, would make a second class of the same.
UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\ufeff]")


def tidy_name(name: str) -> str:
    """On one line, with accents composed, whichever system typed them."""
    return unicodedata.normalize("NFC", " ".join(UNSEEN.sub("", name).split()))


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case or width, spacing or accents' form."""
    return unicodedata.normalize("NFKC", tidy_name(name)).casefold()


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """An empty or a repeated name gets its number, as results are keyed by name."""
    names = [tidy_name(name) or str(label) for label, name in enumerate(names)]
    first = {name: label for label, name in reversed(list(enumerate(names)))}
    return tuple(name if first[name] == n else f"{name} ({n})" for n, name in enumerate(names))


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def is_unnamed(classes: Sequence[str]) -> bool:
    """Whether the classes are known only by number, as in YOLO labels without a list of names."""
    return all(name == str(label) for label, name in enumerate(classes))


def match_classes(wanted: Sequence[str], known: Sequence[str]) -> list[int] | None:
    """Each wanted class's place among the known ones, or None if one has no place.

    Names match in any order and letter case. Unnamed classes match by number.
    """
    if tuple(wanted) == tuple(known):
        return list(range(len(wanted)))
    folded = {name_key(name): label for label, name in enumerate(known)}
    places = folded | {name: label for label, name in enumerate(known)}
    labels = [places.get(name, folded.get(name_key(name), -1)) for name in wanted]
    if min(labels) >= 0:
        return labels
    by_number = is_unnamed(wanted) or (is_unnamed(known) and len(wanted) == len(known))
    return list(range(len(wanted))) if by_number and len(wanted) <= len(known) else None
