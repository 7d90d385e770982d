"""The real runner on the fake GPU, against the plain network and `decode`."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.jetson import builder, tensors
from aeroyolo.jetson.card import card_path
from aeroyolo.runtime.prefetch import Prefetcher
from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support.nvidia.driver import BYTES_PER_SECOND
from tests.support.nvidia.machine import (
    VERSIONS,
    Machine,
    assert_same,
    decoded_on_the_host,
    tiny_network,
    write_tiny_onnx,
)
from tests.support.synthetic import random_frame

NETWORK, CARD = tiny_network()
FRAMES = [random_frame(CARD.size, seed) for seed in range(11)]
KEPT = 40
PATIENCE_SECONDS = 20


def conf_passed_by(count):
    """By that many boxes of the first frame, and clear of every score's rounding."""
    every = decoded_on_the_host(NETWORK, CARD, FRAMES, 0.0, multi_label=True)
    scores = np.sort(np.concatenate([found.scores for found in every]))
    best = np.sort(every[0].scores.reshape(-1, len(CARD.classes)).max(axis=1))[::-1]
    between = scores[(best[count] <= scores) & (scores <= best[count - 1])]
    widest = np.diff(between).argmax()
    return float(between[widest : widest + 2].mean())


SPARSE, MIXED, DENSE = conf_passed_by(8), conf_passed_by(KEPT), conf_passed_by(KEPT + 60)


@pytest.fixture
def machine(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tensors, "MOST_KEPT", KEPT)
    return Machine(monkeypatch, getattr(request, "param", "rtx"))


@pytest.fixture
def opened(machine, tmp_path):
    runners = []

    def open_engine(conf=MIXED, batch=1):
        api.export(write_tiny_onnx(tmp_path), "tensorrt", tmp_path / "a.engine", batch=batch)
        runners.append(open_runner(tmp_path / "a.engine", RunOptions(conf=conf)))
        return runners[-1]

    yield open_engine
    for runner in runners:
        runner.close()
    assert machine.driver.is_clean


def check(runner, outputs, frames, conf=MIXED, multi_label=False):
    expected = decoded_on_the_host(NETWORK, CARD, frames, conf, multi_label)
    assert sum(map(len, expected))
    for output, wanted in zip(outputs, expected, strict=True):
        assert_same(runner.candidates(output, conf, multi_label), wanted)


@pytest.mark.parametrize("machine", VERSIONS, indirect=True)
def test_every_version_runs_from_a_graph(machine, opened):
    runner = opened(batch=2)
    check(runner, [runner(frame) for frame in FRAMES], FRAMES)
    check(runner, list(runner.stream(FRAMES)), FRAMES)
    assert machine.driver.calls["cuGraphLaunch"] > len(FRAMES)
    described = runner.describe()
    assert described["cuda_graph"]
    assert (described["gpu"], described["batch"], described["precision"]) == ("Orin", 2, "int8")
    assert described["device_memory_bytes"] > sum(map(len, machine.driver.device.values()))
    assert runner.frames_in_flight == 4


@pytest.mark.parametrize("conf", [SPARSE, MIXED, conf_passed_by(KEPT + 1), DENSE, 0.0])
@pytest.mark.parametrize("batch", [1, 4])
def test_results_read_later_equal_decode_however_dense(opened, conf, batch):
    runner = opened(conf, batch)
    outputs = list(runner.stream(FRAMES))
    runner.close()
    for multi_label in (False, True):
        check(runner, outputs, FRAMES, conf, multi_label)


def test_the_full_output_is_copied_and_timed_only_when_more_passed_than_were_kept(machine, opened):
    row = 4 * tensors.row_length(CARD)
    best, full = 4 + KEPT * (4 + row), tensors.count_candidates(CARD) * row
    for passing, copied in ((KEPT, best), (KEPT + 1, best + full)):
        runner = opened(conf_passed_by(passing), batch=2)
        before = machine.driver.downloaded_bytes
        assert len(runner(FRAMES[0])[0]) == passing
        assert machine.driver.downloaded_bytes - before == copied
        seconds = (FRAMES[0].nbytes + copied) / BYTES_PER_SECOND
        assert runner.transfer_seconds == pytest.approx(seconds)


def test_a_higher_conf_may_be_asked_later(opened):
    runner = opened(DENSE)
    check(runner, [runner(FRAMES[0])], FRAMES[:1], SPARSE)


