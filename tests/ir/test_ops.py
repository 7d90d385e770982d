"""The table's rules, and that every interpreter covers the table."""

from dataclasses import replace
from typing import get_args

import numpy as np
import onnxruntime
import pytest
import torch

from aeroyolo.cpu.runner import Int8OnnxRunner
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.onnx_files import Int8FileBuilder
from aeroyolo.ir.graph import Graph, Layer, new_layer
from aeroyolo.ir.ops import ACTIVATIONS, OPS, Activation, Op
from aeroyolo.ir.validation import check_graph
from aeroyolo.model.network import ACTIVATE
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from tests.support.synthetic import CLASSES, random_frame, tiny_graph, with_random_weights

FINE, COARSE, CELL = (Layer("x", "conv", (), 8, stride) for stride in (1, 4, 0))


def test_every_name_has_its_row():
    assert (set(OPS), set(ACTIVATIONS)) == (set(get_args(Op)), set(get_args(Activation)))


@pytest.mark.parametrize(
    ("op", "inputs", "fields", "form"),
    [
        ("input", [], {}, (3, 1)),
        ("conv", [COARSE], {"channels": 5, "stride": 2}, (5, 8)),
        ("conv", [COARSE], {"depthwise": True}, (8, 4)),
        ("head", [COARSE], {"channels": 24}, (24, 4)),
        ("add", [COARSE, COARSE], {}, (8, 4)),
        ("concat", [CELL, COARSE, COARSE], {}, (24, 4)),
        ("pool", [COARSE], {"kernel": 5, "padding": 2}, (8, 4)),
        ("upsample", [COARSE], {}, (8, 2)),
        ("mean", [COARSE], {}, (8, 0)),
    ],
)
def test_shapes(op, inputs, fields, form):
    assert new_layer("y", op, inputs, **fields).form == form


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("input", [FINE]),
        ("conv", []),
        ("conv", [replace(COARSE, op="head")]),
        ("add", [COARSE]),
        ("add", [COARSE, FINE]),
        ("concat", []),
        ("concat", [FINE, COARSE]),
        ("upsample", [FINE]),
        ("upsample", [CELL]),
    ],
)
def test_inputs_that_do_not_fit(op, inputs):
    with pytest.raises(ValueError, match="y does not fit"):
        new_layer("y", op, inputs)


def test_signs():
    graph = tiny_graph().graph
    signed = {layer.name for layer in graph if graph.is_signed(layer)}
    assert signed == {"depthwise", "reduce", "up", "cat", "head4", "head8"}


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("add", {"activation": "silu"}, "SiLU cannot follow add"),
        ("head4", {"activation": "relu"}, "ReLU cannot follow head4"),
        ("head4", {"kernel": 3, "padding": 1}, "do not go together"),
        ("add", {"channels": 3}, "add does not fit"),
    ],
)
def test_a_layer_that_breaks_its_rule_is_refused(name, fields, message):
    ints = tiny_graph()
    layers = (replace(x, **fields) if x.name == name else x for x in ints.graph)
    with pytest.raises(ValueError, match=message):
        check_graph(Graph(tuple(layers)), ints.card)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_activation_is_the_same_in_pytorch_in_the_file_and_on_the_cpu(activation, tmp_path):
    scope = Scope(activation=activation)
    scope.head(scope.conv("conv", scope.image(), 8), 24)
    card = build_network("yolov5p", CLASSES, 32)[1]
    card = card.model_copy(update={"strides": (1,), "anchors": card.anchors[:1]})
    ints = with_random_weights(Graph(tuple(scope.layers)), card)
    frame, path = random_frame((32, 32)), tmp_path / "a.onnx"
    path.write_bytes(Int8FileBuilder(ints).build().SerializeToString())
    assert load_integer_graph(path).graph["conv"].activation == activation

    def convolved(name, x):
        conv = ints.convs[name]
        return x @ (conv.weight[:, :, 0, 0].T * conv.weight_scale) + conv.bias

    sums = torch.tensor(convolved("conv", (frame >> 1) * ints.scales["image"]))
    scale, activated = ints.scales["conv"], ACTIVATE[activation](sums.clone(), 0.1).numpy()
    assert np.allclose(ACTIVATIONS[activation].function(sums.numpy(), 0.1), activated, atol=1e-6)
    assert (activated.min() >= 0) == ACTIVATIONS[activation].never_negative
    ends = np.subtract(ints.limits(ints.graph["conv"]), ints.zero_point(ints.graph["conv"]))
    expected = convolved("head1", np.rint(activated / scale).clip(*ends) * scale)
    feed = {"images": np.float32(frame.transpose(2, 0, 1)[None] / 255)}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    from_file = onnxruntime.InferenceSession(path, options).run(None, feed)[0][0].transpose(1, 2, 0)
    for head in from_file, Int8OnnxRunner(ints, 1)(frame)[0]:
        assert (np.abs(head - expected) < 1e-3).mean() > 0.99
