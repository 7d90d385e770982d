"""Building engines: with the real TensorRT for RTX, and with fakes of the other versions."""

import json
import signal

import numpy as np
import onnx
import pytest

from aeroyolo import api
from aeroyolo.cli.export import show
from aeroyolo.errors import NewerFormat, UserError
from aeroyolo.export.onnx_files import QdqBuilder
from aeroyolo.ir.card import parse_card
from aeroyolo.jetson.builder import Engine, build_engine
from aeroyolo.jetson.card import card_path
from aeroyolo.jetson.export import EngineOptions, count_int8, write_engine
from aeroyolo.jetson.graph import engine_graph, in_half_precision
from aeroyolo.jetson.library import Message, open_library
from aeroyolo.jetson.precision import inspected_layers, runs_in_int8
from aeroyolo.jetson.qdq import check_qdq
from tests.support.nvidia.machine import SURFACES, Machine, tiny_network, write_tiny_onnx
from tests.support.synthetic import random_integer_graph


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


def export(folder, model="int8", **options):
    return api.export(write_tiny_onnx(folder, model), "tensorrt", folder / "a.engine", **options)


def set_constant(network, name, value):
    tensor = next(x for x in network.graph.initializer if x.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(value), name))


def rewire(network, name, index, tensor):
    next(node for node in network.graph.node if node.name == name).input[index] = tensor


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "batch", "convolutions"), [("el-yolov5s", 1, 83), ("yolov5n", 3, 60)]
)
def test_every_convolution_is_int8(name, batch, convolutions, tmp_path):
    ints, path = random_integer_graph(name, "640x384"), tmp_path / "a.engine"
    options = EngineOptions(batch=batch)
    result = write_engine(QdqBuilder(ints).build(), ints.card, name, path, options)
    assert result["convolutions"] == result["int8_convolutions"] == convolutions
    assert result["fused_convolutions"] == 0  # if a later builder does better, tell docs/jetson.md
    assert "fuses the requantising into none of them, so" in "".join(show(result))
    assert path.stat().st_size > sum(conv.weight.size for conv in ints.convs.values())
    assert parse_card(card_path(path).read_text(), path) == ints.card
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a.engine", "a.engine.json"]


def test_a_silent_fall_back_to_float_is_an_error():
    library, (network, card) = open_library(), tiny_network()
    engine = build_engine(
        library, engine_graph(network, card, 1, 64), "int8", compute_capability=75
    )
    with pytest.raises(UserError, match="2 of 2 convolutions in float, not INT8: stem, head8"):
        count_int8(library, engine, ["stem", "head8"])
    with pytest.raises(UserError, match="does not report the precision of stem"):
        count_int8(library, Engine(engine.plan, []), ["stem"])


@pytest.mark.parametrize(("asked", "precision"), [(None, "fp16"), ("FP32", "fp32")])
def test_a_float_model_gives_a_float_engine(asked, precision, tmp_path):
    result = export(tmp_path, "float", precision=asked)
    assert (result["precision"], result["int8_convolutions"]) == (precision, 0)


def test_fp16_convolutions_are_fp16_and_decoding_is_not():
    network, card = tiny_network("float")
    model = engine_graph(in_half_precision(network), card, 1, 64)
    layers = build_engine(open_library(), model, "fp16").layers
    assert {x.input_type for x in layers if x.kind == "correlation"} == {"Half"}
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    types = {x.type.tensor_type.elem_type for x in inferred if x.name.startswith("decode.")}
    assert onnx.TensorProto.FLOAT in types
    assert onnx.TensorProto.FLOAT16 not in types


def test_weights_beyond_fp16_are_named():
    network, _ = tiny_network("float")
    set_constant(network, "down1.bias", np.full(8, 7e4, np.float32))
    with pytest.raises(UserError, match=r"weights of down1\. Use --precision fp32"):
        in_half_precision(network)


def test_the_real_warning_about_unsigned_activations_is_an_error_that_names_the_layers():
    network, card = tiny_network()
    set_constant(network, "zero", np.uint8(0))
    with pytest.raises(UserError, match=r"change the model's results.*stem\.levels.*UINT8"):
        build_engine(open_library(), engine_graph(network, card, 1, 64), "int8")


