"""What holds for every format."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from aeroyolo import api
from aeroyolo.data.formats import open_dataset, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.runtime.images import read_image
from tests.support.layouts import (
    LAYOUTS,
    NAMES,
    OBJECTS,
    coco_labels,
    flight,
    voc_text,
    write,
    write_image,
)

SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n\n" + text.replace("\n", "  \n\n"),
}


def objects_of(dataset, split):
    return {
        s.path.stem: [
            (NAMES.index(dataset.classes[label]), *np.round([x1, y1, x2 - x1, y2 - y1], 6))
            for label, (x1, y1, x2, y2) in zip(s.labels, s.boxes, strict=True)
        ]
        for s in dataset.split(split)
    }


def problems_of(root):
    return [(p["file"], p["line"], p["cause"], p["effect"]) for p in api.data(root)["problems"]]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_the_same_and_is_left_as_it_was(layout, saved_as, tmp_path):
    root = LAYOUTS[layout](tmp_path / "données 数据")
    for file in root.rglob("*.*"):
        if file.is_file() and file.suffix.lower() != ".jpg":
            write(file, SAVED_AS[saved_as](file.read_text()))
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    dataset = open_dataset(root)
    assert dataset.format == layout.split()[0]
    assert {split: objects_of(dataset, split) for split in dataset.splits} == OBJECTS
    assert problems_of(root) == []
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_are_clipped_and_dropped_and_counted(layout, tmp_path, monkeypatch):
    boxes = [(0, 190, 90, 30, 30), (1, 5, 5, 0, 9), (1, 250, 5, 9, 9), (0, -0.5, 0, 10, 10)]
    monkeypatch.setitem(OBJECTS["train"], "b", boxes)
    report = api.data(LAYOUTS[layout](tmp_path), split="train")
    assert (report["boxes"], report["clipped_boxes"], report["dropped_boxes"]) == (4, 1, 2)
    assert all(p["line"] or "annotations[" in p["cause"] for p in report["problems"])
    kept = objects_of(scan_dataset(tmp_path), "train")["b"]
    assert kept == [(0, 190, 90, 10, 10), boxes[-1]]
    assert report["boxes_per_size"] == {"small": 2, "medium": 2, "large": 0}
    assert report["object_pixels"]["least"] == pytest.approx(10)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_corrupt_image_is_named_and_a_missing_one_is_listed(layout, tmp_path):
    LAYOUTS[layout](tmp_path)
    first, second = (next(tmp_path.rglob(f"{name}.[jJ][pP][gG]")) for name in "ab")
    second.unlink()
    assert any("no image" in cause for _, _, cause, _ in problems_of(tmp_path))
    first.write_text("<html>")
    with pytest.raises(UserError, match=f"{first.name}: is not an image"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", np.full((100, 200), 90, np.uint8)),
        ("a.png", np.full((100, 200, 4), (90, 90, 90, 200), np.uint8)),
        ("a.png", np.full((100, 200), 90 * 257, np.uint16)),
        ("a.PNG", np.full((100, 200, 3), 90 * 257, np.uint16)),
        ("a.tif", np.full((100, 200, 3), 90 * 257, np.uint16)),
        ("a.tif", np.full((100, 200), 90 * 257, np.uint16)),
    ],
)
def test_grey_alpha_and_16_bit_images_read_as_rgb(name, pixels, tmp_path):
    write(tmp_path / "train" / name, cv2.imencode(name[1:], pixels)[1].tobytes())
    write(tmp_path / "train" / "a.txt", "0 0.5 0.5 0.5 0.5")
    (sample,) = scan_dataset(tmp_path).split("train")
    assert sample.boxes.tolist() == [[50, 25, 150, 75]]
    assert np.array_equal(read_image(sample.path), np.full((100, 200, 3), 90, np.uint8))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("labelled", ["as stored", "upright"])
def test_boxes_lie_on_their_objects_in_a_rotated_photo(orientation, labelled, tmp_path):
    exif, image = Image.Exif(), Image.new("RGB", (200, 100))
    exif[0x0112] = orientation
    image.paste("white", (10, 20, 40, 60))
    image.save(write(tmp_path / "train" / "a.png", b""), exif=exif)
    image = Image.open(tmp_path / "train" / "a.png")
    shown = image if labelled == "as stored" else ImageOps.exif_transpose(image)
    x1, y1, x2, y2 = shown.getbbox()
    write(tmp_path / "train" / "a.xml", voc_text([(0, x1, y1, x2 - x1, y2 - y1)], shown.size))
    (sample,) = scan_dataset(tmp_path).split("train")
    assert tuple(sample.boxes[0]) == Image.fromarray(read_image(sample.path)).getbbox()


def test_labels_for_another_size_are_not_guessed_at(tmp_path):
    write_image(LAYOUTS["voc roboflow"](tmp_path) / "train" / "a.JPG", (100, 50))
    assert list(objects_of(scan_dataset(tmp_path), "train")) == ["b"]
    assert "is 100x50 and its labels are for 200x100" in problems_of(tmp_path)[-1][2]


def held_out(root):
    return {sample.path.stem for sample in open_dataset(root).split("val")}


def test_a_held_out_split_is_fixed_wherever_the_images_lie_and_whatever_is_added(tmp_path, capsys):
    first = held_out(flight(tmp_path / "here", range(100)))
    assert 5 <= len(first) <= 15
    assert f"100 images, training holds out a fixed {len(first)} " in capsys.readouterr().err
    assert "no validation split" in problems_of(tmp_path / "here")[0][2]
    assert first.isdisjoint(s.path.stem for s in open_dataset(tmp_path / "here").split("train"))
    more = held_out(flight(shutil.copytree(tmp_path / "here", tmp_path / "valid"), range(100, 200)))
    assert {name for name in more if int(name) < 100} == first


def test_copies_of_one_picture_stay_on_one_side(tmp_path):
    names = [f"{picture}_jpg.rf.{copy}" for picture in range(6) for copy in range(4)]
    assert len(held_out(flight(tmp_path, names))) % 4 == 0


def test_validation_images_are_never_trained_on(tmp_path):
    flight(tmp_path, range(30))
    write(tmp_path / "data.yaml", "train: images\nval: images\nnames: [car, van]")
    assert 0 < len(held_out(tmp_path)) < 10
    write(tmp_path / "data.yaml", "train: images\nval: val.txt\nnames: [car, van]")
    write(tmp_path / "val.txt", "images/3.jpg\nimages/4.jpg")
    assert (held_out(tmp_path), len(open_dataset(tmp_path).split("train"))) == ({"3", "4"}, 28)
    assert "2 images in both" in problems_of(tmp_path)[0][2]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 120 40 30 20", "120 looks like pixels"),
        ("2 0.5 0.5 0.1 0.1", "class 2 is not one of 0 to 1"),
        ("car 0.5 0.5 0.1 0.1", "other than numbers"),
        ("0 0.5 0.5", "3 fields"),
        ("0 0.5 0.5 0.4 0.05 1.57", "1.57, is no confidence. If it is an angle"),
        ("0 0.5 0.5 0.4 0.05 -0.3", "-0.3, is no confidence"),
        ("0 0.5 0.5 0.4 0.05 45", "45, is no confidence"),
        ("0 0.5 0.5 0.25 0.2 0.87 1", "a triangle, or a box with a confidence and a track id"),
    ],
)
def test_a_bad_yolo_row_is_named(row, cause, tmp_path):
    write(LAYOUTS["yolo"](tmp_path) / "labels" / "train" / "b.txt", f"\n{row}")
    with pytest.raises(UserError, match=f"b.txt, line 2: .*{cause}"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "row",
    [
        "1 0.25 0.5 0.1 0.2,",
        "1,0.25,0.5,0.1,0.2",
        "1.0\t0.25\t0.5\t0.1\t0.2",
        "1;0,250;0,500;0,100;0,200",
        "1 0,25 0,5 0,1 0,2",
        "1 0.25 0.5 0.1 0.2 0.93",
        "1 0.25 0.5 0.1 0.2 0.93 17",
        "1 0.2 0.4 0.3 0.45 0.25 0.6",
    ],
)
def test_other_forms_of_a_yolo_row(row, tmp_path):
    write(LAYOUTS["yolo"](tmp_path) / "labels" / "val" / "c.txt", row)
    assert objects_of(scan_dataset(tmp_path), "val") == {"c": [(1, 40, 40, 20, 20)]}


def test_yolo_without_names_has_numbered_classes_and_backgrounds(tmp_path):
    write_image(flight(tmp_path, "ab") / "images" / "sky.jpg")
    report = api.data(tmp_path)
    assert (report["classes"], report["images"], report["boxes"]) == (["0", "1"], 3, 2)
    assert scan_dataset(tmp_path).with_classes(("x", "y", "z")).split("unsplit")[0].labels == [1]


def test_a_yaml_file_may_be_given_and_its_names_stay_text(tmp_path):
    LAYOUTS["yolo"](tmp_path / "sets" / "cars")
    text = "path: ../sets/cars\ntrain: images/train\nval: images/val\nnames: [no, 007]\n"
    assert open_dataset(write(tmp_path / "config" / "a.yaml", text)).classes == ("no", "007")
    with pytest.raises(UserError, match="nc is 3, and there are 2 names"):
        open_dataset(write(tmp_path / "config" / "a.yaml", text + "nc: 3"))
    with pytest.raises(UserError, match=r"not YAML.*line 5"):
        open_dataset(write(tmp_path / "config" / "a.yaml", text + "\tnc: 2"))


def test_voc_difficult_objects_letter_case_parts_and_bad_files(tmp_path):
    file = LAYOUTS["voc roboflow"](tmp_path) / "valid" / "c.XML"
    box = "<bndbox><xmin> 1 </xmin><ymin>2</ymin><xmax>9,5</xmax><ymax>11</ymax></bndbox>"
    part = f"<part><name>door</name>{box.replace('11', '5')}</part>"
    objects = f"<object>{part}<name> VAN </name>{box}</object>"
    objects += f"<object><name>car</name><difficult>1</difficult>{box}</object>"
    write(file, f"<annotation><size><width>0</width></size>{objects}</annotation>")
    dataset = scan_dataset(tmp_path)
    assert (dataset.classes, objects_of(dataset, "val")) == (NAMES, {"c": [(1, 1, 2, 8.5, 9)]})
    assert dataset.split("val")[0].ignored_labels.tolist() == [0]
    for text, message in (
        ("\n<annotation>\n<object><name>car</name></object></annotation>", "line 3: .*<bndbox>"),
        ("<annotation>\n<object>", "line 2: not XML"),
    ):
        with pytest.raises(UserError, match=f"c.XML, {message}"):
            write(file, text)
            open_dataset(tmp_path)
    write(file, "")
    assert objects_of(open_dataset(tmp_path), "val") == {"c": []}


def test_dior_keeps_its_test_images_apart_and_names_the_oriented_boxes(tmp_path):
    LAYOUTS["voc dior"](tmp_path)
    write_image(tmp_path / "JPEGImages-test" / "d.jpg")
    for kind in ("Horizontal", "Oriented"):
        write(tmp_path / "Annotations" / f"{kind} Bounding Boxes" / "d.xml", voc_text([]))
    write(tmp_path / "ImageSets" / "Main" / "test.txt", "d\nlost\n")
    counts = {name: row["images"] for name, row in api.data(tmp_path)["splits"].items()}
    assert counts == {"train": 2, "val": 1, "test": 1}
    lost, oriented = problems_of(tmp_path)
    assert (lost[1:3], "Oriented" in oriented[0]) == ((2, "there is no image 'lost'"), True)


def edited_coco(root, edit):
    labels = coco_labels(OBJECTS["train"])
    edit(labels)
    write(LAYOUTS["coco"](root) / "annotations" / "instances_train2017.json", json.dumps(labels))
    return root


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x["annotations"][1].pop("bbox"), r"annotations\[1\].bbox: Field required"),
        (lambda x: x["annotations"][1].update(category_id=5), r"\[1\]: there is no category 5"),
        (lambda x: x["images"][1].update(id=100), "the id 100 to both a.jpg and b.jpg"),
        (lambda x: x["categories"][1].update(id=8), "the id 8 to two different categories"),
    ],
)
def test_an_ambiguous_coco_file_is_explained(edit, message, tmp_path):
    with pytest.raises(UserError, match=f"train2017.json.*{message}"):
        open_dataset(edited_coco(tmp_path, edit))


def test_coco_repeats_and_missing_fields_change_nothing(tmp_path):
    def edit(labels):
        labels["images"] += [{"id": 100, "file_name": "a.jpg"}]
        labels["images"][1].pop("width")
        labels["categories"] = [
            {"id": 0, "name": "van", "supercategory": "none"},
            *({**row, "supercategory": "van"} for row in labels["categories"] * 2),
        ]
        labels["annotations"][0].update(image_id="100", area=None, iscrowd=0, segmentation=[])

    dataset = open_dataset(edited_coco(tmp_path, edit))
    assert (dataset.classes, objects_of(dataset, "train")) == (NAMES, OBJECTS["train"])
    assert dataset.splits["train"].categories == {3: 0, 8: 1}


def test_tinyperson_flags_and_its_many_label_files(tmp_path):
    for split in ("train", "test"):
        labels = coco_labels({"a": [(0, 5, 5, 4, 9)] * 4}, "labeled_images/")
        for row, flag in zip(
            labels["annotations"], ("", "ignore", "uncertain", "logo"), strict=True
        ):
            row.update({key: key == flag for key in ("ignore", "uncertain", "logo")})
        for name in (f"tiny_set_{split}", f"tiny_set_{split}_with_dense", f"task/{split}_all"):
            write(tmp_path / "annotations" / f"{name}.json", json.dumps(labels))
        for folder in (tmp_path, tmp_path / "erase_with_uncertain_dataset"):
            write_image(folder / split / "labeled_images" / "a.jpg")
    dataset = scan_dataset(tmp_path)
    (sample,) = dataset.split("test")
    assert (dataset.protocol, sample.path) == ("tinyperson", tmp_path / "test/labeled_images/a.jpg")
    assert (len(sample.boxes), sample.ignored_labels.tolist()) == (1, [-1] * 3)
    assert sum("give this file" in note.cause for note in dataset.notes) == 4
    assert list(scan_dataset(tmp_path / "annotations" / "task" / "test_all.json").splits) == [
        "test"
    ]


def test_a_models_classes_match_by_name(tmp_path):
    dataset = scan_dataset(LAYOUTS["coco"](tmp_path))
    relabelled = dataset.with_classes(("Van", "boat", "car"))
    assert relabelled.split("train")[0].labels.tolist() == [2, 0]
    assert relabelled.splits["train"].categories == {3: 2, 8: 0}
    with pytest.raises(UserError, match="the model lacks: van"):
        dataset.with_classes(("car", "boat"))


@pytest.mark.parametrize(
    ("folder", "form", "images", "boxes", "classes"),
    [
        ("visdrone/VisDrone2019-DET-val", "visdrone", 137, 10_122, 10),
        ("maritime-voc", "voc", 137, None, 5),
        ("overhead-coco", "coco", 75, 473, 2),
        ("hit-uav", "voc", 2319, 19_877, 4),
        ("coco128", "yolo", 128, 929, 80),
    ],
)
def test_real_datasets(real_data, folder, form, images, boxes, classes):
    report = api.data(real_data / folder)
    if boxes is None:
        boxes = sum(x.read_text().count("<object>") for x in (real_data / folder).rglob("*.xml"))
    assert (report["format"], report["images"], report["boxes"]) == (form, images, boxes)
    assert len(report["classes"]) == classes
    assert open_dataset(real_data / folder).split("train")
