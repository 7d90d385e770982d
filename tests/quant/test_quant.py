import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from onnx.numpy_helper import to_array

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.lower import lower
from aeroyolo.export.onnx_files import QonnxBuilder
from aeroyolo.fpga.layer_check import check_layers
from aeroyolo.ir.graph import Graph
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import folded_network, to_input
from aeroyolo.model.networks import build_network
from aeroyolo.quant import recipe
from aeroyolo.quant.network import QuantNetwork
from aeroyolo.quant.scales import tied_groups
from aeroyolo.quant.weights import layer_bits, weight_scales
from aeroyolo.runtime.images import read_image
from aeroyolo.train.budget import Budget
from aeroyolo.train.crops import wide_batches
from aeroyolo.train.distil import distillation_loss
from aeroyolo.train.run import Run

MIXED = "l8_*=4,l9_*=5,l30_*=6,l28_*=7"


def test_concats_adds_and_upsamples_tie_scales():
    groups = tied_groups(build_network("el-yolov5n", ["a"])[0])
    assert ["l8_fuse", "l8_skip"] in groups
    assert ["l8_cat", "l8_d1", "l8_d3", "l8_d5", "l8_d7"] in groups
    assert ["l10_conv", "l11_up", "l12_cat", "l28_conv", "l29_cat", "l6_out"] in groups
    assert ["l8_add"] in groups


def test_brevitas_computes_in_the_integer_graphs_format(deployed):
    checkpoint = load_checkpoint(deployed["int8"])
    ints, network = lower(checkpoint), QuantNetwork(checkpoint)
    for name, conv in network.convs.items():
        live = ints.convs[name].weight_scale == checkpoint.tensors[f"{name}.weight_scale"]
        levels = ints.convs[name].weight[live]
        assert live.mean() > 0.8
        assert np.array_equal(conv.quant_weight().int().numpy()[live], levels)
        assert (np.abs(levels).max(axis=(1, 2, 3)) > 120).all()
    seen = {}

    def record(layer, inputs):
        seen[layer.name] = network.run_layer(layer, inputs)
        return seen[layer.name]

    with torch.no_grad():
        ints.graph.run(torch.rand(1, 3, 64, 64), record)
    for name, scale in ints.scales.items():
        levels, (least, greatest) = seen[name].numpy() / scale, ints.limits(ints.graph[name])
        assert np.abs(levels - levels.round()).max() < 1e-4
        assert least <= levels.round().min() < levels.round().max() <= greatest


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_the_fast_training_path_equals_brevitas_bit_for_bit(activation, float_checkpoint, scenes):
    source, dataset = load_checkpoint(float_checkpoint), open_dataset(scenes)
    layers = (
        replace(x, activation=activation) if x.activation == "relu" else x for x in source.graph
    )
    source = replace(source, graph=Graph(tuple(layers)))
    network = QuantNetwork(recipe.calibrated(source, dataset, layer_bits(source.graph, MIXED), 0))
    images, results = to_input(wide_batches(dataset.split("val"), source.card, 0, 1)[0], "cpu"), []
    for training in (True, False):
        heads = network.train(training)(images)
        gradients = torch.autograd.grad(sum(x.square().mean() for x in heads), network.parameters())
        results.append((heads, torch.cat([x.flatten() for x in gradients])))
    (fast, fast_gradient), (stock, stock_gradient) = results
    torch.testing.assert_close(fast, stock, rtol=0, atol=0)
    # They differ only at the two end levels, where Brevitas lets a little more through.
    assert torch.cosine_similarity(fast_gradient, stock_gradient, dim=0) > 0.95


@pytest.mark.parametrize(("rate", "kept"), [(recipe.RATE, "qat"), (1.0, "calibration")])
def test_qat_is_kept_only_if_it_helps(rate, kept, deployed, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "FOREIGN_RATE", rate)
    source, dataset = load_checkpoint(deployed["float"]), open_dataset(scenes)
    start = recipe.calibrated(source, dataset, layer_bits(source.graph, 4), 0)
    run = Run(Budget(epochs=1 if kept == "qat" else 0.1), tmp_path / "run")
    result = recipe.run_qat(source, start, dataset, run)
    assert result.training["int8"]["kept"] == kept
    assert result.activation_scales() == start.activation_scales()
    unchanged = np.array_equal(result.tensors["head4.weight"], start.tensors["head4.weight"])
    assert unchanged == (kept == "calibration")


