"""Detector.predict on files, folders, arrays and video."""

import io
import itertools
import struct
import threading
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.runtime import cores
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.images import encode_jpeg, read_image, read_pixels
from tests.support.painted import moving_box, paint, use_painted, write_clip

BOX = [32, 16, 96, 64]
IMAGE = paint((128, 96), BOX)
NOISE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)


@pytest.fixture(params=[1, 3], ids=["one core", "three cores"])
def detector(request, monkeypatch):
    use_painted(monkeypatch)
    monkeypatch.setattr(cores, "usable_cores", lambda: request.param)
    return Detector("any")


def saved(image, kind, **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def png_stating(width, height):
    png = saved(Image.new("RGB", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


BAD_FILES = {
    "empty.jpg": (b"", "not an image"),
    "text.png": (b"a list of things to do", "not an image"),
    "cut.jpg": (encode_jpeg(NOISE)[:3000], "damaged"),
    "cut.png": (saved(Image.fromarray(NOISE), "PNG")[:3000], "damaged"),
    "cut.bmp": (saved(Image.fromarray(NOISE), "BMP")[:3000], "damaged"),
    "vast.png": (png_stating(60_000, 60_000), "too many pixels"),
    "empty.mp4": (b"", "not a video"),
    "text.avi": (b"a list of things to do", "not a video"),
}


def test_every_kind_of_source_gives_the_same_box_in_the_same_colours(detector, tmp_path):
    jpeg, png = tmp_path / "a.jpg", tmp_path / "a.png"
    jpeg.write_bytes(encode_jpeg(IMAGE))
    Image.fromarray(IMAGE).save(png)
    one = [jpeg, str(png), IMAGE]
    two = [tmp_path, [png, IMAGE], iter([IMAGE, jpeg]), np.stack([IMAGE, IMAGE])]
    results = [list(detector.predict(source)) for source in one + two]
    assert list(map(len, results)) == [1, 1, 1, 2, 2, 2, 2]
    assert [result.name for result in results[4]] == [str(png), "array 1"]
    for result in itertools.chain(*results):
        assert result.detections.boxes.tolist() == [BOX] and result.detections.labels == [0]
        assert result.image[40, 60, 0] > 250 and result.size == (128, 96)


def test_a_source_may_fill_one_buffer_again_and_again(detector):
    boxes = [[10 + 5 * step, 20, 60 + 5 * step, 70] for step in range(12)]
    buffer = np.empty((96, 128, 3), np.uint8)

    def camera():
        for box in boxes:
            buffer[:] = paint((128, 96), box)
            yield buffer

    for box, (image, found) in zip(boxes, list(detector.stream(camera())), strict=True):
        assert np.array_equal(image, paint((128, 96), box))
        assert np.abs(found.boxes - box).max() <= 1


@pytest.mark.parametrize(("side", "reduction"), [(257, 1), (517, 2), (1029, 4), (4099, 8)])
@pytest.mark.parametrize("upright", [False, True])
def test_a_large_jpeg_is_decoded_small_and_boxed_in_its_own_pixels(
    detector, tmp_path, side, reduction, upright
):
    size = (side * 3 // 8, side * 3 // 4 + 1) if upright else (side, side // 2)
    box = [size[0] // 2, size[1] // 2, *size]
    (path := tmp_path / "a.jpg").write_bytes(encode_jpeg(paint(size, box)))
    assert read_pixels(path, (128, 96)).array.shape[1] == -(-size[0] // reduction)
    (result,) = detector.predict(path)
    assert np.abs(result.detections.boxes - box).max() <= side / 128
    assert result.image.shape[1::-1] == result.size == size


@pytest.mark.parametrize(
    ("mode", "settings"),
    [("RGB", {"subsampling": n}) for n in range(3)]
    + [("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})],
)
def test_a_jpeg_has_opencvs_pixels_even_with_data_after_it(mode, settings, tmp_path):
    jpeg = saved(Image.fromarray(NOISE).convert(mode), "JPEG", **settings)
    (path := tmp_path / "a.jpg").write_bytes(jpeg + bytes(100))
    assert np.array_equal(read_image(path), cv2.imread(str(path))[..., ::-1])


def test_an_endless_iterable_is_read_only_a_little_ahead_and_leaves_no_thread(detector):
    threads, given = threading.active_count(), itertools.count()
    results = detector.predict(IMAGE for _ in given)
    assert len(list(itertools.islice(results, 20))) == 20
    results.close()
    assert next(given) < 30 and threading.active_count() == threads


@pytest.fixture
def four_threads():
    before = cv2.getNumThreads()
    cv2.setNumThreads(4)
    yield
    cv2.setNumThreads(before)


def test_one_thread_means_one(monkeypatch, four_threads):
    use_painted(monkeypatch)
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)
    threads = threading.active_count()
    with Detector("any", threads=1) as detector:
        counts = [threading.active_count() for _ in detector.predict([IMAGE] * 3)]
        assert counts == [threads] * 3 and cv2.getNumThreads() == 1
    assert cv2.getNumThreads() == 4


def test_two_streams_that_end_in_any_order_give_opencv_its_threads_back(detector, four_threads):
    first, second = (detector.predict([IMAGE] * 2) for _ in range(2))
    next(first), next(second)
    first.close()
    assert cv2.getNumThreads() == 1
    second.close()
    assert cv2.getNumThreads() == 4


def test_conf_cannot_fall_below_what_the_back_end_keeps(detector):
    detector.conf = 0.1
    with pytest.raises(UserError, match="new Detector"):
        detector(IMAGE)


def test_a_video_gives_every_frame_in_order(detector, tmp_path):
    results = list(detector.predict(write_clip(tmp_path / "a:b.mp4")))
    assert [result.frame for result in results] == list(range(10))
    for result in results:
        assert result.seconds == pytest.approx(result.frame / 20)
        assert np.abs(result.detections.boxes - moving_box(result.frame)).max() <= 1
        assert result.detections.labels == [0]


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_skipped_in_a_folder_and_an_error_by_name(detector, name, tmp_path, capsys):
    content, cause = BAD_FILES[name]
    (tmp_path / name).write_bytes(content)
    for good in ("a.jpg", "z.jpg"):
        (tmp_path / good).write_bytes(encode_jpeg(IMAGE))
    assert len(list(detector.predict(tmp_path))) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line and cause in line

    results = detector.predict([IMAGE, tmp_path / name])
    assert len(next(results).detections) == 1
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        next(results)


def test_a_folders_other_files_are_listed_with_an_example_of_each_kind(detector, tmp_path, capsys):
    (tmp_path / "a.jpg").write_bytes(encode_jpeg(IMAGE))
    (tmp_path / "more").mkdir()
    others = ["a.txt", "b.TXT", "c.txt", "d.heic"]
    for name in (*others, ".hidden.jpg", "a.jpg.boxes.jpg", "detections.json"):
        (tmp_path / name).touch()
    result = api.predict("any", tmp_path)
    assert result["passed_over"] == [str(tmp_path / name) for name in (*others, "more")]
    assert (result["images"], result["problems"]) == (1, [])
    assert capsys.readouterr().err.endswith(": a.txt and 2 like it, d.heic, more.\n")


def test_what_is_no_source_is_refused(detector, tmp_path):
    wrong = [
        (tmp_path / "a.jpg", "does not exist"),
        (tmp_path, "holds no images"),
        ("", "is empty"),
        (IMAGE.transpose(2, 0, 1), "height, width, bands"),
        ([IMAGE.astype(str)], "must hold numbers"),
        (Image.fromarray(IMAGE), "paths or RGB arrays"),
        ("ftp://pilot:s3cret@127.0.0.1/a", "^ftp://127.0.0.1/a is not one of"),
    ]
    for source, message in wrong:
        with pytest.raises(UserError, match=message):
            next(detector.predict(source))
    with pytest.raises(UserError, match="not a str"):
        detector("a.jpg")
