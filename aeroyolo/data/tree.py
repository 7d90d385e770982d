"""The files under a dataset's folder, listed once, and the splits that their names suggest."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aeroyolo.data.problems import Problem
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.images import IMAGE_SUFFIXES

MAX_DEPTH = 5
IMAGES = "images"  # the kind of every image file; any other file's kind is its suffix
UNSPLIT = "unsplit"
SPLIT_WORD = (
    r"(?<![a-z])(?:(train)(?:val|ing)?|(val)(?:id|idation)?"
    r"|(test(?:[-_]dev|[-_]challenge)?)(?:ing)?)"
)
SPLIT_ANYWHERE = re.compile(rf".*{SPLIT_WORD}(?![a-z])")
SPLIT_AT_END = re.compile(rf".*{SPLIT_WORD}(?:\d{{4}})?$")
FILLER = r"(?:jpeg)?images?|imgs?|labels?|annotations?|xmls?|sets?|data|split"
SPLIT_FOR_SURE = re.compile(rf".*{SPLIT_WORD}(?:[-_ .\d]|{FILLER})*$")
NO_PLACE = re.compile(rf"(?:[-_ ]|{FILLER})+")


def split_named(name: str, pattern: re.Pattern[str] = SPLIT_ANYWHERE) -> str | None:
    """The split that a name such as `val2017` or `VisDrone2019-DET-train` stands for."""
    match = pattern.match(name.lower())
    return next(filter(None, match.groups())).replace("_", "-") if match else None


def splits_among(names: Collection[str]) -> dict[str, str | None]:
    """Of names side by side. Among places such as `harbour`, `train_station` is one more."""
    splits = {name: split_named(name) for name in names}
    has_places = any(not (split or NO_PLACE.fullmatch(x.lower())) for x, split in splits.items())
    are_splits = {"train", "val"} <= set(splits.values()) or any(
        split_named(name, SPLIT_FOR_SURE) for name in names
    )
    return dict.fromkeys(names) if has_places and not are_splits else splits


def folded(parts: tuple[str, ...]) -> tuple[str, ...]:
    """In lower case. macOS stores an accent apart from its letter, and other systems do not."""
    return tuple(unicodedata.normalize("NFC", part).lower() for part in parts)


def path_parts(text: str) -> tuple[str, ...]:
    """Of a path written on any system, less the parts that only say where it starts."""
    return tuple(part for part in re.split(r"[\\/]", text.strip()) if part not in ("", ".", ".."))


@dataclass(frozen=True, eq=False)
class Folder:
    path: Path
    parts: tuple[str, ...]  # below the root
    split: str
    names: dict[str, list[str]]  # of its files, by kind

    def files(self, kind: str) -> list[Path]:
        return [self.path / name for name in self.names.get(kind, ())]


class Tree:
    """`chosen` is the data.yaml or COCO file that the user named, if any. Images need `bands`."""

    def __init__(
        self, tops: Sequence[Path], chosen: Path | None = None, bands: Bands | None = None
    ) -> None:
        self.root, self.chosen, self.bands = Path(os.path.commonpath(tops)), chosen, bands
        self.notes: list[Problem] = []
        self.choices: list[Problem] = []
        self.folders: list[Folder] = []
        for top in (x for x in sorted(set(tops)) if set(x.parents).isdisjoint(tops)):
            # Its name is often a project's, so it counts only if it ends as a split's does.
            split = split_named(top.resolve().name, SPLIT_AT_END) or UNSPLIT
            self._walk(top, top.relative_to(self.root).parts, split, frozenset())

    def _walk(self, path: Path, parts: tuple[str, ...], split: str, above: frozenset[Path]) -> None:
        names, below = defaultdict(list), []
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
                continue
            if entry.is_dir():
                below.append(path / entry.name)
            elif entry.is_file():
                suffix = "." + entry.name.rpartition(".")[2].lower()
                names[IMAGES if suffix in IMAGE_SUFFIXES else suffix].append(entry.name)
            else:
                self.note(path / entry.name, "is a broken link, or no file")
        self.folders.append(Folder(path, parts, split, dict(names)))
        above |= {path.resolve()}
        named = splits_among([folder.name for folder in below])
        for folder in (folder for folder in below if folder.resolve() not in above):  # no loops
            if len(above) > MAX_DEPTH:
                self.note(folder, "lies too deep, so it is left out")
                continue
            # Inside a split, `test_site` is a place and not another split.
            own = named[folder.name] if split == UNSPLIT else split_named(folder.name, SPLIT_AT_END)
            self._walk(folder, (*parts, folder.name), own or split, above)

    @cached_property
    def image_stems(self) -> set[str]:
        return {
            n.rpartition(".")[0] for folder in self.holding(IMAGES) for n in folder.names[IMAGES]
        }

    @cached_property
    def image_count(self) -> int:
        return sum(len(folder.names[IMAGES]) for folder in self.holding(IMAGES))

    @cached_property
    def _folded_stems(self) -> set[str]:
        return set(folded(tuple(self.image_stems)))

    def count_named(self, paths: Iterable[str]) -> int:
        """How many of these have an image's name, whatever their folders and extensions."""
        names = folded(tuple(name for path in paths for name in path_parts(path)[-1:]))
        stems = self._folded_stems
        return sum(name.rpartition(".")[0] in stems or name in stems for name in names)

    def note(self, file: Path, cause: str) -> None:
        self.notes.append(Problem(file, None, cause))

    def holding(self, kind: str) -> list[Folder]:
        return [folder for folder in self.folders if kind in folder.names]