def test_a_quick_source_fills_batches_and_keeps_two_on_the_gpu(machine, opened, monkeypatch):
    def once_the_reader_is_ahead(feed, take=Prefetcher.take_if_full):
        """A fake GPU takes no time, and a busy machine may not have run the reader at all."""
        with feed._changed:
            feed._changed.wait_for(lambda: feed._ended or not feed._may_go_on(), PATIENCE_SECONDS)
        return take(feed)

    monkeypatch.setattr(Prefetcher, "take_if_full", once_the_reader_is_ahead)
    runner, frames = opened(batch=4), 4 * FRAMES
    (plan,) = machine.plans.values()
    before = plan.batches_run
    check(runner, list(runner.stream(frames)), frames)
    assert plan.batches_run - before < len(frames) / 2
    assert machine.driver.most_busy_streams == 2


@pytest.mark.parametrize("batch", [1, 4])
def test_a_slow_source_gets_each_result_before_its_next_frame(opened, batch):
    runner, answered, outputs = opened(batch=batch), threading.Semaphore(0), []

    def camera():
        for frame in FRAMES[:5]:
            yield frame
            assert answered.acquire(timeout=PATIENCE_SECONDS)

    for output in runner.stream(camera()):
        outputs.append(output)
        answered.release()
    check(runner, outputs, FRAMES[:5])
    assert list(runner.stream([])) == []


def test_a_bad_frame_is_reported_after_those_before_it(opened):
    runner = opened(batch=2)
    results = runner.stream([*FRAMES[:5], FRAMES[0][:8]])
    check(runner, list(islice(results, 5)), FRAMES[:5])
    with pytest.raises(ValueError, match="Expected a uint8 frame"):
        next(results)


def test_calls_streams_and_threads_interleave(opened):
    runner = opened(batch=2)
    forth, back = runner.stream(FRAMES), runner.stream(FRAMES[::-1])
    results = [(next(forth), runner(frame), next(back)) for frame in FRAMES]
    for column, frames in enumerate((FRAMES, FRAMES, FRAMES[::-1])):
        check(runner, [row[column] for row in results], frames)
    with ThreadPoolExecutor(3) as threads:
        check(runner, list(threads.map(runner, FRAMES)), FRAMES)


def test_an_abandoned_stream_reads_no_further_and_leaves_the_runner_sound(opened):
    runner, source, threads = opened(batch=2), iter(9 * FRAMES), threading.active_count()
    results = runner.stream(source)
    next(results)
    results.close()
    assert threading.active_count() == threads
    assert len(list(source)) >= 9 * len(FRAMES) - 2 * runner.frames_in_flight
    check(runner, list(runner.stream(FRAMES)), FRAMES)


def test_closing_waits_for_the_gpu_even_when_it_is_forgotten(machine, opened, tmp_path):
    runner = opened()
    results = runner.stream(9 * FRAMES)
    list(islice(results, 20))
    runner.close()
    with pytest.raises(RuntimeError, match="closed"):
        list(results)
    open_runner(tmp_path / "a.engine", RunOptions())(FRAMES[0])
    gc.collect()
    assert machine.driver.is_clean


@pytest.mark.parametrize("machine", ["rtx", "10.3.0"], indirect=True)
def test_an_engine_that_cannot_be_captured_runs_without_a_graph(machine, opened, tmp_path):
    opened().close()
    for plan in machine.plans.values():
        plan.capturable = False
    runner = open_runner(tmp_path / "a.engine", RunOptions(conf=MIXED))
    check(runner, list(runner.stream(FRAMES)), FRAMES)
    assert not runner.describe()["cuda_graph"]
    runner.close()


def test_too_little_memory_is_one_message_and_no_leak(machine, opened):
    machine.driver.free_bytes = 70_000
    with pytest.raises(UserError, match=r"out of memory.*--batch"):
        opened()


def test_an_engine_of_the_first_release_still_runs(machine, tmp_path):
    path = tmp_path / "old.engine"
    path.write_bytes(builder.build_engine(machine.rtx, NETWORK, "int8").plan)
    card_path(path).write_text(CARD.model_dump_json())
    runner = open_runner(path, RunOptions(conf=MIXED))
    check(runner, list(runner.stream(FRAMES)), FRAMES, multi_label=True)
    runner.close()
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(UserError, match=r"does not load.*aeroyolo export MODEL\.onnx"):
        open_runner(path, RunOptions())
