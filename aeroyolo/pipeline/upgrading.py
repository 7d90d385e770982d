"""Recognising the training that aeroyolo 0.1.0 left in a folder.

It knew an image by its name and length alone, so its hashes cannot show that the pixels are still
the same. The files' dates are the only other evidence.
"""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.files import value_hash
from aeroyolo.progress import say

BITS_FILE = "planned_bits.json"
CLOCK_SLACK_SECONDS = 2.0  # files that were copied together have dates in any order


def old_fingerprint(dataset: Dataset) -> str | None:
    """Of the training split. None for chosen bands, which 0.1.0 could not read."""
    if dataset.bands is not None:
        return None
    rows = [
        [s.path.name, s.path.stat().st_size]
        + [x.tolist() for x in (s.boxes, s.labels, s.areas, s.ignored, s.ignored_labels)]
        for s in dataset.split("train")
    ]
    return value_hash(dataset.classes, rows)


def require_same_images(dataset: Dataset, result: Path) -> None:
    """In doubt the user decides: to go on might be wrong, and to start again might waste days."""
    if newer := _newer_images(dataset, result):
        raise UserError(
            f"{result} is from aeroyolo 0.1.0, which could not tell if an image's pixels changed, "
            f"and {len(newer):,} training images were written after it, such as {newer[0]}. "
            f"If they are the same pictures, run `touch {shlex.quote(str(result))}` to keep that "
            "training. If not, choose another -o."
        )
    say(f"{result} is from aeroyolo 0.1.0. No training image is newer, so it is kept.")


def old_planned_bits(
    folder: Path, dataset: Dataset, key: Callable[[str], str]
) -> dict[str, int] | None:
    """`key` hashes their inputs, given the training split's fingerprint."""
    path = folder / BITS_FILE
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored, old = json.loads(path.read_bytes()), old_fingerprint(dataset)
        if old and stored["key"] == key(old) and not _newer_images(dataset, path):
            return dict(stored["bits"])
    return None


def _newer_images(dataset: Dataset, result: Path) -> list[Path]:
    written = result.stat().st_mtime + CLOCK_SLACK_SECONDS
    return [s.path for s in dataset.split("train") if s.path.stat().st_mtime > written]
