import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.ir.graph import Graph, Layer
from aeroyolo.model import blocks
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import Network, conv_arguments, folded_network, new_network
from aeroyolo.model.networks import build_network
from aeroyolo.model.pyramids import PYRAMIDS
from aeroyolo.model.scope import Scope


@pytest.mark.parametrize(
    ("name", "ten_classes", "twenty_classes", "unfolded", "gmacs"),
    [
        ("yolov5n-v5", 1_782_999, 1_796_529, 1_787_815, 2.149),
        ("yolov5s-v5", 7_078_183, 7_105_153, 7_087_815, 8.178),
        ("yolov5s-v5+spp", 7_078_183, 7_105_153, 7_087_815, 8.178),
        ("yolov5s-v5+sppf", 7_078_183, 7_105_153, 7_087_815, 8.178),
        ("yolov5s-v5+simsppf", 7_078_183, 7_105_153, 7_087_815, 8.178),
        ("yolov5m-v5", 21_074_007, 21_114_417, 21_092_775, 25.164),
        ("yolov5l-v5", 46_649_031, 46_702_881, 46_679_815, 57.040),
        ("yolov5x-v5", 87_259_255, 87_326_545, 87_304_935, 108.525),
        ("el-yolov5s-model1", 7_223_124, 7_252_044, 7_233_460, 9.589),
        ("el-yolov5s-model2", 5_428_775, 5_442_305, 5_437_319, 8.872),
        ("el-yolov5s-model3", 1_754_791, 1_768_321, 1_759_367, 6.774),
        ("yolov5s-v5+sppcspc", 10_009_383, 10_036_353, 10_021_831, 9.349),
        ("yolov5s-v5+aspp", 15_338_023, 15_364_993, 15_346_887, 11.376),
        ("yolov5s-v5+rfb", 7_736_903, 7_763_873, 7_747_847, 8.441),
        ("yolov5s-v5+espp", 7_415_079, 7_442_049, 7_425_735, 8.312),
        ("el-yolov5n", 1_904_644, 1_919_164, 1_910_324, 2.554),
        ("el-yolov5s", 7_560_020, 7_588_940, 7_571_380, 9.723),
        ("el-yolov5m", 22_270_116, 22_313_436, 22_291_764, 29.765),
        ("el-yolov5l", 48_977_396, 49_035_116, 49_012_404, 67.267),
        ("el-yolov5x", 91_214_660, 91_286_780, 91_266_100, 127.735),
        ("yolov5n", 1_772_695, 1_786_225, 1_777_447, 2.084),
        ("yolov5s", 7_037_095, 7_064_065, 7_046_599, 7.916),
        ("yolov5m", 20_889_303, 20_929_713, 20_907_687, 23.985),
        ("yolov5l", 46_156_743, 46_210_593, 46_186_759, 53.895),
        ("yolov5x", 86_233_975, 86_301_265, 86_278_375, 101.971),
        ("yolov5s+dfm-cpfn", 5_556_327, 5_575_617, 5_564_999, 14.454),
        ("yolov5s+vb", 8_148_935, 8_175_905, 8_159_239, 8.912),
        ("yolov5s+c3sfn", 6_339_239, 6_366_209, 6_348_423, 6.429),
        ("lai-yolov5s", 6_319_239, 6_338_529, 6_328_551, 14.706),
        ("YOLOv5s+C3SFN+VB+DFM-CPFN", 6_319_239, 6_338_529, 6_328_551, 14.706),
    ],
)
def test_sizes(name, ten_classes, twenty_classes, unfolded, gmacs):
    assert api.info(name)["parameters"] == ten_classes
    assert api.info(name, classes=20)["parameters"] == twenty_classes
    assert api.info(name)["gmacs"] == pytest.approx(gmacs, abs=5e-4)
    with torch.device("meta"):
        network = new_network(*build_network(name, "abcdefghij"))
    assert sum(parameter.numel() for parameter in network.parameters()) == unfolded


def block_graph(block, channels, repeats=1):
    x = Layer("x", "input", (), channels, output_stride=1)
    scope = Scope([x])
    scope.head(block(scope, x, channels, repeats), 1)
    return Graph(tuple(scope.layers))


