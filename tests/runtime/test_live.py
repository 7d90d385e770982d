"""Cameras and streams, from servers on loopback."""

import json
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.cli import app
from aeroyolo.cli.interrupts import interruptible
from aeroyolo.runtime.addresses import as_address, public_name
from aeroyolo.runtime.prefetch import prefetch
from tests.support import ROOT
from tests.support.painted import count_frames, use_painted, write_clip
from tests.support.streams import PASSWORD, USER, camera

PAINTED_CLI = """
import signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # tests run in the background inherit both as ignored
signal.signal(signal.SIGINT, signal.default_int_handler)
from tests.support import painted
painted.detector.open_runner = lambda *_: painted.Painted()
painted.Painted.infer = lambda self, frame: [painted.paint((128, 96), (40, 20, 60, 50))]
from aeroyolo.cli import main
main()
"""


def start(*arguments):
    command = [sys.executable, "-c", PAINTED_CLI, "predict", "any", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


def test_a_slow_reader_gets_only_the_newest():
    taken, sent = threading.Event(), threading.Event()

    def items():
        yield 0
        taken.wait()
        yield from range(1, 100)
        sent.set()
        raise OSError("lost")

    reader = prefetch(items(), 1, True)
    assert next(reader) == 0
    taken.set()
    sent.wait()
    assert next(reader) == 99
    with pytest.raises(OSError, match="lost"):
        next(reader)


def test_a_program_may_end_without_closing_an_endless_source():
    script = "from aeroyolo.runtime.prefetch import prefetch\n"
    script += "x = prefetch(iter(int, 1), drop_stale=True); print(next(x))"
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"0\n"


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_stream_drops_stale_frames_and_counts_them(scheme, monkeypatch):
    use_painted(monkeypatch)
    seen = []
    with camera(scheme, frames=80) as address:
        for result in api.Detector("any").predict(address):
            seen.append((result.frame, int(result.image[0, 0, 0])))
            time.sleep(0.1)
    numbers, greys = np.transpose(seen)
    assert len(seen) < 60 and numbers[-1] == 79 and (np.diff(numbers) > 0).all()
    assert np.abs(greys - numbers).max() <= 2
    assert result.name == address.replace(f"{USER}:{PASSWORD}@", "")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_stopping_keeps_whole_outputs_with_no_password(stop, tmp_path):
    with camera("rtsp") as address:
        process = start(address, "--json", "-o", tmp_path, "--save", "drawn,json,csv,txt")
        while not list(tmp_path.glob("labels/stream/*.txt")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        output, messages = process.communicate(timeout=60)
    result = json.loads(output)
    assert process.returncode == 130 and not result["complete"]
    assert result == json.loads((tmp_path / "detections.json").read_text())
    counts = [
        len(result["detections"]),
        len((tmp_path / "detections.csv").read_text().splitlines()) - 1,
        len(list(tmp_path.glob("labels/stream/*"))),
        count_frames(tmp_path / "stream.boxes.mp4"),
    ]
    assert counts == [result["images"]] * 4 and not list(tmp_path.glob(".*"))
    assert result["dropped_frames"] == result["detections"][-1]["frame"] + 1 - result["images"]
    files = [f"{path}{path.read_bytes()}" for path in tmp_path.rglob("*.*")]
    assert not any(x in text for text in (output, messages, *files) for x in (USER, PASSWORD))


def test_a_repeated_signal_lets_the_files_close():
    closed, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), interruptible():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGINT)
            closed.append(True)
    signal.signal(signal.SIGINT, before)
    assert closed


def test_a_live_source_is_closed_by_the_thread_that_reads_it():
    def endless():
        try:
            yield from iter(threading.current_thread, None)
        finally:
            closers.append(threading.current_thread())

    closers, source = [], endless()
    with closing(prefetch(source, 1, True)) as frames:
        reader = next(frames)
    assert closers == [reader]


