"""`--layout` and `--batch`: files that other programs parse, and that aeroyolo reads back."""

import ast

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.export.load import load_integer_graph
from aeroyolo.export.onnx_files import Int8FileBuilder
from aeroyolo.model.load import load_checkpoint
from tests.support import STORED
from tests.support.peer_models import (
    NAMES,
    SIZE,
    anchor_free_model,
    anchor_model,
    assert_same_boxes,
    candidates,
    images_of,
    parsed,
    save,
)
from tests.support.synthetic import random_frame, random_integer_graph

FRAMES = [random_frame(SIZE, seed) for seed in range(3)]
IMAGES = np.concatenate([images_of(frame) for frame in FRAMES])


@pytest.fixture(scope="module", params=["anchors", "anchor-free"])
def source(request, tmp_path_factory):
    model = anchor_model()[0] if request.param == "anchors" else anchor_free_model()
    return save(model, tmp_path_factory.mktemp("source") / "best.pt")


def exported(model, folder, **options):
    return api.export(model, "onnx", folder / "out.onnx", **options)["path"]


def in_onnxruntime(path, images):
    return onnxruntime.InferenceSession(path).run(["output0"], {"images": images})[0]


def in_opencv(path, images):
    network = cv2.dnn.readNetFromONNX(path)
    network.setInput(images)
    return network.forward()


@pytest.mark.parametrize("batch", [1, 3, "dynamic"])
@pytest.mark.parametrize("layout", ["yolov5", "yolov8"])
def test_other_runtimes_and_aeroyolo_find_the_same_boxes(layout, batch, source, tmp_path):
    path = exported(source, tmp_path, size=SIZE, layout=layout, batch=batch)
    count = 2 if batch == "dynamic" else batch
    expected = candidates(source, FRAMES[count - 1], "onnxruntime")
    for run in (in_onnxruntime, in_opencv):
        output = run(path, IMAGES[:count])
        shape = (len(expected), 8) if layout == "yolov5" else (7, len(expected))
        assert output.shape == (count, *shape)
        assert_same_boxes(parsed(output[-1]), expected)
    np.testing.assert_allclose(candidates(path, FRAMES[count - 1]), expected, atol=1e-4)
    assert load_checkpoint(path).card == load_checkpoint(source).card.resized(SIZE)


def test_objectness_is_the_best_score_where_the_head_has_none(tmp_path):
    source = save(anchor_free_model(), tmp_path / "a.pt")
    (rows,) = in_onnxruntime(exported(source, tmp_path, size=SIZE, layout="yolov5"), IMAGES[:1])
    np.testing.assert_allclose(rows[:, 4], candidates(source, FRAMES[0])[:, 4:].max(1), atol=1e-5)


def test_the_metadata_is_as_parsers_read_it(source, tmp_path):
    model = onnx.load(exported(source, tmp_path, size=SIZE, layout="yolov5", batch=2))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert ast.literal_eval(metadata["names"]) == NAMES
    assert [metadata[key] for key in ("imgsz", "batch", "task")] == ["[64, 128]", "2", "detect"]
    assert int(metadata["stride"]) == load_checkpoint(source).card.size_multiple


@pytest.mark.parametrize("layout", ["heads", "yolov5"])
@pytest.mark.parametrize("name", ["int8.onnx", "float.onnx"])
def test_exporting_it_again_gives_the_plain_file(name, layout, tmp_path):
    plain = onnx.load(exported(STORED / name, tmp_path))
    path = exported(STORED / name, tmp_path, layout=layout, batch="dynamic")
    assert onnx.load(path).graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    again = onnx.load(api.export(path, "onnx", tmp_path / "again.onnx")["path"])
    assert (again.graph.node, again.graph.output) == (plain.graph.node, plain.graph.output)
    assert again.metadata_props == plain.metadata_props


def test_an_int8_file_keeps_its_integers_and_decodes_elsewhere(tmp_path):
    onnx.save(
        Int8FileBuilder(theirs := random_integer_graph("yolov5p")).build(), tmp_path / "a.onnx"
    )
    ours = load_integer_graph(path := exported(tmp_path / "a.onnx", tmp_path, layout="yolov5"))
    np.testing.assert_equal(*({k: vars(x) for k, x in y.convs.items()} for y in (ours, theirs)))
    frame = random_frame(ours.card.size)
    for run in (in_onnxruntime, in_opencv):
        rows = parsed(run(path, images_of(frame).numpy())[0])
        # Between runtimes a few integers round the other way, so each column is compared in bulk.
        theirs, own = (np.sort(x, axis=0) for x in (rows, candidates(path, frame)))
        assert (np.abs(theirs - own).mean(axis=0) < 0.03 * own.std(axis=0)).all()


def test_a_changed_decoding_is_refused(tmp_path):
    model = onnx.load(path := exported(STORED / "int8.onnx", tmp_path, layout="yolov5"))
    next(node for node in model.graph.node if node.op_type == "Sub").op_type = "Add"
    onnx.save(model, path)
    with pytest.raises(UserError, match="a decoding other than"):
        api.info(path)


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("onnx", {"layout": "yolo5"}, "Did you mean yolov5"),
        ("onnx", {"batch": 0}, "from 1 to 1024, or dynamic"),
        ("qonnx", {"layout": "yolov5"}, "go with --to onnx: .*--layout"),
        ("qonnx", {"batch": 2}, "go with --to onnx or tensorrt: --batch"),
        ("tensorrt", {"batch": "dynamic"}, "from 1 to 64"),
    ],
)
def test_wrong_options(to, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        api.export(STORED / "int8.onnx", to, tmp_path / "a.onnx", **options)
