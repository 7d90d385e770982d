"""Every route through NMS against ONNX Runtime's operator, which is the plain greedy loop."""

import numpy as np
import pytest

from aeroyolo.cpu.session import operator_session
from aeroyolo.runtime import nms
from aeroyolo.runtime.decode import Detections

INPUTS = {"boxes": np.float32, "ranks": np.float32, "most": np.int64, "iou": np.float32}
ROUTES = {
    "default": {},
    "sweep": {"FEW_BOXES": 0, "HEAP_PAIRS": 10**9, "LEAST_FOR_STRIPS": 10**6},
    "sweep in strips": {"FEW_BOXES": 0, "HEAP_PAIRS": 10**9, "LEAST_FOR_STRIPS": 0},
    "loop": {"FEW_BOXES": 10**6},
    "heaps": {"FEW_BOXES": 1, "HEAP_PAIRS": 0, "HEAP_PAIRS_PER_BOX": 0},
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    for name, value in ROUTES[request.param].items():
        monkeypatch.setattr(nms, name, value)


def expected(found, iou):
    operator = operator_session("NonMaxSuppression", INPUTS, np.int64)
    ranked, kept = found[np.argsort(-found.scores, kind="stable")], []
    for label in np.unique(ranked.labels):
        own = np.flatnonzero(ranked.labels == label)
        values = ranked.boxes[own][None], [[len(ranked) - own]], [len(own)], [iou]
        feeds = {x: np.array(value, INPUTS[x]) for x, value in zip(INPUTS, values, strict=True)}
        kept += own[operator.run(None, feeds)[0][:, 2]].tolist()
    return ranked[np.sort(kept)]


def scene(count, objects, classes, sides):
    """Boxes around objects, some beyond the frame, some without area, with scores that tie."""
    rng = np.random.default_rng(count)
    own = rng.integers(objects, size=count)
    size = np.exp(rng.uniform(*np.log(sides), (objects, 2)))[own]
    centre = rng.uniform(0, 640, (objects, 2))[own] + size * rng.normal(0, 0.1, (count, 2))
    half = size * rng.uniform(0.4, 0.6, (count, 2)) * (rng.random((count, 2)) > 0.02)
    boxes = np.hstack([centre - half, centre + half]).astype(np.float32)
    return Detections(
        boxes, rng.random(count, np.float32).round(2), rng.integers(classes, size=count)
    )


def assert_same(found, wanted):
    for name, array in vars(wanted).items():
        assert np.array_equal(getattr(found, name), array)


@pytest.mark.parametrize("iou", [0, 0.45, 0.6, 0.9])
@pytest.mark.parametrize(
    ("count", "objects", "classes", "sides"),
    [
        (1, 1, 1, (8, 30)),
        (12, 3, 2, (8, 30)),
        (1500, 300, 1, (8, 30)),
        (2000, 300, 10, (2, 600)),
        (900, 2, 1, (200, 400)),
    ],
)
def test_it_keeps_what_the_greedy_loop_keeps(route, count, objects, classes, sides, iou):
    found = scene(count, objects, classes, sides)
    wanted = expected(found, iou)
    assert_same(nms.suppress(found, iou), wanted)
    assert_same(nms.suppress(found, iou, 20), wanted[:20])


@pytest.mark.parametrize("limit", [1, 10, 100, None])
def test_a_limit_for_each_class_keeps_each_ones_best(limit):
    found = scene(2000, 40, 30, (20, 400))
    found.labels[found.labels > 20] = 7
    wanted = expected(found, 0.6)
    places = [np.flatnonzero(wanted.labels == label)[:limit] for label in range(30)]
    assert_same(nms.suppress_each_class(found, 0.6, limit), wanted[np.sort(np.concatenate(places))])


def test_tens_of_thousands_of_candidates():
    found = scene(30_000, 3000, 10, (4, 100))
    assert_same(nms.suppress(found, 0.6), expected(found, 0.6))


def test_a_removed_box_removes_no_other(route):
    left = 2 * np.arange(300, dtype=np.float32)[:, None]
    chain = Detections(left * [1, 0, 1, 0] + [0, 0, 10, 10], -left[:, 0], np.zeros(300, int))
    assert_same(nms.suppress(chain, 0.5), chain[::2])


@pytest.mark.parametrize(("iou", "kept"), [(0.5, 2), (0.49, 1)])
def test_an_overlap_of_exactly_the_threshold_is_allowed(route, iou, kept):
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 5]], np.float32)
    assert len(nms.suppress(Detections(boxes, np.ones(2), np.zeros(2, int)), iou)) == kept


def test_a_box_that_overflowed_costs_no_other_class_its_boxes():
    found = scene(1000, 100, 3, (8, 30))
    found.boxes[0], found.labels[0] = np.nan, 3
    kept = nms.suppress(found, 0.45)
    assert_same(kept[kept.labels < 3], expected(found[1:], 0.45))
    found.scores[0] = 1  # so that it is kept before the later candidates are looked at
    kept = nms.suppress(found, 0.1, 220)
    assert_same(kept[kept.labels < 3], expected(found[1:], 0.1)[:219])
