"""Files that earlier releases wrote still give what they gave then."""

import json
import shutil

import numpy as np
import onnx
import pytest

from aeroyolo import api
from aeroyolo.export.load import load_integer_graph
from aeroyolo.fpga.folder import open_folder
from aeroyolo.model.load import load_checkpoint
from tests.support import STORED
from tests.support.nvidia.machine import Machine
from tests.support.nvidia.runtime import Plan

DATASET = STORED / "dataset"
FLOAT_AP, INT8_AP = 0.72360, 0.66678


def stored_json(name):
    return json.loads((STORED / name).read_text())


@pytest.mark.parametrize(
    ("name", "ap"),
    [
        *((name, FLOAT_AP) for name in ("float.safetensors", "float.onnx")),
        *(
            (name, INT8_AP)
            for name in ("int8.safetensors", "int8.onnx", "fpga-1", "fpga-2", "fpga-3")
        ),
    ],
)
def test_a_model_scores_as_it_did(name, ap):
    result = api.evaluate(STORED / name, DATASET)
    assert list(result["per_class"]) == ["car", "boat"]
    assert (result["size"], result["ap"]) == ([64, 64], pytest.approx(ap, abs=1e-4))


@pytest.mark.parametrize(
    ("name", "box", "score"),
    [
        ("silu.onnx", [9.63, 11.54, 20.41, 19.07], 0.96906),
        ("zero-points.onnx", [9.59, 11.52, 20.48, 19.14], 0.96992),
        ("zero-points.safetensors", [9.59, 11.52, 20.48, 19.14], 0.96992),
    ],
)
def test_a_silu_model_finds_what_it_found(name, box, score):
    image = DATASET / "val" / "val0.png"
    found = api.predict(STORED / name, image, backend="onnxruntime")["detections"][0]
    assert [*found["box"], found["score"]] == pytest.approx([*box, score], abs=1e-4)
    on_fpga = api.predict(STORED / name, image, backend="reference")["detections"][0]
    assert on_fpga["box"] == pytest.approx(box, abs=0.3)


def test_an_engine_and_its_card_score_as_they_did(monkeypatch):
    plan = (STORED / "int8.engine").read_bytes()
    Machine(monkeypatch, "10.3.0").plans[plan] = Plan(onnx.load_model_from_string(plan))
    assert api.evaluate(STORED / "int8.engine", DATASET)["ap"] == pytest.approx(INT8_AP, abs=1e-4)


def test_the_int8_file_finds_the_boxes_that_it_found():
    found = api.predict(STORED / "int8.onnx", DATASET / "val" / "val0.png")["detections"][0]
    best = stored_json("predictions.json")[0]
    x, y, width, height = best["bbox"]
    assert (best["image_id"], found["label"]) == ("val0", ("car", "boat")[best["category_id"]])
    assert found["box"] == pytest.approx([x, y, x + width, y + height], abs=0.02)
    assert found["score"] == pytest.approx(best["score"], abs=1e-3)


@pytest.mark.parametrize("to", ["onnx", "qonnx"])
def test_the_int8_checkpoint_exports_the_numbers_that_it_did(to, tmp_path):
    def numbers(path):
        tensors = onnx.load(path).graph.initializer
        return {x.name: onnx.numpy_helper.to_array(x) for x in tensors if ".weight" in x.name}

    old = shutil.copy(STORED / {"onnx": "int8.onnx", "qonnx": "int8.qonnx.onnx"}[to], tmp_path)
    expected = numbers(old)
    api.export(STORED / "int8.safetensors", to, old)  # it is known as ours, and replaced
    assert len(expected) >= 14
    np.testing.assert_equal(numbers(old), expected)
    assert load_integer_graph(STORED / "int8.onnx").convs["down2"].bits == 6


def test_a_results_file_gives_the_scores_stored_beside_it(tmp_path):
    shutil.copy(STORED / "scores.json", tmp_path)
    api.evaluate(None, DATASET, predictions=STORED / "predictions.json", out=tmp_path)
    old, new = stored_json("scores.json"), json.loads((tmp_path / "scores.json").read_text())
    assert old["ap"] == pytest.approx(INT8_AP, abs=1e-4)
    for key in old.keys() - {"backend", "size"}:
        assert new[key] == old[key]


def test_sensitivities_keep_their_form_and_values(tmp_path):
    shutil.copy(STORED / "sensitivity.json", tmp_path)
    layers = api.sensitivity(STORED / "float.safetensors", DATASET, out=tmp_path)["layers"]
    for new, old in zip(layers, stored_json("sensitivity.json")["layers"], strict=True):
        assert (new["name"], new["weights"]) == (old["name"], old["weights"])
        assert new["distance"]["4"] == pytest.approx(old["distance"]["4"], rel=0.2)


@pytest.mark.parametrize("name", ["fpga-2", "fpga-3"])
def test_a_design_is_read_whole(name):
    folder = open_folder(STORED / name)
    assert folder.design == stored_json(f"{name}/design.json")
    assert (folder.design["board"], folder.design["dsp_limit"]) == ("KV260", 40)
    assert [port.role for port in folder.kernel.ports] == ["frames", "results", "results"]
    assert len(folder.weights()) == folder.kernel.weight_words
    assert folder.checked("integer_graph.onnx").is_file()


def test_a_design_of_version_1_is_upgraded_as_its_message_says(tmp_path):
    folder = shutil.copytree(STORED / "fpga-1", tmp_path / "fpga")
    with pytest.raises(api.UserError, match=f"aeroyolo export {folder} --to fpga -o {folder}"):
        api.simulate(folder)
    api.export(folder, "fpga", folder, board="KV260", dsp=40, bitstream=False)
    assert open_folder(folder).rtl().is_dir()
    assert api.evaluate(folder, DATASET)["ap"] == pytest.approx(INT8_AP, abs=1e-4)


def test_an_unfinished_run_continues(tmp_path, capsys):
    out = shutil.copytree(STORED / "unfinished", tmp_path / "out")
    next(out.iterdir()).touch()  # newer than its images, in whatever order they were checked out
    result = api.train(STORED / "float.safetensors", DATASET, out, epochs=5)
    assert "continuing from step 3" in capsys.readouterr().err
    assert load_checkpoint(result["checkpoint"]).training["float"]["step"] == 5
    assert not list(out.glob("*.resume"))
