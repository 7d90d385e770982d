import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from aeroyolo import api
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.protocols import PROTOCOLS, find_protocol
from aeroyolo.runtime.decode import Detections
from tests.support.layouts import write, write_image
from tests.support.synthetic import sample_of

CLASSES = ("a", "b", "c")
KEYS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
COCO_RULES, VISDRONE, TINYPERSON = (PROTOCOLS[name] for name in ("coco", "visdrone", "tinyperson"))


def found(*rows):
    """Each row is x1, y1, x2, y2, score, label."""
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


def pycocotools_scores(labels, results):
    truth = COCO(labels)
    for row in truth.dataset["annotations"]:
        row["id"] += 1  # pycocotools takes a match with the annotation 0 for a miss
    truth.createIndex()
    peer = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    return peer


def guesses(rng, labels, spread):
    """Near misses and noise, with scores that often tie, and over 100 of a class in an image."""
    rows = [
        {**row, "bbox": (np.array(row["bbox"]) + rng.uniform(0, spread, 4)).round(1).tolist()}
        for row in labels["annotations"] * 2
    ]
    for image in labels["images"][1:]:
        for box in rng.uniform(4, 150, (rng.choice([0, 30, 400]), 4)).round(1).tolist():
            category = rng.choice([row["category_id"] for row in labels["annotations"]]).item()
            rows.append({"image_id": image["id"], "category_id": category, "bbox": box})
    keys = ("image_id", "category_id", "bbox")
    return [{**{k: row[k] for k in keys}, "score": round(rng.random(), 2)} for row in rows]


@pytest.mark.parametrize("seed", range(4))
def test_a_results_file_scores_as_in_pycocotools(seed, tmp_path):
    rng = np.random.default_rng(seed)
    ids, annotations = rng.permutation(90)[:8].tolist(), []
    for image, count in zip(ids, (3, 0, 5, 20, 40, 30, 0, 9), strict=True):
        write_image(tmp_path / f"{image}.jpg", (400, 400))
        for _ in range(count):
            box = [*rng.uniform(0, 200, 2).round(1), *rng.choice([8, 20, 32, 50, 96, 150.5], 2)]
            row = {"image_id": image, "category_id": rng.choice([2, 5, 9]).item(), "bbox": box}
            area, crowd = box[2] * box[3] * rng.choice([0.5, 1]), int(rng.random() < 0.15)
            annotations.append({**row, "id": len(annotations) + 1, "area": area, "iscrowd": crowd})
    labels = {
        "images": [{"id": image, "file_name": f"{image}.jpg"} for image in ids],
        "categories": [{"id": key, "name": f"class {key}"} for key in (2, 5, 9, 11)],
        "annotations": annotations,
    }
    label_file = write(tmp_path / "val.json", json.dumps(labels))
    results = write(tmp_path / "results.json", json.dumps(guesses(rng, labels, 5)))
    peer, ours = (
        pycocotools_scores(label_file, results),
        api.evaluate(None, tmp_path, predictions=results),
    )
    assert [ours[key] for key in KEYS] == pytest.approx(peer.stats[:6], abs=1e-6)
    assert ours["per_class"]["class 5"]["ap"] == pytest.approx(
        peer.eval["precision"][:, :, 1, 0, -1].mean(), abs=1e-6
    )
    assert ours["pr_curves"]["class 9"] == pytest.approx(
        peer.eval["precision"][0, :, 2, 0, -1], abs=1e-4
    )
    assert (ours["per_class"]["class 11"]["ap"], ours["images_at_limit"] > 0) == (None, True)
    assert 0.01 < ours["ap"] < 0.9


def test_a_real_roboflow_export_scores_as_in_pycocotools(real_data, tmp_path):
    label_file = real_data / "overhead-coco" / "valid" / "_annotations.coco.json"
    rows = guesses(np.random.default_rng(0), json.loads(label_file.read_text()), 4)
    results = write(tmp_path / "results.json", json.dumps(rows))
    ours = api.evaluate(None, real_data / "overhead-coco", predictions=results)
    expected = pycocotools_scores(label_file, results).stats[:6]
    assert [-1 if ours[k] is None else ours[k] for k in KEYS] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("protocol", "ap50"), [(COCO_RULES, 0.5), (VISDRONE, 1), (TINYPERSON, 1)])
