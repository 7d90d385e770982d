"""Reading video files, cameras and streams."""

import itertools
import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.progress import say
from aeroyolo.runtime.addresses import Address, public_name
from aeroyolo.runtime.prefetch import prefetch

VIDEO_SUFFIXES = {
    *(".avi", ".flv", ".h264", ".h265", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
}
PATIENCE_SECONDS = 10
USUAL_FPS, MOST_FPS = 25.0, 1000.0  # streams may state no rate, or their clock's
LENGTH_SLACK = 0.05  # most containers' frame counts are estimates


class Video(NamedTuple):
    fps: float
    frames: int | None  # as its header states; None where it is live or states none


class VideoFrame(NamedTuple):
    bgr: np.ndarray
    number: int  # from 0, counting the frames that were dropped
    seconds: float  # from the start
    video: Video


def read_video(
    source: Path | Address, threads: int, report: Callable[[str], None]
) -> Generator[VideoFrame, None, None]:
    """Every frame of a recording, and of a live source the newest each time that one is wanted.

    A recording that ends early is reported, and one without any frame is an error.
    """
    capture = _open(source, threads)
    stated, fps = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    has_length = stated > 0 and not isinstance(source, int)
    video = Video(fps if 0 < fps <= MOST_FPS else USUAL_FPS, stated if has_length else None)
    is_live = not (has_length or isinstance(source, Path))
    frames, last = _frames(capture, video, is_live), None
    with closing(prefetch(frames, drop_stale=True) if is_live else frames) as wanted:
        for last in wanted:
            yield last
    if last is None:
        raise _unreadable(source)
    if is_live:
        say(f"No more video comes from {video_name(source)}.")
    reached = max(last.number, last.seconds * video.fps) + 1
    if video.frames and reached + 1 < video.frames * (1 - LENGTH_SLACK):
        report(f"{video_name(source)} ends after {last.number + 1:,} of {video.frames:,} frames.")


def count_frames(path: Path) -> int:
    """As the header states."""
    return int(_open(path, 1).get(cv2.CAP_PROP_FRAME_COUNT))


def video_name(source: Path | Address) -> str:
    return str(source) if isinstance(source, Path) else public_name(source)


def name_for_opencv(path: Path) -> str:
    name = str(path.absolute())  # FFmpeg would take a relative name with a colon for a protocol
    try:
        return name.encode().decode()
    except UnicodeError as error:  # OpenCV would crash
        raise UserError(f"{path} must have a UTF-8 path to be a video. Rename it.") from error


def _open(source: Path | Address, threads: int) -> cv2.VideoCapture:
    if isinstance(source, int):
        return cv2.VideoCapture(source)
    settings = {
        cv2.CAP_PROP_N_THREADS: threads,
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: round(1000 * PATIENCE_SECONDS),
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: round(1000 * PATIENCE_SECONDS),
    }
    place = name_for_opencv(source) if isinstance(source, Path) else source
    return cv2.VideoCapture(place, cv2.CAP_FFMPEG, list(itertools.chain(*settings.items())))


def _frames(
    capture: cv2.VideoCapture, video: Video, is_live: bool
) -> Generator[VideoFrame, None, None]:
    """Releases the capture, as another thread that did so during a read would crash Python."""
    started = time.monotonic()
    try:
        for number in itertools.count():
            found, bgr = capture.read()
            if not found:
                return
            # A raw H.264 file has no stamps.
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or number / video.fps
            yield VideoFrame(bgr, number, time.monotonic() - started if is_live else stamp, video)
    finally:
        capture.release()


def _unreadable(source: Path | Address) -> UserError:
    if isinstance(source, Path):
        return UserError(f"{source} is not a video, or is damaged.")
    hint = "that it is connected" if isinstance(source, int) else "the address and the password"
    return UserError(f"No video comes from {public_name(source)}. Check {hint}.")
