"""A YOLO dataset's class names and splits, from its data.yaml or its list of names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import abspath
from pathlib import Path
from typing import Any

import yaml

from aeroyolo.data.listing import Listing
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import MAX_LIST_BYTES, read_lines, require_decoded
from aeroyolo.data.tree import IMAGES, NO_PLACE, UNSPLIT, Tree, folded, path_parts, split_named
from aeroyolo.errors import UserError
from aeroyolo.files import require_file
from aeroyolo.ir.class_names import MAX_CLASSES, distinct_names

SUFFIXES = (".yaml", ".yml")
NAME_LISTS = {".txt": "classes.txt", ".names": "", ".labels": ""}  # how such a file's name starts
SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "test": "test"}
MAX_SETTINGS_BYTES = 1_000_000
NUMBER = re.compile(r"\d{1,18}")
NOTHING = ("", "null", "~", "None")


@dataclass(frozen=True)
class Settings:
    file: Path
    values: dict[str, Any]

    def names(self) -> tuple[str, ...]:
        names, count = self.values.get("names") or [], str(self.values.get("nc") or "")
        if isinstance(names, dict) and all(map(NUMBER.fullmatch, names)):
            by_label = {int(key): name for key, name in names.items()}
            labels = range(min(max(by_label), MAX_CLASSES) + 1)
            names = [by_label.get(label, str(label)) for label in labels]
        elif not names and NUMBER.fullmatch(count):
            names = [str(label) for label in range(min(int(count), MAX_CLASSES + 1))]
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise UserError(f"{self.file}: names must be a list, or map numbers to names.")
        if count and count != str(len(names)) and len(names) <= MAX_CLASSES:
            raise UserError(f"{self.file}: nc is {count[:20]}, and there are {len(names)} names.")
        return distinct_names(names)

    def entries(self) -> Iterator[tuple[str, str]]:
        """Each split with each of its paths."""
        for key in (key for key in SPLIT_KEYS if self.values.get(key, "") not in NOTHING):
            value = self.values[key]
            for entry in value if isinstance(value, list) else [value]:
                yield SPLIT_KEYS[key], str(entry)

    def as_written(self, entry: str) -> Path | None:
        """From the file's folder, or from the one above, where YOLOv5 is run."""
        folder = self.file.absolute().parent
        paths = (
            base / str(self.values.get("path", "")) / entry for base in (folder, folder.parent)
        )
        return next((_tidy(path) for path in paths if path.exists()), None)

    def locate(self, tree: Tree) -> list[tuple[str, str, Path | None]]:
        """Each split with each of its paths, as written and as found."""
        entries = [(split, entry, self._locate(entry, tree)) for split, entry in self.entries()]
        # `/gone/north/images` and `/gone/south/images` cannot both be the `images` that is here.
        spellings = defaultdict(set)
        for _, entry, path in entries:
            spellings[path].add(self.as_written(entry) or folded(path_parts(entry)))
        return [
            (split, entry, path if len(spellings[path]) == 1 or self.as_written(entry) else None)
            for split, entry, path in entries
        ]

    def _locate(self, entry: str, tree: Tree) -> Path | None:
        """A path that is not in the tree is another machine's: its longest ending here is used."""
        written, root = self.as_written(entry), _tidy(tree.root)
        if written and written.is_relative_to(root):
            return tree.root / written.relative_to(root)
        parts = (*path_parts(str(self.values.get("path", ""))), *path_parts(entry))
        bases = [self.file.parent] * self.file.is_relative_to(tree.root) + [tree.root]
        for start in range(len(parts) - _needs_its_folder(parts, tree)):
            if found := _paths_ending(parts[start:], bases, tree):
                return found[0] if len(found) == 1 else None
        return None if path_parts(entry) else bases[0]


