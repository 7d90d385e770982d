"""Layouts in which an image, a label or a class could silently be taken for another."""

import json
import os
import shutil

import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset, scan_dataset
from aeroyolo.data.rows import MAX_LABEL_BYTES
from aeroyolo.data.splits import has_marks
from aeroyolo.errors import UserError
from tests.support.layouts import LAYOUTS, OBJECTS, coco_labels, write, write_image


def stems(dataset, split):
    return sorted(sample.path.stem for sample in dataset.split(split))


def causes(root):
    return " | ".join(problem["cause"] for problem in api.data(root)["problems"])


@pytest.mark.parametrize("copy", [shutil.copy, lambda source, target: target.symlink_to(source)])
def test_a_copy_or_a_link_of_a_training_image_in_val_is_not_trained_on(copy, tmp_path):
    LAYOUTS["yolo"](tmp_path)
    for name in ("images/{}/a.jpg", "labels/{}/a.txt"):
        copy(tmp_path / name.format("train"), tmp_path / name.format("val"))
    write_image(tmp_path / "images" / "val" / "b.jpg", (20, 20))  # another picture of that name
    assert stems(open_dataset(tmp_path), "train") == ["b"]


def test_val_is_taken_out_of_a_file_that_lists_everything(tmp_path):
    for name, images in (("all", "abc"), ("val", "a")):
        write(tmp_path / f"{name}.json", json.dumps(coco_labels(dict.fromkeys(images, ()))))
        for image in images:
            write_image(tmp_path / "images" / f"{image}.jpg")
    assert stems(open_dataset(tmp_path), "train") == ["b", "c"]


def test_a_lost_image_is_not_replaced_by_a_namesake(tmp_path):
    LAYOUTS["coco roboflow"](tmp_path)
    write(tmp_path / "val" / "_annotations.coco.json", json.dumps(coco_labels({"c": [], "a": []})))
    assert stems(scan_dataset(tmp_path), "val") == ["c"]
    labels = coco_labels({"train/a": [], "lost/a": [(0, 1, 1, 5, 5)]})
    write(tmp_path / "train" / "_annotations.coco.json", json.dumps(labels))
    assert [len(s.boxes) for s in scan_dataset(tmp_path).split("train")] == [0]
    assert "no image 'lost/a.jpg'" in causes(tmp_path)


def test_the_format_that_labels_more_images_is_used(tmp_path):
    labels = json.dumps(coco_labels(OBJECTS["val"]))
    write(LAYOUTS["yolo"](tmp_path) / "annotations" / "instances_val2017.json", labels)
    assert scan_dataset(tmp_path).format == "yolo"


def test_cocos_other_tasks_are_not_taken_for_boxes(tmp_path, monkeypatch):
    folder = LAYOUTS["coco"](tmp_path) / "annotations"
    for task in ("stuff", "panoptic", "captions", "a"):
        write(folder / f"{task}_val2017.json", json.dumps(coco_labels({"c": []})))
    assert api.data(tmp_path, split="val")["boxes"] == 1
    monkeypatch.chdir(folder)
    assert api.data("instances_val2017.json")["boxes"] == 1


@pytest.mark.parametrize("prefix", ["{root}/sets/real", "../../sets/real", "../sets/real"])
def test_a_yaml_files_paths_are_followed_where_they_exist(prefix, tmp_path):
    real = LAYOUTS["yolo"](tmp_path / "sets" / "real")
    LAYOUTS["yolo"](tmp_path / "project" / "data")
    top = prefix.format(root=tmp_path)
    text = f"train: {top}/images/val\nval: {top}/images/train\n"
    dataset = open_dataset(write(tmp_path / "project" / "data" / "mine.yaml", text))
    assert [sample.path for sample in dataset.split("train")] == [real / "images/val/c.jpg"]


