"""Particular to one format: rotated shapes, videos, and numbers that mean something else."""

import json
import math

import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset, scan_dataset
from aeroyolo.errors import UserError
from tests.support.layouts import LAYOUTS, OBJECTS, coco_labels, visdrone_videos, write, write_image

DIAMOND = [(50, 20), (80, 50), (50, 80), (20, 50)]
AROUND = pytest.approx([20, 20, 80, 80])
SIDE = 30 * math.sqrt(2)
DIOR_CORNERS = ("_left_top", "_right_top", "_right_bottom", "_left_bottom")


def only_sample(root, labels, text):
    write_image(root / "images" / "a.jpg")
    write(root / labels, text)
    (sample,) = scan_dataset(root).split("unsplit")
    return sample


def voc(shape, fields):
    box = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    return f"<annotation><object><name>ship</name><{shape}>{box}</{shape}></object></annotation>"


def corners(names):
    pairs = zip(names, DIAMOND, strict=True)
    return {f"{axis}{n}": x for n, point in pairs for axis, x in zip("xy", point, strict=True)}


def cvat(shape):
    return f'<annotations>\n<image name="a.jpg">\n{shape}</image></annotations>'


@pytest.mark.parametrize(
    "row",
    [
        "50 20 80 50 50 80 20 50 storage-tank 0",
        "50.0 20.0 80.0 50.0 50.0 80.0 20.0 50.0 storage tank",
        "50, 20, 80, 50, 50, 80, 20, 50, storage tank, 0",
        "50;20;80,0;50;50;80;20;50;ship;0",
        "50\t20\t80,0\t50\t50\t80\t20\t50\t737\t0",
    ],
)
def test_a_dota_row_is_the_box_around_its_corners(row, tmp_path):
    assert only_sample(tmp_path, "labelTxt/a.txt", row).boxes.tolist() == [AROUND]


def test_a_difficult_dota_object_is_ignored_and_a_short_row_is_named(tmp_path):
    sample = only_sample(tmp_path, "labelTxt/a.txt", "50 20 80 50 50 80 20 50 ship 1")
    assert (len(sample.boxes), sample.ignored_labels.tolist()) == (0, [0])
    write(LAYOUTS["dota"](tmp_path / "b") / "val/labelTxt/c.txt", "gsd:null\n1 2 3 4 ship 0")
    with pytest.raises(UserError, match=r"c\.txt, line 2: 6 fields"):
        open_dataset(tmp_path / "b")


@pytest.mark.parametrize(
    "text",
    [
        voc("robndbox", {"cx": 50, "cy": 50, "w": SIDE, "h": SIDE, "angle": 3 * math.pi / 4}),
        voc("robndbox", corners(DIOR_CORNERS)),
        voc("polygon", corners("1234")),
        voc("bndbox", corners("0123")),
    ],
)
def test_a_rotated_voc_object_is_the_box_around_it(text, tmp_path):
    assert only_sample(tmp_path, "Annotations/a.xml", text).boxes.tolist() == [AROUND]


def test_a_quarter_turn_swaps_the_sides_and_degrees_are_refused(tmp_path):
    box = {"cx": 50, "cy": 50, "w": 40, "h": 10, "angle": math.pi / 2}
    sample = only_sample(tmp_path, "Annotations/a.xml", voc("robndbox", box))
    assert sample.boxes.tolist() == [pytest.approx([45, 30, 55, 70])]
    write(tmp_path / "Annotations/a.xml", voc("robndbox", box | {"angle": 90}))
    assert "90 looks like degrees" in api.data(tmp_path)["problems"][-1]["cause"]


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="a" xtl="20" ytl="20" xbr="80" ybr="80"><attribute name="b"/></box>',
        f'<box label="a" xtl="{50 - SIDE / 2}" ytl="{50 - SIDE / 2}" xbr="{50 + SIDE / 2}" '
        f'ybr="{50 + SIDE / 2}" rotation="45"/>',
        '<polygon label="a" points="50,20;80,50;50,80;20,50"/><tag label="sunny"/>',
        '<ellipse label="a" cx="50" cy="50" rx="30" ry="30" rotation="45"/>',
        '<mask label="a" rle="0, 3600" left="20" top="20" width="60" height="60"/>',
    ],
)
def test_a_cvat_shape_is_the_box_around_it(shape, tmp_path):
    assert only_sample(tmp_path, "annotations.xml", cvat(shape)).boxes.tolist() == [AROUND]
    assert scan_dataset(tmp_path / "annotations.xml").classes == ("a",)