@pytest.mark.parametrize(
    ("spoil", "arguments", "message"),
    [
        (set_constant, ("zero", np.int8(3)), "not a signed 0 at image.levels"),
        (set_constant, ("zero", np.uint8(0)), "not a signed 0 at image.levels"),
        (set_constant, ("stem.scale", np.float32(0)), "positive constant at stem.levels"),
        (set_constant, ("pool.scale", np.float32(9)), "differ or are missing at pool"),
        (set_constant, ("up.scale", np.float32(9)), "differ or are missing at up, cat"),
        (set_constant, ("depthwise.scale", np.float32(9)), "differ or are missing at add"),
        (rewire, ("down1", 0, "stem.relu"), "without a Q/DQ pair of one scale at down1"),
        (rewire, ("stem.real", 1, "add.scale"), "without a Q/DQ pair of one scale at down1"),
        (rewire, ("down1", 1, "down1.weight"), "behind DequantizeLinear at down1"),
        (rewire, ("down1", 2, "stem.real"), "bias that is not a float constant at down1"),
    ],
)
def test_misplaced_quantisers_are_named_before_the_build(spoil, arguments, message, tmp_path):
    network, card = tiny_network()
    check_qdq(network)
    spoil(network, *arguments)
    with pytest.raises(UserError, match=message):
        write_engine(network, card, "m.onnx", tmp_path / "a.engine", EngineOptions())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("float", {"precision": "int8"}, "aeroyolo quantize"),
        ("int8", {"precision": "fp16"}, "export the float model"),
        ("float", {"precision": "fp61"}, "Unknown precision"),
        ("int8", {"batch": 0}, "from 1 to 64"),
        ("int8", {"builder": "trt"}, "Unknown builder"),
        ("int8", {"timing_cache": "best.safetensors"}, r"should end in \.cache"),
    ],
)
def test_a_wrong_option_is_refused(model, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        export(tmp_path, model, **options)
    with pytest.raises(UserError, match="go with --to onnx or tensorrt"):
        api.export(tmp_path / f"{model}.onnx", "qonnx", tmp_path / "b.onnx", batch=2)


@pytest.mark.parametrize("version", SURFACES)
@pytest.mark.parametrize("precision", ["int8", "fp16", "fp32"])
def test_each_version_is_configured_its_own_way(version, precision, tmp_path, monkeypatch):
    machine = Machine(monkeypatch, version)
    result = export(tmp_path, "int8" if precision == "int8" else "float", precision=precision)
    assert result["int8_convolutions"] == (8 if precision == "int8" else 0)
    assert (result["builder"], result["gpu"]) == (f"TensorRT {version}", "Orin (SM 8.7)")
    ((network, config),) = machine.builds
    pinned = {layer.name for layer in network.layers.values() if layer.precision is not None}
    if not version.startswith("8."):
        assert (network.flags, config.flags, pinned) == (["STRONGLY_TYPED"], set(), set())
        return
    flags = {"int8": {"INT8"}, "fp16": {"FP16", "OBEY_PRECISION_CONSTRAINTS"}, "fp32": set()}
    assert (network.flags, config.flags) == (["EXPLICIT_BATCH"], flags[precision])
    if precision == "fp16":
        nodes = network.model.graph.node
        arithmetic = {x.name for x in nodes if x.op_type in ("Sigmoid", "Mul", "Sub", "ReduceSum")}
        assert arithmetic <= pinned
        assert not pinned & {x.name for x in nodes if x.op_type == "Conv"}


@pytest.mark.parametrize("version", SURFACES)
def test_the_inspector_shows_a_fall_back(version, tmp_path, monkeypatch):
    Machine(monkeypatch, version).float_layers = {"down2", "head4"}
    with pytest.raises(UserError, match="2 of 8 convolutions in float, not INT8: down2, head4"):
        export(tmp_path)
    assert not list(tmp_path.glob("a.engine*"))


@pytest.mark.parametrize("version", SURFACES)
def test_the_inspector_shows_which_convolutions_requantise(version, tmp_path, monkeypatch):
    Machine(monkeypatch, version).fused_layers = {"stem", "down1", "down2", "depthwise"}
    result = export(tmp_path)
    assert (result["int8_convolutions"], result["fused_convolutions"]) == (8, 4)
    assert "".join(show(result)).endswith("into 4 of them.")


def test_a_layer_that_the_inspector_hides_is_not_counted(tmp_path, monkeypatch, capsys):
    Machine(monkeypatch, "10.3.0").hidden_layers = {"stem"}
    assert export(tmp_path)["int8_convolutions"] == 7
    assert "does not report the precision of stem" in capsys.readouterr().err


def test_fused_layers_without_metadata_are_known_by_their_names():
    def layer(name, kind, datatype):
        return {"Name": name, "LayerType": kind, "Inputs": [{"Format/Datatype": datatype}]}

    layers = [
        layer("Reformatting CopyNode for Input Tensor 0 to a + a.relu", "Reformat", "Float"),
        layer(
            "a.weight + a + PWN(a.gate, a.silu) || b", "CaskConvolution", "Four wide Int8 format"
        ),
        layer("c", "CaskGemmConvolution", "Row major linear FP32"),
    ]
    verdicts = runs_in_int8(inspected_layers(json.dumps({"Layers": layers})))
    assert [verdicts[name] for name in "abc"] == [True, True, False]


def test_only_a_warning_that_changes_results_stops_the_build(tmp_path, monkeypatch, capsys):
    machine = Machine(monkeypatch, "8.6.1")
    machine.builder_warnings = 2 * ["- 5 weights are affected: Detected subnormal FP16 values."]
    export(tmp_path)
    assert capsys.readouterr().err.count("subnormal") == 1
    machine.builder_warnings = [
        "Missing scale and zero-point for tensor stem.relu, expect fall back"
    ]
    with pytest.raises(UserError, match=r"change the model's results.*stem\.relu"):
        export(tmp_path)


@pytest.mark.slow
def test_the_timing_cache_is_kept_and_never_fails_a_build(tmp_path, monkeypatch, capsys):
    Machine(monkeypatch, "10.3.0")
    cache = tmp_path / "home" / "aeroyolo" / "tensorrt-10.3.0.cache"
    export(tmp_path)
    export(tmp_path)
    assert cache.read_bytes() == b"timings++"
    cache.write_bytes(b"cut")
    export(tmp_path)
    assert cache.read_bytes() == b"timings+"
    (other := tmp_path / "calibration.cache").write_bytes(b"TRT-8601")
    export(tmp_path, timing_cache=other)
    assert other.read_bytes() == b"TRT-8601"
    export(tmp_path, timing_cache=cache / "under a file.cache")
    said = capsys.readouterr().err
    assert all(fate in said for fate in ("is replaced", "is left as it is", "was not saved"))


def test_only_an_engine_is_replaced(tmp_path):
    export(tmp_path)
    card_path(tmp_path / "a.engine").unlink()
    export(tmp_path)
    (mission := tmp_path / "survey.plan").write_text('{"fileType": "Plan"}')
    (folder := tmp_path / "b.engine").mkdir()
    for path in (mission, folder):
        with pytest.raises(UserError, match="other than an engine"):
            api.export(tmp_path / "int8.onnx", "tensorrt", path)


@pytest.mark.parametrize("has_our_card", [False, True])
def test_another_programs_engine_is_not_replaced(has_our_card, tmp_path):
    path = tmp_path / "a.engine"
    export(tmp_path)
    if not has_our_card:
        card_path(path).unlink()
    theirs = build_engine(open_library(), tiny_network()[0], "int8").plan
    path.write_bytes(theirs)
    with pytest.raises(UserError, match="other than an engine from aeroyolo"):
        export(tmp_path)
    assert path.read_bytes() == theirs


@pytest.mark.parametrize(
    ("content", "error"),
    [('{"labels": ["car"]}', UserError), ('{"format_version": 99, "network": "n"}', NewerFormat)],
)
def test_another_file_in_the_cards_place_is_not_replaced(content, error, tmp_path):
    (beside := tmp_path / "a.engine.json").write_text(content)
    with pytest.raises(error, match=r"a\.engine\.json"):
        export(tmp_path)
    assert beside.read_text() == content and not (tmp_path / "a.engine").exists()


def test_ctrl_c_that_arrives_in_the_logger_stops_the_build(tmp_path, monkeypatch):
    def interrupted(text, is_warning):
        if "Original: " in text:  # the builder's count of layers, once parsing is over
            signal.raise_signal(signal.SIGINT)
        texts.append(text)
        return Message(text, is_warning)

    texts = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("aeroyolo.jetson.library.Message", interrupted)
        export(tmp_path)
    assert not any("LayerType" in text for text in texts) and not list(tmp_path.glob("a.engine*"))
    assert export(tmp_path)["int8_convolutions"] == 8


def test_what_a_machine_lacks_is_named_by_export_and_doctor(tmp_path, monkeypatch):
    machine = Machine(monkeypatch, "10.3.0")
    found = api.doctor()
    assert found["tensorrt"]["found"] == "TensorRT 10.3.0"
    assert found["cuda"]["found"] == "Orin (SM 8.7)"
    with pytest.raises(UserError, match=r"RTX is not installed.*aeroyolo install tensorrt"):
        export(tmp_path, builder="rtx")
    machine.driver.version = 11040
    with pytest.raises(UserError, match=r"CUDA 11\.4.*cuda-bindings<12"):
        export(tmp_path)
    machine.driver.name = None
    assert not api.doctor()["cuda"]["ready"]
    with pytest.raises(UserError, match=r"No NVIDIA GPU.*CUDA_ERROR_NO_DEVICE"):
        export(tmp_path)
    machine.use_classic("8.5.2", like="8.6.1")
    assert "too old" in api.doctor()["tensorrt"]["problem"]
