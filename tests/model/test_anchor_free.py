"""YOLOv8 and YOLOv5u: C2f and the anchor-free head, from the file to every target."""

from types import SimpleNamespace

import cv2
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
from tests.support.torch_modules import Conv

FRAME = random_frame((128, 64))
STORED_MEANS = [43.87, 9.791, 82.64, 51.75, 0.6457, 0.518, 0.4887]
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


class GhostConv(nn.Module):
    def __init__(self, inputs, outputs, act=nn.SiLU):
        super().__init__()
        half = outputs // 2
        self.cv1, self.cv2 = Conv(inputs, half, act=act), Conv(half, half, 5, groups=half, act=act)

    def forward(self, x):
        return torch.cat([y := self.cv1(x), self.cv2(y)], 1)


class GhostBottleneck(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Sequential(
            GhostConv(width, 4), nn.Identity(), GhostConv(4, width, nn.Identity)
        )
        self.shortcut = nn.Identity()

    def forward(self, x):
        return self.conv(x) + self.shortcut(x)


class C2(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.cv1, self.cv2 = Conv(width, 12), Conv(12, width)
        self.m = nn.Sequential(GhostBottleneck(6))

    def forward(self, x):
        first, second = self.cv1(x).chunk(2, 1)
        return self.cv2(torch.cat([self.m(first), second], 1))


def test_the_blocks_of_its_p6_and_ghost_variants(tmp_path):
    model, block = anchor_free_model(), C2(12).eval().requires_grad_(False)
    block.f, model.model[4] = -1, block
    expected = parsed(model(images_of(FRAME))[0].numpy())
    assert_same_boxes(candidates(save(model, tmp_path / "a.pt"), FRAME), expected)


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
    with pytest.raises(UserError, match="anchor-free head"):  # as it lacks the dataset's classes
        api.deploy(STORED / "dataset", tmp_path, model=path)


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


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(8):
        cv2.imwrite(str(folder / f"{seed}.png"), random_frame((128, 64), seed))
    return folder


def test_a_stored_int8_file_gives_what_it_gave():
    """The CPU runner computes boxes only in the cells whose best class passes."""
    path = STORED / "anchor-free.onnx"
    runner, every = open_runner(path, RunOptions(conf=0.7)), candidates(path, FRAME)
    outputs = runner(FRAME)
    found = runner.candidates(outputs, 0.7, False)
    passing = every[every[:, 4:].max(axis=1) >= 0.7]
    assert 0 < sum(map(len, outputs[:2])) == len(passing) < len(every)
    np.testing.assert_allclose(found.boxes, passing[:, :4], atol=1e-3)
    np.testing.assert_allclose(every.mean(axis=0), STORED_MEANS, rtol=5e-3)


@pytest.mark.slow
def test_it_is_deployed_to_every_target_without_labels(path, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("aeroyolo.pipeline.deploy_steps.TIMING_SECONDS", 0.05)
    result = api.deploy(photos, tmp_path, model=path, minutes=0, size=(128, 64), board="KV260")
    engine = result["results"]["tensorrt"]
    assert engine["int8_convolutions"] == engine["convolutions"]
    assert result["results"]["fpga_check"]["passed"]
    exact = candidates(path, FRAME)
    for model in (result["int8"], result["onnx"], result["fpga"]):
        errors = np.abs(candidates(model, FRAME) - exact).mean(axis=0)
        assert errors[:4].max() < 0.5 and errors[4:].max() < 0.2 * exact[:, 4:].std(axis=0).min()
