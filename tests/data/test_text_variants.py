"""Names and text files as other people, systems and tools save them."""

import json
import unicodedata

import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.model.networks import build_network
from aeroyolo.quant.weights import layer_bits
from tests.support.layouts import LAYOUTS, NAMES, OBJECTS, coco_labels, voc_text, write, write_image

COMPOSED = "vélo"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)


def coco_naming(root, name, encoding="utf-8"):
    """The training file spells `van` as `name`."""
    labels = coco_labels(OBJECTS["train"])
    labels["categories"][0]["name"] = name
    content = json.dumps(labels, ensure_ascii=False).encode(encoding)
    write(LAYOUTS["coco"](root) / "annotations" / "instances_train2017.json", content)
    return root


@pytest.mark.parametrize(
    "name", ["van\0", "\x1b[32mvan\x1b[0m", "van\n", "\xa0VAN\u200b", "\uff56\uff41\uff4e"]
)
def test_what_cannot_be_seen_makes_no_second_class(name, tmp_path):
    dataset = scan_dataset(coco_naming(tmp_path, name))
    assert dataset.classes == NAMES
    assert dataset.split("train")[0].labels.tolist() == [0, 1]


def test_an_accent_is_the_same_in_either_form(tmp_path):
    LAYOUTS["voc dior"](tmp_path)
    for stem, name in (("a", DECOMPOSED), ("c", COMPOSED), (DECOMPOSED, COMPOSED)):
        text = voc_text(OBJECTS["val"]["c"]).replace("van", name)
        write(tmp_path / "Annotations" / "Horizontal Bounding Boxes" / f"{stem}.xml", text)
    write_image(tmp_path / "JPEGImages-trainval" / f"{DECOMPOSED}.jpg")
    write(tmp_path / "ImageSets" / "Main" / "val.txt", f"c\n{COMPOSED}")
    dataset = scan_dataset(tmp_path)
    assert (dataset.classes, len(dataset.split("val"))) == ((COMPOSED,), 2)
    assert dataset.with_classes(("car", DECOMPOSED)).split("val")[0].labels.tolist() == [1]


def test_a_name_is_one_line_and_an_empty_one_is_its_number(tmp_path):
    assert scan_dataset(coco_naming(tmp_path / "coco", "")).classes == (*NAMES, "8")
    write(LAYOUTS["yolo roboflow"](tmp_path / "yolo") / "data.yaml", 'names: ["", "pick\\n\\tup"]')
    assert scan_dataset(tmp_path / "yolo").classes == ("0", "pick up")


def test_names_in_another_encoding_are_refused_rather_than_merged_or_lost(tmp_path):
    with pytest.raises(UserError, match=r"train2017\.json is not UTF-8"):
        scan_dataset(coco_naming(tmp_path / "coco", "货车", "gbk"))
    write(LAYOUTS["yolo lists"](tmp_path / "yolo") / "one.txt", "images/a.jpg".encode("utf-16"))
    with pytest.raises(UserError, match=r"one\.txt is not UTF-8"):
        scan_dataset(tmp_path / "yolo")


@pytest.mark.parametrize(
    ("layout", "name", "cause"),
    [
        ("yolo roboflow", "data.yaml", "names no class, so they are numbered"),
        ("yolo labelimg", "train/classes.txt", "names no class"),
        ("yolo lists", "one.txt", "lists no image"),
    ],
)
def test_an_empty_list_is_remarked_on(layout, name, cause, tmp_path):
    file = write(LAYOUTS[layout](tmp_path) / name, "")
    assert (str(file), cause) in [(p["file"], p["cause"]) for p in api.data(tmp_path)["problems"]]


def test_a_slip_in_a_class_number_does_not_make_thousands_of_classes(tmp_path):
    (LAYOUTS["yolo"](tmp_path) / "x.yaml").unlink()
    write(tmp_path / "labels" / "val" / "c.txt", "1000 0.5 0.5 0.1 0.1")
    with pytest.raises(UserError, match="line 1: class 1000 is not one of 0 to 999, the limit"):
        open_dataset(tmp_path)


def test_a_file_of_another_kind_is_not_listed_line_by_line(tmp_path):
    write(LAYOUTS["yolo"](tmp_path) / "labels" / "val" / "c.txt", "a log\n" * 1000)
    assert [p["line"] for p in api.data(tmp_path)["problems"]] == list(range(1, 21))


def test_bits_may_be_written_as_floats_or_text(tmp_path):
    file = write(tmp_path / "bits.json", '\ufeff{"l0_*": 4.0,\r\n"HEAD8": "6"}')
    bits = layer_bits(build_network("yolov5p", NAMES)[0], file)
    assert {name: count for name, count in bits.items() if count < 8} == {"l0_conv": 4, "head8": 6}
