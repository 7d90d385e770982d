"""What `data` finds, how it lists it, and what a fingerprint follows."""

import os
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from aeroyolo import api
from aeroyolo.cli.data import show
from aeroyolo.data import dataset as dataset_module
from aeroyolo.data.formats import open_dataset, scan_dataset
from aeroyolo.errors import UserError
from tests.support.layouts import LAYOUTS, flight, write


def errors(root, **options):
    problems = api.data(root, **options)["problems"]
    return [f"{x['file']} {x['cause']}" for x in problems if x["effect"] == "error"]


def with_tiff(root, samples):
    (LAYOUTS["yolo"](root) / "images/train/a.jpg").unlink()
    tifffile.imwrite(root / "images/train/a.tif", samples, photometric="minisblack", planarconfig=1)
    return root


def test_damage_in_the_middle_of_an_image_is_found(tmp_path):
    (LAYOUTS["yolo"](tmp_path) / "images/train/a.jpg").unlink()
    Image.effect_noise((200, 100), 50).save(image := tmp_path / "images/train/a.png")
    whole = image.read_bytes()
    image.write_bytes(whole[:1000] + bytes(500) + whole[1500:])
    assert errors(tmp_path, decode=False) == errors(tmp_path, split="val") == []
    assert errors(tmp_path) == [f"{image} cannot be read: it is damaged or cut short"]


def test_the_chosen_bands_are_read_and_an_image_without_them_is_an_error(tmp_path):
    with_tiff(tmp_path, np.full((100, 200, 5), (10, 20, 30, 40, 50), np.uint8))
    sample = scan_dataset(tmp_path, bands="5,3,2").split("train")[0]
    assert sample.read()[0, 0].tolist() == [50, 30, 20]
    assert errors(tmp_path) == []
    assert [("has 3 bands" in error) for error in errors(tmp_path, bands="5,3,2")] == [True] * 2
    with pytest.raises(UserError, match=r"b\.jpg: has 3 bands.* There are 2 errors"):
        open_dataset(tmp_path, bands="5,3,2")


@pytest.mark.parametrize(
    ("folder", "count", "cause"),
    [("train", 1, "too few images"), ("test", 3, "no image to train on")],
)
def test_too_little_to_train_on_is_an_error(folder, count, cause, tmp_path):
    (error,) = errors(flight(tmp_path, range(count), folder))
    assert cause in error
    assert errors(tmp_path, split=folder) == []


def test_so_is_a_training_split_without_boxes(tmp_path):
    write(LAYOUTS["yolo"](tmp_path) / "labels/train/a.txt", "")
    assert "no box in the images to train on" in errors(tmp_path)[0]


def test_like_problems_are_one_line(tmp_path):
    LAYOUTS["yolo"](tmp_path)
    for number in range(100):
        shutil.copy(tmp_path / "images/train/a.jpg", tmp_path / f"images/train/{number}.jpg")
        write(tmp_path / f"labels/train/{number}.txt", f"0 {number + 10} 20 30 40\n" * 20)
    write(tmp_path / "labels/val/c.txt", "5 0.5 0.5 0.1 0.1")
    report = api.data(tmp_path)
    assert len(report["problems"]) == 2001
    many, one = (line for line in show(report) if line.startswith("Error"))
    assert many.startswith(f"Error: {tmp_path}/labels/train/0.txt, line 1: 40 looks")
    assert f"2,000 like this, such as {tmp_path}/labels/train/0.txt, line 2; " in many
    assert one.startswith(f"Error: {tmp_path}/labels/val/c.txt, line 1: class 5")


def test_the_fingerprint_follows_every_byte_but_not_the_place(tmp_path):
    root = with_tiff(tmp_path / "here", np.zeros((100, 200, 4), np.uint8))

    def fingerprint(folder=root, **options):
        return scan_dataset(folder, **options).fingerprint("train")

    first = fingerprint()
    assert first == fingerprint(shutil.copytree(root, tmp_path / "there"), bands="1,2,3")
    others = {fingerprint(bands="3,2,1"), fingerprint(map_classes="van=bus")}
    image = root / "images/train/a.tif"
    before, content = image.stat(), bytearray(image.read_bytes())
    content[len(content) // 2] = 1
    image.write_bytes(content)
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len({first, fingerprint(), *others}) == 4


def test_an_image_is_hashed_once_for_all_that_is_made_from_a_scan(tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(dataset_module, "file_hash", lambda path: hashed.append(path) or "")
    dataset = open_dataset(LAYOUTS["yolo"](tmp_path))
    for same in (dataset, dataset, dataset.with_classes(("van", "car")).with_bands((1,))):
        same.fingerprint("train")
    assert len(hashed) == 2
