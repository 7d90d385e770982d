"""The rewrites that make ONNX Runtime fast change no result."""

import numpy as np
import pytest

from aeroyolo.cpu.runner import Int8OnnxRunner
from aeroyolo.cpu.stem import find_stem
from aeroyolo.export.reference import IntegerReference
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IMAGE_LEVELS
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from aeroyolo.runtime.decode import decode
from tests.support.synthetic import CLASSES, random_frame, random_integer_graph, with_random_weights

SIZE = (96, 64)


def test_a_level_is_half_its_pixel():
    assert np.array_equal(IMAGE_LEVELS, np.arange(256) >> 1)


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "grouped"),
    [(6, 2, 1, True), (3, 2, 1, True), (3, 1, 1, True), (4, 4, 1, True), (3, 2, 2, False)],
)
def test_each_stem_and_an_upsample_equal_the_reference(kernel, stride, dilation, grouped):
    scope = Scope()
    padding = dilation * (kernel - stride + 1) // 2
    window = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    stem = scope.emit(
        "stem",
        "conv",
        [scope.image()],
        channels=8,
        output_stride=stride,
        activation="relu",
        **window,
    )
    small = scope.conv("down", stem, 8, 3, stride=2)
    scope.head(scope.concat([stem, scope.emit("up", "upsample", [small])]), 24)
    graph = Graph(tuple(scope.layers))
    ints = with_random_weights(graph, build_network("yolov5p", CLASSES, SIZE)[1], 0)
    assert (find_stem(graph, SIZE) is not None) == grouped
    frame = random_frame(SIZE)
    [head], [expected] = Int8OnnxRunner(ints, 1)(frame), IntegerReference(ints).heads(frame)
    assert head.shape == expected.shape
    equal = np.abs(head - expected) < 3e-3  # the reference rounds its heads to 16 bits
    assert equal.all(axis=2).mean() > 0.995


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("share", [0.0, 0.01, 0.6])
def test_heads_cut_to_the_threshold_give_the_same_candidates(share, multi_label):
    ints, frame = random_integer_graph(size=SIZE), random_frame(SIZE)
    heads = Int8OnnxRunner(ints, 1)(frame)
    scores = decode(heads, ints.card, 0.0, multi_label).scores
    conf = float(np.quantile(scores, 1 - share)) if share else 1.0
    runner = Int8OnnxRunner(ints, 1, conf)
    found = runner.candidates(runner(frame), conf, multi_label)
    assert len(found) == pytest.approx(share * len(scores), abs=2)
    np.testing.assert_equal(vars(found), vars(decode(heads, ints.card, conf, multi_label)))


def test_frames_that_run_side_by_side_come_back_in_order():
    ints, frames = random_integer_graph(size=SIZE), [random_frame(SIZE, seed) for seed in range(24)]
    expected = list(map(Int8OnnxRunner(ints, 1), frames))
    np.testing.assert_equal(list(Int8OnnxRunner(ints, 3).stream(frames)), expected)
