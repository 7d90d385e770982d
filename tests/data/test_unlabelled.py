"""Folders of images, and videos, in a dataset's place."""

import av
import cv2
import numpy as np
import pytest

from aeroyolo.data import unlabelled
from aeroyolo.errors import UserError
from aeroyolo.model.load import load_checkpoint
from aeroyolo.pipeline.origin import open_dataset_for
from tests.support import STORED


def opened(data, out, **options):
    model = load_checkpoint(STORED / "float.safetensors")
    return open_dataset_for(model, data, ["train", "val"], options, out)


def paths(dataset):
    return sorted(sample.path for split in dataset.splits.values() for sample in split.samples)


def write_images(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        cv2.imwrite(str(folder / f"{number:02}.JPG"), np.full((24, 32, 3), number, np.uint8))
    return sorted(folder.glob("*.JPG"))


def write_video(path, frames, codec="mpeg4"):
    """Each frame is as bright as twice its number."""
    with av.open(path, "w") as file:
        stream = file.add_stream(
            codec, 25, {"g": "10", "sc_threshold": "1000000000"}, width=32, height=32
        )
        for number in range(frames):
            image = np.full((32, 32, 3), 2 * number, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        file.mux(stream.encode())
    return path


def test_a_folder_gives_its_own_images_and_no_outputs(tmp_path, capsys):
    photos = tmp_path / "photos"
    wanted = write_images(photos, 6) + write_images(photos / "day two", 4)
    write_images(photos / "out" / "curves", 1)
    (photos / "00.JPG.boxes.jpg").write_bytes(wanted[0].read_bytes())
    (photos / "detections.json").write_text('{"detections": []}')
    (photos / "notes.txt").write_text("windy")
    (photos / "broken.png").write_text("no image")
    (photos / "broken.mp4").write_text("no video")
    dataset = opened(photos, photos / "out")
    assert (dataset.is_labelled, dataset.classes) == (False, ("car", "boat"))
    assert paths(dataset) == sorted(wanted)
    assert [len(dataset.split(name)) for name in ("train", "val")] == [8, 2]
    said = capsys.readouterr().err
    assert all(words in said for words in ("broken.png", "broken.mp4", "no labels", "So few"))


@pytest.mark.parametrize(
    ("name", "long", "stride"), [("a.mp4", 1000, 5), ("a.mp4", 50, 10), ("a.mjpeg", 1000, 8)]
)
def test_a_video_gives_frames_from_its_whole_length(name, long, stride, tmp_path, monkeypatch):
    """By its stated length, by its keyframes, and with no stated length."""
    monkeypatch.setattr(unlabelled, "MOST_IMAGES", 20)
    monkeypatch.setattr(unlabelled, "LONG_VIDEO_FRAMES", long)
    video = tmp_path / name
    if name.endswith("mjpeg"):
        images = (np.full((32, 32, 3), 2 * number, np.uint8) for number in range(100))
        video.write_bytes(b"".join(cv2.imencode(".jpg", image)[1].tobytes() for image in images))
    else:
        write_video(video, 100)
    dataset = opened(video, tmp_path / "out")
    numbers = [cv2.imread(str(path)).mean() / 2 for path in paths(dataset)]
    assert numbers == pytest.approx(range(0, 100, stride), abs=3)
    assert opened(video, tmp_path / "out").fingerprint("train") == dataset.fingerprint("train")


def test_frames_that_an_earlier_run_left_are_not_taken_for_photos(tmp_path):
    write_video(tmp_path / "a.mp4", 10)
    assert paths(opened(tmp_path, tmp_path)) == paths(opened(tmp_path, tmp_path))


def test_what_cannot_serve_is_refused(tmp_path):
    with pytest.raises(UserError, match="no images and no videos"):
        opened(tmp_path, tmp_path / "out")
    [image] = write_images(tmp_path, 1)
    with pytest.raises(UserError, match="1 readable image"):
        opened(image, tmp_path / "out")
    with pytest.raises(UserError, match="no classes to map"):
        opened(tmp_path, tmp_path / "out", map_classes="car=boat")
    with pytest.raises(UserError, match="no dataset in a known layout"):
        opened(tmp_path, None)  # as for training
    (tmp_path / "a.mp4").write_text("no video")
    with pytest.raises(UserError, match=r"a\.mp4"):
        opened(tmp_path / "a.mp4", tmp_path / "out")
