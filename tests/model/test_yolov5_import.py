"""Users' own YOLOv5 files, and training from weights."""

import argparse
import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.networks import build_network
from aeroyolo.model.start import plan_start
from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support.synthetic import random_frame
from tests.support.torch_modules import C3, Conv, custom_model


class C3TR(C3):
    pass


class Segment(nn.Module):
    pass


@pytest.fixture(scope="module")
def yolov5n(real_data):
    return real_data / "yolov5n" / "yolov5n.pt"


def saved(folder, content):
    torch.save(content, folder / "best.pt")
    return folder / "best.pt"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_custom_model_computes_what_it_did_in_pytorch(dtype, tmp_path):
    model = custom_model({0: "boat", 1: "buoy"}).to(dtype)
    stale = custom_model(["a", "b", "c"])
    extras = {"fitness": np.array([0.5]), "git": Path("x"), "arguments": argparse.Namespace(a=1)}
    path = saved(tmp_path, {"model": stale, "ema": model, "opt": {"imgsz": 200}, **extras})
    runner, frame = open_runner(path, RunOptions(), "torch"), random_frame((256, 256))
    assert (runner.card.classes, runner.card.size) == (("boat", "buoy"), (256, 256))
    assert runner.card.strides == (32, 64)
    assert runner.card.anchors == (((16, 8), (64, 32)), ((64, 128), (192, 96)))
    expected = model.float()(torch.tensor(frame).permute(2, 0, 1)[None] / 255)[::-1]
    for ours, theirs in zip(runner(frame), expected, strict=True):
        np.testing.assert_allclose(ours, theirs[0].permute(1, 2, 0).detach(), atol=1e-5)
        assert ours.std(axis=(0, 1)).mean() > 1e-4
    with pytest.raises(UserError, match="multiple of 64"):
        open_runner(path, RunOptions(96))


@pytest.mark.slow
def test_a_custom_model_is_fine_tuned_with_relu_and_reaches_the_fpga(scenes, tmp_path, capsys):
    options = {"model": saved(tmp_path, {"model": custom_model()}), "size": 128, "minutes": 0.15}
    result = api.deploy(scenes, tmp_path, activation="relu", board="ZCU104", **options)
    steps = result["results"]
    assert steps["train"]["layers_taken"] == steps["train"]["layers"] - 2  # the classes differ
    assert "learned with another activation" in capsys.readouterr().err
    assert steps["fpga_check"]["passed"]
    with pytest.raises(UserError, match="replace its own input"):
        api.deploy(scenes, tmp_path, model=result["float"], alpha=2)
    assert api.deploy(scenes, tmp_path, alpha=2, budget="1kB", **options)["fpga"] is None
    assert not (tmp_path / "fpga").exists()
    assert (tmp_path / "earlier" / "1-fpga" / "design.json").exists()


@pytest.mark.parametrize(
    ("names", "classes"),
    [({"1": "a", "2": "b"}, ("a", "b")), (np.array(["a", "b"]), ("0", "1"))],
)
def test_unusual_names_and_sizes(names, classes, tmp_path):
    content = {"model": nn.DataParallel(custom_model(names)), "opt": {"imgsz": [640, 640]}}
    assert load_checkpoint(saved(tmp_path, content)).card.classes == classes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: setattr(rows[2], "__class__", C3TR), r"attention \(C3TR\) in layer 2"),
        (lambda rows: setattr(rows[2], "se", nn.Sigmoid()), r"C3 with the added part se \(Sigmoid"),
        (lambda rows: setattr(rows[4], "act", nn.Mish()), "the activation Mish"),
        (lambda rows: setattr(rows[2], "cv1", Conv(12, 6, groups=2)), "convolution of 2 groups"),
        (lambda rows: setattr(rows[6].m[0], "dilation", 2), "max-pool with a stride, a dilation"),
        (lambda rows: setattr(rows[7], "mode", "bilinear"), "bilinear Upsample"),
        (
            lambda rows: setattr(rows[10], "__class__", Segment),
            r"segmentation head \(Segment\) in layer 10",
        ),
    ],
)
def test_a_module_that_we_lack_is_named(change, message, tmp_path):
    model = custom_model()
    change(model.model)
    with pytest.raises(UserError, match=message):
        load_checkpoint(saved(tmp_path, {"model": model}))


@pytest.mark.parametrize(
    ("first", "message"),
    [(Conv(4, 8, 3, 2), "4 channels"), (Conv(1, 8, 3, 2), "1 channel ")],
)
def test_a_model_for_other_than_three_channels_says_how_many(first, message, tmp_path):
    model = custom_model()
    first.f, model.model[0] = -1, first
    with pytest.raises(UserError, match=f"takes {message}"):
        load_checkpoint(saved(tmp_path, model))


def test_the_channels_of_a_focus_are_counted_before_its_slicing(tmp_path):
    model = custom_model()
    model.model[0].conv = Conv(16, 8, 3)
    with pytest.raises(UserError, match="takes 4 channels"):
        load_checkpoint(saved(tmp_path, model))


def test_a_files_code_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert load_checkpoint(saved(tmp_path, {"model": custom_model(), "x": Trap()})).card.classes
    with pytest.raises(UserError, match="holds no model"):
        load_checkpoint(saved(tmp_path, {"model": Trap()}))
    with pytest.raises(UserError, match="not an aeroyolo checkpoint"):
        load_checkpoint((tmp_path / "best.pt").rename(tmp_path / "best.safetensors"))
    assert not (tmp_path / "ran").exists()


