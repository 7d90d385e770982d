"""`bench` from end to end: sources, memory, result files, the table and the plot."""

import copy
import json
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import tifffile
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.bench.measure import measure_models
from aeroyolo.bench.memory import peak_memory
from aeroyolo.bench.workload import Workload
from aeroyolo.cli import app
from aeroyolo.cli.bench import show
from aeroyolo.data import formats
from aeroyolo.data.scenes import write_scenes
from aeroyolo.export.onnx_files import QdqBuilder
from aeroyolo.extras import EXTRAS
from aeroyolo.files import file_hash
from aeroyolo.model.load import load_checkpoint
from aeroyolo.report import bench_plot
from tests import support
from tests.support.synthetic import tiny_graph

STORED = support.STORED / "bench-1.json"
QUICK = {"seconds": 0.02, "threads": 1}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "tiny.onnx"
    onnx.save(QdqBuilder(tiny_graph()).build(), path)
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("bench") / "scenes", train=1, val=3)


@pytest.fixture
def no_timing(monkeypatch):
    monkeypatch.setattr("aeroyolo.bench.measure.time_detector", lambda *_: pytest.fail("timed"))


def edited(path, *changes):
    """The stored result, with a row for each change."""
    result = json.loads(STORED.read_text())
    result["results"] = [copy.deepcopy(result["results"][0]) | change for change in changes]
    path.write_text(json.dumps(result))
    return path


@pytest.mark.slow
def test_a_script_without_a_main_guard_gets_each_models_own_memory(tiny, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nfrom aeroyolo import api\n"
        "print('started')\nballast = b'x' * 400_000_000\n"
        "api.bench(['visdrone-n', sys.argv[1]], seconds=0.02, out=sys.argv[2])\n"
    )
    command = [sys.executable, script, tiny, tmp_path / "result.json"]
    assert subprocess.run(command, capture_output=True, check=True).stdout.split() == [b"started"]
    large, small = api.bench(tmp_path / "result.json")["results"]
    assert 20e6 < small["peak_memory_bytes"] < large["peak_memory_bytes"] - 10e6 < 350e6
    assert small["sha256"] == file_hash(tiny)
    assert small["versions"]["numpy"] == np.__version__


def test_memory_from_another_back_end_is_not_reported(tiny, capsys):
    assert peak_memory(str(tiny), {}, None, "FPGA (U250)") is None
    assert "No peak memory" in capsys.readouterr().err


def test_the_reference_is_not_passed_off_as_an_fpga(tiny, no_second_process):
    text = "\n".join(show(api.bench(tiny, backend="reference", **QUICK)))
    assert "not an FPGA's speed" in text


def test_a_folder_is_decoded_over_and_over_and_a_bad_file_named_once(tiny, data, tmp_path, capsys):
    folder = shutil.copytree(data / "val/images", tmp_path / "images")
    (folder / "0001.jpg").write_text("no picture")
    workload = Workload(folder)
    assert len(workload.frames()) == 2
    with api.Detector(tiny) as detector, closing(workload.endless(detector)) as results:
        names = [Path(result.name).name for result in islice(results, 6)]
    assert names == ["0000.jpg", "0002.jpg"] * 3
    assert capsys.readouterr().err.count("0001.jpg") == 1


def test_a_list_of_images_is_named_by_its_folder(tiny, data):
    images = sorted(data.glob("val/images/*"))[:2]
    assert len(Workload(images).frames()) == 2
    (row,) = measure_models([tiny], source=images, **QUICK)["results"]
    assert row["source"]["name"] == "images" and row["peak_memory_bytes"]


def test_a_short_video_is_played_again(tiny, tmp_path, no_second_process):
    video = tmp_path / "flight.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter_fourcc(*"MJPG"), 10, (96, 64))
    for shade in range(3):
        writer.write(np.full((64, 96, 3), 80 * shade, np.uint8))
    writer.release()
    (row,) = api.bench(tiny, source=video, **QUICK)["results"]
    assert row["source"] == {"name": "flight.avi", "size": [96, 64], "decoded": True}
    assert row["fps_frames"] > 3


def test_scores_are_evals_and_follow_the_labels_not_the_folder(data, tmp_path, no_second_process):
    def accuracy(dataset):
        return api.bench("visdrone-n", data=dataset, size=128, **QUICK)["results"][0]["accuracy"]

    first, moved = accuracy(data), shutil.copytree(data, tmp_path / "moved")
    assert first["ap50"] == api.evaluate("visdrone-n", data, size=128)["ap50"]
    assert accuracy(moved)["fingerprint"] == first["fingerprint"]
    (moved / "val/annotations/0001.txt").write_text("")
    assert accuracy(moved)["fingerprint"] != first["fingerprint"]