def test_qat_is_judged_on_images_that_it_never_learns_from(scenes):
    samples = open_dataset(scenes).split("train")
    rest, aside = ({s.path for s in part} for part in recipe._set_trial_aside(samples))
    assert (len(rest), len(aside), len(rest | aside)) == (108, 12, 120)


def test_bits_come_from_a_number_patterns_or_a_file(tmp_path):
    graph = build_network("el-yolov5n", ["a"])[0]
    assert set(layer_bits(graph, "6").values()) == set(layer_bits(graph, 6).values()) == {6}
    expected = layer_bits(graph, {"*": 5, "l8_*": 4, "l8_t1": 8})
    assert [expected[name] for name in ("head4", "l8_t2", "l8_t1")] == [5, 4, 8]
    assert layer_bits(graph, "5, L8_* = 4,l8_t1=8,") == expected
    (tmp_path / "a.JSON").write_text(json.dumps(expected), "utf-8-sig")
    assert layer_bits(graph, tmp_path / "a.JSON") == expected
    (tmp_path / "a.JSON").write_text("[4]")
    with pytest.raises(api.UserError, match=r"a\.JSON is not a JSON object"):
        layer_bits(graph, tmp_path / "a.JSON")


def test_few_bits_gain_by_clipping():
    weight = np.random.default_rng(0).laplace(size=(8, 64, 3, 3)).astype(np.float32)

    def error(scales):
        return np.square(np.rint(weight.T / scales).clip(-7, 7) * scales - weight.T).mean()

    assert error(weight_scales(weight, 4)) < 0.85 * error(np.abs(weight).max(axis=(1, 2, 3)) / 7)
    assert weight_scales(0 * weight, 4).min() > 0


def test_each_layers_bits_reach_every_target(deployed, scenes, tmp_path):
    int8 = api.quantize(deployed["float"], scenes, tmp_path, minutes=0, bits=MIXED, score=False)
    onnx = api.export(int8["checkpoint"], "onnx", tmp_path / "a.onnx")["path"]
    ints = load_integer_graph(onnx)
    wanted = layer_bits(ints.graph, MIXED)
    assert {name: conv.bits for name, conv in ints.convs.items()} == wanted
    assert np.abs(ints.convs["l8_t2"].weight).max() == 7
    constants = {x.name: x for x in QonnxBuilder(ints).build().graph.initializer}
    assert {name: to_array(constants[f"{name}.weight.bits"]) for name in wanted} == wanted
    assert check_layers(ints, read_image(scenes / "val/images/0000.jpg")[:128, :160])["passed"]
    again = api.quantize(onnx, scenes, tmp_path / "again", minutes=0, score=False)["checkpoint"]
    assert {name: x.bits for name, x in load_integer_graph(again).convs.items()} == wanted
    design = api.export(onnx, "fpga", tmp_path / "fpga")
    assert design["memory_bytes"] < deployed["results"]["fpga"]["memory_bytes"]


def test_sensitivity_is_what_rounding_that_layer_alone_costs(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("aeroyolo.pipeline.quantising.SENSITIVITY_BATCHES", 1)
    path = api.train("yolov5p", scenes, tmp_path, epochs=3, size=96)["checkpoint"]
    result = api.sensitivity(path, scenes, out=tmp_path)
    assert json.loads((tmp_path / "sensitivity.json").read_text()) == result
    source, rows = load_checkpoint(path), {row["name"]: row for row in result["layers"]}
    assert list(rows) == [layer.name for layer in source.graph.convolutions]
    totals = np.sum([list(row["distance"].values()) for row in rows.values()], axis=0)
    assert totals[0] > 2 * totals[2] > 4 * totals[4] > 0
    exact, rounded = folded_network(source), folded_network(source)
    weight = rounded.convs["l3_conv"].weight
    scales = torch.tensor(weight_scales(weight.numpy(), 4)).view(-1, 1, 1, 1)
    weight.copy_((weight / scales).round().clamp(-7, 7) * scales)
    images = to_input(
        wide_batches(open_dataset(scenes).split("train"), source.card, 0, 1)[0], "cpu"
    )
    distance = sum(distillation_loss(rounded(images), exact(images), source.card).values())
    assert rows["l3_conv"]["distance"]["4"] == pytest.approx(distance.item(), rel=0.02)