def test_yolo_class_names(tmp_path):
    root = LAYOUTS["yolo roboflow"](tmp_path / "one")
    assert scan_dataset(root / "valid").classes == ("car", "van")
    write(root / "data.yaml", "names: [car, bus, car]")
    assert scan_dataset(root).classes == ("car", "bus", "car (2)")
    root = LAYOUTS["yolo labelimg"](tmp_path / "two")
    for content, message in (("van\ncar", "different classes"), ("车".encode("gbk"), "not UTF-8")):
        write(root / "val" / "classes.txt", content)
        with pytest.raises(UserError, match=message):
            scan_dataset(root)


def test_key_points_are_not_taken_for_a_polygon(tmp_path):
    write(LAYOUTS["yolo"](tmp_path) / "labels/val/c.txt", "0 .5 .5 .2 .2 .45 .45 2 .55 .55 2")
    with pytest.raises(UserError, match="line 1"):
        open_dataset(tmp_path)
    write(tmp_path / "x.yaml", "names: [car, van]\nkpt_shape: [2, 3]")
    assert open_dataset(tmp_path).split("val")[0].boxes.round().tolist() == [[80, 40, 120, 60]]


def test_what_is_passed_over_is_listed(tmp_path):
    LAYOUTS["yolo"](tmp_path)
    write(tmp_path / "labels" / "val" / "c.txt", "").with_name("gone.txt").symlink_to("nowhere")
    write(tmp_path / "images" / "val" / "c.txt", "")
    write_image(tmp_path / "1/2/3/4/5/6/deep.jpg")
    assert all(x in causes(tmp_path) for x in ("broken link", "its image has one", "too deep"))


def test_another_dataset_with_the_same_names_is_not_the_one_held_out_from(tmp_path):
    for name, side in (("first", 50), ("second", 150)):
        for index in range(20):
            write_image(tmp_path / name / f"{index}.jpg", (side, side))
            write(tmp_path / name / f"{index}.txt", "0 0.5 0.5 0.1 0.1")
    marks = open_dataset(tmp_path / "first").held_out
    assert has_marks(scan_dataset(tmp_path / "first"), marks)
    assert not has_marks(scan_dataset(tmp_path / "second"), marks)


def test_labels_may_be_named_like_other_text_files(tmp_path):
    for name in ("license_plate_1", "train", "readme"):
        write_image(tmp_path / f"{name}.jpg")
        write(tmp_path / f"{name}.txt", "0 0.5 0.5 0.1 0.1")
    assert api.data(tmp_path)["splits"]["unsplit"]["boxes"] == 3
    assert "no image" not in causes(tmp_path)


@pytest.mark.parametrize("kept", [0, 150])
def test_a_coco_file_that_is_empty_or_cut_short_is_an_error(kept, tmp_path):
    file = LAYOUTS["coco roboflow"](tmp_path) / "train" / "_annotations.coco.json"
    write(file, file.read_bytes()[:kept])
    with pytest.raises(UserError, match="not COCO labels: Invalid JSON"):
        scan_dataset(tmp_path)


@pytest.mark.parametrize("layout", ["yolo roboflow", "coco"])
def test_other_programs_files_do_not_stop_a_scan(layout, tmp_path):
    expected = api.data(LAYOUTS[layout](tmp_path))
    write(tmp_path / "config.yaml", "train: {epochs: 3}\nval:\n- batch: 2\n")
    os.truncate(write(tmp_path / "annotations" / "all.txt", ""), MAX_LABEL_BYTES + 1)
    found = api.data(tmp_path)
    assert (found["classes"], found["splits"]) == (expected["classes"], expected["splits"])


def test_classes_that_match_by_number_are_remarked_on_once(tmp_path, capsys):
    (LAYOUTS["yolo"](tmp_path) / "x.yaml").unlink()
    for _ in range(2):
        scan_dataset(tmp_path).with_classes(("car", "van"))
    assert capsys.readouterr().err.count("by number") == 1
