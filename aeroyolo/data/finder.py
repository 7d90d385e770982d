"""Finding the image that a list or a label file names, by a path that may be another machine's."""

import os
from collections import defaultdict
from collections.abc import Container
from pathlib import Path

from aeroyolo.data.tree import IMAGES, UNSPLIT, Folder, Tree, folded, path_parts

Found = tuple[Folder, str]


class ImageFinder:
    def __init__(self, tree: Tree) -> None:
        folders = tree.holding(IMAGES)
        self._splits = {folder.split for folder in folders}
        self._folder_names = {part for folder in tree.folders for part in folded(folder.parts)}
        self._parts = {folder.path: folded(folder.parts) for folder in tree.folders}
        self._by_ending: dict[tuple[str, ...], list[Found]] = defaultdict(list)
        for folder in folders:
            endings = [folded(folder.parts[n:]) for n in range(len(folder.parts) + 1)]
            for name in folder.names[IMAGES]:
                for key in folded((name, name.rpartition(".")[0])):
                    for ending in endings:
                        self._by_ending[(*ending, key)].append((folder, name))

    def find(self, text: str, named_in: Path, split: str) -> Found | None:
        """The longest ending of `text` that is here. The extension may be left off."""
        parts = path_parts(text)
        key = folded(parts)

        def nearness(candidate: Found) -> tuple[int, ...]:
            folder, name = candidate
            shared = len(os.path.commonpath([folder.path.absolute(), named_in.absolute()]))
            return folder.split == split, shared, name == parts[-1], -len(folder.parts)

        beside = self._parts.get(named_in.parent)
        found = self._by_ending.get((*beside, *key), []) if beside else []
        for start in range(len(key)):
            found = found or self._by_ending.get(key[start:], [])
            if start == len(key) - 1:  # a bare name, which another folder's image may have too
                if start and key[start - 1] in self._folder_names:
                    return None
                if split in self._splits and split != UNSPLIT:
                    found = [x for x in found if x[0].split in (split, UNSPLIT)]
            if found:
                return found[0] if len(found) == 1 else max(found, key=nearness)
        return None


def note_unnamed_images(tree: Tree, named: Container[Found]) -> None:
    """For a format whose label files name their images."""
    for folder in () if tree.chosen else tree.holding(IMAGES):
        if count := sum((folder, name) not in named for name in folder.names[IMAGES]):
            tree.note(folder.path, f"{count:,} images are in no label file, so they are left out")
