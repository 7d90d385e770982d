"""Agreement with the float model, which stands in for AP where images have no labels."""

from dataclasses import replace

import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.metrics.agreement import measure_agreement
from aeroyolo.metrics.verdict import judge_agreement
from aeroyolo.model.load import load_checkpoint
from tests.support import STORED

FLOAT, INT8, DATA = STORED / "float.onnx", STORED / "int8.onnx", STORED / "dataset"


def test_the_boxes_are_those_of_predict_whatever_the_labels_say():
    dataset = open_dataset(DATA)
    found = measure_agreement(FLOAT, INT8, dataset)
    boxes = [len(api.predict(model, DATA / "val")["detections"]) for model in (FLOAT, INT8)]
    assert [found["float_boxes"], found["int8_boxes"]] == boxes
    assert found["agreement"] == 2 * found["shared"] / sum(boxes) > 0.8
    dataset = dataset.relabelled(dataset.classes, [-1] * len(dataset.classes))
    assert measure_agreement(FLOAT, INT8, dataset) == found


def test_other_classes_or_no_boxes_do_not_agree(tmp_path):
    source, dataset = load_checkpoint(STORED / "float.safetensors"), open_dataset(DATA)

    def changed(name, change):
        tensors = {
            k: change(k, x) if k.startswith("head") else x for k, x in source.tensors.items()
        }
        return replace(source, tensors=tensors).save(tmp_path / f"{name}.safetensors")

    def swap_classes(_, rows):
        return rows.reshape(-1, 7, *rows.shape[1:])[:, [0, 1, 2, 3, 4, 6, 5]].reshape(rows.shape)

    swapped = measure_agreement(changed("swapped", swap_classes), INT8, dataset)
    assert swapped["agreement"] == 0 < swapped["float_boxes"]
    blind = changed("blind", lambda name, x: x - 99 * name.endswith("bias"))
    assert measure_agreement(FLOAT, blind, dataset)["agreement"] == 0
    assert measure_agreement(blind, INT8, dataset)["agreement"] == 0
    assert measure_agreement(blind, blind, dataset)["agreement"] is None


@pytest.mark.parametrize(
    ("share", "boxes", "kind", "words"),
    [
        (0.93, 200, "ok", "on 93.0% of their boxes. Accuracy itself needs labels"),
        (0.6, 200, "int8_loss", "on 60.0%"),
        (1.0, 3, "unscored", "finds 3 objects"),
        (None, 0, "unscored", "finds 0 objects"),
    ],
)
def test_the_verdict_on_agreement(share, boxes, kind, words):
    verdict = judge_agreement({"agreement": share, "float_boxes": boxes})
    assert verdict["kind"] == kind and words in verdict["summary"]