@pytest.mark.parametrize(
    ("text", "cause", "effect"),
    [
        (cvat('<points label="a" points="1,2"/>'), "a <points> gives no box", "dropped"),
        (cvat('<box label="a" xtl="1"/>'), "a <box> needs 'ytl'", "error"),
        (cvat("<box>"), "not XML", "error"),
    ],
)
def test_what_cvat_gives_no_box_for_is_listed(text, cause, effect, tmp_path):
    write_image(tmp_path / "images" / "a.jpg")
    write(tmp_path / "annotations.xml", text)
    (problem,) = (x for x in api.data(tmp_path)["problems"] if x["line"])
    assert (problem["line"], cause in problem["cause"], problem["effect"]) == (3, True, effect)


def test_cvat_tracks_label_a_videos_frames(tmp_path):
    for frame in range(3):
        write_image(tmp_path / "images" / f"frame_{frame:06}.PNG")
    boxes = "".join(
        f'<box frame="{frame}" outside="{frame - 1}" xtl="1" ytl="2" xbr="9" ybr="9"/>'
        for frame in (1, 2)
    )
    meta = "<meta><task><size>3</size></task></meta>"
    text = f'<annotations>{meta}<track label="car">{boxes}</track></annotations>'
    write(tmp_path / "annotations.xml", text)
    assert [len(s.boxes) for s in scan_dataset(tmp_path).split("unsplit")] == [0, 1, 0]


def test_visdrones_videos_are_read_frame_by_frame(tmp_path):
    folder = visdrone_videos(tmp_path) / "VisDrone2019-VID-val"
    for frame in (2, 3):
        write_image(folder / "sequences" / "c" / f"{frame:07}.jpg")
    rows = "3,1,10,20,30,20,1,4,0,0\r\n1,2,5,5,9,9,0,0,0,0\r\n9,1,10,20,30,20,1,4,0,0\r\n"
    write(folder / "annotations" / "c.txt", rows)
    dataset = scan_dataset(tmp_path)
    assert [(len(s.boxes), len(s.ignored)) for s in dataset.split("val")] == [
        (0, 1),
        (0, 0),
        (1, 0),
    ]
    assert dataset.split("val")[2].boxes.tolist() == [[10, 20, 40, 40]]
    assert [dataset.classes[x] for x in dataset.split("train")[0].labels] == ["car", "van"]
    assert len({sample.id for sample in dataset.split("train")}) == 2
    (problem,) = dataset.problems(["train", "val"])
    assert (problem.line, problem.cause) == (3, "frame 9 has no image, so it is left out")


def test_whole_sequences_are_held_out(tmp_path):
    for sequence in range(4):
        write(tmp_path / "annotations" / f"{sequence}.txt", "1,1,10,20,30,20,1,4,0,0")
        for frame in range(1, 6):
            write_image(tmp_path / "sequences" / str(sequence) / f"{frame:07}.jpg")
    dataset = open_dataset(tmp_path)
    train, val = ({s.path.parent for s in dataset.split(name)} for name in ("train", "val"))
    assert train.isdisjoint(val)


def test_coco_under_hit_uavs_keys(tmp_path):
    for file in LAYOUTS["coco"](tmp_path).rglob("*.json"):
        text = file.read_text().replace("file_name", "filename")
        write(file, text.replace('"annotations"', '"annotation"'))
    assert (api.data(tmp_path)["images"], api.data(tmp_path)["boxes"]) == (3, 3)


@pytest.mark.parametrize("name", ["labels_val.json", "val.json", "images.json"])
@pytest.mark.parametrize("annotations", [[], [{"id": 1, "image_id": 100, "category_id": 3}]])
def test_a_coco_file_without_boxes_gives_way(name, annotations, tmp_path):
    labels = coco_labels(OBJECTS["val"]) | {"annotations": annotations}
    write(LAYOUTS["coco"](tmp_path) / name, json.dumps(labels))
    report = api.data(tmp_path)
    assert (report["images"], report["boxes"]) == (3, 3)
    assert [x["cause"] for x in report["problems"]] == ["has no boxes, so it is passed over"]


@pytest.mark.parametrize("layout", ["coco", "voc dior", "visdrone", "dota", "cvat"])
def test_normalised_boxes_in_a_format_of_pixels_are_an_error(layout, tmp_path, monkeypatch):
    monkeypatch.setitem(OBJECTS["val"], "c", [(0, 0.9, 0.2, 0.3, 0.4)])
    with pytest.raises(UserError, match="look normalised"):
        open_dataset(LAYOUTS[layout](tmp_path))


@pytest.mark.parametrize(
    ("other", "box"),
    [
        ("0 0.5 0.5 0.1 0.1 0.9 2", [75, 40, 125, 60]),
        ("0 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2", [50, 20, 150, 100]),
    ],
)
def test_other_rows_tell_a_tracked_box_from_a_triangle(other, box, tmp_path):
    write(LAYOUTS["yolo"](tmp_path) / "labels/val/c.txt", "0 0.5 0.5 0.25 0.2 0.75 1")
    write(tmp_path / "labels/train/b.txt", other)
    assert open_dataset(tmp_path).split("val")[0].boxes.tolist() == [pytest.approx(box)]