@pytest.mark.slow
def test_a_wrong_password_gives_one_line_without_it():
    with camera("rtsp", password="wr0ng") as address:
        output, messages = start(address, "--json").communicate()
    (line,) = messages.splitlines()
    assert not output and "No video comes from rtsp://127.0.0.1" in line and "wr0ng" not in line


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("RTSP://me:p@ss@cam:554/a/b", "rtsp://cam:554/a/b"),
        ("http://cam/video.cgi?user=me&pwd=pass", "http://cam/video.cgi"),
        ("rtsp://cam/user=me&password=pass&channel=1.sdp", "rtsp://cam"),
        ("rtsp://me:pa/ss@cam/a", "rtsp://..."),
        ("http://cam/video?pwd=pa@ss", "http://..."),
        ("rtsp://me:pass", "rtsp://..."),
        ("rtsp://me:pass%40cam/a", "rtsp://..."),
        ("rtsp:///me:pass/a", "rtsp://"),
        (" rtsp://me:pass@[::1]:554/a\n", "rtsp://[::1]:554/a"),
        (Path("rtsp://me:pass@cam/a"), "rtsp://cam/a"),
    ],
)
def test_names_hold_no_password(address, name):
    assert public_name(as_address(address)) == name


@pytest.mark.parametrize(
    "typed",
    [
        "rtsp//me:{}@cam/a",
        "rtsp:me:{}@cam/a",
        "rtsp:\\\\me:{}@cam\\a",
        "rtsp;//me:{}cam/a",
        "'rtsp://me:{}@cam/a'",
        "rstp://me:{}@cam/a",
        "rstp://me:{}",
        "me:{}@cam:554/a",
        "me:/{}@cam",
        "cam/video.cgi?user=me&key={}",
        "cam/user=me_password={}",
        "me:{}@" + "long" * 100,
    ],
    ids=lambda typed: typed[:30],
)
def test_a_malformed_address_is_refused_without_its_password(typed):
    address = typed.format(PASSWORD)
    for model, source in (("any", address), ("any", [address]), (address, [])):
        with pytest.raises(api.UserError) as refusal:
            api.predict(model, source)
        assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("before", ["extra", "--frames"])
def test_a_usage_error_shows_no_password(before):
    done = CliRunner().invoke(app, ["predict", "any", before, f"rtsp://me:{PASSWORD}@cam/a"])
    assert done.exit_code == 2 and PASSWORD not in done.output


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_stream_that_drops_is_not_complete(scheme, monkeypatch, tmp_path):
    use_painted(monkeypatch)
    with camera(scheme, frames=20) as address:
        done = CliRunner().invoke(app, ["predict", "any", address, "--json", "-o", str(tmp_path)])
        assert api.predict("any", address, frames=1)["complete"]
    result = json.loads(done.stdout)
    assert done.exit_code == 1 and not result["complete"]
    assert "No more video" in result["problems"][0]["cause"]
    assert count_frames(tmp_path / "stream.boxes.mp4") == result["images"]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_stream_that_falls_silent_has_dropped(scheme, monkeypatch):
    use_painted(monkeypatch)
    monkeypatch.setattr("aeroyolo.runtime.video.PATIENCE_SECONDS", 2)
    with camera(scheme, frames=40, stalls=True) as address:
        result = api.predict("any", address)
    assert result["images"] and not result["complete"]


def test_a_signal_that_nohup_ignores_stays_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with interruptible():
        during = signal.getsignal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert during == signal.SIG_IGN


def test_a_number_is_a_camera_unless_a_folder_has_that_name(monkeypatch, tmp_path):
    use_painted(monkeypatch)
    clip, opened, capture = str(write_clip(tmp_path / "a.mp4")), [], cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: opened.append(number) or capture(clip))
    monkeypatch.chdir(tmp_path)
    for source in (2, "2", "/dev/video2"):
        assert api.predict("any", source, frames=1)["detections"][0]["image"] == "camera 2"
    assert opened == [2, 2, 2]
    (tmp_path / "2").mkdir()
    assert as_address("2") is None
