"""What `predict` prints and saves."""

import contextlib
import csv
import json
import os
import resource

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.cli import app
from aeroyolo.runtime.outputs.video_file import VideoFile
from aeroyolo.runtime.outputs.writer import Writer
from tests.support.painted import CLASSES, Painted, count_frames, paint, use_painted, write_clip

BOX = [32, 24, 96, 72]
ALL = "drawn,json,csv,txt"


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    use_painted(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for name in ("a.bmp", "a.png", "classes.png"):
        Image.fromarray(paint((128, 96), BOX)).save(tmp_path / "images" / name)
    return tmp_path


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_each_format_holds_every_source(folder):
    write_clip(folder / "images/a.mp4", 3)
    (folder / "images/bad.jpg").touch()
    result = api.predict("any", "images", out="out", save=ALL)
    files = contents(folder / "out")
    assert set(files) == {
        *("detections.json", "detections.csv", "a.mp4.boxes.mp4", "labels/classes.txt"),
        *(f"{name}.boxes.jpg" for name in ("a.bmp", "a.png", "classes.png")),
        *(f"labels/{name}.txt" for name in ("a", "a.png", "classes.png")),
        *(f"labels/a.mp4/00000{frame}.txt" for frame in range(3)),
    }
    assert json.loads(files["detections.json"]) == result == api.predict("any", "images")
    assert result["images"] == 6 and [x["file"] for x in result["problems"]] == ["images/bad.jpg"]
    assert [row.get("frame") for row in result["detections"]] == [None, 0, 1, 2, None, None]
    assert files["labels/a.txt"] == b"0 0.500000 0.500000 0.500000 0.500000\n"
    assert tuple(files["labels/classes.txt"].decode().splitlines()) == CLASSES
    assert count_frames(folder / "out/a.mp4.boxes.mp4") == 3


@pytest.mark.parametrize("fps", [0.2, 30000 / 1001, 119.873, 999.999])
def test_a_video_is_written_at_any_rate(folder, fps):
    with contextlib.closing(VideoFile(folder / "a.mp4", (128, 96), fps)) as video:
        video.add(paint((128, 96)))
    assert next(api.Detector("any").predict("a.mp4")).video.fps == pytest.approx(fps, rel=1e-3)


def test_a_strip_too_long_for_jpeg_is_drawn_smaller(folder):
    api.predict("any", paint((70_000, 15)), out="out", save="drawn")
    assert Image.open(folder / "out/array 0.boxes.jpg").size == (65_500, 14)


def test_a_videos_name_need_not_be_utf_8(folder):
    name = os.fsdecode(b"\xff.mp4")
    write_clip(folder / name)
    assert api.predict("any", name, out="out")["images"] == 10
    assert count_frames(folder / "out" / f"{name}.boxes.mp4") == 10


def test_a_formula_stays_text_in_csv(folder):
    (folder / "images/a.png").rename('=A1,"x".png')
    api.predict("any", '=A1,"x".png', out="out", save="csv")
    (row,) = csv.DictReader((folder / "out/detections.csv").read_text().splitlines())
    assert (row["image"], row["label"], row["x2"]) == ('\'=A1,"x".png', "'=1+1", "96.0")


def test_a_second_run_replaces_only_its_own_files(folder):
    before = contents(folder / "images")
    first, second = (
        api.predict("any", "images", out="images", save="drawn,json,csv") for _ in "12"
    )
    assert first == second
    before["a.png.boxes.jpg"] = (folder / "images/a.png.boxes.jpg").read_bytes()
    api.predict("any", ["images/a.png", "images/a.png.boxes.jpg"], out="images", conf=1, iou=0)
    assert before.items() <= contents(folder / "images").items()
    (folder / "images/detections.json").write_text(json.dumps({"images": 3}, indent=1))
    assert api.predict("any", "images", out="images") == first


def test_sources_of_one_name_keep_their_own_drawings(folder):
    api.predict("any", ["images/a.png", "images/a.png", paint((64, 64))], out="out", save="drawn")
    assert len(contents(folder / "out")) == 3


@pytest.mark.parametrize("name", ["detections.json", "detections.csv", "labels/other.txt"])
def test_a_users_file_is_never_replaced(folder, name):
    (folder / "labels").mkdir()
    (folder / name).write_text('{"images": []}')
    before = contents(folder)
    with pytest.raises(api.UserError, match="exists"):
        api.predict("any", "images", out=".", save=ALL)
    assert contents(folder) == before


def test_a_job_that_gives_nothing_leaves_earlier_results(folder):
    api.predict("any", "images", out="out")
    before = contents(folder / "out")
    for path in (folder / "images").iterdir():
        path.write_bytes(b"")
    with pytest.raises(api.UserError, match="None of the files"):
        api.predict("any", "images", out="out")
    assert contents(folder / "out") == before


def test_an_error_keeps_what_came_before_it(folder):
    (folder / "bad.jpg").touch()
    with pytest.raises(api.UserError, match="bad"):
        api.predict("any", ["images/a.png", "bad.jpg"], out="out")
    result = json.loads((folder / "out/detections.json").read_text())
    assert (len(result["detections"]), result["complete"]) == (1, False)


@contextlib.contextmanager
def room_for(size):
    """No file can grow past so many bytes, which fails a write as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("save", ["json", "csv", "drawn", ALL])
def test_a_full_disk_keeps_the_finished_frames(folder, save):
    write_clip(folder / "a.mp4", 50)
    with room_for(4000), pytest.raises(OSError, match=r"out/[ad]"):
        api.predict("any", "a.mp4", out="out", save=save)
    files, counts = contents(folder / "out"), []
    assert not any(name.startswith(".") for name in files)
    if save in ("json", ALL):
        result = json.loads(files["detections.json"])
        assert not result["complete"] and len(result["detections"]) == result["images"]
        counts.append(result["images"])
    if save in ("csv", ALL):
        assert files["detections.csv"].endswith(b"\r\n")
        counts.append(files["detections.csv"].count(b"\n") - 1)
    if save in ("drawn", ALL):
        counts.append(count_frames(folder / "out/a.mp4.boxes.mp4"))
    assert 2 <= min(counts) <= max(counts) <= min(counts) + 1 < 50


def test_a_summary_too_long_for_the_disk_does_not_cost_the_detections(folder):
    for number in range(300):
        (folder / f"images/{number}.txt").touch()
    with room_for(4000), pytest.raises(OSError, match=r"detections\.json"):
        api.predict("any", "images", out="out", save="json")
    result = json.loads((folder / "out/detections.json").read_text())
    assert (len(result["detections"]), result["complete"]) == (3, False)


@pytest.mark.parametrize("save", ["json", "drawn"])
def test_a_disk_that_is_full_from_the_start_leaves_earlier_results(folder, save):
    api.predict("any", write_clip(folder / "a.mp4"), out="out")
    before = contents(folder / "out")
    with room_for(10), pytest.raises(OSError):
        api.predict("any", "a.mp4", out="out", save=save)
    assert contents(folder / "out") == before


def test_a_second_run_into_a_folder_in_use_is_refused(folder):
    class Rival(Writer):
        def add(self, result, rows):
            api.predict("any", "images", out="out")

    with pytest.raises(api.UserError, match="Another run"):
        api.predict("any", "images", out="out", into=Rival())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "images/a.png"}, "cannot be written"),
        ({"out": "out", "save": "jsn"}, "Did you mean json"),
        ({"save": "csv"}, "give -o"),
        ({"bands": "0,1,2", "out": "out"}, "first band is 1"),
        ({"frames": 0}, "1 or more"),
        ({"zoom": np.nan}, "zoom"),
    ],
)
def test_a_wrong_option_is_refused_before_any_work(folder, options, message, monkeypatch):
    monkeypatch.delattr(Painted, "candidates")
    with pytest.raises(api.UserError, match=message):
        api.predict("any", "images", **options)
    assert not (folder / "out").exists()


def test_the_command_prints_a_table_or_one_json_object(folder):
    def printed(*arguments):
        return CliRunner().invoke(app, ["predict", "any", *arguments]).stdout

    assert json.loads(printed("images", "--json")) == api.predict("any", "images")
    assert [line.split() for line in printed("images", "--frames", "1").splitlines()] == [
        ["image", "label", "score", "x1", "y1", "x2", "y2"],
        ["images/a.bmp", "=1+1", "0.9000", *map(str, BOX)],
        ["Images:", "1.", "Detections:", "1."],
    ]
    Image.new("RGB", (9, 9)).save("blank.png")
    assert json.loads(printed("blank.png", "--json"))["detections"] == []