def test_other_and_damaged_files_get_a_message(tmp_path):
    path = saved(tmp_path, {"model": custom_model()})
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}

    def rewritten(ending, content):
        with zipfile.ZipFile(path, "w") as archive:
            for name, own in entries.items():
                archive.writestr(name, content if name.endswith(ending) else own)
        return path.read_bytes()

    for content in (
        path.read_bytes()[:9000],
        rewritten("data/0", b"1234"),
        rewritten("data.pkl", b"\x80\x02Nr\xff\xff\xff\x7f."),  # would allocate 32 GB
        saved(tmp_path, custom_model().state_dict()).read_bytes(),
        saved(tmp_path, [1, 2]).read_bytes(),
    ):
        path.write_bytes(content)
        with pytest.raises(UserError, match="not a checkpoint of YOLOv5"):
            load_checkpoint(path)


def test_the_released_file_is_our_own_table_and_needs_no_torch(yolov5n):
    checkpoint = load_checkpoint(yolov5n)
    graph, card = build_network("yolov5n", checkpoint.card.classes, activation="silu")
    assert (checkpoint.graph, checkpoint.card) == (graph, card)
    script = "import sys; sys.modules['torch'] = None; from aeroyolo.cli import main; main()"
    run = subprocess.run([sys.executable, "-c", script, "info", yolov5n], capture_output=True)
    assert b"1,867,405 parameters" in run.stdout


def test_the_released_file_scores_as_it_does_in_yolov5(yolov5n, real_data):
    scores = api.evaluate(yolov5n, real_data / "coco128")
    assert scores["images"] == 128
    assert (scores["ap"], scores["ap50"]) == pytest.approx((0.356, 0.551), abs=0.01)


def test_deploy_takes_the_released_file_to_every_target(yolov5n, real_data, tmp_path):
    result = api.deploy(real_data / "coco128", tmp_path, model=yolov5n, minutes=0, size=320)
    steps = result["results"]
    assert not result["skipped"] and "silu" not in result
    assert steps["tensorrt"]["int8_convolutions"] == 60
    assert steps["score_onnx"]["ap50"] > 0.8 * steps["score_float"]["ap50"] > 0.2
    again = api.evaluate(result["onnx"], real_data / "coco128")
    assert (again["images"], again["ap"]) == (
        steps["score_onnx"]["images"],
        steps["score_onnx"]["ap"],
    )


def test_matching_layers_are_taken_from_both_ends_of_another_network(yolov5n):
    source = load_checkpoint(yolov5n)
    start = plan_start("el-yolov5n", ["van"], weights=source)
    for ours, theirs in (("l0_conv", "l0_conv"), ("l9_out", "l8_out"), ("l30_out", "l23_out")):
        assert np.array_equal(start.tensors[f"{ours}.weight"], source.tensors[f"{theirs}.weight"])
    assert not start.taken & {"l8_fuse", "l21_out", "head8"}
    with pytest.raises(UserError, match="No layer"):
        plan_start("el-yolov5m", ["van"], weights=source)


def test_a_head_is_taken_for_the_classes_that_it_knows(yolov5n):
    source = load_checkpoint(yolov5n)
    start = plan_start(source, ["Car", "person"])
    by_anchor = source.tensors["head8.bias"].reshape(3, 85)
    assert np.array_equal(start.tensors["head8.bias"], by_anchor[:, [0, 1, 2, 3, 4, 7, 5]].ravel())
    assert start.card == source.card.model_copy(update={"classes": ("Car", "person")})
    assert plan_start(source, list(map(str, range(80)))).card == source.card
    assert "head8" not in plan_start(source, ["0", "1"]).taken


def test_training_from_weights_keeps_what_they_knew(float_checkpoint, scenes, tmp_path, capsys):
    source = load_checkpoint(float_checkpoint)
    result = api.train(
        "el-yolov5n", scenes, tmp_path, epochs=0.1, weights=float_checkpoint, size=source.card.size
    )
    assert "Taking over 83 of 83 layers" in capsys.readouterr().err
    card = load_checkpoint(result["checkpoint"]).card
    assert card.model_copy(update={"conf": source.card.conf}) == source.card
    assert api.evaluate(result["checkpoint"], scenes)["ap50"] > 0.5
    marked = replace(source, card=source.card.model_copy(update={"held_out": ("mark",)}))
    assert plan_start("yolov5n", "a", weights=marked).card.held_out == ("mark",)


def test_qat_brings_an_imported_model_nearer_than_calibration(yolov5n, real_data, tmp_path):
    source = load_checkpoint(yolov5n)
    small = replace(source, card=source.card.resized(192)).save(tmp_path / "small.safetensors")
    result = api.quantize(small, real_data / "coco128", tmp_path, epochs=3, score=False)
    assert result["kept"] == "qat"


def test_distillation_mends_a_network_whose_silu_became_relu(yolov5n, real_data, tmp_path):
    """With ReLU simply put in, it detects nothing."""
    data = real_data / "coco128"
    result = api.train(yolov5n, data, tmp_path, epochs=3, size=192, activation="relu")
    losses = load_checkpoint(result["checkpoint"]).training["float"]["losses"]
    assert {"heads", "features"} <= losses[0].keys()
    assert api.evaluate(result["checkpoint"], data, split="train")["ap50"] > 0.12
