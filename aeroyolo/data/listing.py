"""Text files that list a split's images."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from aeroyolo.data.finder import ImageFinder
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import MAX_LIST_BYTES, read_lines, require_decoded
from aeroyolo.data.tree import SPLIT_WORD, UNSPLIT, Tree, split_named

LIST_NAME = re.compile(rf"(?:autosplit_)?{SPLIT_WORD}(?:\d{{4}}|_list)?\.txt", re.IGNORECASE)


class Listing:
    """The images that lists put in each split."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.images: dict[str, list[Path]] = defaultdict(list)
        self.files: set[Path] = set()
        self.missing: list[tuple[str, Problem]] = []  # paths and lists that lead to no image

    def miss(self, split: str, file: Path, cause: str) -> None:
        """The split still counts as listed, so that no folder's name fills it."""
        self.images.setdefault(split, [])
        self.missing.append((split, Problem(file, None, cause)))

    @cached_property
    def _finder(self) -> ImageFinder:
        return ImageFinder(self.tree)

    def read(self, file: Path, split: str) -> None:
        self.files.add(file)
        lines = list(read_lines(file, MAX_LIST_BYTES))
        before = len(self.images.get(split, ()))
        for number, line in lines:
            text = line.rsplit(maxsplit=1)[0] if line.endswith(".xml") else line  # with its labels
            if found := self._finder.find(text, file, split):
                self.images[split].append(found[0].path / found[1])
            else:
                require_decoded([text], file)
                self.tree.notes.append(Problem(file, number, f"there is no image {text[:80]!r}"))
        if not lines and split != "train":  # tools write an empty val.txt where there is no val
            self.tree.note(file, "lists no image")
        elif len(self.images[split]) == before:
            self.miss(split, file, "lists no image that is here" if lines else "lists no image")

    def read_usual_files(self) -> "Listing":
        """Such as ImageSets/Main/train.txt, or a train.txt at the top."""
        files = [
            folder.path / name
            for folder in self.tree.holding(".txt")
            if not folder.parts or folder.parts[-1].lower() in ("main", "imagesets")
            for name in folder.names[".txt"]
            if LIST_NAME.fullmatch(name)
            and (folder.parts or name[:-4] not in self.tree.image_stems)
        ]
        with_train = {file.parent for file in files if file.stem.lower() == "train"}
        for file in files:
            if not (file.stem.lower() == "trainval" and file.parent in with_train):
                self.read(file, split_named(file.stem) or UNSPLIT)
        return self