def test_the_dataset_is_scanned_once_and_its_classes_can_be_mapped(
    tiny, data, no_second_process, monkeypatch
):
    scans, tree = [], formats.Tree
    monkeypatch.setattr(formats, "Tree", lambda *a, **k: scans.append(a) or tree(*a, **k))
    mapping = f"*={tiny_graph().card.classes[0]}"
    rows = api.bench([tiny, tiny], data=data, map_classes=mapping, **QUICK)["results"]
    assert len(scans) == 1
    assert [row["accuracy"]["images"] for row in rows] == [3, 3]


def test_a_fingerprint_follows_the_pixels_but_not_the_models_classes(tmp_path, no_second_process):
    data = shutil.copytree(support.STORED / "dataset", tmp_path / "data")
    checkpoint = load_checkpoint(support.STORED / "float.safetensors")
    card = checkpoint.card.model_copy(update={"classes": checkpoint.card.classes[::-1]})
    reordered = replace(checkpoint, card=card).save(tmp_path / "reordered.safetensors")

    def fingerprint(model):
        result = api.bench(model, data=data, backend="onnxruntime", **QUICK)
        return result["results"][0]["accuracy"]["fingerprint"]

    image = data / "val/val0.png"
    pixels, stored = cv2.imread(str(image)), [cv2.IMWRITE_PNG_COMPRESSION, 0]
    cv2.imwrite(str(image), pixels, stored)
    length, first = image.stat().st_size, fingerprint(reordered)
    assert fingerprint(support.STORED / "float.safetensors") == first
    cv2.imwrite(str(image), 255 - pixels, stored)
    assert image.stat().st_size == length
    assert fingerprint(reordered) != first


def test_the_chosen_bands_are_what_is_timed(tiny, tmp_path, no_second_process):
    samples = np.broadcast_to(np.uint8([10, 20, 30, 40]), (32, 64, 4))
    tifffile.imwrite(tmp_path / "scene.tif", samples, photometric="minisblack", planarconfig=1)
    assert Workload(tmp_path).frames((4, 3, 2))[0][0, 0].tolist() == [40, 30, 20]
    result = api.bench(tiny, source=tmp_path, bands="4,3,2", **QUICK)
    assert "on bands 4,3,2" in "\n".join(show(result))
    with pytest.raises(api.UserError, match="has 4 bands"):
        api.bench(tiny, source=tmp_path / "scene.tif", bands=5, **QUICK)


@pytest.mark.parametrize(("option", "name"), [("out", "a.json"), ("plot", "a.png")])
def test_a_file_that_appears_during_the_run_is_kept(tiny, tmp_path, monkeypatch, option, name):
    path = tmp_path / name
    monkeypatch.setattr("aeroyolo.bench.measure.peak_memory", lambda *_: path.write_text("mine"))
    with pytest.raises(api.UserError, match="exists"):
        api.bench([tiny, STORED], **{option: path}, **QUICK)
    assert path.read_text() == "mine"


def test_results_merge_with_each_other_and_with_a_new_run(tiny, tmp_path, no_second_process):
    power = {"watts": 9.5, "joules_per_frame": 0.038, "sum_of": [], "rails": {}, "samples": 9}
    machine = json.loads(STORED.read_text())["machine"] | {"board": "Orin Nano"}
    jetson = {"device": "Orin Nano, 15W", "machine": machine, "fps": 250.0, "power": power}
    other, out = edited(tmp_path / "orin.json", jetson), tmp_path / "all.json"
    words = ["bench", STORED, tiny, other, STORED, "--seconds", "0.02", "-o", out]
    text = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
    merged = json.loads(out.read_text())
    assert [row["model"] for row in merged["results"]] == ["visdrone-n", str(tiny), "visdrone-n"]
    assert merged["results"][0] == json.loads(STORED.read_text())["results"][0]
    assert merged["machine"] is None
    heading, *rows = (line.split() for line in text.splitlines()[:4])
    assert {"W", "J/frame", "AP50"} <= set(heading)
    assert {"250.0", "9.5", "0.038"} <= set(rows[2]) and "n/a" in rows[1]
    assert "3: int8 at 896x512 in ONNX Runtime (cpu), on Orin Nano, 15W." in text
    assert api.bench(out, out=out) == merged


