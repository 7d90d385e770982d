"""The network, the input size and the start that are chosen where the user gives none."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.extras import EXTRAS
from aeroyolo.fpga.plan.fitting import fits
from aeroyolo.fpga.plan.limits import read_limits
from aeroyolo.fpga.plan.shapes import network_shapes
from aeroyolo.ir.card import parse_size
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.networks import build_network
from aeroyolo.pipeline import origin
from aeroyolo.pipeline.choices import Request, choose
from aeroyolo.pipeline.input_size import without_padding
from aeroyolo.pipeline.machine import Machine, this_machine
from aeroyolo.pipeline.steps import StepCache
from aeroyolo.runtime import starters
from aeroyolo.train.budget import Budget
from tests.support import STORED
from tests.support.synthetic import sample_of

CORE, GPU = Machine(1), Machine(1, has_gpu=True)
COLOUR = STORED / "dataset" / "train" / "train0.png"


def images(size, side, count=1, path=COLOUR):
    return [sample_of(path, size, [0, 0, side, side], [0])] * count


def graph_of(name):
    return build_network(name, ["car"])[0]


def choices(samples, machine=CORE, minutes=3, **given):
    found = choose(samples, Request(minutes, **given), machine, graph_of)
    return {choice["setting"]: choice for choice in found}


def values(*arguments, **given):
    return [choice["value"] for choice in choices(*arguments, **given).values()]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """`installed(*names)` makes those the starters' files."""
    own, folder = starters.locate("visdrone-n"), tmp_path / "starters"
    folder.mkdir()
    monkeypatch.setattr(starters, "files", lambda _: folder)
    return lambda *names: [shutil.copy(own, folder / f"{name}.onnx") for name in names]


@pytest.fixture
def grey(data):
    for path in data.rglob("*.png"):
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
    return data


@pytest.mark.parametrize(
    ("image", "side", "size", "words"),
    [
        ((640, 512), 15, "640x512", "keep their size"),
        ((1280, 720), 20, "1280x736", "keep their size"),
        ((720, 1280), 20, "736x1280", "keep their size"),
        ((800, 600), 100, "256x192", "At 32 they are learned sooner"),
        ((800, 600), 500, "160x128", "learned sooner"),
        ((640, 360), 4, "896x512", "easier to find"),
        ((6000, 4000), 20, "1248x832", "shrink to 4"),
        ((20_000, 30), 20, "4096x32", "shrink"),
        ((12, 10), 8, "32x32", ""),
    ],
)
def test_the_shape_is_the_images_and_the_scale_suits_the_objects(image, side, size, words):
    choice = choices(images(image, side))["size"]
    assert choice["value"] == size and words in choice["reason"]


def test_a_few_odd_images_or_objects_and_empty_images_change_nothing():
    empty = [sample_of(COLOUR, (640, 360), [], [])] * 30
    odd = images((300, 3000), 200) + images((640, 360), 1)
    assert values(odd + images((640, 360), 20, 8) + empty)[1] == "640x384"


def test_large_objects_get_a_larger_input_with_more_training_or_trained_weights():
    large = images((800, 600), 500)
    assert [values(large, minutes=x)[1] for x in (3, 48, None)] == ["160x128", "320x256", "640x480"]
    assert values(large, weights=graph_of("yolov5m")) == ["el-yolov5m", "320x256"]


@pytest.mark.parametrize(
    ("machine", "minutes", "scale"),
    [
        (CORE, 30, "n"),
        (CORE, 300, "s"),
        (CORE, None, "s"),
        (GPU, 3, "s"),
        (Machine(8), 8, "s"),
        (Machine(8, has_bfloat16=False), 8, "n"),
        (Machine(256), 3, "n"),
    ],
)
def test_the_network_follows_the_time_and_the_machine(machine, minutes, scale):
    assert values(images((640, 512), 15), machine, minutes)[0] == f"el-yolov5{scale}"


def test_threads_that_the_user_limits_count_as_cores(monkeypatch):
    monkeypatch.setattr("aeroyolo.pipeline.machine.usable_cores", lambda: 6)
    for threads, cores in (("2", 2), ("64", 6), ("", 6), ("0", 6), ("4,2", 6)):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert this_machine().cores == cores


@pytest.mark.slow
def test_a_board_gets_a_network_and_a_size_that_fit_it():
    samples = images((1184, 896), 20)
    found = choices(samples, GPU, limits=read_limits("KV260"))
    network, size = found["network"], found["size"]
    assert network["value"] == "el-yolov5n" and "would not fit the KV260" in network["reason"]
    assert "1184x896 would suit the images, but not fit" in size["reason"]
    shapes = network_shapes(graph_of("el-yolov5n"), parse_size(size["value"]))
    assert fits(shapes, read_limits("KV260"))
    assert values(samples, GPU, limits=read_limits("U250"))[:2] == ["el-yolov5s", "1184x896"]


