"""`--map-classes`, and classes that stand for ignored regions."""

import json

import pytest

from aeroyolo import api
from aeroyolo.data.dataset import ANY_CLASS
from aeroyolo.data.formats import scan_dataset
from aeroyolo.errors import UserError
from tests.support.layouts import LAYOUTS, write


def renamed(root, layout, name):
    """With `name` in place of `van`."""
    for file in LAYOUTS[layout](root).rglob("*.*"):
        if file.is_file() and file.suffix.lower() != ".jpg":
            write(file, file.read_text().replace("van", name))
    return root


def contents(dataset):
    """Of the image that has a car and a van."""
    sample = dataset.split("train")[0]
    return [dataset.classes[label] for label in sample.labels], sample.ignored_labels.tolist()


@pytest.mark.parametrize("name", ["DontCare", "IGNORE", "dont_care", "ignored-regions"])
@pytest.mark.parametrize("layout", ["coco", "voc dior", "yolo", "dota", "cvat"])
def test_a_class_named_dontcare_is_an_ignored_region(layout, name, tmp_path):
    dataset = scan_dataset(renamed(tmp_path, layout, name))
    assert (dataset.classes, contents(dataset)) == (("car",), (["car"], [ANY_CLASS]))
    assert dataset.split("train")[0].ignored.tolist() == [[100, 50, 150, 75]]
    assert contents(scan_dataset(tmp_path, map_classes=f"{name}=odd")) == (["car", "odd"], [])


@pytest.mark.parametrize(
    ("pairs", "classes", "expected"),
    [
        ("van=car", ("car",), (["car", "car"], [])),
        (" VAN = auto, car=Auto,", ("Auto",), (["Auto", "Auto"], [])),
        ("car=van,van=car", ("van", "car"), (["van", "car"], [])),
        ("car=drop", ("van",), (["van"], [])),
        ("car=", ("van",), (["van"], [])),
        ({"car": None, "van": "bus, small"}, ("bus, small",), (["bus, small"], [])),
        ("car=ignore", ("van",), (["van"], [ANY_CLASS])),
        ("*=vehicle", ("vehicle",), (["vehicle", "vehicle"], [])),
        ("van=van,*=drop", ("van",), (["van"], [])),
    ],
)
def test_classes_are_merged_renamed_and_dropped(pairs, classes, expected, tmp_path):
    dataset = scan_dataset(LAYOUTS["coco"](tmp_path), map_classes=pairs)
    assert (dataset.classes, contents(dataset)) == (classes, expected)
    assert all(len(s.boxes) == len(s.areas) == len(s.labels) for s in dataset.split("train"))


def test_a_map_may_be_a_file_and_may_name_numbered_classes(tmp_path):
    (LAYOUTS["yolo"](tmp_path / "data") / "x.yaml").unlink()
    file = write(tmp_path / "map.json", '\ufeff{"0": "boat",\r\n"1": null}')
    assert api.data(tmp_path / "data", map_classes=file)["boxes_per_class"] == {"boat": 1}


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("vans=car", "Unknown class 'vans'. Did you mean van?"),
        ("van:car", "takes pairs such as"),
        ("van=car,VAN=bus", "makes VAN both car and bus"),
        ("*=drop", "leaves none of the classes"),
        ("lost.json", "lost.json does not exist"),
    ],
)
def test_a_wrong_map_is_explained(pairs, message, tmp_path):
    with pytest.raises(UserError, match=message):
        scan_dataset(LAYOUTS["coco"](tmp_path), map_classes=pairs)


@pytest.mark.parametrize("classes", [("DontCare", "Car"), ("0", "1")])
def test_a_model_that_learned_dontcare_still_fits(classes, tmp_path):
    root = LAYOUTS["yolo roboflow"](tmp_path)
    write(root / "data.yaml", "names: [DontCare, car]")
    assert contents(scan_dataset(root).with_classes(classes)) == ([classes[1]], [ANY_CLASS])


def test_detections_in_a_region_or_of_its_class_do_not_count(tmp_path):
    data = renamed(tmp_path / "data", "coco", "DontCare")
    rows = [(3, [110, 55, 9, 9], 0.9), (8, [0, 0, 9, 9], 0.9), (3, [10, 20, 30, 40], 0.5)]
    results = [{"image_id": 100, "category_id": c, "bbox": box, "score": s} for c, box, s in rows]
    file = write(tmp_path / "results.json", json.dumps(results))

    def ap(**options):
        return api.evaluate(None, data, predictions=file, split="train", **options)["ap"]

    assert ap() == pytest.approx(1)
    assert ap(protocol="coco") == ap(map_classes="dontcare=drop") == pytest.approx(0.5)


def test_merged_detections_are_written_with_the_id_of_the_class_merged_into(tmp_path):
    row = {"image_id": 100, "category_id": 3, "bbox": [1.5, 2, 8, 9], "score": 0.9}
    file, out = write(tmp_path / "results.json", json.dumps([row])), tmp_path / "merged.json"
    data = LAYOUTS["coco"](tmp_path / "data")
    scores = api.evaluate(None, data, predictions=file, map_classes="car=van", out=out)
    assert scores["ap"] == pytest.approx(1)
    assert json.loads(out.read_text()) == [row | {"category_id": 8}]
