"""`eval`'s files and its choice of images."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.model.load import load_checkpoint
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.nms import suppress, suppress_each_class
from tests.support import STORED
from tests.support.layouts import LAYOUTS, write


def test_written_detections_score_the_same_and_make_a_submission(deployed, scenes, tmp_path):
    scores = api.evaluate(deployed["onnx"], scenes, out=tmp_path)
    again = api.evaluate(
        None, scenes, predictions=tmp_path / "predictions.json", conf=scores["conf"]
    )
    for key in ("ap", "per_class", "confusion_matrix", "protocol"):
        assert again[key] == scores[key] == json.loads((tmp_path / "scores.json").read_text())[key]
    first = json.loads((tmp_path / "predictions.json").read_text())[0]
    row = (tmp_path / "submission" / "0000.txt").read_text().splitlines()[0].split(",")
    assert list(map(float, row)) == [*first["bbox"], first["score"], first["category_id"], -1, -1]
    assert (first["image_id"], first["category_id"] in (1, 4, 6, 9)) == (0, True)
    assert len(zipfile.ZipFile(tmp_path / "submission.zip").namelist()) == 16
    for name in ("pr_curves", "confusion_matrix"):
        assert read_image(tmp_path / f"{name}.png").std() > 10


def test_a_test_set_without_labels_still_gives_a_submission(deployed, scenes, tmp_path):
    data = shutil.copytree(scenes / "val", tmp_path / "data" / "val").parent
    shutil.copytree(scenes / "val" / "images", data / "VisDrone2019-DET-test-challenge" / "images")
    scores = api.evaluate(deployed["onnx"], data, split="test-challenge", out=tmp_path / "out")
    assert (scores["images"], scores["ap"]) == (16, None)
    assert (tmp_path / "out" / "submission" / "0003.txt").read_text()


@pytest.mark.parametrize(
    ("layout", "image", "category"),
    [("coco", 100, 8), ("visdrone", "c", 5), ("voc dior", "c.jpg", 2), ("yolo", "c", 1)],
)
def test_results_use_the_datasets_own_ids(layout, image, category, tmp_path):
    data = LAYOUTS[layout](tmp_path / "data")
    row = {"image_id": image, "category_id": category, "bbox": [1.5, 2, 8, 9], "score": 0.9}

    def scored(**changes):
        file = write(tmp_path / "results.json", "\ufeff" + json.dumps([row | changes]))
        return api.evaluate(None, data, predictions=file, split="valid", out=tmp_path / "o.json")

    assert scored()["per_class"]["van"]["ap"] == pytest.approx(1)
    written = row | {"image_id": "c" if image == "c.jpg" else image}
    assert json.loads((tmp_path / "o.json").read_text()) == [written]
    for changes, message in (
        ({"image_id": 7}, "entry 0: the split has no image with the id 7"),
        ({"category_id": 44}, "no category with the id 44"),
        ({"score": "high"}, r"\[0\].score: Input should be a valid number"),
    ):
        with pytest.raises(api.UserError, match=message):
            scored(**changes)


def test_a_label_file_is_never_overwritten_with_results(deployed, tmp_path):
    file = LAYOUTS["coco from windows"](tmp_path) / "val.json"
    with pytest.raises(api.UserError, match="other than results"):
        api.evaluate(deployed["onnx"], tmp_path, out=file)


def test_a_model_is_scored_only_on_the_images_that_its_training_held_out(
    deployed, scenes, tmp_path
):
    data = shutil.copytree(scenes / "train", tmp_path / "valid")
    held = len(open_dataset(data).split("val"))
    own = api.train(deployed["float"], data, tmp_path, epochs=0.05)["checkpoint"]
    exported = api.export(own, "onnx", tmp_path / "own.onnx")["path"]
    assert api.evaluate(exported, data, out=tmp_path / "own.json")["images"] == held < 20
    assert api.evaluate(None, data, predictions=tmp_path / "own.json")["images"] == held
    assert api.evaluate(deployed["onnx"], data)["images"] == 120


def test_a_limit_for_each_class_keeps_what_a_full_nms_would():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 300, (2000, 2))
    labels = rng.choice(3, 2000, p=(0.9, 0.09, 0.01))
    candidates = Detections(np.hstack([corners, corners + 30]), rng.random(2000), labels)
    full, limited = suppress(candidates, 0.5), suppress_each_class(candidates, 0.5, 25)
    for label in range(3):
        expected = full.scores[full.labels == label][:25]
        assert np.array_equal(limited.scores[limited.labels == label], expected)
    assert len(suppress_each_class(candidates[:0], 0.5, 25)) == 0


@pytest.mark.slow
def test_images_are_scored_with_the_models_bands_unless_others_are_chosen(tmp_path):
    data = shutil.copytree(STORED / "dataset", tmp_path / "data")
    plain = api.evaluate(STORED / "float.safetensors", data)["ap50"]
    for image in data.rglob("*.png"):
        Image.fromarray(read_image(image)[..., ::-1]).save(image)
    checkpoint = load_checkpoint(STORED / "float.safetensors")
    card = checkpoint.card.model_copy(update={"bands": (3, 2, 1)})
    model = replace(checkpoint, card=card).save(tmp_path / "reversed.safetensors")
    assert api.evaluate(model, data)["ap50"] == plain
    assert api.evaluate(STORED / "float.safetensors", data, bands="3,2,1")["ap50"] == plain
    assert api.evaluate(model, data, bands="1,2,3")["ap50"] != plain
