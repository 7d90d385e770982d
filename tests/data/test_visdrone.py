import numpy as np
import pytest
from PIL import Image

from aeroyolo import api
from aeroyolo.data.formats import checked, open_dataset, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.runtime.images import read_image

CLEAN = "10,20,30,40,1,4,0,0\n1.5,2,8,9,1,1,0,1\n50,50,20,10,0,0,0,0\n70,5,9,9,0,11,0,0\n"


def write_split(folder, labels=CLEAN, names=("a.jpg",)):
    for part in ("images", "annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name in names:
        image = folder / "images" / name
        Image.new("RGB", (100, 80)).save(image)
        (folder / "annotations" / f"{image.stem}.txt").write_bytes(labels.encode())
    return folder


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n\n,,,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",0,0\n", "\n").rstrip(),
    ],
)
def test_labels_read_the_same_however_they_were_saved(tmp_path, text):
    write_split(tmp_path / "VisDrone2019-DET-train", text, ["caméra 1.JPG"])
    dataset = scan_dataset(tmp_path)
    (sample,) = dataset.split("train")
    assert sample.boxes.tolist() == [[10, 20, 40, 60], [1.5, 2, 9.5, 11]]
    assert [dataset.classes[label] for label in sample.labels] == ["car", "pedestrian"]
    assert sample.ignored.tolist() == [[50, 50, 70, 60], [70, 5, 79, 14]]
    assert not dataset.problems(["train", "val"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,3", "3 fields"),
        ("x,y,w,h,score,category", "other than numbers"),
        ("1,500;2;3;4;1;4", "other than numbers"),
        ("1,2,nan,4,1,4", "not finite"),
        ("1,2,3,4,1,12", "category 12"),
    ],
)
def test_a_bad_row_is_named_with_its_line_and_stops_training(tmp_path, row, cause):
    write_split(tmp_path / "train", f"\n1,2,3,4,1,4,0,0\n{row}\n")
    with pytest.raises(UserError, match=f"a.txt, line 3: .*{cause}"):
        checked(scan_dataset(tmp_path), ["train"])


def test_nothing_is_dropped_silently(tmp_path):
    split = write_split(tmp_path / "train", "90,70,30,30,1,4,0,0\n5,5,0,9,1,4,0,0\n")
    Image.new("RGB", (8, 8)).save(split / "images" / "unlabelled.png")
    (split / "annotations" / "orphan.txt").write_text("")
    (split / "annotations" / "broken.txt").write_text("")
    (split / "images" / "broken.jpg").write_text("not an image")
    dataset = scan_dataset(tmp_path)
    assert dataset.split("train")[0].boxes.tolist() == [[90, 70, 100, 80]]
    assert [(p.file.name, p.line, p.effect) for p in dataset.problems(["train"])] == [
        ("a.txt", 1, "clipped"),
        ("a.txt", 2, "dropped"),
        ("broken.jpg", None, "error"),
        ("unlabelled.png", None, "note"),
        ("orphan.txt", None, "note"),
    ]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_cut_image_is_found_before_training_and_a_padded_one_is_whole(tmp_path, name):
    image = write_split(tmp_path / "train", names=[name]) / "images" / name
    Image.effect_noise((100, 80), 50).save(image)
    whole = image.read_bytes()
    image.write_bytes(whole + b"camera data")
    assert scan_dataset(tmp_path).problems(["train"]) == []
    image.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=f"{name}: .*cut short"):
        checked(scan_dataset(tmp_path), ["train"])


def test_a_bad_row_stops_only_the_jobs_that_use_its_split(tmp_path):
    for split, labels in (("train", CLEAN), ("val", CLEAN), ("test-dev", "bad")):
        write_split(tmp_path / split, labels, [f"{split}.jpg"])
    assert len(open_dataset(tmp_path).split("train")) == 1
    assert api.data(tmp_path, split="val")["problems"] == []
    with pytest.raises(UserError, match="line 1"):
        open_dataset(tmp_path, ["test-dev"])


def test_splits_are_found_inside_the_folders_that_unzipping_adds(tmp_path):
    write_split(tmp_path / "VisDrone2019-DET-train" / "VisDrone2019-DET-train")
    write_split(tmp_path / "VisDrone2019-DET-val")
    write_split(tmp_path / "VisDrone2019-DET-test-dev", "")
    assert set(scan_dataset(tmp_path).splits) == {"train", "val", "test-dev"}


def test_the_fingerprint_follows_the_labels(tmp_path):
    before = scan_dataset(write_split(tmp_path / "train")).fingerprint("train")
    edited = write_split(tmp_path / "train", CLEAN.replace("1,4", "1,5"))
    assert scan_dataset(edited).fingerprint("train") != before


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tiff", "a.webp"])
def test_the_size_of_a_rotated_image_is_that_of_its_pixels(tmp_path, name):
    split = write_split(tmp_path / "train", "", [name])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (100, 80)).save(split / "images" / name, exif=exif)
    (sample,) = scan_dataset(tmp_path).split("train")
    assert sample.size == read_image(sample.path).shape[1::-1] == (80, 100)


def test_generated_boxes_lie_on_unseen_scenes(scenes):
    dataset = scan_dataset(scenes)
    train, val = ({s.path.read_bytes() for s in dataset.split(name)} for name in ("train", "val"))
    assert (len(train), len(val), train & val) == (120, 16, set())
    assert not dataset.problems(["train", "val"])
    assert len(np.unique(np.concatenate([s.labels for s in dataset.split("val")]))) == 4


def test_real_visdrone(real_data):
    visdrone = real_data / "visdrone"
    splits = api.data(visdrone)["splits"]
    assert (splits["train"]["images"], splits["val"]["images"]) == (1532, 137)
