"""Tiles: their layout, and one box for each object however the seams fall."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from aeroyolo import api
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.letterbox import Letterbox
from aeroyolo.runtime.tile_merging import merge
from aeroyolo.runtime.tiles import Tiling
from tests.support.painted import paint, use_painted

FRAME = (128, 96)
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


@pytest.fixture
def tiled(monkeypatch):
    use_painted(monkeypatch)
    return api.Detector("any", tiles=True)


def merged(views, *boxes):
    """From each view's boxes, which all score 0.9."""
    arrays = (np.array(own, float).reshape(-1, 4) for own in boxes)
    return merge(
        views, [Detections(x, np.full(len(x), 0.9), np.zeros(len(x), int)) for x in arrays]
    )


@quick
@given(st.integers(160, 1500), st.integers(1, 1500), st.floats(0, 1), st.floats(0, 1))
def test_any_object_no_larger_than_the_overlap_lies_whole_in_a_tile(width, height, across, down):
    tiles = [x for x in Tiling().tiles((width, height), FRAME) if x.content == x.source]
    windows, size = np.array([tile.window for tile in tiles]), np.minimum(18, (width, height))
    corner = (across, down) * ((width, height) - size)
    assert ((windows[:, :2] <= corner) & (windows[:, 2:] >= corner + size)).all(axis=1).any()
    assert windows.min() == 0 and windows.max(axis=0)[2:].tolist() == [width, height]


def test_small_objects_are_found_once_wherever_the_seams_fall(tiled):
    corners = itertools.product(range(0, 890, 23), range(0, 490, 19))
    boxes = [[x, y, x + 10, y + 10] for x, y in corners]
    image = paint((900, 500), *boxes)
    assert len(api.Detector("any")(image)) == 0
    assert sorted(tiled(image).boxes.round().tolist()) == boxes
    tiled.max_detections = 7
    assert len(tiled(image)) == 7


@pytest.mark.parametrize("box", [[90, 60, 700, 420], [100, 70, 150, 110], [50, 200, 800, 208]])
def test_an_object_across_seams_is_one_box(tiled, box):
    found = tiled(paint((900, 500), box))
    assert len(found) == 1 and np.abs(found.boxes - box).max() <= 6 and found.scores > 0.7


def test_pieces_are_joined_a_large_object_stays_and_neighbours_stay_apart():
    views = [Letterbox((230, 96), FRAME), *Tiling().tiles((230, 96), FRAME)]
    assert [view.window for view in views[1:]] == [(0, 0, 128, 96), (102, 0, 230, 96)]
    joined = merged(views, [], [60, 10, 128, 30], [102, 10, 190, 30])
    assert joined.boxes.tolist() == [[60, 10, 190, 30]]
    assert merged(views, [20, 5, 210, 90], [], []).scores == pytest.approx([0.9])
    assert len(merged(views, [], [60, 10, 114, 30], [115, 10, 190, 30])) == 2
    assert len(merged(views, [], [], [])) == 0


def test_an_image_that_fits_the_frame_gets_no_tiles(tiled):
    image = paint((140, 100), (30, 30, 70, 60))
    assert Tiling().tiles((140, 100), FRAME) == []
    assert np.array_equal(tiled(image).boxes, api.Detector("any")(image).boxes)


def test_eval_scores_with_tiles(tiled, tmp_path):
    for name in ("images", "labels"):
        (tmp_path / "val" / name).mkdir(parents=True)
    for name in "ab":
        image = paint((1000, 500), (495, 245, 505, 255))
        Image.fromarray(image).save(tmp_path / f"val/images/{name}.png")
        (tmp_path / f"val/labels/{name}.txt").write_text("0 0.5 0.5 0.01 0.02")
    scores = [api.evaluate("any", tmp_path, tiles=tiles)["ap"] for tiles in (False, True)]
    assert scores == pytest.approx([0, 1])
