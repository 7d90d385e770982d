"""The registry, and what holds for every back end in it."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest

from aeroyolo import api
from aeroyolo.cli.export import show
from aeroyolo.errors import UserError
from aeroyolo.export.reference_runner import ReferenceRunner
from aeroyolo.extras import Extra
from aeroyolo.runtime import backends
from tests.support.nvidia.machine import write_tiny_onnx
from tests.support.synthetic import tiny_graph

FILE_TARGETS = [x for x in backends.targets() if backends.FOLDER not in x.writes]


@dataclass(frozen=True)
class NpuOptions:
    cores: int = 1


class Npu(backends.Target[NpuOptions], backends.Runtime):
    options = NpuOptions
    writes = runs = (".npu",)

    def export(self, model, out, size, options):
        return {"kind": self.name, "path": str(out), "bytes": out.write_text("x" * options.cores)}

    def open_runner(self, path, options):
        return ReferenceRunner(tiny_graph((64, 32)))

    def diagnose(self):
        return {self.name: backends.readiness(Extra("npu", "An NPU", ()), lambda: "NPU 1")}


def test_a_new_back_end_is_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(backends.BACKENDS, "npu", f"{__name__}:Npu")
    result = api.export("model.onnx", "NPU", tmp_path / "a.npu", cores=3)
    assert (result["kind"], result["bytes"]) == ("npu", 3)
    assert list(show(result)) == [str(tmp_path / "a.npu")]
    with api.Detector(tmp_path / "a.npu", conf=0) as detector:
        assert len(detector(np.zeros((32, 64, 3), np.uint8)))
    assert api.doctor()["npu"]["found"] == "NPU 1"
    with pytest.raises(UserError, match="go with --to npu: --cores"):
        api.export("model.onnx", "qonnx", tmp_path / "a.onnx", cores=3)


@pytest.mark.slow
@pytest.mark.parametrize("target", FILE_TARGETS, ids=lambda target: target.name)
def test_a_target_replaces_its_own_files_and_no_others(target, tmp_path):
    model, out = write_tiny_onnx(tmp_path), tmp_path / target.output_name
    for _ in range(2):
        result = api.export(model, target.name, out)
        assert (result["kind"], result["path"]) == (target.name, str(out))
    assert {model, *target.files(out)} == set(tmp_path.iterdir())
    for path in target.files(out):
        ours = path.read_bytes()
        path.write_text("my notes")
        with pytest.raises(UserError, match=f"{path.name} exists and holds something other"):
            api.export(model, target.name, out)
        assert path.read_text() == "my notes"
        path.write_bytes(ours)


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("reference", {}, "Unknown target.*Known: onnx, qonnx, tensorrt, fpga"),
        ("qonnx", {"board": "KV260"}, "go with --to fpga: --board"),
        ("qonnx", {"batchs": 2}, "Unknown option 'batchs'. Did you mean batch"),
    ],
)
def test_a_wrong_target_or_option_is_named(to, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        api.export("model.onnx", to, tmp_path / "a.onnx", **options)


def test_a_target_that_runs_nothing_is_no_back_end_for_a_model(tmp_path):
    with pytest.raises(UserError, match=r"Unknown back end 'qonnx'.*onnxruntime, torch"):
        api.Detector(write_tiny_onnx(tmp_path), backend="qonnx")


@pytest.mark.slow
@pytest.mark.parametrize("for_tensorrt", [False, True])
def test_a_concat_joins_real_values_only_on_request(for_tensorrt, tmp_path):
    api.export(write_tiny_onnx(tmp_path), "onnx", tmp_path / "a.onnx", for_tensorrt=for_tensorrt)
    nodes = onnx.load(tmp_path / "a.onnx").graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    joined = {makers[x] for node in nodes if node.op_type == "Concat" for x in node.input}
    assert joined == {"DequantizeLinear" if for_tensorrt else "QuantizeLinear"}