@pytest.mark.parametrize(
    ("block", "channels", "parameters"),
    [
        (blocks.c3, 128, 74_112),
        (blocks.c3sfn, 128, 35_456),
        (blocks.vb, 128, 143_936),
        *((PYRAMIDS[name], 512, 656_128) for name in ("spp", "sppf", "simsppf")),
        (PYRAMIDS["espp"], 512, 993_024),
        (PYRAMIDS["rfb"], 512, 1_314_848),
        (PYRAMIDS["sppcspc"], 512, 3_587_328),
        (PYRAMIDS["sppcspc-conv"], 512, 7_081_472),
        (PYRAMIDS["aspp"], 512, 8_915_968),
    ],
)
def test_block_sizes(block, channels, parameters):
    graph = block_graph(block, channels)
    layers = graph.convolutions[:-1]
    assert sum(math.prod(graph.weight_shape(x)) + x.channels for x in layers) == parameters


@pytest.mark.parametrize("repeats", [1, 2, 3, 6])
def test_c3sfn_equals_the_block_with_its_splits_and_shuffles(repeats):
    """Random weights of the plain block are dealt out to ours, following each channel's name."""
    torch.manual_seed(0)
    graph, x = block_graph(blocks.c3sfn, 32, repeats), torch.randn(1, 32, 5, 5)
    network = Network(graph, lambda layer: torch.nn.Conv2d(**conv_arguments(graph, layer)))
    convs = network.convs.requires_grad_(False)
    for conv in convs.values():
        conv.bias.zero_()

    def apply(weight, values):
        return functional.conv2d(values, weight).relu()

    def deal(prefix, channels):
        """Give each maker's rows to its part here, and return the order that the parts come in."""
        for maker in {maker for maker, _ in channels}:
            rows = [row for own, row in sorted(channels) if own == maker]
            convs[prefix + (f"from{maker}" if maker else "main")].weight.copy_(makers[maker][rows])
        return [channels.index(channel) for channel in sorted(channels)]

    makers = [torch.randn(16, 32, 1, 1)]
    values, channels = apply(makers[0], x), [(0, row) for row in range(16)]
    for unit in range(repeats):
        first, depthwise = torch.randn(8, 8, 1, 1), convs[f"s{unit}_conv3"].weight
        convs[f"s{unit}_conv1"].weight.copy_(first[:, deal(f"s{unit}_", channels[8:])])
        makers.append(torch.randn(8, 8, 1, 1))
        y = functional.conv2d(apply(first, values[:, 8:]), depthwise, padding=1, groups=8)
        values = torch.stack([values[:, :8], apply(makers[-1], y)], dim=2).flatten(1, 2)
        channels = [name for row in range(8) for name in (channels[row], (unit + 1, row))]
    last = torch.randn(32, 32, 1, 1)
    convs["out"].weight.copy_(last[:, [*deal("", channels), *range(16, 32)]])
    expected = apply(last, torch.cat([values, apply(convs["bypass"].weight, x)], dim=1))
    np.testing.assert_allclose(network(x)[0], convs["head1"](expected), rtol=1e-4, atol=1e-3)


def test_silu_replaces_only_the_activations_that_the_papers_leave_to_it():
    graph = build_network("el-yolov5n", "a", activation="SiLU")[0]
    inside = {layer.activation for layer in graph if layer.name.startswith("l8_")}
    outside = {x.activation for x in graph if x.op == "conv" and not x.name.startswith("l8_")}
    assert (inside, outside) == ({"relu", "none"}, {"silu"})
    assert (
        build_network("yolov5n+simsppf", "a", activation="silu")[0]["l9_out"].activation == "relu"
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("yolov5s+esp", "Did you mean espp"),
        ("yolov5s+rfb+aspp", "one pyramid block"),
        ("el-yolov5s+vb", r"yolov5s\+vb"),
        ("lai-yolov5", "with S one of p, n, s"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        api.info(name)


@pytest.mark.parametrize("name", ["el-yolov5p", "yolov5p+vb+c3sfn+aspp", "yolov5p+rfb"])
def test_a_saved_and_folded_network_computes_the_same(name, tmp_path):
    torch.manual_seed(0)
    graph, card = build_network(name, ["car"], "96x64", "silu")
    network, images = new_network(graph, card), torch.rand(4, 3, 64, 96)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            torch.nn.init.uniform_(module.bias, 0.0, 0.5)
    network(images)
    tensors = {name: tensor.numpy() for name, tensor in network.convs.state_dict().items()}
    loaded = load_checkpoint(Checkpoint(card, graph, tensors).save(tmp_path / "a.safetensors"))
    assert (loaded.card, loaded.graph) == (card, graph)
    heads = zip(folded_network(loaded)(images), network.eval()(images), card.strides, strict=True)
    for folded, original, stride in heads:
        assert folded.shape == (4, 18, 64 // stride, 96 // stride)
        np.testing.assert_allclose(folded, original.detach(), atol=2e-3)
