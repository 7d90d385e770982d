"""Which split an image is in, and which of competing files is believed."""

import json
import shutil

import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset, scan_dataset
from aeroyolo.errors import UserError
from tests.support.layouts import LAYOUTS, coco_labels, flight, voc_text, write, write_image

NAMES = "names: [car, van]\n"


def flights(root, **counts):
    for folder, count in counts.items():
        flight(root, range(count), folder)
    return root


def sizes(dataset):
    return {name: len(split.samples) for name, split in dataset.splits.items()}


def test_images_beside_the_splits_are_trained_on(tmp_path, capsys):
    dataset = open_dataset(flights(tmp_path, train=3, val=2, test=4, flight2=5))
    assert sizes(dataset) == {"train": 8, "val": 2, "test": 4}
    assert len({sample.id for sample in dataset.split("train")}) == 8
    said = capsys.readouterr().err
    assert "5 images in no split, which training adds to train (in images/flight2)" in said
    assert "4 test images, which training never uses" in said


def test_copies_of_scored_images_are_not_added_to_train(tmp_path):
    flights(tmp_path, train=3, val=2, test=1)
    for kind in ("images", "labels"):
        for split in ("train", "val", "test"):
            shutil.copytree(tmp_path / kind / split, tmp_path / kind / f"raw{len(split)}")
    write_image(tmp_path / "images" / "raw3" / "0.jpg", (400, 200))
    assert sizes(open_dataset(tmp_path)) == {"train": 3, "val": 2, "test": 1}


def test_a_coco_file_of_everything_repeats_no_image(tmp_path):
    everything = coco_labels({"a": [(0, 1, 1, 5, 5)], "b": [], "c": []})
    write(LAYOUTS["coco"](tmp_path) / "annotations" / "everything.json", json.dumps(everything))
    assert sizes(open_dataset(tmp_path)) == {"train": 2, "val": 1}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["harbour", "airport", "train_station"], {"unsplit": 3}),
        (["harbour", "train_station", "test_site"], {"unsplit": 3}),
        (["harbour", "val_verde"], {"unsplit": 2}),
        (["train_day", "val_night", "harbour"], {"train": 1, "val": 1, "unsplit": 1}),
        (["train", "test_night", "harbour"], {"train": 1, "test": 1, "unsplit": 1}),
        (["train_a", "test_b"], {"train": 1, "test": 1}),
        (["train2", "harbour"], {"train": 1, "unsplit": 1}),
    ],
)
def test_a_place_is_not_taken_for_a_split(folders, expected, tmp_path):
    assert sizes(scan_dataset(flights(tmp_path, **dict.fromkeys(folders, 1)))) == expected


def test_nor_is_a_coco_file_named_after_a_place(tmp_path):
    for place in ("harbour", "train_station"):
        write_image(tmp_path / f"{place}.jpg")
        write(tmp_path / f"{place}.json", json.dumps(coco_labels({place: [(0, 1, 1, 5, 5)]})))
    assert sizes(scan_dataset(tmp_path)) == {"unsplit": 2}


def test_images_that_the_lists_leave_out_stay_out_and_are_counted(tmp_path, capsys):
    flights(tmp_path, train=3, train2=4, val=2, flight2=5)
    write(tmp_path / "data.yaml", "train: images/train\nval: images/val\n" + NAMES)
    assert len(open_dataset(tmp_path).split("train")) == 3
    assert "9 images that no list names, which training leaves out" in capsys.readouterr().err


@pytest.mark.parametrize("given", ["data.yaml", ""])
@pytest.mark.parametrize(
    "top", ["/home/ann/Survey_DataSet/", "C:\\SURVEY_DATASET\\", "/content/renamed/", ""]
)
def test_a_path_is_found_in_any_letter_case_and_at_any_depth(top, given, tmp_path):
    flights(tmp_path / "Survey_Dataset", train1=1, train2=2, valid=3)
    write(tmp_path / "data.yaml", f"train: {top}Images/train2\nval: {top}images/valid\n{NAMES}")
    dataset = open_dataset(tmp_path / given)
    assert (len(dataset.split("train")), len(dataset.split("val"))) == (2, 3)


