"""Datasets with a label file for each image: which files go together, and in which split."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from aeroyolo.data.dataset import Dataset, Split
from aeroyolo.data.listing import LIST_NAME, Listing
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import MAX_LABEL_BYTES, read_lines
from aeroyolo.data.samples import ClassNames, Objects, add_sample, read_header
from aeroyolo.data.tree import IMAGES, UNSPLIT, Folder, Tree, split_named
from aeroyolo.ir.card import Size

# What is left of two folders' paths without these words is equal if they belong together.
ROLE = re.compile(
    r"jpegimages.*|(horizontal|oriented).bounding.boxes|^data$|labeltxt.*|annfiles"
    r"|(?<![a-z])(image|img|label|annotation|xml)s?(?![a-z])"
)
DOTA_RELEASE = re.compile(r"(?<=/)(labeltxt[^/]*)/dota[^/]*")  # labelTxt-v1.5/DOTA-v1.5_train
NOT_LABELS = re.compile(r"(classes|labels|readme.*|licen[cs]e.*)\.txt", re.IGNORECASE)

# Gives a label file's objects, in an image of the size given, and appends its problems.
LabelReader = Callable[[Path, Size, list[Problem]], Objects]


@dataclass
class Place:
    """Folders of images, and the label files that go with them, by stem."""

    folders: list[Folder]
    labels: dict[str, tuple[Folder, str]]
    spare: list[Path]  # label files for a stem that has one already


def label_names(folder: Folder, suffix: str, image_stems: Container[str] = ()) -> list[str]:
    """README.txt and the like are labels only if there is an image of that name."""
    return [
        name
        for name in folder.names.get(suffix, ())
        if name[: -len(suffix)] in image_stems
        or not (NOT_LABELS.fullmatch(name) or LIST_NAME.fullmatch(name))
    ]


def first_row(folder: Folder) -> str:
    """Of its text labels, which tells the formats apart whatever the folder is called."""
    files = (folder.path / name for name in label_names(folder, ".txt"))
    small = (file for file in files if file.stat().st_size <= MAX_LABEL_BYTES)  # or it is no label
    return next((row for file in small for _, row in read_lines(file)), "")


def find_places(tree: Tree, label_folders: Iterable[Folder], suffix: str) -> list[Place]:
    places: dict[tuple[str, ...], Place] = defaultdict(lambda: Place([], {}, []))
    for folder in label_folders:
        key = _without_roles(folder)
        for name in label_names(folder, suffix, tree.image_stems):
            if places[key].labels.setdefault(name[: -len(suffix)], (folder, name))[0] is not folder:
                places[key].spare.append(folder.path / name)
    for folder in tree.holding(IMAGES):
        key = _without_roles(folder)
        shared = tuple(part for part in key if not split_named(part))  # one folder for all splits
        stems = (name.rpartition(".")[0] for name in folder.names[IMAGES])
        if key not in places and shared in places and places[shared].labels.keys() & stems:
            key = shared
        places[key].folders.append(folder)
    return list(places.values())


def _without_roles(folder: Folder) -> tuple[str, ...]:
    parts = DOTA_RELEASE.sub(r"\1", "/".join(("", *folder.parts)).lower()).split("/")
    return tuple(filter(None, (ROLE.sub("", part).strip("-_ ") for part in parts)))


def count_pairs(places: Iterable[Place]) -> int:
    return sum(
        name.rpartition(".")[0] in place.labels
        for place in places
        for folder in place.folders
        for name in folder.names[IMAGES]
    )


def read_pairs(
    places: Iterable[Place],
    read_labels: LabelReader,
    listing: Listing,
    *,
    no_file_is_empty: bool = False,
) -> dict[str, Split]:
    """An image is in the splits that list it; else in its folder's, unless that one has a list."""
    notes, listed_in = listing.tree.notes, defaultdict(list)
    for name, images in listing.images.items():
        for image in dict.fromkeys(images):
            listed_in[image].append(name)
    splits: dict[str, Split] = defaultdict(Split)

    def read(image: Path, label_file: Path | None, split: Split, is_labelled: bool) -> None:
        if label_file is None and is_labelled:
            effect = "counts as empty" if no_file_is_empty else "is left out"
            split.problems.append(Problem(image, None, f"has no label file, so it {effect}"))
            if not no_file_is_empty:
                return
        if header := read_header(image, listing.tree.bands, split.problems):
            objects = Objects(image)
            if label_file:
                objects = read_labels(label_file, header.size, split.problems)
            add_sample(split, image, header, objects)

    for place in places:
        unused = dict(place.labels)
        notes += [Problem(file, None, "is left out, as its image has one") for file in place.spare]
        for folder in _usable_folders(listing.tree, place):
            own = UNSPLIT if folder.split in listing.images else folder.split
            for name in folder.names[IMAGES]:
                image, stem = folder.path / name, name.rpartition(".")[0]
                label = place.labels.get(stem)
                unused.pop(stem, None)
                label_file = label[0].path / label[1] if label else None
                for split in listed_in.get(image, [own]):
                    read(image, label_file, splits[split], bool(place.labels))
                if own != folder.split and image not in listed_in:
                    splits[own].is_unlisted = True
        for folder, name in unused.values() if place.folders else ():
            problems = splits[folder.split].problems if folder.split in splits else notes
            if (file := folder.path / name) not in listing.files:
                problems.append(Problem(file, None, "has no image, so it is left out"))
    _account_for_unlisted(splits, listing)
    return dict(splits)


def read_with_names(
    tree: Tree,
    form: str,
    places: Iterable[Place],
    read_labels: Callable[[ClassNames, Path, Size, list[Problem]], Objects],
) -> Dataset:
    """For label files that name each object's class. Sorted, the names have the ids from 1."""
    classes, listing = ClassNames(), Listing(tree).read_usual_files()
    splits = read_pairs(places, partial(read_labels, classes), listing)
    dataset = Dataset(tree.root, form, "coco", tuple(classes.names), splits)
    names = tuple(sorted(classes.names, key=str.casefold))
    label_of = {name: label for label, name in enumerate(names)}
    return dataset.relabelled(names, [label_of[name] for name in classes.names]).numbered_from(1)


def _account_for_unlisted(splits: dict[str, Split], listing: Listing) -> None:
    """A path that leads nowhere is an error if there are images that it may have meant."""
    unlisted = splits.get(UNSPLIT)
    if unlisted:
        unlisted.is_unlisted |= "train" in listing.images
    for split, problem in listing.missing:
        if unlisted and split in ("train", "val"):
            splits[split].problems.append(replace(problem, effect="error"))
        else:
            listing.tree.notes.append(problem)


def _usable_folders(tree: Tree, place: Place) -> list[Folder]:
    for folder in dict.fromkeys(folder for folder, _ in place.labels.values()):
        if not place.folders and ROLE.search("/".join(folder.parts).lower()):
            tree.note(folder.path, "has no folder of images, so it is left out")
    return [x for x in place.folders if place.labels or usable_without_labels(tree, x)]


def usable_without_labels(tree: Tree, folder: Folder) -> bool:
    """Only a test set is, to be run for a submission. Either way there is a note."""
    is_test = folder.split.startswith("test")
    effect = "cannot be scored" if is_test else "are left out"
    tree.note(folder.path, f"{len(folder.names[IMAGES]):,} images have no labels and {effect}")
    return is_test
