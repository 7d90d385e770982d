"""The exception for what a user can put right."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class UserError(Exception):
    """A bad input or a missing tool. The command line prints the message and no traceback."""


class NewerFormat(UserError):
    """A file that a later aeroyolo wrote. It is not damaged, so nothing may replace it."""


def unknown(kind: str, name: str, known: Iterable[str], listing: str = "") -> UserError:
    """The error for a name that is not in a table, with the nearest one that is."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    word = name.lower()

    def likeness(other: str) -> tuple[float, list[bool]]:
        """Of equals, the one that starts alike: U255 is a slip for U250, not for U55C."""
        return SequenceMatcher(None, other, word).ratio(), list(map(str.__eq__, other, word))

    nearest = max(get_close_matches(word, by_lower), key=likeness, default=None)
    hint = f" Did you mean {by_lower[nearest]}?" if nearest else ""
    listing = listing or ", ".join(by_lower.values())
    return UserError(f"Unknown {kind} '{name}'.{hint} Known: {listing}.")