@pytest.mark.parametrize(
    "paths",
    [
        "train: images/train3\nval: images/val",
        "train: [images/train1, images/train3]\nval: images/val",
        "train: /gone/train3\nval: /gone/other",
        "train: /gone/train1/images\nval: images/val",
        "train: /gone/north/images\nval: /gone/south/images",
        "train: lost.txt\nval: images/val",
        "train: images/train1\nval: images/holdout",
    ],
)
def test_a_path_that_leads_nowhere_widens_no_split(paths, tmp_path):
    flights(tmp_path, train1=1, train2=2, val=3)
    write(tmp_path / "lost.txt", "images/train1/lost.jpg")
    write(tmp_path / "data.yaml", f"{paths}\n{NAMES}")
    assert sizes(scan_dataset(tmp_path)).get("train", 0) <= 1
    with pytest.raises(UserError, match=r"(train|val): there is no|lists no image that is here"):
        open_dataset(tmp_path)


def test_a_path_whose_folders_are_the_other_way_round_is_found(tmp_path):
    root = LAYOUTS["yolo roboflow"](tmp_path)
    write(root / "data.yaml", "train: images/train\nval: images/valid\n" + NAMES)
    assert sizes(open_dataset(root)) == {"train": 2, "val": 1}


def test_a_split_that_an_export_names_but_lacks_is_only_remarked_on(tmp_path):
    write(
        flights(tmp_path, train=20) / "data.yaml", "train: images/train\nval: v\ntest: t\n" + NAMES
    )
    assert sum(sizes(open_dataset(tmp_path)).values()) == 20


@pytest.mark.parametrize("stock", ["Another.yaml", "data.yaml"])
def test_the_settings_file_whose_paths_exist_is_used(stock, tmp_path, capsys):
    flights(tmp_path, train=2, val=1)
    write(tmp_path / stock, "path: ../elsewhere\ntrain: a/b\nval: a/c\nnames: [person, bicycle]")
    write(tmp_path / "mine.yaml", "train: images/train\nval: images/val\n" + NAMES)
    assert open_dataset(tmp_path).classes == ("car", "van")
    assert f"{stock} is passed over, as its paths do not exist" in capsys.readouterr().err


def test_an_image_in_two_splits_is_counted_once(tmp_path):
    write(flights(tmp_path, all=4) / "data.yaml", "train: images/all\nval: images/all\n" + NAMES)
    found = api.data(tmp_path)
    assert found["images"] == found["splits"]["train"]["images"] == 4
    assert found["boxes"] == found["splits"]["val"]["boxes"]


def test_a_list_of_names_beats_a_stock_settings_file(tmp_path):
    write(flights(tmp_path, train=2, val=1) / "classes.txt", "car\nvan")
    write(tmp_path / "coco.yaml", "train: a/b\nval: a/c\nnames: [person, bicycle]")
    assert open_dataset(tmp_path).classes == ("car", "van")


def test_exports_side_by_side_are_all_read(tmp_path):
    for name in ("north", "south"):
        LAYOUTS["yolo roboflow"](tmp_path / name)
    assert sizes(scan_dataset(tmp_path)) == {"train": 4, "val": 2}


def test_the_labels_that_data_yaml_describes_beat_older_ones(tmp_path, capsys):
    (LAYOUTS["yolo"](tmp_path) / "labels/train/b.txt").unlink()
    for name in ("train/a", "train/b", "val/c"):
        write(tmp_path / "annotations" / f"{name}.xml", voc_text([(0, 1, 1, 5, 5)]))
    assert open_dataset(tmp_path).format == "yolo"
    said = "yolo (2 images) are used, as x.yaml describes them, not those of voc (3 images)"
    assert said in capsys.readouterr().err
    write(tmp_path / "x.yaml", "train: a/b\nval: a/c\n" + NAMES)
    report = api.data(tmp_path)
    assert (report["format"], "not those of yolo" in report["problems"][0]["cause"]) == (
        "voc",
        True,
    )


def test_a_coco_file_whose_images_are_elsewhere_does_not_win(tmp_path):
    labels = coco_labels({name: [(0, 1, 1, 5, 5)] for name in "wxyz"})
    write(LAYOUTS["voc roboflow"](tmp_path) / "old.json", json.dumps(labels))
    assert scan_dataset(tmp_path).format == "voc"


def test_a_slip_in_the_settings_does_not_bring_in_another_formats_labels(tmp_path):
    flights(tmp_path, train=2, val=1)
    for image in tmp_path.rglob("*.jpg"):
        write(image.with_suffix(".xml"), "<annotation/>")
    write(tmp_path / "data.yaml", "train: images/train\nval: images/val\n" + NAMES)
    assert scan_dataset(tmp_path).choices
    write(tmp_path / "data.yaml", "train: images/train\nval: images/val\nnames: [car, van")
    with pytest.raises(UserError, match=r"data\.yaml is not YAML"):
        scan_dataset(tmp_path)