def test_other_datasets_scores_are_kept_apart(tmp_path, monkeypatch, capsys):
    accuracy = json.loads(STORED.read_text())["results"][0]["accuracy"]
    boats = {"accuracy": accuracy | {"fingerprint": "other", "scored_on": r"$\boats$"}}
    path = edited(tmp_path / "mixed.json", {}, boats, {"accuracy": None}, {"fps": 1.5})
    drawn, draw = [], bench_plot._draw
    monkeypatch.setattr(bench_plot, "_draw", lambda *args: (drawn.append(args[0]), draw(*args)))
    result = api.bench(path, plot=tmp_path / "plot.png")
    points = [[tuple(line.get_xydata()[0]) for line in axes.lines] for axes in drawn]
    stored = result["results"][0]["fps"], accuracy["ap50"]
    assert points == [[stored, (1.5, accuracy["ap50"])], [stored]]
    assert "Row 3" in capsys.readouterr().err
    assert "cannot be compared" in "\n".join(show(result))
    assert "cannot be compared" not in "\n".join(show(api.bench(STORED)))


def test_the_plot_tells_models_of_one_name_apart_by_their_folders(tmp_path):
    rows = ({"model": f"runs/{name}/float.safetensors"} for name in ("base", "espp"))
    api.bench(edited(tmp_path / "rows.json", *rows), plot=tmp_path / "plot.svg")
    assert "2  el-yolov5n (espp/float.safetensors)" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(("name", "start"), [("plot.png", b"\x89PNG"), ("plot.svg", b"<?xml")])
def test_a_plot_replaces_only_an_earlier_plot(tmp_path, name, start):
    path = tmp_path / name
    for _ in range(2):
        api.bench(STORED, plot=path)
    assert path.read_bytes().startswith(start)
    own = start + b" a screenshot of: aeroyolo bench --plot"
    path.write_bytes(own)
    with pytest.raises(api.UserError, match="other than a plot"):
        api.bench(STORED, plot=path)
    assert path.read_bytes() == own


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '[{"image_id": 1}]', "not a result"),
        (lambda text: '{"format_version": 1, "results": []}', "not a result"),
        (
            lambda text: text.replace('"format_version": 1', '"format_version": 2'),
            "Upgrade aeroyolo",
        ),
        (lambda text: text.replace('"p90"', '"p95"'), "damaged.*latency_ms.p90"),
        (lambda text: text.replace('"fps":', '"fps": NaN, "x":'), "damaged.*fps"),
    ],
)
def test_a_bad_result_file_is_neither_read_nor_replaced(tiny, tmp_path, no_timing, spoil, message):
    path, content = tmp_path / "bad.json", spoil(STORED.read_text())
    path.write_text(content)
    with pytest.raises(api.UserError, match=message):
        api.bench([tiny, path])
    with pytest.raises(api.UserError, match=f"will not be replaced.*{message}"):
        api.bench(tiny, out=path)
    assert path.read_text() == content


def test_mistakes_are_found_before_anything_is_timed(tiny, data, tmp_path, no_timing, monkeypatch):
    mistakes = {
        "does not exist": {"models": [tiny, tmp_path / "missing.onnx"]},
        "not run again": {"models": STORED, "data": data},
        "should end in .json": {"out": tiny},
        "should end in .png or .svg": {"plot": tmp_path / "plot.gif", "data": data},
        "should end in .csv, .md or .tex": {"table": tmp_path / "table.xlsx"},
        "not a table as": {"table": [tmp_path / "new.csv", support.ROOT / "README.md"]},
        "goes with --data": {"map_classes": "van=car"},
        "should be three numbers": {"bands": "1,2"},
        "with --data": {"plot": tmp_path / "plot.png"},
        "classes that the model lacks": {"data": data},
        "holds no images": {"source": tmp_path},
        "sets its own pace": {"source": "0"},
    }
    for message, options in mistakes.items():
        with pytest.raises(api.UserError, match=message):
            api.bench(**{"models": tiny} | options)
    monkeypatch.setitem(EXTRAS, "plot", replace(EXTRAS["plot"], modules=("not_installed",)))
    with pytest.raises(api.UserError, match=r"needs not_installed.*install.*plot"):
        api.bench(tiny, data=data, plot=tmp_path / "plot.png")


def test_a_source_with_no_readable_frame_is_refused(tiny, tmp_path):
    (tmp_path / "a.jpg").write_text("no picture")
    with pytest.raises(api.UserError, match="no frame that can be read"):
        api.bench(tiny, source=tmp_path)
