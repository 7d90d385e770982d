"""VisDrone's video sets, VID and MOT: a folder of frames and a text file for each sequence."""

from collections import defaultdict
from pathlib import Path

from aeroyolo.data.dataset import Dataset, Split
from aeroyolo.data.pairs import usable_without_labels
from aeroyolo.data.problems import Problem
from aeroyolo.data.rows import MAX_LIST_BYTES, parse_numbers
from aeroyolo.data.samples import Objects, Row, add_sample, read_header, read_rows
from aeroyolo.data.tree import IMAGES, Folder, Tree
from aeroyolo.data.visdrone import CLASSES, parse_object

NAME = "visdrone-video"
LAYOUT = "VisDrone VID or MOT: sequences/ beside annotations/"
ROW = "frame,id,x,y,width,height,score,category[,truncation,occlusion]"


def _sequences(tree: Tree) -> dict[Folder, Path | None]:
    """Each folder of frames, with its label file."""
    files = {
        (folder.parts[:-1], file.stem): file
        for folder in tree.holding(".txt")
        if folder.path.name.lower() == "annotations"
        for file in folder.files(".txt")
    }
    return {
        folder: files.get((folder.parts[:-2], folder.parts[-1]))
        for folder in tree.holding(IMAGES)
        if len(folder.parts) > 1 and folder.parts[-2].lower() == "sequences"
    }


def labelled_images(tree: Tree) -> int:
    return sum(len(folder.names[IMAGES]) for folder, file in _sequences(tree).items() if file)


def read(tree: Tree) -> Dataset:
    splits: dict[str, Split] = defaultdict(Split)
    sequences = _sequences(tree)
    for folder in tree.holding(IMAGES):
        file = sequences.get(folder)
        if file or usable_without_labels(tree, folder):
            _read_sequence(tree, folder, file, splits[folder.split])
    return Dataset(tree.root, NAME, "visdrone", CLASSES, dict(splits)).numbered_from(1)


def _read_sequence(tree: Tree, folder: Folder, file: Path | None, split: Split) -> None:
    frames = _read_frames(file, split.problems) if file else {}
    for image in folder.files(IMAGES):
        if file and not image.stem.isdecimal():
            split.problems.append(Problem(image, None, "has no frame number, so it is left out"))
            continue
        objects = frames.pop(int(image.stem), None) if file else None
        if header := read_header(image, tree.bands, split.problems):
            add_sample(split, image, header, objects or Objects(image))
    split.problems += [
        objects.problem(0, f"frame {frame} has no image, so it is left out", "note")
        for frame, objects in frames.items()
    ]


def _read_frames(file: Path, problems: list[Problem]) -> dict[int, Objects]:
    whole = read_rows(file, _parse_row, ROW, problems, MAX_LIST_BYTES)
    frames: dict[int, Objects] = defaultdict(lambda: Objects(file))
    for (frame, *row), line in zip(whole.rows, whole.places, strict=True):
        frames[int(frame)].add(tuple(row), line)
    return frames


def _parse_row(line: str) -> Row:
    """The frame's number, then the object."""
    values = parse_numbers(line)
    if not 8 <= len(values) <= 10:
        raise ValueError(f"{len(values)} fields where 8 to 10 belong")
    if not values[0].is_integer():
        raise ValueError(f"frame {values[0]:g} is not a whole number")
    return values[0], *parse_object(values[2:])
