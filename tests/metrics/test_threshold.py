"""The threshold of the best F1: how it is found, stored and used."""

import json
from dataclasses import replace

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.ir.card import parse_card
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.protocols import PROTOCOLS
from aeroyolo.model.load import load_checkpoint
from aeroyolo.runtime.decode import Detections
from tests.support import STORED
from tests.support.synthetic import sample_of

DATA = STORED / "dataset"


def scored(hits, misses, conf=0.25):
    """Of as many objects as `hits`. Both are lists of scores."""
    boxes = np.array([[20.0 * n, 0, 20 * n + 10, 10] for n in range(len(hits + misses))])
    found = Detections(boxes, np.array(hits + misses), np.zeros(len(boxes), int))
    sample = sample_of(DATA, (640, 64), boxes[: len(hits)], [0] * len(hits))
    return score([sample], [found], ["car"], PROTOCOLS["coco"], conf)


@pytest.mark.parametrize(
    ("hits", "misses", "best"),
    [([0.9, 0.805], [0.615, 0.5], 0.71), ([0.2, 0.145], [0.095], 0.12), ([0.04], [0.9], None)],
)
def test_the_best_threshold_lies_midway_between_right_and_wrong_boxes(hits, misses, best):
    assert scored(hits, misses)["best_conf"] == scored(hits, misses, 0.7)["best_conf"] == best


def test_one_weak_object_is_not_worth_many_wrong_boxes():
    hits, misses = [0.9] * 5 + [0.1], [0.3] * 5
    best = scored(hits, misses, scored(hits, misses)["best_conf"])
    assert (best["precision"], best["recall"]) == (1, pytest.approx(5 / 6))


@pytest.mark.parametrize("source", ["float.safetensors", "int8.safetensors"])
def test_an_exported_model_predicts_and_scores_at_its_own_threshold(source, tmp_path):
    image, checkpoint = DATA / "val" / "val1.png", load_checkpoint(STORED / source)
    assert api.evaluate(STORED / source.replace("safetensors", "onnx"), DATA)["conf"] == 0.25
    card = checkpoint.card.model_copy(update={"conf": 0.9})
    path = replace(checkpoint, card=card).save(tmp_path / source)
    api.export(path, "onnx", model := tmp_path / "model.onnx")
    own, high, usual = (api.predict(model, image, conf=x)["detections"] for x in (None, 0.9, 0.25))
    assert own == high != usual
    assert api.evaluate(model, DATA)["conf"] == 0.9


@pytest.mark.parametrize("conf", [0, 1.5, "high"])
def test_a_card_with_an_impossible_threshold_is_refused(conf):
    card = load_checkpoint(STORED / "float.safetensors").card
    with pytest.raises(api.UserError, match="damaged model card: conf"):
        parse_card(json.dumps(card.model_dump() | {"conf": conf}), "file")


def test_training_stores_the_threshold_and_quantising_keeps_it(deployed, scenes):
    scores = api.evaluate(deployed["float"], scenes)
    assert scores["conf"] == scores["best_conf"] == deployed["results"]["score_onnx"]["conf"]
    with api.Detector(deployed["fpga"], backend="reference") as detector:
        assert detector.conf == detector.card.conf == scores["conf"]
