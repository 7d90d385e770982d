"""The INT8 file in the real OpenVINO and the real TensorRT for RTX."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from aeroyolo import api
from aeroyolo.export.onnx_files import QdqBuilder
from aeroyolo.ir.graph import Graph
from aeroyolo.model import blocks, pyramids
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from tests.support.synthetic import CLASSES, random_frame, tiny_graph, with_random_weights


def exported(ints, folder):
    """By way of a file in the form that 0.1.0 wrote."""
    onnx.save(QdqBuilder(ints).build(), folder / "old.onnx")
    return api.export(folder / "old.onnx", "onnx", folder / "new.onnx")["path"]


def around(block):
    """Shallow, as one value that is rounded the other way makes all later roundings differ."""
    scope = Scope()
    skip = scope.conv("stem", scope.image(), 32, 6, stride=2)
    x = block(scope.within("block"), scope.conv("down", skip, 32, 3, stride=2), 32, 1)
    scope.head(scope.conv("out", scope.concat([blocks.up(scope, x), skip]), 16), 24)
    graph, card = Graph(tuple(scope.layers)), build_network("yolov5p", CLASSES, 64)[1]
    card = card.model_copy(update={"strides": (2,), "anchors": card.anchors[:1]})
    # Without VNNI, OpenVINO's sums saturate on weights of 8 bits.
    return with_random_weights(graph, card, bits={x.name: 7 for x in graph.convolutions})


@pytest.mark.slow
@pytest.mark.parametrize("block", [blocks.c3_residual, blocks.c3sfn, pyramids.sppf, pyramids.espp])
def test_openvino_gives_what_onnx_runtime_gives(block, tmp_path, monkeypatch):
    for module in ("openvino_telemetry", "openvino.tools.ovc"):  # these would report the import
        monkeypatch.setitem(sys.modules, module, None)
    openvino = pytest.importorskip("openvino")
    path = exported(around(block), tmp_path)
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
