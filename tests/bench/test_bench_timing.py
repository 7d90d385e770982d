"""The timed runs, on a clock that only a made-up back end moves."""

import itertools
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from aeroyolo.bench import timing
from aeroyolo.bench.measure import time_detector
from aeroyolo.bench.workload import Workload
from aeroyolo.ir.card import ModelCard
from aeroyolo.runtime import detector as detector_module
from aeroyolo.runtime.runner import Runner

CARD = ModelCard(network="test", classes=("car",), size=(32, 32), strides=(32,), anchors=[[(8, 8)]])
HEADS = [np.zeros((1, 1, 6), np.float32)]
IMAGES = [np.zeros((32, 32, 3), np.uint8)]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "perf_counter", lambda: clock.now)
    return clock


@pytest.fixture
def detector_taking(clock, monkeypatch):
    """A detector whose calls take these seconds, and whose stream gives a frame in 2 ms."""

    def make(latencies, **attributes):
        class Device(Runner):
            card, backend = CARD, "test"

            def infer(self, frame):
                clock.now += next(latencies)
                return HEADS

            def stream(self, frames):
                for _ in frames:
                    clock.now += 0.002
                    yield HEADS

        runner = Device()
        vars(runner).update(attributes)
        monkeypatch.setattr(detector_module, "open_runner", lambda *_: runner)
        return detector_module.Detector("any")

    return make


def test_latency_and_fps_are_separate_runs_and_the_device_is_recorded(detector_taking):
    facts = {"gpu": "Orin", "device_memory_bytes": 7, "precision": "fp16", "batch": 2}
    detector = detector_taking(
        itertools.repeat(0.008), frames_in_flight=4, transfer_seconds=0.003, describe=lambda: facts
    )
    row = time_detector(detector, Workload(None), seconds=2)
    assert row["latency_ms"] == pytest.approx({"p50": 8, "p90": 8, "p99": 8})
    assert row["fps"] == pytest.approx(500)
    stages = {"preprocess": 0, "transfer": 3, "network": 5, "postprocess": 0}
    assert row["stages_ms"] == pytest.approx(stages)
    assert (row["frames"], row["fps_frames"]) == pytest.approx((125, 500), abs=4)
    assert (row["precision"], row["device_memory_bytes"], row["runner"]) == ("fp16", 7, facts)


def test_warm_up_is_left_out_and_a_slow_frame_shows_only_in_the_tail(detector_taking):
    one_in_twenty = itertools.cycle([0.001] * 19 + [0.021])
    detector = detector_taking(itertools.chain([5.0] * 3, one_in_twenty))
    result = timing.time_latency(detector, IMAGES, seconds=1)
    assert result["latency_ms"] == pytest.approx({"p50": 1, "p90": 1, "p99": 21})
    assert result["stages_ms"]["transfer"] is None


@pytest.mark.parametrize(("latency", "frames"), [(1 / 32, 100), (1 / 8, 32), (2, 10)])
def test_a_slow_model_gets_more_time_or_a_caveat(detector_taking, latency, frames):
    row = time_detector(detector_taking(itertools.repeat(latency)), Workload(None), seconds=2)
    assert row["frames"] == frames
    assert any("p99 needs" in caveat for caveat in row["caveats"]) == (frames < 100)


@pytest.mark.parametrize("seconds", [0.01, 0.13, 1])
def test_a_batchs_burst_of_results_does_not_inflate_fps(clock, seconds):
    def batches_of_eight():
        while True:
            clock.now += 0.04
            yield from range(8)

    result = timing.time_stream(batches_of_eight(), 8, seconds, nullcontext())
    assert result["fps"] == pytest.approx(200)
