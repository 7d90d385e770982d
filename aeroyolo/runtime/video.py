"""Reading video files and streams with PyAV, and cameras with OpenCV."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import SupportsFloat

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.filter import Graph

from aeroyolo.errors import UserError
from aeroyolo.runtime.addresses import Address, public_name
from aeroyolo.runtime.picture import Picture, Video
from aeroyolo.runtime.prefetch import prefetch

PATIENCE_SECONDS = 10
USUAL_FPS, MOST_FPS = 25.0, 1000.0  # streams may state no rate, or their clock's
LENGTH_SLACK = 0.05  # most containers' frame counts are estimates
DELAY_FRAMES = 3  # and some include the decoder's delay
LONGEST_GAP, LONGEST_BROADCAST_GAP = 3600, 10  # seconds between frames; MPEG-TS's clock often jumps
TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}

# Cameras write tags that are not UTF-8. PyAV 19, which Python 3.10 cannot have, always allows them.
_LENIENCE = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_open_any_tags: Callable[..., InputContainer] = partial(av.open, **_LENIENCE)


class StreamDropped(UserError):
    """A camera or a stream that gave frames has stopped."""


def read_video(
    source: Path | Address, name: str, threads: int, report: Callable[[str], None]
) -> Generator[Picture, None, None]:
    """Every frame of a recording, and of a live source the newest each time that one is wanted.

    A file that is damaged or ends early is reported, and a source without any frame is an error.
    """
    reader = _Camera(source) if isinstance(source, int) else _Decoder(source, threads)
    video, frames, last = reader.video, reader.frames(name), None
    with closing(prefetch(frames, drop_stale=True) if reader.is_live else frames) as wanted:
        for frame in wanted:
            yield replace(frame, is_first=last is None)
            last = frame
    if last is None:
        raise _unreadable(source)
    if reader.is_live:
        raise StreamDropped(f"No more video comes from {name}.")
    reached = max(last.frame, last.seconds * video.fps) + 1
    stated = video.frames if video.frames and reader.states_length else 0
    if reader.has_broken_off or reached + DELAY_FRAMES < stated * (1 - LENGTH_SLACK):
        whole = f"{stated:,}" if stated else "its"
        message = f"{name} ends after {last.frame + 1:,} of {whole} frames."
        if not isinstance(source, Path):
            raise StreamDropped(message)
        report(message)
    elif reader.damaged_at is not None:
        report(f"{name} is damaged, first near {reader.damaged_at:.2f} s. The rest was read.")


def read_keyframes(path: Path) -> Generator[Picture, None, None]:
    """A quick look through a long recording."""
    return _Decoder(path, 0, keyframes_only=True).frames(str(path))


def name_for_ffmpeg(path: Path) -> str:
    return str(path.absolute())  # a relative name with a colon would be taken for a protocol


class _Camera:
    """PyAV's wheels come without the cameras' drivers."""

    is_live, states_length, has_broken_off, damaged_at = True, False, False, None

    def __init__(self, number: int) -> None:
        self._capture = cv2.VideoCapture(number)
        self.video = Video(_plausible(self._capture.get(cv2.CAP_PROP_FPS)), None)

    def frames(self, name: str) -> Generator[Picture, None, None]:
        """Releases the camera, as another thread that did so during a read would crash Python."""
        started = time.monotonic()
        try:
            for number in itertools.count():
                found, bgr = self._capture.read()
                if not found:
                    return
                yield Picture(name, bgr, number, time.monotonic() - started, self.video)
        finally:
            self._capture.release()


class _Decoder:
    """Goes on past damage, as FFmpeg itself does."""

    def __init__(self, source: Path | str, threads: int, keyframes_only: bool = False) -> None:
        self._container = container = _open(source)
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            container.close()
            raise _unreadable(source)
        self._stream = stream
        fps = _plausible(stream.average_rate if stream.frames else stream.guessed_rate)
        stated = stream.frames or round((container.duration or 0) / av.time_base * fps)
        self.video = Video(fps, stated if stated > 0 else None)
        self.is_live = not (self.video.frames or isinstance(source, Path))
        self.damaged_at: float | None = None
        self.has_broken_off, self._seconds = False, 0.0
        may_jump = container.format.name in ("mpegts", "mpeg", "hls")
        self._longest_gap = LONGEST_BROADCAST_GAP if may_jump else LONGEST_GAP
        # Such a file states no length: FFmpeg takes it from the first and the last stamp.
        self.states_length = not (may_jump and isinstance(source, Path))
        stream.codec_context.thread_count = threads
        stream.codec_context.skip_frame = "NONKEY" if keyframes_only else "DEFAULT"
        # A thread for each frame is faster, and holds as many frames back.
        stream.codec_context.thread_type = "SLICE" if self.is_live else "AUTO"

    def frames(self, name: str) -> Generator[Picture, None, None]:
        started, fps, colours = time.monotonic(), self.video.fps, _Colours()
        number, stamp = -1, None
        with self._container:
            for frame in self._decoded():
                before, stamp = stamp, self._stamp(frame)
                step = self._step(before, stamp) if number >= 0 else 0
                self._seconds = time.monotonic() - started if self.is_live else self._seconds + step
                has_gaps = self.damaged_at is not None and not self.is_live
                number += max(1, round(step * fps)) if has_gaps else 1
                if frame.is_corrupt:
                    self._note_damage()
                yield Picture(name, colours.convert(frame), number, self._seconds, self.video)

    def _stamp(self, frame: av.VideoFrame) -> Fraction | None:
        """AVI stamps frames only in the order of decoding, and raw H.264 not at all."""
        ticks = frame.dts if self._container.format.name == "avi" else frame.pts
        return None if ticks is None or not frame.time_base else ticks * frame.time_base

    def _step(self, before: Fraction | None, stamp: Fraction | None) -> float:
        """Seconds between two frames. The clock may jump where recordings were joined."""
        if before is None or stamp is None or not 0 < stamp - before <= self._longest_gap:
            return 1 / self.video.fps
        return float(stamp - before)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                self._note_damage()

    def _packets(self) -> Iterator[av.Packet | None]:
        try:
            yield from self._container.demux(self._stream)
        except av.FFmpegError:
            self.has_broken_off = True
            yield None  # for the frames that the decoder still holds

    def _note_damage(self) -> None:
        if self.damaged_at is None:
            self.damaged_at = self._seconds


class _Colours:
    """A filter graph reuses its buffers, where `reformat` spends as long again on new ones."""

    def __init__(self) -> None:
        self._layout: object = None

    def convert(self, frame: av.VideoFrame) -> np.ndarray:
        if self._layout != (layout := (frame.width, frame.height, frame.format.name)):
            self._layout, self._graph = layout, _conversion(frame)
        self._graph.push(frame)
        samples = self._graph.vpull().to_ndarray()
        turn = TURNS.get(frame.rotation % 360)
        return samples if turn is None else cv2.rotate(samples, turn)


def _conversion(frame: av.VideoFrame) -> Graph:
    first, *others = frame.format.components
    graph = Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1)),
        graph.add("format", "gray16le" if first.bits > 8 and not others else "bgr24"),
        graph.add("buffersink"),
    ).configure()
    return graph


def _open(source: Path | str) -> InputContainer:
    place = name_for_ffmpeg(source) if isinstance(source, Path) else source
    patience = None if isinstance(source, Path) else PATIENCE_SECONDS
    with suppress(av.FFmpegError):  # whose text holds the password
        return _open_any_tags(place, "r", options={"rtsp_flags": "prefer_tcp"}, timeout=patience)
    raise _unreadable(source)


def _plausible(fps: SupportsFloat | None) -> float:
    return float(fps) if fps and 0 < float(fps) <= MOST_FPS else USUAL_FPS


def _unreadable(source: Path | Address) -> UserError:
    if isinstance(source, Path):
        return UserError(f"{source} is not a video, or is damaged.")
    hint = "that it is connected" if isinstance(source, int) else "the address and the password"
    return UserError(f"No video comes from {public_name(source)}. Check {hint}.")
