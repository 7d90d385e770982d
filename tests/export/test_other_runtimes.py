"""The INT8 file in the real OpenVINO and the real TensorRT for RTX."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from aeroyolo import api
from aeroyolo.cpu.runner import Int8OnnxRunner
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.onnx_files import QdqBuilder
from aeroyolo.ir.graph import Graph
from aeroyolo.jetson.qdq import check_qdq
from aeroyolo.model import blocks, pyramids
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from tests.support.synthetic import CLASSES, random_frame, tiny_graph, with_random_weights


def exported(ints, folder, **options):
    """By way of a file in the form that 0.1.0 wrote."""
    onnx.save(QdqBuilder(ints).build(), folder / "old.onnx")
    return api.export(folder / "old.onnx", "onnx", folder / "new.onnx", **options)["path"]


def around(block, activation):
    """Shallow, as one value that is rounded the other way makes all later roundings differ."""
    scope = Scope(activation=activation)
    skip = scope.conv("stem", scope.image(), 32, 6, stride=2)
    x = block(scope.within("block"), scope.conv("down", skip, 32, 3, stride=2), 32, 1)
    scope.head(scope.conv("out", scope.concat([blocks.up(scope, x), skip]), 16), 24)
    graph, card = Graph(tuple(scope.layers)), build_network("yolov5p", CLASSES, 64)[1]
    card = card.model_copy(update={"strides": (2,), "anchors": card.anchors[:1]})
    # Without VNNI, OpenVINO's sums saturate on weights of 8 bits.
    return with_random_weights(graph, card, bits={x.name: 7 for x in graph.convolutions})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "activation"),
    [
        *((x, "relu") for x in (blocks.c3_residual, blocks.c3sfn, pyramids.sppf, pyramids.espp)),
        (blocks.c3_residual, "silu"),
        (blocks.c3sfn, "silu"),  # which mixes int8 and uint8
        (pyramids.sppf, "leaky_relu"),
    ],
)
def test_openvino_gives_what_onnx_runtime_gives(block, activation, tmp_path, monkeypatch):
    for module in ("openvino_telemetry", "openvino.tools.ovc"):  # these would report the import
        monkeypatch.setitem(sys.modules, module, None)
    openvino = pytest.importorskip("openvino")
    path = exported(around(block, activation), tmp_path)
    feed = {"images": (random_frame((64, 64)).transpose(2, 0, 1)[None] / 255).astype(np.float32)}
    expected = onnxruntime.InferenceSession(path).run(None, feed)
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for head, logits in zip(model(feed).to_tuple(), expected, strict=True):
        assert np.abs(head - logits).mean() < 0.1  # over 0.3 with concats of real values


@pytest.mark.slow
def test_the_rtx_builder_runs_every_convolution_of_the_file_in_int8(tmp_path):
    pytest.importorskip("tensorrt_rtx_bindings")
    from aeroyolo.jetson.builder import build_engine
    from aeroyolo.jetson.library import open_library
    from aeroyolo.jetson.precision import runs_in_int8

    ints = tiny_graph()
    engine = build_engine(open_library("rtx"), onnx.load(exported(ints, tmp_path)), "int8", None)
    verdicts = runs_in_int8(engine.layers)
    assert all(verdicts[layer.name] for layer in ints.graph.convolutions)


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["silu", "leaky_relu", "hardswish"])
def test_a_file_with_zero_points_becomes_an_int8_engine(activation, tmp_path):
    pytest.importorskip("tensorrt_rtx_bindings")
    path = exported(around(pyramids.sppf, activation), tmp_path)
    result = api.export(path, "tensorrt", tmp_path / "a.engine", builder="rtx")
    assert result["int8_convolutions"] == result["convolutions"]


def test_the_form_for_tensorrt_has_no_zero_point_and_nearly_the_same_heads(tmp_path):
    ints, frame = around(blocks.c3_residual, "silu"), random_frame((64, 64))
    path = exported(ints, tmp_path, for_tensorrt=True)
    check_qdq(onnx.load(path))
    with pytest.raises(api.UserError, match="zero point"):
        check_qdq(QdqBuilder(ints).build())
    [own], [symmetric] = (Int8OnnxRunner(x, 1)(frame) for x in (ints, load_integer_graph(path)))
    assert 0 < np.abs(own - symmetric).mean() < 0.1
