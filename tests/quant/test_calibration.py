"""Ranges, zero points and rounding, and doing without labels."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from aeroyolo import api
from aeroyolo.cpu.runner import Int8OnnxRunner
from aeroyolo.data.formats import open_dataset
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.reference import IntegerReference
from aeroyolo.ir.graph import Graph, Layer, new_layer
from aeroyolo.model.load import load_checkpoint
from aeroyolo.quant import recipe
from aeroyolo.quant.calibrate import Histogram, best_format
from aeroyolo.quant.frames import with_objects
from aeroyolo.quant.rounding import InputMoments
from aeroyolo.quant.runner import BrevitasRunner
from aeroyolo.quant.weights import layer_bits, weight_scales
from aeroyolo.runtime.letterbox import letterbox
from aeroyolo.runtime.runner import RunOptions
from tests.support import STORED

FLOAT = STORED / "float.safetensors"


def histogram(values, gradients=None):
    """By default the gradients are alike but for their signs, and so the errors do not add up."""
    if gradients is None:
        gradients = np.random.default_rng(0).choice([-1, 1], len(values))
    found = Histogram()
    found.add(*([torch.tensor(x).float().view(1, 1, 1, -1)] for x in (values, gradients)))
    return found


def test_calibration_finds_the_least_squared_error():
    values = np.random.default_rng(0).laplace(size=200_000)

    def error(scale):
        return np.mean((np.rint(values / scale).clip(-127, 127) * scale - values) ** 2)

    least = min(map(error, np.linspace(0.02, 0.12, 60)))
    assert error(best_format(histogram(values), False)[0]) < 1.05 * least
    assert all(best_format(histogram(np.zeros(9)), zero)[0] > 0 for zero in (False, True))


def test_a_zero_point_spends_the_levels_on_the_values_that_there_are():
    values = np.random.default_rng(0).uniform(-1, 9, 100_000)
    scale, zero = best_format(histogram(values), with_zero_point=True)
    assert (-zero * scale, (255 - zero) * scale) == pytest.approx((-1, 9), abs=0.25)


def test_rare_values_are_kept_if_the_detections_depend_on_them():
    rng = np.random.default_rng(0)
    values, signs = np.append(rng.uniform(0, 1, 100_000), 4.0), rng.choice([-1.0, 1.0], 100_001)
    weighed = (histogram(values, np.where(values > 1, rare, signs)) for rare in (0.01, 30))
    tops = [127 * best_format(x, False)[0] for x in weighed]
    assert tops[0] < 2 < 3.9 < tops[1]


def test_a_value_whose_errors_add_up_gets_a_level_near_it():
    """As SiLU's least does, which whole regions of a map have."""
    rng = np.random.default_rng(0)
    values = np.append(rng.uniform(0, 30, 100_000), np.full(100, -0.278))
    signs = rng.choice([-1, 1], len(values))
    apart, together = (
        best_format(histogram(values, np.where(values < 0, own, signs)), False)[0]
        for own in (8 * signs, 8)
    )
    assert apart < 0.25 < 0.26 < together < 0.29


@pytest.mark.parametrize(
    "window",
    [
        {"channels": 8, "kernel": 3, "padding": 1},  # in two blocks
        {"channels": 8, "kernel": 3, "padding": 2, "dilation": 2, "stride": 2},
        {"depthwise": True, "kernel": 3, "padding": 1},
    ],
)
def test_rounding_changes_the_sums_less_than_taking_the_nearest_levels(window):
    torch.manual_seed(0)
    source = Layer("x", "conv", (), 128, 1)
    layer = new_layer("y", "conv", [source], **window)
    images = 1 + torch.randn(13, 128, 1, 1) + 0.1 * torch.randn(13, 128, 24, 24)
    images += torch.randn(13, 1, 24, 24)
    moments = InputMoments(layer, source, seed=0)
    for batch in images.split(5):
        moments.add(batch)
    weight, bias = torch.randn(layer.weight_shape(source)).numpy(), np.zeros(layer.channels, "f")
    scales = weight_scales(weight, 5)

    def error(moved, bias):
        steps = scales[:, None, None, None]
        errors = torch.tensor(np.rint(moved / steps).clip(-15, 15) * steps - weight)
        form = layer.stride, layer.padding, layer.dilation, layer.groups
        return conv2d(images, errors, torch.tensor(bias), *form).square().mean()

    assert error(*moments.compensated(weight, bias, scales, 5)) < 0.7 * error(weight, bias)


@pytest.mark.parametrize("activation", ["silu", "leaky_relu", "hardswish"])
def test_zero_points_are_the_same_in_every_interpreter_and_file(activation, tmp_path):
    source, dataset = load_checkpoint(FLOAT), open_dataset(STORED / "dataset")
    slope = 0.2 if activation == "leaky_relu" else Layer.slope
    layers = (
        replace(x, activation=activation, slope=slope) if x.is_hidden_conv else x
        for x in source.graph
    )
    source = replace(source, graph=Graph(tuple(layers)))
    path = recipe.calibrated(source, dataset, layer_bits(source.graph, 8), 0).save(
        tmp_path / "a.safetensors"
    )
    assert b'format_version\\": 2' in path.read_bytes()  # which 0.1.0 refuses
    ints = load_integer_graph(path)
    assert ints.zero_points.keys() == ints.scales.keys() - {"image", "add"}  # which has a ReLU
    again = load_integer_graph(api.export(path, "onnx", tmp_path / "a.onnx")["path"])
    assert (again.zero_points, again.scales) == (ints.zero_points, ints.scales)
    assert {(x.activation, x.slope) for x in again.graph if x.is_hidden_conv} == {
        (activation, slope)
    }
    frame = letterbox(dataset.split("val")[0].read(), source.card.size)[0]
    expected = Int8OnnxRunner(ints, 1)(frame)
    for run in BrevitasRunner(load_checkpoint(path), RunOptions()), IntegerReference(ints).heads:
        for head, logits in zip(run(frame), expected, strict=True):
            assert np.abs(head - logits).mean() < 0.02 * logits.std()


def test_the_float_network_finds_the_objects_of_unlabelled_images(capsys):
    source, samples = load_checkpoint(FLOAT), open_dataset(STORED / "dataset").split("train")
    assert with_objects(samples, source) is samples
    bare = [replace(x, boxes=x.boxes[:0], labels=x.labels[:0]) for x in samples]
    truth = {x.path: x.boxes for x in samples}
    found = with_objects(bare, source, enough=2)
    assert sum(bool(len(x.labels)) for x in found) == 2
    assert all(np.abs(x.boxes[0] - truth[x.path]).max(axis=1).min() < 6 for x in found)
    blind = replace(source, card=source.card.model_copy(update={"conf": 1.0}))
    assert all(x.boxes.tolist() == [[0, 0, *x.size]] for x in with_objects(bare, blind))
    assert "finds nothing" in capsys.readouterr().err


@pytest.mark.slow
def test_quantize_needs_no_labels(tmp_path):
    ignore = shutil.ignore_patterns("*.txt")
    photos = shutil.copytree(STORED / "dataset", tmp_path / "photos", ignore=ignore)
    result = api.quantize(FLOAT, photos, tmp_path / "out", epochs=4)
    assert (result["scores"], result["steps"] > 0) == ({}, True)
    assert result["agreement"]["shared"] == result["agreement"]["float_boxes"] > 0
    assert api.evaluate(result["checkpoint"], STORED / "dataset")["ap"] > 0.6
    assert len(api.sensitivity(FLOAT, photos)["layers"]) == 7