def _needs_its_folder(parts: tuple[str, ...], tree: Tree) -> bool:
    """`valid/images` or `harbour/images` must not become `images`, which holds more."""
    if len(parts) < 2:
        return False
    above, name = folded(parts[-2:])
    if split_named(name) and NO_PLACE.fullmatch(above):  # `images/train` may be `train/images`
        return False
    return bool(split_named(above)) or any(above in folded(x.parts) for x in tree.folders)


def _paths_ending(ending: tuple[str, ...], bases: list[Path], tree: Tree) -> list[Path]:
    """Below a base as it is spelt, else there in any letter case, else anywhere in the tree."""
    if exact := [path for base in bases if (path := base.joinpath(*ending)).exists()]:
        return exact[:1]
    key = folded(ending)
    paths = {x for folder in tree.holding(IMAGES) for x in (folder.path, *folder.path.parents)}
    if key[-1].endswith(".txt"):
        paths = {file for folder in tree.holding(".txt") for file in folder.files(".txt")}
    found = [
        path
        for path in paths
        if path.is_relative_to(tree.root)
        and folded(path.relative_to(tree.root).parts[-len(key) :]) == key
    ]
    for base in bases:
        if below := [path for path in found if path.parents[len(key) - 1] == base]:
            return below
    return found if len(key) > 1 or split_named(key[0]) else []


def list_splits(settings: list[Settings], tree: Tree) -> Listing:
    listing = Listing(tree)
    for own in settings:
        for split, entry, path in own.locate(tree):
            if path is None:
                cause = f"{split}: there is no {entry[-160:]!r}"
                if own.as_written(entry):
                    cause += " in this folder; give this file as the dataset to follow its paths"
                listing.miss(split, own.file, cause)
            elif path.is_file():
                listing.read(path, split)
            elif images := _images_below(path, tree):
                listing.images[split] += images
            else:
                listing.miss(split, own.file, f"{split}: {entry[-160:]!r} holds no image")
    return listing if listing.images else listing.read_usual_files()


def _images_below(top: Path, tree: Tree) -> list[Path]:
    return [x for f in tree.folders if f.path.is_relative_to(top) for x in f.files(IMAGES)]


def _tidy(path: Path) -> Path:
    return Path(abspath(path))  # noqa: PTH100, as resolve() would follow links out of the dataset


def _read(file: Path, is_guess: bool = False) -> Settings:
    """A guess may be a trainer's settings, whose `train` and `val` hold anything but paths."""
    content = require_file(file, MAX_SETTINGS_BYTES).read_bytes()
    try:  # with every value as text, so that a class named `no` or `007` keeps its name
        values = yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        fault = " ".join(str(error).split()).replace(' in "<byte string>"', "")
        raise UserError(f"{file} is not YAML: {fault}") from error
    pairs = values.items() if isinstance(values, dict) else ()
    values = {key.lower(): value for key, value in pairs}
    for key in values.keys() & {"path", "nc", *SPLIT_KEYS}:  # aliases can nest a list without end
        items = (
            values[key] if key in SPLIT_KEYS and isinstance(values[key], list) else [values[key]]
        )
        if all(isinstance(item, str) for item in items):
            continue
        if not is_guess:
            form = "a path or a list of paths" if key in SPLIT_KEYS else "one value"
            raise UserError(f"{file}: {key} must be {form}.")
        del values[key]
    return Settings(file, values)


def roots_of(file: Path) -> list[Path]:
    """The folders that hold the images which the file names, with their labels."""
    settings, folders = _read(file), set()
    written = [(split, settings.as_written(entry)) for split, entry in settings.entries()]
    for path in (path for _, path in written if path):
        lines = read_lines(path, MAX_LIST_BYTES) if path.is_file() else None
        listed = {(path.parent / x).parent for _, x in lines} if lines else {path}
        folders |= {_tidy(folder) for folder in listed if folder.is_dir()}
        folders |= {path.parent} if path.is_file() else set()
    roots = [
        next((x.parent for x in (folder, *folder.parents) if x.name.lower() == "images"), folder)
        for folder in folders
    ]
    own = _tidy(file.parent)
    is_whole = all(path or split == "test" for split, path in written)
    if roots and (is_whole or not all(root.is_relative_to(own) for root in roots)):
        return roots
    return [file.parent]  # where a path that is spelt otherwise may yet be found


