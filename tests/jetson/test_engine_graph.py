"""What an engine computes around the network, executed in ONNX Runtime."""

import numpy as np
import onnx
import pytest

from aeroyolo.export.load import load_portable_onnx
from aeroyolo.ir.integer_graph import IMAGE_LEVELS
from aeroyolo.jetson import tensors
from aeroyolo.jetson.graph import engine_graph, in_half_precision
from aeroyolo.runtime.starters import locate
from tests.support.nvidia.machine import decoded_on_the_host, tiny_network
from tests.support.nvidia.runtime import session
from tests.support.synthetic import random_frame


def run(model, frames, conf):
    runner = session(model)
    inputs = {"frames": np.stack(frames), "conf": np.full((len(frames), 1), conf, np.float32)}
    return dict(zip([x.name for x in runner.get_outputs()], runner.run(None, inputs), strict=True))


def test_every_pixel_value_becomes_its_documented_level():
    network, card = tiny_network()
    model = engine_graph(network, card, 1, 8)
    model.graph.output.add().name = "image.levels"
    frame = np.random.default_rng(0).permutation(np.arange(32 * 64 * 3) % 256).astype(np.uint8)
    frame = frame.reshape(32, 64, 3)
    levels = run(model, [frame], 0.5)["image.levels"]
    assert (levels[0].transpose(1, 2, 0) == IMAGE_LEVELS[frame]).all()


@pytest.mark.parametrize("model", ["int8", "float", "visdrone-n"])
def test_candidates_count_and_best_are_those_of_decode(model):
    network, card = (
        load_portable_onnx(locate(model), "96x64") if model == "visdrone-n" else tiny_network(model)
    )
    frames, kept = [random_frame(card.size, seed) for seed in range(3)], 50
    graph = engine_graph(network, card, len(frames), kept)
    onnx.checker.check_model(graph, full_check=True)
    expected = decoded_on_the_host(network, card, frames, 0.0, multi_label=True)
    conf = float(np.quantile(expected[0].scores, 0.99))
    outputs = run(graph, frames, conf)
    for index, every in enumerate(expected):
        rows, scores = outputs["candidates"][index], every.scores.reshape(-1, len(card.classes))
        np.testing.assert_allclose(rows[:, :4], every.boxes[:: len(card.classes)], atol=1e-3)
        np.testing.assert_allclose(rows[:, 5:], scores, atol=1e-6)
        assert (rows[:, 4] == rows[:, 5:].max(axis=1)).all()
        assert outputs["count"][index, 0] == (rows[:, 4] >= conf).sum()
        assert (outputs["best"][index] == rows[outputs["places"][index]]).all()
        assert (outputs["best"][index, :, 4] == np.sort(rows[:, 4])[::-1][:kept]).all()
    assert 0 < outputs["count"][0, 0] < len(rows)


def test_fp16_keeps_fractions_of_a_pixel_on_a_wide_frame():
    network, card = tiny_network("float", (4096, 32))
    frames = [random_frame(card.size)]
    exact, half = (
        run(engine_graph(x, card, 1, 8), frames, 0.5)["candidates"][0]
        for x in (network, in_half_precision(network))
    )
    assert 0 < np.abs(exact - half)[:, :4].max() < 0.25  # FP16's own step there is 2 pixels
    assert np.abs(exact - half)[:, 4:].max() < 1e-3


@pytest.mark.parametrize("classes", [1, 10, 80])
def test_the_best_rows_are_kilobytes(classes):
    card = tiny_network()[1].model_copy(update={"classes": ("a",) * classes, "size": (640, 640)})
    kept = tensors.count_kept(card)
    assert kept >= 300
    assert 4 * kept * tensors.row_length(card) <= 128_000
