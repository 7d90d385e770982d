"""No result is stale, another run's, or lost to an upgrade."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from aeroyolo import api
from aeroyolo.cli import deploy as deploy_command
from aeroyolo.cli import train as train_command
from aeroyolo.data.formats import open_dataset
from aeroyolo.files import locked_folder
from aeroyolo.fpga.plan.limits import read_limits
from aeroyolo.model.load import load_checkpoint
from aeroyolo.pipeline import deploy_steps, deploying, training
from aeroyolo.pipeline.quantising import FloatModel, WeightBits, fit_bits
from aeroyolo.pipeline.steps import StepCache
from aeroyolo.train.budget import Budget
from tests.support import STORED

pytestmark = pytest.mark.slow
MODEL = STORED / "float.safetensors"
EPOCHS = 300  # of one step each, after which it has learned its six images
UNFINISHED = "float-762db6caaa53.resume"


def as_bitmaps(data):
    for path in data.rglob("*.png"):
        cv2.imwrite(str(path.with_suffix(".bmp")), cv2.imread(str(path)))
        path.unlink()


def repaint(folder):
    """Other pictures, with the same names, lengths and dates."""
    for path in folder.glob("*.bmp"):
        before = path.stat()
        cv2.imwrite(str(path), cv2.imread(str(path))[::-1, ::-1] // 4)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size


def move_validation_labels(data):
    for path in (data / "val").glob("*.txt"):
        path.write_text("0 0.04 0.04 0.05 0.05\n")


def test_other_pixels_of_the_same_length_are_scored_and_calibrated_again(deploy_tiny, data):
    as_bitmaps(data)
    assert deploy_tiny()["results"]["score_onnx"]["ap50"] > 0.9
    assert deploy_tiny()["steps_run"] == []
    repaint(data / "val")
    result = deploy_tiny()
    assert result["steps_run"] == ["score_float", "score_onnx", "bench", "report"]
    assert result["results"]["score_onnx"]["ap50"] == api.evaluate(result["onnx"], data)["ap50"]
    assert result["results"]["score_onnx"]["ap50"] < 0.1
    repaint(data / "train")
    assert deploy_tiny()["steps_run"][:2] == ["quantize", "onnx"]


def test_train_scores_a_finished_run_on_the_labels_as_they_are_now(data, tmp_path):
    train = partial(api.train, MODEL, data, tmp_path / "out", epochs=EPOCHS)
    first = train()
    assert first["scores"]["float"]["ap50"] > 0.5 and first["verdict"]["kind"] == "ok"
    assert cv2.imread(str(Path(first["curves"], "curves.png"))).std() > 10
    checkpoint = Path(first["checkpoint"]).read_bytes()
    move_validation_labels(data)
    second = train()
    assert Path(second["checkpoint"]).read_bytes() == checkpoint
    assert second["scores"]["float"]["ap50"] == 0 and second["verdict"]["kind"] == "not_learned"
    summary, advice, *_ = train_command.show(second)
    assert "has not learned" in summary and "--minutes" in advice


def test_deploy_scores_the_float_and_the_shipped_model_once_each(deploy_tiny, data, monkeypatch):
    scored, evaluate_model = [], training.evaluate_model

    def counted(model, *arguments, **options):
        scored.append(Path(model).suffix)
        return evaluate_model(model, *arguments, **options)

    for module in (training, deploy_steps):
        monkeypatch.setattr(module, "evaluate_model", counted)
    monkeypatch.setattr(deploying, "share_minutes", lambda *_: (Budget(epochs=EPOCHS), Budget(0)))
    result = deploy_tiny(minutes=1, augment=0.5)
    results = result["results"]
    assert scored == [".safetensors", ".onnx"]
    assert results["score_float"] == api.evaluate(result["float"], data)
    assert results["score_int8"] == results["score_onnx"]
    assert results["train"]["scores"]["float"]["ap"] == results["score_float"]["ap"] > 0.1
    move_validation_labels(data)
    result = deploy_tiny(minutes=1, augment=0.5)
    assert "train" not in result["steps_run"]
    assert result["results"]["train"]["scores"]["float"]["ap50"] == 0
    first, *_, repeated, _ = deploy_command.show(result)
    assert first == repeated and "has not learned" in first
    assert "It has not learned" in Path(result["report"]).read_text()


def test_of_many_images_only_the_shipped_model_is_scored_on_all(deploy_tiny, data, monkeypatch):
    monkeypatch.setattr(training, "VALIDATION_IMAGES", 1)
    (data / "val" / "val1.txt").write_text("0 0.04 0.04 0.05 0.05\n")
    result, whole = deploy_tiny(), api.evaluate(MODEL, data)
    original, shipped = result["results"]["score_float"], result["results"]["score_onnx"]
    assert original["images"] == shipped["sample"]["images"] == 1 < shipped["images"]
    assert shipped["ap50"] == api.evaluate(result["onnx"], data)["ap50"] < 0.9 * original["ap50"]
    assert result["verdict"]["kind"] == "ok"  # as like is compared with like
    for text in ("\n".join(deploy_command.show(result)), Path(result["report"]).read_text()):
        assert all(f"{x['ap']:.4f}" in text for x in (original, shipped, shipped["sample"]))
    results = deploy_tiny(score_all=True)["results"]
    assert results["score_float"] == whole and "sample" not in results["score_onnx"]


def test_an_option_of_training_counts_only_where_it_is_not_the_default(data, tmp_path):
    def record(**options):
        result = api.train(MODEL, data, tmp_path, epochs=0.1, **options)
        return load_checkpoint(result["checkpoint"]).training["float"]

    plain, reseeded = record(), record(seed=1)
    assert record(freeze=0, augment=1)["job"] == plain["job"]
    changed = [record(lr=1e-4), record(batch=2), record(augment=0.5)]
    assert len({x["job"] for x in (plain, reseeded, *changed)}) == 5
    assert len({x["setup"] for x in (plain, reseeded, *changed)}) == 4


@pytest.mark.parametrize("command", ["train", "quantize", "sensitivity", "deploy", "demo"])
def test_a_second_run_into_a_folder_is_refused(command, data, tmp_path):
    arguments = {"deploy": [data], "demo": []}.get(command, [MODEL, data])
    with locked_folder(tmp_path / "out") as out, ThreadPoolExecutor(1) as pool:
        with pytest.raises(api.UserError, match="Another run is writing to"):
            pool.submit(getattr(api, command), *arguments, out=out).result()
        assert not list(out.iterdir())


def test_a_model_remembers_its_bands_and_classes_can_be_merged(deploy_tiny, data, tmp_path):
    for path in data.rglob("*.png"):  # the picture is in the last three of five bands
        pixels = np.pad(cv2.imread(str(path)), ((0, 0), (0, 0), (2, 0)))
        tifffile.imwrite(
            path.with_suffix(".tif"), pixels, photometric="minisblack", planarconfig="contig"
        )
        path.unlink()
    train = partial(api.train, data=data, epochs=1)
    first = train(MODEL, out=tmp_path / "first", bands="5,4,3", epochs=EPOCHS)["checkpoint"]
    tuned = train(first, out=tmp_path / "tuned")
    taken = train(MODEL, out=tmp_path / "taken", weights=first, map_classes="*=craft")
    int8 = api.quantize(first, data, tmp_path / "int8", minutes=0)
    for result in (tuned, taken, int8):
        assert load_checkpoint(result["checkpoint"]).card.bands == (5, 4, 3)
    assert load_checkpoint(taken["checkpoint"]).card.classes == ("craft",)
    assert int8["scores"]["int8"]["ap50"] > 0.5
    assert api.sensitivity(first, data) == api.sensitivity(first, data, bands="5,4,3")
    assert api.sensitivity(first, data) != api.sensitivity(first, data, bands="1,2,3")
    assert deploy_tiny(model=first)["results"]["score_onnx"]["ap50"] > 0.5
    assert deploy_tiny(model=first, bands=1)["verdict"]["kind"] == "not_learned"
    assert api.evaluate(deploy_tiny(bands="5,4,3")["onnx"], data)["ap50"] > 0.5


@pytest.fixture
def released(tmp_path):
    """A folder as 0.1.0 left it, some time after the images were written."""
    out = shutil.copytree(STORED / "unfinished", tmp_path / "out")
    for name in ("int8.safetensors", "steps.json"):
        shutil.copy(STORED / name, out)
    (out / UNFINISHED).touch()
    return out


def test_a_released_qat_is_kept_until_a_pixel_changes(released, data):
    quantize = partial(api.quantize, MODEL, data, released, minutes=0, bits="down2=6", score=False)
    stored = (STORED / "int8.safetensors").read_bytes()
    assert Path(quantize()["checkpoint"]).read_bytes() == stored
    shutil.copytree(STORED / "dataset", data, copy_function=shutil.copy, dirs_exist_ok=True)
    os.utime(released / "int8.safetensors", (0, 0))  # from now on the dates play no part
    assert Path(quantize()["checkpoint"]).read_bytes() == stored
    assert len(json.loads((released / "steps.json").read_text())["steps"]) == 13

    image = data / "train" / "train0.png"
    smaller = cv2.imencode(".png", np.zeros_like(cv2.imread(str(image))))[1].tobytes()
    image.write_bytes(smaller.ljust(image.stat().st_size, b"\0"))
    assert Path(quantize()["checkpoint"]).read_bytes() != stored
    assert (released / "earlier" / "1-int8.safetensors").read_bytes() == stored


def test_a_released_run_whose_images_are_newer_waits_for_the_users_word(released, data, capsys):
    train, state = partial(api.train, MODEL, data, released, epochs=5), released / UNFINISHED
    for path in data.rglob("*.png"):
        os.utime(path, (0, time.time() if path.name == "train2.png" else 0))
    os.utime(state, (0, time.time() - 60))
    with pytest.raises(api.UserError, match=rf"such as \S+train2.png.*`touch {state}`"):
        train()
    state.touch()
    finished = Path(train()["checkpoint"]).read_bytes()
    assert "continuing from step 3" in capsys.readouterr().err
    assert Path(train()["checkpoint"]).read_bytes() == finished


def test_the_bits_that_a_release_planned_are_kept_so_that_its_qat_is(data, tmp_path):
    key = "44b97d6260195b552a75d8b01087268c02525bca6e4a7ca685656014a92100d7"  # as 0.1.0 made it
    (tmp_path / "planned_bits.json").write_text(json.dumps({"key": key, "bits": {"down2": 5}}))
    bits = WeightBits({"down2": 8}, must_fit=((64, 64), read_limits("KV260", dsp=624)))
    inputs = FloatModel.open(MODEL), open_dataset(data), bits, 0
    assert fit_bits(StepCache(tmp_path), *inputs) == {"down2": 5}
    (tmp_path / "planned_bits.json").unlink()
    assert fit_bits(StepCache(tmp_path), *inputs) == {"down2": 5}
