from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx

from aeroyolo import api
from aeroyolo.cpu import unsigned
from aeroyolo.cpu.runner import Int8OnnxRunner
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.onnx_files import Int8FileBuilder, QdqBuilder, QonnxBuilder, simplified
from aeroyolo.export.onnx_reader import read_integer_graph
from aeroyolo.export.reference import IntegerReference
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IMAGE_SCALE, IntegerConv, IntegerGraph
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support.synthetic import random_frame, random_integer_graph


def float_input(frame):
    return {"images": (frame.transpose(2, 0, 1)[None] / 255).astype(np.float32)}


def run_signed(ints, frame):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = simplified(Int8FileBuilder(ints).build()).SerializeToString()
    heads = onnxruntime.InferenceSession(model, options).run(None, float_input(frame))
    return [head[0].transpose(1, 2, 0) for head in heads]


def run_unsigned(ints, frame):
    return Int8OnnxRunner(ints, 1)(frame)


def run_qonnx(ints, frame):
    outputs = execute_onnx(ModelWrapper(QonnxBuilder(ints).build()), float_input(frame))
    return [outputs[head.name][0].transpose(1, 2, 0) for head in ints.graph.heads]


FORMS = [run_signed, run_unsigned, run_qonnx]


def saturating_graph():
    """Shallow, so that rounding cannot grow, with every kind of layer and full-scale weights."""
    scope, rng = Scope(), np.random.default_rng(0)
    image = scope.image()
    relu = scope.conv("relu", image, 16, 6, stride=2)
    signed = scope.conv("signed", relu, 16, 3, dilation=2, activation="none")
    pooled = scope.emit("pool", "pool", [relu], kernel=5, padding=2)
    mixed = scope.conv("mixed", scope.concat([pooled, signed]), 16, activation="none")
    total = scope.emit("add", "add", [mixed, signed], activation="relu")
    scope.emit("head1", "head", [scope.emit("up", "upsample", [total])], channels=6)
    scope.emit("head2", "head", [mixed], channels=6)
    graph = Graph(tuple(scope.layers))
    scales = {layer.name: np.float32(0.031) for layer in graph if not layer.is_head}
    scales |= {"image": IMAGE_SCALE, "add": np.float32(0.0257), "up": np.float32(0.0257)}
    convs = {}
    for layer in graph.convolutions:
        weight = rng.choice(np.array([-127, 127], np.int8), graph.weight_shape(layer))
        gain = {"relu": 9.1, "head1": 0.3, "head2": 0.3}.get(layer.name, 1.7)
        scale = rng.uniform(0.9, 1.1, layer.channels) * gain / 127 / np.sqrt(weight[0].size)
        zero = np.zeros(layer.channels, np.float32)
        convs[layer.name] = IntegerConv(weight, scale.astype(np.float32), zero)
    return IntegerGraph(build_network("el-yolov5n", "a", 32)[1], graph, convs, scales)


@pytest.mark.parametrize("run", FORMS)
def test_each_form_equals_the_reference_on_inputs_that_saturate(run):
    ints, frame = saturating_graph(), random_frame((32, 32))
    trace = IntegerReference(ints).trace(frame).outputs
    for name, limit in [("relu", 127), ("add", 127), ("signed", 127), ("signed", -128)]:
        assert 0.02 < (trace[name] == limit).mean() < 0.7
    for head, expected in zip(run(ints, frame), IntegerReference(ints).heads(frame), strict=True):
        assert (np.abs(head - expected) < 1e-3).mean() > 0.99


@pytest.mark.parametrize("cautious", [False, True])
def test_silu_as_integer_products_equals_the_signed_file(cautious, monkeypatch):
    if cautious:  # as on a CPU without VNNI
        monkeypatch.setattr(unsigned, "products_saturate", lambda: True)
    ints, frame = saturating_graph(), random_frame((32, 32))
    layers = (replace(x, activation="silu") if x.is_hidden_conv else x for x in ints.graph)
    ints = replace(ints, graph=Graph(tuple(layers)))
    for head, expected in zip(run_unsigned(ints, frame), run_signed(ints, frame), strict=True):
        assert expected.std() > 0.1
        assert (np.abs(head - expected) < 1e-3).mean() > 0.99


@pytest.mark.parametrize("run", FORMS)
def test_each_form_of_a_trained_network_follows_the_reference(run, deployed, scenes):
    ints = load_integer_graph(deployed["onnx"], "128x96")
    frame = read_image(scenes / "val" / "images" / "0000.jpg")[:96, :128]
    exact = open_runner(deployed["float"], RunOptions("128x96"))(frame)
    form, reference, exact = (
        np.concatenate([head.ravel() for head in heads])
        for heads in (run(ints, frame), IntegerReference(ints).heads(frame), exact)
    )
    # One value rounded the other way makes the later layers' rounding errors independent.
    assert np.abs(form - reference).mean() < np.sqrt(2) * np.abs(exact - reference).mean()
    assert np.corrcoef(form, reference)[0, 1] > 0.99


@pytest.mark.parametrize("name", ["el-yolov5p", "lai-yolov5p"])
@pytest.mark.parametrize("builder", [Int8FileBuilder, QdqBuilder])  # the latter wrote 0.1.0's files
def test_the_file_stores_the_integer_graph_exactly(name, builder):
    ints = random_integer_graph(name)
    model = simplified(builder(ints).build())
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (
        8,
        [("", 17)],
    )
    read = read_integer_graph(model, ints.card, Path())
    assert list(read.graph) == [replace(layer, gain=1.0, norm=True) for layer in ints.graph]
    assert read.scales == ints.scales
    for layer, conv in ints.convs.items():
        np.testing.assert_equal(vars(read.convs[layer]), vars(conv))


@pytest.mark.parametrize("name", ["el-yolov5p", "lai-yolov5p"])
def test_the_cpu_runner_loads_without_a_warning(name, capfd):
    heads = run_unsigned(random_integer_graph(name), random_frame((64, 64)))
    assert heads[0].shape == (16, 16, 24)
    assert capfd.readouterr() == ("", "")


def test_a_float_export_equals_its_checkpoint(float_checkpoint, tmp_path):
    path = api.export(float_checkpoint, "onnx", tmp_path / "float.onnx", size="96x64")["path"]
    onnx.checker.check_model(path, full_check=True)
    runners = open_runner(path, RunOptions()), open_runner(float_checkpoint, RunOptions("96x64"))
    for exported, original in zip(*(run(random_frame((96, 64))) for run in runners), strict=True):
        np.testing.assert_allclose(exported, original, atol=2e-3)
    assert open_runner(path, RunOptions(64)).card.size == (64, 64)
