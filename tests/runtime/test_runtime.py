import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aeroyolo.errors import UserError
from aeroyolo.files import write_atomically
from aeroyolo.ir.card import parse_size
from aeroyolo.model.networks import build_network
from aeroyolo.runtime.decode import Detections, decode
from aeroyolo.runtime.letterbox import letterbox
from aeroyolo.runtime.nms import suppress

CARD = build_network("el-yolov5n", ["a", "b"], "64x32")[1]
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def empty_heads():
    return [np.full((32 // s, 64 // s, 21), -20, np.float32) for s in CARD.strides]


@quick
@given(st.integers(200, 1500), st.integers(200, 1500))
def test_a_box_found_in_the_frame_maps_back_onto_the_object(width, height):
    image = np.zeros((height, width, 3), np.uint8)
    box = [width // 4, height // 3, width // 2, 2 * height // 3]
    image[box[1] : box[3], box[0] : box[2]] = 255
    frame, placement = letterbox(image, (320, 192))
    rows, columns = np.nonzero(frame[..., 0] > 127)
    seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    frame_pixel = max(width / 320, height / 192)
    assert np.abs(placement.to_source(seen) - box).max() <= 0.75 * frame_pixel


def test_decoding_follows_the_formula():
    heads = empty_heads()
    # The second anchor, 16x30, in row 2 and column 5 at stride 8. sigmoid(ln 3) is 0.75.
    heads[1][2, 5, 7:14] = [np.log(3), 0, np.log(3), 0, np.log(3), 0, np.log(3)]
    best = decode(heads, CARD, 0.25, multi_label=False)
    assert best.boxes == pytest.approx(np.array([[48 - 18, 20 - 15, 48 + 18, 20 + 15]]))
    assert (best.labels.tolist(), best.scores.tolist()) == ([1], pytest.approx([0.5625]))
    assert decode(heads, CARD, 0.25, multi_label=True).scores == pytest.approx([0.375, 0.5625])


def test_an_empty_frame_gives_no_boxes():
    assert suppress(decode(empty_heads(), CARD, 0.25, False), 0.5, 10).boxes.shape == (0, 4)


def plain_nms(found, threshold):
    def iou(a, b):
        overlap = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(min=0))
        return overlap / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - overlap)

    kept = []
    for i in np.argsort(-found.scores):
        rivals = [k for k in kept if found.labels[k] == found.labels[i]]
        if all(iou(found.boxes[i], found.boxes[k]) <= threshold for k in rivals):
            kept.append(i)
    return kept


@quick
@given(st.integers(0, 10_000), st.none() | st.integers(1, 30))
def test_nms_with_a_limit_gives_the_best_of_a_full_nms(seed, limit):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 20, (150, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 25, (150, 2))])
    found = Detections(boxes, rng.random(150), rng.integers(3, size=150))
    assert np.array_equal(suppress(found, 0.4, limit).boxes, boxes[plain_nms(found, 0.4)[:limit]])


def test_sizes():
    assert [parse_size(x) for x in (64, "640X384", (32, 96))] == [(64, 64), (640, 384), (32, 96)]
    for wrong in ("650", "0", "wide", "640x", "8192"):
        with pytest.raises(UserError, match="size"):
            parse_size(wrong)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, "new")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]
