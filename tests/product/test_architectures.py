"""Every family and every block, through each target that can run it."""

import numpy as np
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx

from aeroyolo import api
from aeroyolo.export.lift import load_trainable
from aeroyolo.export.load import load_integer_graph
from aeroyolo.fpga.layer_check import check_layers
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.pyramids import PYRAMIDS
from aeroyolo.model.start import plan_start
from aeroyolo.model.tables import FAMILIES, LAI_CHANGES
from aeroyolo.quant import recipe
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.runner import RunOptions, open_runner

NAMES = [
    *(family.format("p") for family in FAMILIES),
    *(f"yolov5p+{change}" for change in LAI_CHANGES),
    *(f"yolov5p-v5+{name}" for name in PYRAMIDS if name.removesuffix("f") != "spp"),
]
CASES = [
    *((name, "relu") for name in NAMES),
    *((name, "silu") for name in ("el-yolov5p", "lai-yolov5p", "yolov5p+sppcspc", "yolov5p+aspp")),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "activation"), CASES)
def test_from_training_to_each_target(name, activation, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "PLAIN_FRAMES", 6)
    monkeypatch.setattr(recipe, "CALIBRATION_FRAMES", 10)
    trained = api.train(name, scenes, tmp_path, epochs=0.5, size=128, activation=activation)
    int8 = api.quantize(trained["checkpoint"], scenes, tmp_path, minutes=0, score=False)[
        "checkpoint"
    ]
    onnx = api.export(int8, "onnx", tmp_path / "int8.onnx")["path"]
    float_onnx = api.export(trained["checkpoint"], "onnx", tmp_path / "float.onnx")["path"]
    frame = read_image(scenes / "val" / "images" / "0000.jpg")

    def heads(model):
        outputs = open_runner(model, RunOptions())(frame[:128, :128])
        return np.concatenate([head.ravel() for head in outputs])

    exact, fake_quantised = heads(trained["checkpoint"]), heads(int8)
    np.testing.assert_allclose(heads(float_onnx), exact, atol=2e-3)
    rounding_error = 1.5 * np.abs(exact - fake_quantised).mean()
    assert np.abs(heads(onnx) - fake_quantised).mean() < rounding_error
    assert np.corrcoef(heads(onnx), exact)[0, 1] > 0.999
    assert api.info(onnx)["parameters"] == api.info(name)["parameters"]
    start = plan_start(
        name, api.info(onnx)["classes"], weights=load_trainable(onnx), activation=activation
    )
    assert start.is_whole
    taken, rounded = Checkpoint(start.card, start.graph, start.tensors), load_trainable(int8)
    for layer in start.graph.convolutions:
        for ours, theirs in zip(taken.folded(layer), rounded.folded(layer), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-7)
    assert plan_start(load_trainable(onnx), "a").alpha == plan_start(name, "a").alpha
    if activation == "silu":  # these have every kind of layer, and qonnx is slow
        qonnx = ModelWrapper(api.export(onnx, "qonnx", tmp_path / "q.onnx")["path"])
        images = frame[:128, :128].transpose(2, 0, 1)[None] / np.float32(255)
        outputs = execute_onnx(qonnx, {"images": images}).values()
        executed = np.concatenate([head[0].transpose(1, 2, 0).ravel() for head in outputs])
        assert np.abs(executed - fake_quantised).mean() < rounding_error
    engine = api.export(onnx, "tensorrt", tmp_path / "a.engine")
    assert engine["int8_convolutions"] == len(api.info(name)["layers"])

    if "aspp" in name:
        with pytest.raises(api.UserError, match="ASPP"):
            api.export(onnx, "fpga", tmp_path / "fpga")
        assert not (tmp_path / "fpga").exists()
    else:
        check = check_layers(load_integer_graph(onnx), frame)
        assert check["passed"], check


def test_a_block_that_the_board_cannot_run_is_refused_before_anything_starts(tmp_path):
    with pytest.raises(api.UserError, match="cannot run ASPP"):
        api.deploy(tmp_path / "never read", tmp_path / "out", board="U250", model="yolov5s+aspp")
    assert not list(tmp_path.iterdir())
