"""The two timed runs: one frame at a time for latency, and a stream for sustained FPS."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from time import perf_counter

import numpy as np

from aeroyolo.bench.results import Latency, Throughput
from aeroyolo.runtime.detector import Detector

WARM_UP_FRAMES = 3
WARM_UP_SHARE = 0.2  # of a run's time, as a GPU's clock rises only under load
LEAST_FRAMES = 10
FRAMES_FOR_P99 = 100  # with fewer, p99 is little more than the slowest frame
LONGEST_OVERRUN = 4  # times the run's seconds, to reach those frames


def time_latency(detector: Detector, images: Sequence[np.ndarray], seconds: float) -> Latency:
    """A runner returns its outputs in host memory, so each frame waits for the device."""
    cycle, runner = itertools.cycle(images), detector.runner
    _warm_up(map(detector, cycle), WARM_UP_FRAMES, seconds)
    marks: list[tuple[float, float, float, float]] = []
    transfers = []
    started, elapsed = perf_counter(), 0.0
    while _needs_more(len(marks), elapsed, seconds):
        image = next(cycle)
        begun = perf_counter()
        frame, placement = detector.preprocess(image)
        prepared = perf_counter()
        outputs = runner(frame)
        inferred = perf_counter()
        detector.postprocess(outputs, placement)
        ended = perf_counter()
        marks.append((begun, prepared, inferred, ended))
        transfers.append(runner.transfer_seconds)
        elapsed = ended - started
    return _summarise(np.diff(marks) * 1000, transfers)


def time_stream(
    results: Iterator[object], in_flight: int, seconds: float, during: AbstractContextManager[None]
) -> Throughput:
    """Between results of an endless stream, so neither filling nor draining the pipeline counts."""
    _warm_up(results, max(WARM_UP_FRAMES, in_flight), seconds)
    with during:
        frames, elapsed, started = 0, 0.0, perf_counter()
        # A batch's results come together, so only whole rounds of the pipeline give its rate.
        while frames < LEAST_FRAMES or elapsed < seconds or frames % in_flight:
            next(results)
            frames, elapsed = frames + 1, perf_counter() - started
    return {"fps": frames / elapsed, "fps_frames": frames, "frames_in_flight": in_flight}


def _warm_up(results: Iterator[object], least_frames: int, seconds: float) -> None:
    end = perf_counter() + WARM_UP_SHARE * seconds
    for frames, _ in enumerate(results, 1):
        if frames >= least_frames and perf_counter() >= end:
            return


def _needs_more(frames: int, elapsed: float, seconds: float) -> bool:
    if frames < FRAMES_FOR_P99:
        return frames < LEAST_FRAMES or elapsed < LONGEST_OVERRUN * seconds
    return elapsed < seconds


def _summarise(stage_ms: np.ndarray, transfers: list[float | None]) -> Latency:
    preprocess, call, postprocess = stage_ms.T
    transfer = np.array([seconds or 0.0 for seconds in transfers]) * 1000
    p50, p90, p99 = np.percentile(stage_ms.sum(axis=1), (50, 90, 99)).tolist()
    return {
        "frames": len(stage_ms),
        "latency_ms": {"p50": p50, "p90": p90, "p99": p99},
        "stages_ms": {
            "preprocess": float(np.median(preprocess)),
            "transfer": None if None in transfers else float(np.median(transfer)),
            "network": float(np.median(call - transfer)),
            "postprocess": float(np.median(postprocess)),
        },
    }
