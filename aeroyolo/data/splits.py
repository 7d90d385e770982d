"""Making sure of a training and a validation split that share no image."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import numpy as np

from aeroyolo.data import visdrone_video
from aeroyolo.data.dataset import Dataset, Sample, Split, listed
from aeroyolo.data.problems import counted
from aeroyolo.data.tree import UNSPLIT, split_named
from aeroyolo.errors import UserError
from aeroyolo.files import value_hash

HELD_OUT_BELOW = f"{16**8 // 10:08x}"  # a tenth of all hashes
MARKS_KEPT = 8
COPY = ".rf."  # in the names of Roboflow's copies of one picture, after the picture's own name
SAME_PLACE = 0.005  # of an image's side


class CannotTrain(UserError):
    def __init__(self, root: Path, cause: str) -> None:
        super().__init__(f"{root} {cause}.")
        self.cause = cause


def _picture(sample: Sample) -> str:
    return sample.path.stem.split(COPY)[0]


def _mark(sample: Sample) -> str:
    return value_hash(sample.path.name, sample.path.stat().st_size)[:12]


def has_marks(dataset: Dataset, marks: tuple[str, ...]) -> bool:
    """Whether a model with these marks held out its validation images from this dataset."""
    samples = (sample for split in dataset.splits.values() for sample in split.samples)
    return bool(marks) and any(_mark(sample) in marks for sample in samples)


def find_split(dataset: Dataset, name: str, as_trained: bool = False) -> tuple[Dataset, str]:
    """`valid` is `val`. If it is not on disk, or `as_trained`, it is as training would make it."""
    name = name if name in dataset.splits else split_named(name) or name
    if name in ("train", "val") and (as_trained or name not in dataset.splits):
        dataset = for_training(dataset)
    return dataset, name


def for_training(dataset: Dataset) -> Dataset:
    """With `train` and `val` apart, and a remark for each change. A test set is never used."""
    splits = dict(dataset.splits)
    remarks = _place_unsplit(splits, dataset.root) if UNSPLIT in splits else []
    if {"train", "val"} <= splits.keys():
        remarks += _separate(splits)
    dataset = replace(dataset, splits=splits, remarks=remarks)
    present = [name for name in ("train", "val") if name in splits]
    return _hold_out(dataset, present[0]) if len(present) == 1 else dataset


def _place_unsplit(splits: dict[str, Split], root: Path) -> list[str]:
    """Images that are in no split are trained on, unless the dataset's own lists leave them out."""
    unsplit, train = splits[UNSPLIT], splits.get("train")
    count, folders = len(unsplit.samples), _folders(unsplit.samples, root)
    if train and unsplit.is_unlisted:
        remark = f"has {counted(count)} that no list names, which training leaves out ({folders})"
        return [remark] * bool(count)
    del splits[UNSPLIT]
    tests = [s for name, x in splits.items() if name.startswith("test") for s in x.samples]
    remarks = [f"has {counted(len(tests), 'test image')}, which training never uses"] * bool(tests)
    if train is None:
        new = list(filterfalse(_copy_test(tests), unsplit.samples))
        splits["train"] = replace(unsplit, samples=new)
    else:
        scored = [s for name, x in splits.items() if name != "train" for s in x.samples]
        new = list(filterfalse(_copy_test([*train.samples, *scored]), unsplit.samples))
        new = list(filterfalse(_resized_copy_test(scored), new))
        problems = train.problems + unsplit.problems
        joined = Split(train.samples + new, problems, train.categories or unsplit.categories)
        splits["train"] = joined.with_distinct_ids(root)
        added = f"has {counted(len(new))} in no split, which training adds to train"
        remarks += [f"{added} ({_folders(new, root)})"] * bool(new)
    if copies := count - len(new):
        remarks.append(f"repeats {counted(copies)} outside the splits, which training leaves out")
    return remarks


def _folders(samples: Sequence[Sample], root: Path) -> str:
    folders = dict.fromkeys(sample.path.parent for sample in samples)
    return "in " + listed([str(folder.relative_to(root)) for folder in folders])


def _copy_test(originals: Sequence[Sample]) -> Callable[[Sample], bool]:
    """For the same file, a link to it, or a copy of the same name."""
    namesakes = defaultdict(list)
    for original in originals:
        namesakes[original.path.name, original.path.stat().st_size].append(original.path)

    def is_copy(sample: Sample) -> bool:
        others = namesakes.get((sample.path.name, sample.path.stat().st_size), ())
        return any(x == sample.path or filecmp.cmp(x, sample.path, shallow=False) for x in others)

    return is_copy


def _resized_copy_test(originals: Sequence[Sample]) -> Callable[[Sample], bool]:
    """For an image of the same name with the same objects in the same places."""
    namesakes = defaultdict(list)
    for original in originals:
        namesakes[original.path.stem, original.labels.tobytes()].append(original)

    def is_copy(sample: Sample) -> bool:
        others = namesakes.get((sample.path.stem, sample.labels.tobytes()), ())
        own = sample.boxes / (sample.size * 2)
        return bool(own.size) and any(
            np.allclose(own, other.boxes / (other.size * 2), atol=SAME_PLACE) for other in others
        )

    return is_copy


def _separate(splits: dict[str, Split]) -> list[str]:
    train, validation = splits["train"].samples, splits["val"].samples
    rest, remarks = list(filterfalse(_copy_test(validation), train)), []
    if train and not rest:
        del splits["val"]
        return ["has all of train in val, so training does not use that val"]
    if shared := len(train) - len(rest):
        splits["train"] = replace(splits["train"], samples=rest)
        remarks.append(f"has {shared:,} images in both train and val, which training leaves out")
    pictures = {_picture(sample) for sample in validation if COPY in sample.path.name}
    if copies := sum(_picture(sample) in pictures for sample in rest):
        remarks.append(
            f"has {copies:,} images in train whose names say they share a source with val"
        )
    return remarks


def _hold_out(dataset: Dataset, source: str) -> Dataset:
    """An image's side depends on its name alone, so adding more is safe."""
    whole, splits = dataset.splits[source], dict(dataset.splits)
    if not whole.samples:
        return dataset  # its problems say why
    names = list(map(_picture, whole.samples))
    sequences = [sample.path.parent.name for sample in whole.samples]
    if dataset.format == visdrone_video.NAME and len(set(sequences)) > 1:
        names = sequences  # as one frame is much like the next
    hashes = [value_hash(name)[:8] for name in names]
    held = {own for own in hashes if own < HELD_OUT_BELOW} or {min(hashes)}
    if held == set(hashes):
        raise CannotTrain(dataset.root, "has too few images to both train and validate on")
    for name, wanted in (("train", False), ("val", True)):
        pairs = zip(whole.samples, hashes, strict=True)
        splits[name] = replace(whole, samples=[s for s, own in pairs if (own in held) == wanted])
    marks = sorted(map(_mark, splits["val"].samples))
    remark = (
        f"has no {'training' if source == 'val' else 'validation'} split: of {len(hashes):,} "
        f"images, training holds out a fixed {len(marks):,} to validate on"
    )
    remarks = [*dataset.remarks, remark]
    return replace(dataset, splits=splits, held_out=tuple(marks[:MARKS_KEPT]), remarks=remarks)
