"""Float ONNX files as YOLOv5 and Ultralytics export them."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from torch import nn

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.model.checkpoint import Checkpoint
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import new_network
from aeroyolo.model.networks import build_network
from tests.support import STORED
from tests.support.peer_models import (
    NAMES,
    SIZE,
    anchor_free_model,
    anchor_model,
    assert_same_boxes,
    candidates,
    export,
    images_of,
    parsed,
    save,
)
from tests.support.synthetic import random_frame
from tests.support.torch_modules import Conv

FRAME = random_frame((192, 128))  # not the size of the export


def decoder(kind):
    return anchor_free_model() if kind == "anchor-free" else anchor_model()[1]


@pytest.mark.parametrize("kind", ["anchors", "anchor-free"])
@pytest.mark.parametrize("options", [{"batch": 3}, {"dynamic": True, "opset": 12}, {"half": True}])
def test_an_export_computes_what_pytorch_did(kind, options, tmp_path):
    model = decoder(kind)
    metadata = {"stride": 64} if kind == "anchors" else {"imgsz": [64, 128]}
    path = export(model, tmp_path / "best.onnx", **options, **metadata)
    card = load_checkpoint(path).card
    assert (card.classes, card.size, card.network) == (tuple(NAMES.values()), SIZE, "best")
    limits = {"pixels": 4, "score": 4e-3} if "half" in options else {}
    assert_same_boxes(candidates(path, FRAME), parsed(model(images_of(FRAME))[0].numpy()), **limits)


def test_it_gets_the_layers_and_names_of_its_pt(tmp_path):
    model = anchor_free_model()
    paths = save(model, tmp_path / "a.pt"), export(model, tmp_path / "a.onnx")
    ours, theirs = ({x["name"]: x for x in api.info(path, size=SIZE)["layers"]} for path in paths)
    assert ours.keys() - theirs.keys() == {"l4_b0_conv"}  # a Conv where a Bottleneck would be
    assert all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
    pools = [x.kernel for x in load_checkpoint(paths[1]).graph if x.op == "pool"]
    assert pools == [3, 3, 5]


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["a", "b", "c"], ("a", "b", "c")),
        ('{"2": "c", "0": "a", "1": "b"}', ("a", "b", "c")),
        ("__import__('os')", ("0", "1", "2")),
        ("[" * 100_000, ("0", "1", "2")),
    ],
    ids=["list", "json", "code", "nested"],
)
def test_class_names(names, classes, exported, tmp_path):
    helper.set_model_props(exported, {"names": str(names)})
    onnx.save(exported, tmp_path / "a.onnx")
    assert load_checkpoint(tmp_path / "a.onnx").card.classes == classes


@pytest.fixture
def exported(once):
    return onnx.load(once("export", lambda folder: export(anchor_free_model(), folder / "a.onnx")))


class Gated(Conv):
    def forward(self, x):
        return self.conv(x) * nn.functional.adaptive_avg_pool2d(self.conv(x), 1).sigmoid()


class SelfAttending(Conv):
    def forward(self, x):
        y = self.conv(x)
        cells = y.flatten(2)
        return ((cells @ cells.transpose(1, 2)).softmax(2) @ cells).view(y.shape)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: setattr(rows[3], "__class__", Gated), r"attention \(a Mul.* in layer 3"),
        (lambda rows: setattr(rows[3], "__class__", SelfAttending), r"attention .* in layer 3"),
        (lambda rows: setattr(rows[5], "act", nn.Mish()), "the activation Mish in layer 5"),
        (lambda rows: setattr(rows[7], "mode", "bilinear"), "linear Resize by 2.* in layer 7"),
        (lambda rows: setattr(rows[2], "cv2", Conv(16, 8, groups=2)), "2 groups in layer 2"),
        (lambda rows: setattr(rows[10], "middle", 0.0), "a decoding other than .* in its head"),
        (lambda rows: rows[10].cv3[1].append(nn.Sigmoid()), "a decoding other than"),
    ],
)
def test_what_we_lack_is_named_with_its_layer(change, message, tmp_path):
    model = anchor_free_model()
    change(model.model)
    with pytest.raises(UserError, match=message):
        load_checkpoint(export(model.eval(), tmp_path / "a.onnx"))


def add_node(operator):
    return lambda model: model.graph.node.append(helper.make_node(operator, ["output0"], ["x"]))


def add_masks(model):
    model.graph.output.append(helper.make_tensor_value_info("output1", 1, [1, 32, 16, 32]))


def set_input(axis, value):
    def change(model):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_value = value

    return change


def keep_outside(place):
    """Older releases of onnx would read the file, from the working directory."""

    def change(model):
        tensor = onnx.TensorProto(name="x", data_location=onnx.TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value="other.bin")
        place(model).CopyFrom(tensor)

    return change


def make_a_huge_constant(model):
    model.graph.initializer.append(numpy_helper.from_array(np.array([10**6, 10**6]), "sides"))
    model.graph.node[-1].input.append("huge")
    model.graph.node.insert(0, helper.make_node("ConstantOfShape", ["sides"], ["huge"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (add_masks, "a segmentation head.*give a detection model"),
        (lambda model: helper.set_model_props(model, {"task": "pose"}), "a pose head"),
        (add_node("NonMaxSuppression"), "Export it again without NMS"),
        (add_node("QuantizeLinear"), "Give the float file"),
        (set_input(1, 4), "takes 4 channels"),
        (set_input(2, 100_000), "a side's limit is 4,096"),
        (lambda model: setattr(model.opset_import[0], "version", 9), "opset 11 or later"),
        (lambda model: model.graph.initializer.pop(0), "damaged: nothing makes"),
        (lambda model: setattr(model.graph.node[-1], "op_type", "Loop"), "the operator Loop"),
        *(
            (keep_outside(place), "keeps its weights in other files")
            for place in (
                lambda model: model.graph.node[0].attribute.add().t,
                lambda model: model.graph.node[0].attribute.add().sparse_tensor.values,
                lambda model: model.graph.node[0].attribute.add().g.initializer.add(),
                lambda model: model.functions.add().node.add().attribute.add().tensors.add(),
            )
        ),
        (make_a_huge_constant, "limit of 1,000,000,000 values"),
    ],
)
def test_other_files_say_what_to_do(change, message, exported, tmp_path):
    change(exported)
    onnx.save(exported, tmp_path / "a.onnx")
    with pytest.raises(UserError, match=message):
        api.info(tmp_path / "a.onnx")


@pytest.mark.parametrize("name", ["lai-yolov5p+aspp", "el-yolov5p"])
def test_a_float_file_of_ours_is_its_checkpoint_again(name, tmp_path):
    graph, card = build_network(name, ["a"], 64, "silu")
    state = new_network(graph, card).convs.state_dict()
    source = Checkpoint(card, graph, {key: x.float().numpy() for key, x in state.items()})
    api.export(source.save(tmp_path / "a.safetensors"), "onnx", tmp_path / "a.onnx")
    again = load_checkpoint(tmp_path / "a.onnx")
    assert again.card == card
    for layer in graph:
        twin = again.graph[layer.name]
        assert (twin.op, twin.inputs, twin.form) == (layer.op, layer.inputs, layer.form)
        assert (twin.activation, twin.span) == (layer.activation, layer.span)
    for layer in graph.convolutions:
        np.testing.assert_equal(again.folded(again.graph[layer.name]), source.folded(layer))


def test_a_stored_float_file_runs_at_another_size():
    ours, theirs = (candidates(STORED / x, FRAME) for x in ("float.onnx", "float.safetensors"))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_the_released_file_is_its_pt_and_gives_its_own_output(real_data):
    paths = [real_data / "yolov5n" / f"yolov5n.{suffix}" for suffix in ("onnx", "pt")]
    ours, theirs = map(load_checkpoint, paths)
    assert ours.card == theirs.card
    assert {x.name for x in ours.graph.convolutions} == {x.name for x in theirs.graph.convolutions}
    frame = random_frame((640, 640))
    session = onnxruntime.InferenceSession(paths[0])
    (output,) = session.run(None, {"images": images_of(frame).to(torch.float16).numpy()})
    best = [
        np.sort(x[:, 4:].max(axis=1))[-100:]
        for x in (parsed(output[0]), candidates(paths[0], frame))
    ]
    np.testing.assert_allclose(*best, rtol=0.05)