def test_whether_a_detection_in_an_ignored_region_is_an_error(protocol, ap50):
    sample = sample_of(Path(), (100, 100), [(0, 0, 10, 10)], [1], ignored=[(40, 40, 99, 99)])
    detections = found((0, 0, 10, 10, 0.5, 1), (50, 50, 60, 60, 0.9, 1))
    scores = score([sample], [detections], CLASSES, protocol)
    assert scores["ap50"] == scores["per_class"]["b"]["ap50"] == pytest.approx(ap50)
    assert scores["precision"] == ap50
    assert scores["confusion_matrix"][3][1] == (ap50 < 1)
    assert scores["per_class"]["a"]["ap50"] is scores["ap_large"] is None
    assert scores["protocol"].startswith(protocol.name)


@pytest.mark.parametrize(
    ("protocol", "recall", "at_limit"),
    [
        (COCO_RULES, 100 / 300, 1),
        (TINYPERSON, 200 / 300, 1),
        (VISDRONE, 500 / 600, 1),
        (find_protocol("visdrone", 1000), 1, 0),
    ],
)
def test_each_protocols_limit_is_applied_and_reported(protocol, recall, at_limit):
    corners = np.array([(20.0 * x, 20.0 * y) for x, y in np.ndindex(30, 20)])
    boxes, labels = np.hstack([corners, corners + 10]), np.arange(600) % 2
    sample = sample_of(Path(), (600, 400), boxes, labels)
    scores = score([sample], [Detections(boxes, np.ones(600), labels)], CLASSES, protocol)
    assert (scores["recall"], scores["images_at_limit"]) == (pytest.approx(recall), at_limit)
    assert scores["ap"] == pytest.approx(recall, abs=0.01)


def test_precision_recall_f1_and_confusion():
    boxes = [(20 * n, 0, 20 * n + 10, 10) for n in range(5)]
    sample = sample_of(Path(), (200, 200), boxes, [0, 0, 0, 0, 1])
    detections = found(
        *((*boxes[0], 0.9, 0), (*boxes[1], 0.8, 1), (*boxes[2], 0.1, 0), (*boxes[4], 0.7, 1)),
        *((150, 150, 160, 160, 0.6, 0), (170, 170, 180, 180, 0.5, 0)),
    )
    scores = score([sample], [detections], CLASSES, COCO_RULES)
    rates = [
        [row[k] for k in ("precision", "recall", "f1")] for row in scores["per_class"].values()
    ]
    assert rates == [
        pytest.approx([1 / 3, 1 / 4, 2 / 7]),
        pytest.approx([1 / 2, 1, 2 / 3]),
        [None] * 3,
    ]
    assert scores["recall"] == pytest.approx(5 / 8)
    assert scores["confusion_matrix"] == [[1, 1, 0, 2], [0, 1, 0, 0], [0] * 4, [2, 0, 0, 0]]
    assert (
        score([sample], [detections], CLASSES, COCO_RULES, 0.05)["per_class"]["a"]["recall"] == 0.5
    )


def test_tinyperson_has_its_own_bands_and_a_loose_overlap():
    boxes = [(0, 0, 5, 5), (20, 0, 30, 10), (40, 0, 56, 16), (60, 0, 85, 25)]
    sample = sample_of(Path(), (99, 99), boxes, [0] * 4)
    detections = found((2, 0, 7, 5, 0.9, 0), (*boxes[1], 0.8, 0), (*boxes[3], 0.7, 0))
    bands = score([sample], [detections], CLASSES, TINYPERSON)["bands"]
    ap50 = {name: row["ap50"] for name, row in bands.items() if name != "tiny"}
    assert ap50 == pytest.approx(
        {"tiny1": 0, "tiny2": 1, "tiny3": 0, "small": 1, "reasonable": None}
    )
    assert (bands["tiny1"]["ap25"], bands["tiny"]["ap25"]) == pytest.approx((1, 2 / 3), abs=0.01)


def test_no_detections_score_zero_and_no_objects_score_nothing():
    sample = sample_of(Path(), (99, 99), [(0, 0, 10, 10)], [0])
    scores = score([sample], [found()], CLASSES, VISDRONE)
    assert scores["ap"] == scores["f1"] == 0
    empty = replace(sample_of(Path(), (99, 99), [], []), id="name")
    assert score([empty], [found((0, 0, 9, 9, 1, 0))], CLASSES, VISDRONE)["ap"] is None