def test_what_the_user_gave_is_not_chosen():
    samples = images((640, 512), 15)
    assert list(choices(samples, network="yolov5s")) == ["size"]
    assert list(choices(samples, size=(64, 64))) == ["network", "start"]
    assert list(choices(samples, may_use_starter=False)) == ["network", "size"]


def test_only_a_starter_that_permits_any_use_is_taken(installed, grey, monkeypatch):
    def start(side=15, path=grey / "train" / "train0.png", machine=CORE):
        choice = choices(images((640, 512), side, path=path), machine)["start"]
        return f"{choice['value']}. {choice['reason']}"

    assert start().startswith("scratch. No starter")
    with pytest.raises(api.UserError, match="has no thermal-n"):
        starters.locate("thermal-n")
    installed(*starters.STARTERS)
    assert start().startswith("thermal-n.") and "credit to the HIT-UAV dataset" in start()
    assert start(side=200).startswith("scratch.") and start(machine=GPU).startswith("scratch.")
    suggestion = start(path=COLOUR)
    assert suggestion.startswith("scratch. --weights visdrone-n") and "non-comm" in suggestion
    monkeypatch.setitem(EXTRAS, "weights", replace(EXTRAS["weights"], modules=("not_installed",)))
    assert start().startswith("scratch. After `aeroyolo install weights`, --weights thermal-n")


@pytest.mark.slow
def test_training_does_what_data_said_and_repeats_it_on_another_machine(
    installed, grey, tmp_path, monkeypatch, capsys
):
    installed("thermal-n")
    monkeypatch.setattr(Budget, "used", lambda _, epochs, *__: epochs)  # whatever the clock says
    monkeypatch.setattr(origin, "this_machine", lambda: CORE)
    said = api.data(grey, minutes=0.1)["choices"]
    first = api.train(None, grey, tmp_path / "out", minutes=0.1)
    card, log = load_checkpoint(first["checkpoint"]).card, capsys.readouterr().err
    assert first["choices"] == said and all(choice["reason"] in log for choice in said)
    assert [card.network, "{}x{}".format(*card.size), "thermal-n"] == [x["value"] for x in said]
    assert first["layers_taken"] >= 79
    monkeypatch.setattr(origin, "this_machine", lambda: GPU)
    assert api.data(grey, minutes=0.1)["choices"][0]["value"] == "el-yolov5s"
    assert api.train(None, grey, tmp_path / "out", minutes=0.1) == first
    assert not (tmp_path / "out" / "earlier").exists()


@pytest.mark.slow
def test_an_edited_yaml_network_gets_its_size_chosen_again(data, tmp_path):
    def chosen_size(halvings):
        rows = ", ".join(["[-1, 1, Conv, [8, 3, 2]]"] * halvings)
        head = "[[[-1], 1, Detect, [nc, anchors]]]"
        text = f"nc: 2\ndepth_multiple: 1\nwidth_multiple: 1\nanchors: [[9, 9]]\nbackbone: [{rows}]"
        (path := tmp_path / "net.yaml").write_text(f"{text}\nhead: {head}\n")
        (own := origin.Origin(path)).choose(StepCache(tmp_path), open_dataset(data), 1)
        return own.size

    assert [chosen_size(5), chosen_size(7)] == ["64x64", "128x128"]


def test_data_shows_the_choices_without_torch():
    script = "import sys; sys.modules['torch'] = None; from aeroyolo.cli import main; main()"
    command = [sys.executable, "-c", script, "data", STORED / "dataset", "--minutes", "1"]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    assert lines[-3].startswith("Network: el-yolov5n. In 1 minute on")


def test_data_chooses_nothing_for_a_dataset_that_cannot_be_trained_on(data):
    assert api.data(data)["choices"] and not api.data(data, split="val")["choices"]
    (data / "train" / "train0.png").write_bytes(b"cut")
    assert api.data(data)["choices"] == []


def test_padding_that_no_image_fills_is_left_out():
    wide, tall = images((1920, 1080), 9), images((480, 640), 9)
    assert without_padding(wide, (640, 640), 32) == (640, 384)
    assert without_padding(wide + images((800, 600), 9), (640, 640), 64) == (640, 512)
    assert without_padding(wide + tall, (640, 640), 32) == (640, 640)


@pytest.mark.slow
def test_a_trained_model_is_deployed_without_its_padding(deploy_tiny, data):
    for path in data.rglob("*.png"):
        cv2.imwrite(str(path), np.tile(cv2.imread(str(path)), (1, 2, 1)))
    assert open_dataset(data).split("train")[0].size == (128, 64)
    result = deploy_tiny()
    assert api.info(result["onnx"])["size"] == result["results"]["score_float"]["size"] == [64, 32]
    assert "leave 50% of the model" in Path(result["report"]).read_text()
    assert api.info(deploy_tiny(size=64)["onnx"])["size"] == [64, 64]
