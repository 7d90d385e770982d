"""A machine with the fake GPU and one TensorRT, and small models to build engines from."""

import json
import sys
from enum import IntEnum
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import onnx

from aeroyolo.export.onnx_files import QdqBuilder, RealValuedBuilder
from aeroyolo.jetson import builder, library
from aeroyolo.runtime.decode import decode
from tests.support.nvidia import classic, runtime, signatures
from tests.support.nvidia.driver import FakeDriver
from tests.support.synthetic import tiny_graph

SURFACES = json.loads(signatures.RECORDED.read_text())
VERSIONS = ("rtx", *SURFACES)


class Machine:
    def __init__(self, monkeypatch, version="rtx"):
        self.monkeypatch, self.driver = monkeypatch, FakeDriver()
        self.rtx = library.open_library("rtx")
        self.plans, self.builds, self.builder_warnings = {}, [], []
        self.float_layers, self.hidden_layers, self.fused_layers = set(), set(), set()
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", self.driver)
        self._use_rtx() if version == "rtx" else self.use_classic(version)

    def use_classic(self, version, like=None):
        """In place of TensorRT for RTX, with the interface of the version `like`."""
        surface, trt = SURFACES[like or version], ModuleType("tensorrt")
        trt.__version__, trt.__spec__ = version, ModuleSpec("tensorrt", None)
        trt.ILogger = self.rtx.trt.ILogger
        if "IBuilderConfig.progress_monitor" in surface:
            trt.IProgressMonitor = self.rtx.trt.IProgressMonitor
        for name in signatures.ENUMS.split():
            setattr(trt, name, IntEnum(name, surface[name]))
        for fake in (classic.Builder, classic.OnnxParser, runtime.Runtime):
            setattr(trt, fake.__name__, self._held(fake, trt, surface))
        self.monkeypatch.setitem(sys.modules, "tensorrt", trt)
        self.monkeypatch.setitem(library.MODULES, "rtx", ("not_installed",))

    def _use_rtx(self):
        """The builder is the real one; only the runtime is not."""
        trt, build = self.rtx.trt, builder.build_engine

        def remembering(library, model, *options):
            engine = build(library, model, *options)
            self.plans.setdefault(engine.plan, runtime.Plan(model, requires_user_allocation=True))
            return engine

        fake = self._held(runtime.Runtime, trt, signatures.read_surface(trt))
        self.monkeypatch.setattr(trt, "Runtime", fake)
        self.monkeypatch.setattr(builder, "build_engine", remembering)

    def _held(self, fake, trt, surface):
        return signatures.held_call(partial(fake, self, trt), f"{fake.__name__}.__init__", surface)


class DequantisedBuilder(RealValuedBuilder):
    def __init__(self, ints):
        super().__init__(ints.graph, ints.card.model_copy(update={"precision": "float"}))
        self.convs = ints.convs

    def parameters(self, layer):
        conv = self.convs[layer.name]
        weight = conv.weight * conv.weight_scale.reshape(-1, 1, 1, 1)
        return self.constant(f"{layer.name}.weight", weight), conv.bias


def tiny_network(precision="int8", size=(64, 32)):
    """The ONNX file's graph and card."""
    writer = (QdqBuilder if precision == "int8" else DequantisedBuilder)(tiny_graph(size))
    return writer.build(), writer.card


def write_tiny_onnx(folder, precision="int8", size=(64, 32)):
    onnx.save(tiny_network(precision, size)[0], folder / f"{precision}.onnx")
    return folder / f"{precision}.onnx"


def decoded_on_the_host(network, card, frames, conf, multi_label=False):
    """What an engine has to equal: the plain network's heads through `decode`."""
    session, found = runtime.session(network), []
    for frame in frames:
        images = frame.transpose(2, 0, 1)[None] / np.float32(255)
        heads = [head[0].transpose(1, 2, 0) for head in session.run(None, {"images": images})]
        found.append(decode(heads, card, conf, multi_label))
    return found


def assert_same(found, expected):
    assert found.labels.tolist() == expected.labels.tolist()
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
