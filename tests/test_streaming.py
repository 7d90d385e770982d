"""The streaming form of a runner, as Detector and bench use it."""

import itertools
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from aeroyolo.bench import timing
from aeroyolo.runtime import detector as detector_module
from aeroyolo.runtime.card import ModelCard
from aeroyolo.runtime.runner import Runner

CARD = ModelCard(network="test", classes=("car",), size=(32, 32), strides=(32,), anchors=[[(8, 8)]])
LATENCY, PERIOD = 0.040, 0.010


class Pipeline(Runner):
    """Finds one box, whose score tells the frame. Only it moves the clock."""

    card, backend, now = CARD, "test", 0.0

    def infer(self, frame):
        self.now += LATENCY
        return self.logits(frame)

    def logits(self, frame):
        return [np.array([[[0, 0, 0, 0, frame[16, 16, 0], 9]]], np.float32)]


class DeepPipeline(Pipeline):
    frames_in_flight = 4

    def stream(self, frames):
        frames = iter(frames)
        inside = deque(itertools.islice(frames, self.frames_in_flight))
        self.now += LATENCY - PERIOD
        while inside:
            self.now += PERIOD
            inside.extend(itertools.islice(frames, 1))
            yield self.logits(inside.popleft())


@pytest.fixture(params=[Pipeline, DeepPipeline])
def detector(request, monkeypatch):
    monkeypatch.setattr(detector_module, "open_runner", lambda *_: request.param())
    return detector_module.Detector("any")


def test_each_image_gets_its_own_boxes(detector):
    images = [np.full((40 + 9 * n, 90 - 7 * n, 3), n, np.uint8) for n in range(7)]
    for given, (image, found) in zip(images, detector.stream(images), strict=True):
        alone = detector(given)
        assert image is given and len(found) == 1
        assert (found.boxes == alone.boxes).all() and found.scores == alone.scores


def test_bench_gives_one_frames_latency_and_the_streams_rate(detector, monkeypatch):
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: detector.runner.now))
    result = timing.time_detector(detector, [np.zeros((32, 32, 3), np.uint8)], seconds=2)
    assert result["latency_ms"]["p50"] == pytest.approx(1000 * LATENCY)
    period = PERIOD if result["frames_in_flight"] > 1 else LATENCY
    assert result["fps"] == pytest.approx(1 / period)
    assert detector.runner.now == pytest.approx(2, abs=0.3)
