"""The FPGA step, with the real finn-plus."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.export.limits import within_dsp_limits
from aeroyolo.export.reference import IntegerReference
from aeroyolo.files import locked_folder
from aeroyolo.fpga import convert
from aeroyolo.fpga.apply_plan import apply_plan
from aeroyolo.fpga.boards import find_board
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.design import write_design
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.layer_check import check_layers, compare_layers
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IntegerConv
from aeroyolo.model.scope import Scope
from tests.support import ROOT, STORED
from tests.support.synthetic import plan_for, random_frame, random_integer_graph, tiny_graph

pytestmark = pytest.mark.slow

SIZE = (224, 160)  # one value is under 0.1% of every layer
FRAME = random_frame(SIZE, seed=1)
KV260, U250 = find_board("KV260"), find_board("U250")


@pytest.fixture(scope="module")
def ints():
    """With dead, saturated and weak channels, as trained networks have."""
    ints = random_integer_graph("el-yolov5n", SIZE)
    convs = dict(ints.convs)
    for name in ("l3_conv", "l8_d1", "head8"):
        conv = convs[name] = replace(convs[name])
        conv.weight_scale[:3] *= [1e-12, 1e-3, 0]
        conv.bias[3] = 1e3
    return within_dsp_limits(replace(ints, convs=convs))


@pytest.fixture(scope="module")
def plan(ints):
    return plan_for(ints, "ZCU104", fps=500)


@pytest.fixture(scope="module")
def dataflow(ints, plan):
    return folded(ints, plan)


def folded(ints, plan):
    dataflow = Dataflow(ints, plan.limits.board)
    apply_plan(dataflow, plan)
    return dataflow


def small_network(ints, name="conv"):
    """A convolution, a pool and a head: quick to convert."""
    scope = Scope()
    image = scope.emit("image", "input", [], channels=3, output_stride=1)
    conv = scope.conv(name, image, 16, 6, stride=2)
    pool = scope.emit("pool", "pool", [conv], kernel=5, padding=2)
    scope.emit("head", "head", [pool], channels=24)
    head = ints.convs["head4"]
    convs = {
        name: ints.convs["l0_conv"],
        "head": IntegerConv(head.weight[:, :16], head.weight_scale, head.bias),
    }
    scales = {"image": ints.scales["image"]} | dict.fromkeys([name, "pool"], ints.scales["l0_conv"])
    return replace(ints, graph=Graph(tuple(scope.layers)), convs=convs, scales=scales)


def test_every_layer_matches_the_reference(ints, dataflow):
    result = compare_layers(dataflow, IntegerReference(ints).trace(FRAME))
    assert result["passed"], result
    assert result["layers"] == len(dataflow.model.graph.node)
    assert result["constant_layers"] == []


def test_a_network_with_silu_max_pools_and_depthwise_convolutions_matches_too():
    result = check_layers(random_integer_graph("lai-yolov5n", 640, activation="silu"), FRAME)
    assert result["passed"], result
    assert (result["size"], result["constant_layers"]) == (list(SIZE), [])


@pytest.mark.parametrize("is_flat", [True, False])
def test_one_sum_that_rounds_otherwise_passes_however_often_it_occurs(is_flat, ints):
    ints = small_network(ints)
    trace = IntegerReference(ints).trace(np.full_like(FRAME, 90) if is_flat else FRAME)
    channel = trace.outputs[ints.graph.heads[0].name][..., 0]
    channel += 1
    result = compare_layers(Dataflow(ints, U250), trace)
    assert result["worst_fraction"] > 0.01 and result["max_step"] == 1
    assert result["passed"] == is_flat


def test_a_corrupted_weight_fails_the_check(ints):
    ints = small_network(ints)
    dataflow = Dataflow(ints, U250)
    name = f"{dataflow.tensors['conv']}_weights"
    weights = dataflow.model.get_initializer(name).copy()
    weights[5, 3] += 1
    dataflow.model.set_initializer(name, weights)
    result = compare_layers(dataflow, IntegerReference(ints).trace(FRAME))
    assert not result["passed"]
    assert result["worst_layer"].startswith("conv (MVAU")


def test_finn_derives_the_same_integers(dataflow):
    stages = [stage for stage in dataflow.stages if stage.kind == "Requant"]
    assert len(stages) == len(dataflow.requantisers)
    for stage in stages:
        ours = dataflow.requantisers[stage.layer.name]
        theirs = stage.op._derive_decoupled_widths(dataflow.model, KV260.part)
        assert stage.op.onnx_node.op_type == "Requant_rtl"
        assert stage["mem_mode"] == "internal_decoupled"
        assert stage["inputDataType"] == f"INT{theirs['x_width']}"
        assert theirs["params_lane_width"] == ours.word_bits
        assert np.abs(ours.offset).max() < 2 ** (theirs["bias_width"] - 1)
        for key, values in (
            ("scale", ours.multiplier),
            ("bias", ours.offset),
            ("shift", ours.shift),
        ):
            assert theirs[key].T.ravel().tolist() == values.tolist()


@pytest.mark.parametrize("name", ["el-yolov5p", "lai-yolov5p"])
def test_the_graph_is_sorted_and_its_streams_agree(name):
    ints = random_integer_graph(name, SIZE)
    dataflow = folded(ints, plan_for(ints, fps=1000))
    graph = dataflow.model.graph
    streams = {graph.input[0].name: ("UINT7", None)}
    constants = {tensor.name for tensor in graph.initializer}
    for stage in dataflow.stages:
        op = stage.op
        for port, name in enumerate(op.onnx_node.input):
            if name not in constants:
                datatype, width = streams.pop(name)  # so each stream has exactly one reader
                assert op.get_input_datatype(port).name == datatype, stage.name
                assert width in (None, op.get_instream_width(port)), stage.name
        for port, name in enumerate(op.onnx_node.output):
            streams[name] = op.get_output_datatype(port).name, op.get_outstream_width(port)
    assert set(streams) == {output.name for output in graph.output}


def test_finn_builds_what_was_planned(ints, plan, dataflow):
    stages = {(stage.layer.name, stage.kind): stage for stage in dataflow.stages}
    for memory in plan.memories:
        if memory.role == "window":
            window = stages[memory.layer, "ConvolutionInputGenerator"]
            assert (window["depth"], window["ram_style"]) == (
                memory.words,
                memory.style,
            )
            assert window.op.get_instream_width() == memory.bits
        elif memory.role == "weights":
            matrix = stages[memory.layer, "MVAU"].op
            assert (matrix.calc_wmem(), matrix.get_instream_width(1)) == (memory.words, memory.bits)
    built = [x for x in dataflow.stages if x.kind == "StreamingFIFO"]
    planned = [
        x
        for x in plan.memories
        if x.role in ("input", "vectors") and x.style != "dram" and not x.long
    ]
    assert sorted((x.layer.name, x["depth"], x.op.get_instream_width()) for x in built) == sorted(
        (x.layer, x.depth, x.bits) for x in planned
    )
    assert all(x.depth >= x.words for x in planned)
    assert all(x.op.onnx_node.op_type.endswith("_rtl") for x in dataflow.stages)


def test_the_folder_suits_stock_qonnx_and_holds_no_layer_names(ints, tmp_path):
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.transformation.infer_datatypes import InferDataTypes
    from qonnx.transformation.infer_shapes import InferShapes

    name = "../odd name; $x"
    ints = small_network(ints, name)
    layers = [replace(x, activation="silu") if x.name == name else x for x in ints.graph]
    ints = replace(ints, graph=Graph(tuple(layers)))
    summary = write_design(ints, plan_for(ints, dsp=40), tmp_path)
    assert json.loads((tmp_path / "design.json").read_text()) == summary
    assert name in {row["layer"] for row in summary["layers"]}
    for path in (*tmp_path.glob("*/*"), tmp_path / "finn.onnx"):
        assert (
            b"odd name" not in path.read_bytes() and str(tmp_path).encode() not in path.read_bytes()
        )

    saved = ModelWrapper(str(tmp_path / "finn.onnx"))
    inferred = saved.transform(InferShapes()).transform(InferDataTypes())
    assert len(saved.graph.node) == summary["hardware_layers"]
    for tensor in saved.get_all_tensor_names():
        assert inferred.get_tensor_shape(tensor) == saved.get_tensor_shape(tensor)
        assert inferred.get_tensor_datatype(tensor) == saved.get_tensor_datatype(tensor)


def test_what_cannot_be_built_is_refused(ints, monkeypatch):
    with pytest.raises(UserError, match=r"DSPs, which is . over 3"):
        plan_for(small_network(ints), dsp=3)
    monkeypatch.setattr(convert.pool.InferPool, "apply", lambda _, model: (model, False))
    with pytest.raises(RuntimeError, match="not hardware layers: MaxPoolNHWC"):
        Dataflow(small_network(ints), U250)


def test_an_export_replaces_its_own_files_and_no_others(ints, tmp_path):
    ints = small_network(ints)
    plan = plan_for(ints, dsp=40)
    for name in ("build.sh", "design.json"):
        (tmp_path / name).write_text("the user's")
        with pytest.raises(UserError, match=f"{name} is not aeroyolo's"):
            write_design(ints, plan, tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == [name]
        (tmp_path / name).unlink()
    first = write_design(ints, plan, tmp_path)["kernel"]
    (tmp_path / "rtl" / "mine.v").write_text("the user's")
    second = write_design(tiny_graph(), plan_for(tiny_graph(), dsp=40), tmp_path)["kernel"]
    third = write_design(ints, plan, tmp_path)["kernel"]
    assert first == third and first["signature"] != second["signature"]
    names = {path.name for path in (tmp_path / "rtl").iterdir()}
    assert names == {*third["sources"], *third["memories"], "mine.v"}
    with pytest.raises(UserError, match="holds a design"):
        api.plan("yolov5p", out=tmp_path)


@pytest.mark.parametrize("model", ["yolov5p", STORED / "int8.onnx"])
def test_a_second_run_into_a_folder_is_refused(model, tmp_path):
    with locked_folder(tmp_path), ThreadPoolExecutor() as other:
        run = other.submit(api.export, model, "fpga", tmp_path, size=64)
        with pytest.raises(UserError, match="Another run"):
            run.result()
    assert not list(tmp_path.iterdir())


def test_a_folder_without_rtl_still_predicts_and_can_be_upgraded(fpga_folder, tmp_path):
    for name in ("integer_graph.onnx", "finn.onnx"):
        shutil.copy(fpga_folder / name, tmp_path)
    (tmp_path / "design.json").write_text('{"format_version": 1}')
    frame = random_frame((64, 32))
    before = api.Detector(tmp_path).runner(frame)
    with pytest.raises(UserError, match=r"export .* --to fpga"):
        api.simulate(tmp_path)
    api.export(tmp_path, "fpga", tmp_path, dsp=60, bitstream=False)
    assert open_folder(tmp_path).kernel.sources
    np.testing.assert_array_equal(before[0], api.Detector(tmp_path).runner(frame)[0])


def test_a_stored_graph_still_finds_its_operations():
    from qonnx.custom_op.registry import getCustomOp

    nodes = onnx.load(STORED / "fpga-1" / "finn.onnx").graph.node
    assert all(getCustomOp(node).onnx_node is node for node in nodes)


def test_a_new_graph_names_our_operations_as_stored_ones_do(fpga_folder):
    """A stored `finn.onnx` finds them by these names, so they may never change."""
    nodes = onnx.load(fpga_folder / "finn.onnx").graph.node
    ours = {(x.domain, x.op_type) for x in nodes if not x.domain.startswith("finn.")}
    kinds = ("DuplicateStreams", "ElementwiseAdd", "StreamingConcat", "Pool", "VVAU")
    kinds += ("UpsampleNearestNeighbour", "LongFIFO", "DramFIFO", "StreamingFIFO", "MVAU")
    kinds += ("Requant", "FMPadding", "ConvolutionInputGenerator", "StreamingDataWidthConverter")
    assert ours == {("aeroyolo.fpga.rtl.ops", f"{kind}_rtl") for kind in kinds}


def test_a_run_is_silent_and_leaves_only_its_folder(tmp_path):
    script = (
        "from pathlib import Path; from tests.support.synthetic import plan_for, tiny_graph\n"
        "from aeroyolo.fpga.design import write_design\n"
        "write_design(tiny_graph(), plan_for(tiny_graph()), Path('out'))"
    )
    places = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    environment = os.environ | places | {"PYTHONPATH": str(ROOT)}
    environment.pop("ORT_DISABLE_TELEMETRY")
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert not list(tmp_path.glob("out/.*"))