def find_settings(tree: Tree) -> list[Settings]:
    """The file that describes the dataset, then those of other datasets beside its folder."""
    if tree.chosen:
        return [_read(tree.chosen)]
    ranked = _ranked(tree)
    if not ranked:
        above = _tidy(tree.root).parent / "data.yaml"
        if tree.folders[0].split != UNSPLIT and above.is_file():  # one split of an export
            return [Settings(above, {"names": list(_read(above).names())})]
        return []
    best, is_stale = ranked[0]
    by_folder: dict[Path, Settings] = {}
    if not (is_stale and _is_guess(best.file) and listed_names(tree) not in ((), best.names())):
        for own, stale in ranked:
            if len(own.file.parts) == len(best.file.parts) and stale == is_stale:
                by_folder.setdefault(own.file.parent, own)
    used = list(by_folder.values())
    for own, stale in ranked:
        if own not in used:
            why = "as its paths do not exist" if stale else "as another describes the dataset"
            instead = f"; {best.file} is used" * bool(used)
            tree.choices.append(Problem(own.file, None, f"is passed over, {why}{instead}"))
    _require_agreement({own.file: own.names() for own in used})
    return used


def describing_file(tree: Tree) -> Path | None:
    """A settings file that is not for some other place.

    A damaged one is an error, or a slip in it would bring in the labels of another format.
    """
    return next((own.file for own, is_stale in _ranked(tree) if not is_stale), None)


def _ranked(tree: Tree) -> list[tuple[Settings, bool]]:
    """The YAML files that describe a dataset, each with whether none of its paths exists.

    Those come last. Otherwise the highest leads, then the most whole, then data.yaml.
    """
    files = [file for folder in tree.folders for kind in SUFFIXES for file in folder.files(kind)]
    ranks = []
    for own in (_read(file, _is_guess(file)) for file in files if _describes_dataset(file)):
        found = [path is not None for split, _, path in own.locate(tree) if split != "test"]
        is_stale = bool(found) and not any(found)
        faults = not all(found), "names" not in own.values, _is_guess(own.file), not found
        ranks.append((own, (is_stale, len(own.file.parts), *faults)))
    return [(own, rank[0]) for own, rank in sorted(ranks, key=lambda pair: pair[1])]


def _is_guess(file: Path) -> bool:
    return file.stem.lower() != "data"


def _describes_dataset(file: Path) -> bool:
    """Without parsing it, as a folder may hold any program's YAML."""
    if not _is_guess(file):
        return True
    lines = read_lines(file) if file.stat().st_size <= MAX_SETTINGS_BYTES else ()
    keys = {line.partition(":")[0].strip("\"' ").lower() for _, line in lines}
    return "names" in keys or {"train", "val"} <= keys


def listed_names(tree: Tree) -> tuple[str, ...]:
    lists = {
        file: distinct_names([line for _, line in read_lines(file, MAX_SETTINGS_BYTES)])
        for folder in tree.folders
        for suffix, start in NAME_LISTS.items()
        for file in folder.files(suffix)
        if file.name.lower().startswith(start)
    }
    for file, names in lists.items():
        require_decoded(names, file)
        if not names:
            tree.note(file, "names no class")
    return _require_agreement(lists)


def _require_agreement(lists: dict[Path, tuple[str, ...]]) -> tuple[str, ...]:
    """The longest list, which each of the others must begin."""
    longest = max(lists, key=lambda file: len(lists[file]), default=None)
    for file, names in lists.items():
        if longest and lists[longest][: len(names)] != names:
            raise UserError(f"{file} and {longest} give the same numbers to different classes.")
    return lists[longest] if longest else ()
