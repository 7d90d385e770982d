"""YOLOv8 and YOLOv5u: C2f and the anchor-free head, from the file to every target."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.export.load import load_portable_onnx
from aeroyolo.jetson.graph import engine_graph
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.start import plan_start
from aeroyolo.runtime.backends import default_runtime
from aeroyolo.runtime.runner import RunOptions, open_runner
from aeroyolo.train.distil import distillation_loss
from tests.support import STORED
from tests.support.nvidia.runtime import session
from tests.support.peer_models import (
    BINS,
    NAMES,
    anchor_free_model,
    assert_same_boxes,
    candidates,
    images_of,
    parsed,
    save,
)
from tests.support.synthetic import random_frame

FRAME = random_frame((128, 64))
PEER_ROW = [
    12.29,
    3.1557,
    245.09,
    126.15,
    0.0036419,
    0.0017968,
    0.00079407,
    0.0022969,
    0.003206,
    0.01285,
    0.2022,
]


@pytest.fixture(scope="module")
def model():
    return anchor_free_model()


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    return save(model, tmp_path_factory.mktemp("v8") / "best.pt", train_args={"imgsz": 100})


@pytest.fixture(scope="module")
def expected(model):
    return parsed(model(images_of(FRAME))[0].numpy())


@pytest.mark.parametrize("backend", ["torch", "onnxruntime"])
def test_a_pt_computes_what_it_did_in_pytorch(backend, path, expected):
    card = load_checkpoint(path).card
    assert (card.classes, card.size, card.bins) == (tuple(NAMES.values()), (128, 128), BINS)
    assert_same_boxes(candidates(path, FRAME, backend), expected)


@pytest.mark.parametrize(("gpu", "name"), [(True, "torch"), (False, "onnxruntime")])
def test_a_pt_runs_in_pytorch_only_where_there_is_a_gpu(gpu, name, path, monkeypatch):
    def load_driver(library):
        if not gpu:
            raise OSError(library)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr("aeroyolo.cpu.backend.ctypes", SimpleNamespace(CDLL=load_driver))
    assert default_runtime(path).name == name


def test_a_threshold_keeps_the_boxes_whose_best_class_passes(path, expected):
    runner, best = open_runner(path, RunOptions((128, 64))), expected[:, 4:].max(axis=1)
    heads = runner(FRAME)
    found = runner.candidates(heads, np.sort(best)[-10:-8].mean(), False)
    assert np.sort(found.scores) == pytest.approx(np.sort(best)[-9:], abs=1e-4)
    assert not len(runner.candidates(heads, 1.0, False))


def test_an_engines_graph_decodes_it(path, expected):
    graph = engine_graph(*load_portable_onnx(path, (128, 64)), batch=2, kept=8)
    inputs = {"frames": np.stack([FRAME[::-1], FRAME]), "conf": np.zeros((2, 1), np.float32)}
    (rows,) = session(graph).run(["candidates"], inputs)
    assert_same_boxes(np.delete(rows[1], 4, axis=1), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda head: setattr(head, "dfl", nn.Identity()), "without YOLOv8's DFL in layer 10"),
        (lambda head: setattr(head, "one2one_cv2", nn.ModuleList()), "added part one2one_cv2"),
        (lambda head: setattr(head, "__class__", OBB), r"oriented boxes \(OBB\) in layer 10"),
    ],
)
def test_other_heads_are_named(change, message, tmp_path):
    model = anchor_free_model()
    change(model.model[-1])
    with pytest.raises(UserError, match=message):
        load_checkpoint(save(model, tmp_path / "a.pt"))


class OBB(nn.Module):
    pass


def test_training_with_labels_is_refused(path, tmp_path):
    with pytest.raises(UserError, match="anchor-free head, which aeroyolo does not train"):
        api.train(path, STORED / "dataset", tmp_path, epochs=1)


def test_its_head_is_cut_to_the_classes_of_a_dataset(path):
    source = load_checkpoint(path)
    bias = plan_start(source, ["海", "boat"]).tensors["head8.bias"]
    assert np.array_equal(bias, source.tensors["head8.bias"][[*range(4 * BINS), -1, -3]])


def test_the_distance_sees_boxes_and_classes_apart(path):
    card, teacher = load_checkpoint(path).card, torch.randn(2, 4 * BINS + 3, 4, 4)

    def distance(channels, change):
        student = teacher.clone()
        student[:, channels] += change
        terms = distillation_loss([student], [teacher], card)
        return [name for name, term in terms.items() if term > 1e-5]

    assert distance(slice(0, BINS), 3.0) == []  # the same softmax
    assert distance(1, 1.0) == ["box"]
    assert distance(-1, 1.0) == ["class"]
    nothing = torch.full_like(teacher, -20)
    assert distillation_loss([teacher], [nothing], card)["box"] == 0


def test_a_real_file_gives_what_ultralytics_does(real_data):
    """The expected row is from ultralytics 8.4.190, for the same frame."""
    rows = candidates(real_data / "yolov8n" / "car-makes.pt", random_frame((256, 128)))
    np.testing.assert_allclose(rows[rows[:, 4:].max(axis=1).argmax()], PEER_ROW, rtol=1e-3)
