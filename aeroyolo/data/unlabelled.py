"""Images and videos without labels, as a dataset that quantisation can learn from."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from aeroyolo.data.dataset import UNLABELLED, Dataset, Sample, Split
from aeroyolo.data.problems import counted
from aeroyolo.data.tree import IMAGES, Tree
from aeroyolo.errors import UserError
from aeroyolo.files import write_atomically
from aeroyolo.progress import say
from aeroyolo.runtime.bands import Bands
from aeroyolo.runtime.images import IMAGE_SUFFIXES, encode_jpeg, read_image_header
from aeroyolo.runtime.picture import Picture
from aeroyolo.runtime.sources import DRAWN_MARK, VIDEO_SUFFIXES, is_video

MOST_IMAGES, FEW_IMAGES = 320, 20
MOST_VIDEOS = 16
LONG_VIDEO_FRAMES = 5000  # past which only keyframes are decoded, if it has enough of them
HELD_OUT_EVERY = 5
FRAMES_FOLDER = "frames"
FRAME_QUALITY = 97

Item = TypeVar("Item")


def open_unlabelled(
    path: Path, classes: tuple[str, ...], bands: Bands | None, out: Path
) -> Dataset:
    """An even choice of the images and frames. Frames become files in a folder of `out`."""
    files = [path] if path.is_file() else _files_under(path, out)
    if not files:
        raise UserError(f"{path} holds no images and no videos.")
    videos = _evenly(list(filter(is_video, files)), MOST_VIDEOS)
    images = _evenly([x for x in files if not is_video(x)], MOST_IMAGES)
    for video in videos:
        try:
            images += _write_frames(video, MOST_IMAGES // len(videos), out / FRAMES_FOLDER)
        except UserError as error:
            _pass_over(error, may=video != path)
    samples = list(_samples(_evenly(images, MOST_IMAGES), bands))
    if len(samples) < 2:
        raise UserError(
            f"{path} has {counted(len(samples), 'readable image')}: one at least is needed to "
            f"calibrate on, and one to compare on. {FEW_IMAGES} or more are better."
        )
    held_out = samples[1::HELD_OUT_EVERY]
    del samples[1::HELD_OUT_EVERY]
    few = " So few may not cover what the model will meet." * (len(samples) < FEW_IMAGES)
    say(
        f"{path} has no labels in a known layout. Quantising on {counted(len(samples))}, "
        f"and comparing with the float model on {len(held_out):,} more.{few}"
    )
    splits = {"train": Split(samples), "val": Split(held_out)}
    return Dataset(path, UNLABELLED, "coco", classes, splits, bands=bands, is_checked=True)


def is_footage(path: Path) -> bool:
    """Whether it is one video or image, and so no dataset."""
    return path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES


def _files_under(folder: Path, out: Path) -> list[Path]:
    """Less our own outputs, which may lie among them."""
    top, out = folder.resolve(), out.resolve()
    ours = [out / FRAMES_FOLDER, out / "curves"] if top.is_relative_to(out) else [out]
    return [
        file
        for own in Tree([folder]).folders
        if own.path == folder or not any(map(own.path.resolve().is_relative_to, ours))
        for file in chain.from_iterable(map(own.files, (IMAGES, *sorted(VIDEO_SUFFIXES))))
        if not file.stem.endswith(DRAWN_MARK)
    ]


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _samples(images: Sequence[Path], bands: Bands | None) -> Iterator[Sample]:
    boxes, labels = np.zeros((0, 4)), np.zeros(0, np.int64)
    for number, image in enumerate(images):
        try:
            size = read_image_header(image, bands).size
        except UserError as error:
            _pass_over(error)
        else:
            yield Sample(number, image, size, boxes, labels, np.zeros(0), boxes, labels, bands)


def _pass_over(error: UserError, may: bool = True) -> None:
    if not may:
        raise error
    say(f"Warning: {error}")


def _write_frames(video: Path, most: int, folder: Path) -> list[Path]:
    """Each is named by its content too, so that no other file is replaced."""
    paths = []
    for number, jpeg in _choose_frames(video, most):
        name = f"{video.stem[:40]}-{number:06}-{hashlib.sha256(jpeg).hexdigest()[:8]}.jpg"
        paths.append(write_atomically(folder / name, jpeg))
    return paths


def _choose_frames(video: Path, most: int) -> list[tuple[int, bytes]]:
    from aeroyolo.runtime.video import read_keyframes, read_video  # PyAV is slow to load

    with closing(read_video(video, str(video), 0, lambda text: say(f"Warning: {text}"))) as frames:
        first = next(frames)
        stated = (first.video and first.video.frames) or 1
        if stated > LONG_VIDEO_FRAMES:
            with closing(read_keyframes(video)) as keyframes:
                if len(chosen := _thinned(keyframes, 1, most)) >= min(most / 2, FEW_IMAGES):
                    return chosen
        return _thinned(chain([first], frames), math.ceil(stated / most), most)


def _thinned(frames: Iterator[Picture], stride: int, most: int) -> list[tuple[int, bytes]]:
    """The stride doubles whenever too many are kept, as a stated length may be wrong."""
    kept: list[tuple[int, bytes]] = []
    for count, frame in enumerate(frames):
        if count % stride == 0:
            number = round(frame.seconds * frame.video.fps) if frame.video else count
            kept.append((number, encode_jpeg(frame.pixels().rgb(), FRAME_QUALITY)))
        if len(kept) > most:
            kept, stride = kept[::2], 2 * stride
    return kept
