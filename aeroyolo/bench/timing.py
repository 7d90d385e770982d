"""Latency and throughput of a detector, from an image in memory to its boxes."""

import itertools
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from aeroyolo.runtime.detector import Detector

WARM_UP_FRAMES = 3
MIN_FRAMES = 10
STAGES = ("preprocess", "network", "postprocess")
PERCENTILES = (50, 90, 99)


def time_detector(
    detector: Detector, images: Sequence[np.ndarray], seconds: float
) -> dict[str, Any]:
    """Cycle through the images for about `seconds`.

    Latency is of one frame at a time. Where frames can overlap, half the time goes to the FPS.
    """
    in_flight = detector.runner.frames_in_flight
    if in_flight == 1:
        return _one_at_a_time(detector, images, seconds) | {"frames_in_flight": 1}
    result = _one_at_a_time(detector, images, seconds / 2)
    fps = _sustained_fps(detector, images, seconds / 2)
    return result | {"fps": fps, "frames_in_flight": in_flight}


def _sustained_fps(detector: Detector, images: Sequence[np.ndarray], seconds: float) -> float:
    """Between results of an endless stream, so neither filling nor draining the pipeline counts."""
    with closing(detector.stream(itertools.cycle(images))) as results:
        for _ in range(detector.runner.frames_in_flight):
            next(results)
        frames, elapsed, started = 0, 0.0, time.perf_counter()
        while frames < MIN_FRAMES or elapsed < seconds:
            next(results)
            frames, elapsed = frames + 1, time.perf_counter() - started
    return frames / elapsed


def _one_at_a_time(
    detector: Detector, images: Sequence[np.ndarray], seconds: float
) -> dict[str, Any]:
    stream = itertools.cycle(images)
    for image in itertools.islice(stream, WARM_UP_FRAMES):
        detector(image)
    marks: list[tuple[float, ...]] = []
    started = time.perf_counter()
    while len(marks) < MIN_FRAMES or marks[-1][-1] - started < seconds:
        begun = time.perf_counter()
        frame, placement = detector.preprocess(next(stream))
        prepared = time.perf_counter()
        heads = detector.runner(frame)
        inferred = time.perf_counter()
        detector.postprocess(heads, placement)
        marks.append((begun, prepared, inferred, time.perf_counter()))
    stage_ms = np.diff(marks) * 1000
    latency = np.percentile(stage_ms.sum(axis=1), PERCENTILES).tolist()
    return {
        "frames": len(marks),
        "latency_ms": {f"p{p}": value for p, value in zip(PERCENTILES, latency, strict=True)},
        "stages_ms": dict(zip(STAGES, np.median(stage_ms, axis=0).tolist(), strict=True)),
        "fps": len(marks) / (marks[-1][-1] - started),
    }
