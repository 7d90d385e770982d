"""Detectors that decode their heads, saved and exported as YOLOv5's and YOLOv8's files are."""

import warnings

import numpy as np
import onnx
import torch
from torch import nn

from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support import torch_modules
from tests.support.synthetic import random_frame
from tests.support.torch_modules import SPP, Bottleneck, Concat, Conv, Model

NAMES = {0: "boat", 1: "buoy, 'red'", 2: "海"}
SIZE = 128, 64
BINS = 5


class C2f(nn.Module):
    def __init__(self, inputs, half, repeats, add):
        super().__init__()
        self.cv1, self.cv2 = Conv(inputs, 2 * half), Conv((2 + repeats) * half, 2 * half)
        self.m = nn.ModuleList(Bottleneck(half, half, add) for _ in range(repeats))

    def forward(self, x):
        parts = list(self.cv1(x).chunk(2, 1))
        for member in self.m:
            parts.append(member(parts[-1]))
        return self.cv2(torch.cat(parts, 1))


class BottleneckCSP(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.cv1, self.cv4, self.m = Conv(width, 4), Conv(10, width), nn.Sequential(Conv(4, 4, 3))
        self.cv2, self.cv3 = nn.Conv2d(width, 6, 1, bias=False), nn.Conv2d(4, 4, 1, bias=False)
        self.bn, self.act = Conv(1, 10).bn, nn.LeakyReLU(0.2)

    def forward(self, x):
        paths = self.cv3(self.m(self.cv1(x))), self.cv2(x)
        return self.cv4(self.act(self.bn(torch.cat(paths, 1))))


class DFL(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(BINS, 1, 1, bias=False)
        self.conv.weight.data[:] = torch.arange(BINS).view(1, BINS, 1, 1)

    def forward(self, x):
        return self.conv(x.view(x.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1))[:, 0]


def cell_corners(x):
    rows, columns = (torch.arange(side).float() for side in x.shape[2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1]).flatten(1)


class Detect(nn.Module):
    """Anchor-free. Gives (batch, 4 + classes, boxes)."""

    def __init__(self, widths, strides):
        super().__init__()
        self.nc, self.strides, self.dfl, self.middle = len(NAMES), strides, DFL(), 0.5
        self.cv2, self.cv3 = (
            nn.ModuleList(
                nn.Sequential(Conv(n, inner, 3), nn.Conv2d(inner, out, 1)) for n in widths
            )
            for inner, out in ((7, 4 * BINS), (9, self.nc))
        )

    def forward(self, *inputs):
        levels = []
        for x, box, scores, stride in zip(inputs, self.cv2, self.cv3, self.strides, strict=True):
            before, after = self.dfl(box(x)).chunk(2, 1)
            centre = cell_corners(x) + self.middle + (after - before) / 2
            boxes = torch.cat([centre, before + after], 1) * stride
            levels.append(torch.cat([boxes, scores(x).flatten(2).sigmoid()], 1))
        return torch.cat(levels, 2)


class AnchorDecoder(nn.Module):
    """Gives (batch, boxes, 5 + classes). Even a dynamic export of it has fixed grids."""

    def __init__(self, model, strides):
        super().__init__()
        self.model, self.strides = model.model, strides

    def forward(self, images):
        levels, anchors = [], self.model[-1].anchors
        for x, sizes, stride in zip(
            Model.forward(self, images), anchors, self.strides, strict=True
        ):
            values = (
                x.view(x.shape[0], len(sizes), -1, *x.shape[2:]).permute(0, 1, 3, 4, 2).sigmoid()
            )
            grid = np.stack(np.indices([int(side) for side in x.shape[2:]])[::-1], -1)
            centre = (2 * values[..., :2] - 0.5 + torch.tensor(grid[None, None]).float()) * stride
            size = (2 * values[..., 2:4]) ** 2 * sizes[:, None, None] * stride
            levels.append(torch.cat([centre, size, values[..., 4:]], 4).flatten(1, 3))
        return torch.cat(levels, 1)


def anchor_free_model():
    torch.manual_seed(0)
    rows = [
        (-1, Conv(3, 8, 3, 2)),
        (-1, Conv(8, 8, 3, 2, act=nn.Hardswish)),
        (-1, C2f(8, 4, 2, add=True)),
        (-1, Conv(8, 12, 3, 2)),
        (-1, BottleneckCSP(12)),
        (-1, Conv(12, 16, 3, 2)),
        (-1, SPP(16, (3, 5, 9))),
        (-1, nn.Upsample(None, 2, "nearest")),
        ([-1, 4], Concat()),
        (-1, C2f(28, 6, 1, add=False)),
        ([9, 6], Detect([12, 16], [8, 16])),
    ]
    return _lively(Model(rows, NAMES))


def anchor_model():
    """With the module that decodes it."""
    model = _lively(torch_modules.custom_model(NAMES))
    return model, AnchorDecoder(model, [64, 32]).eval()


def _lively(model):
    """So that the outputs depend on the image, through every layer."""
    for norm in (x for x in model.modules() if isinstance(x, nn.BatchNorm2d)):
        norm.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.cat([images_of(random_frame((256, 256), seed)) for seed in (1, 2)]))
    return model.eval().requires_grad_(False)


def images_of(frame):
    return torch.tensor(frame).permute(2, 0, 1)[None] / 255


def export(module, path, batch=1, dynamic=False, half=False, opset=17, **metadata):
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    images = torch.zeros(batch, 3, *SIZE[::-1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter that both programs use is deprecated
        names = {"input_names": ["images"], "output_names": ["output0"]}
        torch.onnx.export(
            module, images, path, dynamo=False, opset_version=opset, dynamic_axes=axes, **names
        )
    model = onnx.load(path)
    if half:
        from onnxruntime.transformers.float16 import convert_float_to_float16

        model = convert_float_to_float16(model, keep_io_types=True)
    onnx.helper.set_model_props(
        model, {k: str(x) for k, x in ({"names": NAMES} | metadata).items()}
    )
    onnx.save(model, path)
    return path


def parsed(output):
    """One frame's decoded output, in either layout, as rows of corners and then scores."""
    if len(output) == 4 + len(NAMES):
        rows = output.T
    else:
        rows = np.hstack([output[:, :4], output[:, 5:] * output[:, 4:5]])
    centre, half = rows[:, :2], rows[:, 2:4] / 2
    return np.hstack([centre - half, centre + half, rows[:, 4:]])


def candidates(model, frame, backend=None):
    """Every box that aeroyolo finds, as such rows."""
    runner = open_runner(model, RunOptions(frame.shape[1::-1], threads=1), backend)
    found, classes = runner.candidates(runner(frame), 0, True), len(runner.card.classes)
    return np.hstack([found.boxes[::classes], found.scores.reshape(-1, classes)])


def assert_same_boxes(ours, theirs, pixels=1e-2, score=1e-4):
    """In any order."""
    assert ours.shape == theirs.shape
    assert ours[:, 4:].std(axis=0).min() > 10 * score
    steps = np.r_[[pixels] * 4, [score] * (ours.shape[1] - 4)]
    distances = (np.abs(ours[:, None] - theirs) / steps).max(axis=2)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1


def save(model, path, **entries):
    torch.save({"model": model, **entries}, path)
    return path
