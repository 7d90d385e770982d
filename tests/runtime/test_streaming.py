"""The streaming form of a runner, as Detector uses it."""

import itertools
from collections import deque

import numpy as np
import pytest

from aeroyolo.ir.card import ModelCard
from aeroyolo.runtime import detector as detector_module
from aeroyolo.runtime.runner import Runner

CARD = ModelCard(network="test", classes=("car",), size=(32, 32), strides=(32,), anchors=[[(8, 8)]])


class Pipeline(Runner):
    """Finds one box, whose score tells the frame."""

    card, backend = CARD, "test"

    def infer(self, frame):
        return self.logits(frame)

    def logits(self, frame):
        return [np.array([[[0, 0, 0, 0, frame[16, 16, 0], 9]]], np.float32)]


class DeepPipeline(Pipeline):
    frames_in_flight = 4

    def stream(self, frames):
        frames = iter(frames)
        inside = deque(itertools.islice(frames, self.frames_in_flight))
        while inside:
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
