import itertools
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.export.lift import load_trainable
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import folded_network, new_network, to_input
from aeroyolo.model.networks import build_network
from aeroyolo.model.start import plan_start
from aeroyolo.runtime.images import encode_jpeg
from aeroyolo.train import budget, paper
from aeroyolo.train.anchors import fit_anchors
from aeroyolo.train.crops import CropSampler, wide_batches
from aeroyolo.train.run import Run
from aeroyolo.train.state import Position
from aeroyolo.train.weight_transfer import with_measured_norms, with_standard_magnitudes
from tests.support.synthetic import sample_of

CPU = torch.device("cpu")


def test_anchors_fit_each_heads_objects_and_unused_heads_keep_theirs():
    card = build_network("el-yolov5n", ["a"], 640)[1]
    sizes = np.repeat([(6.0, 8), (12, 16), (28, 20)], 10, axis=0)
    sample = sample_of(Path(), (1280, 720), np.hstack([0 * sizes, sizes]), [0] * 30)
    assert fit_anchors(card, [sample]).anchors == (((3, 4), (6, 8), (14, 10)), *card.anchors[1:])
    assert paper.fit_anchors(card, [sample], ()) == card
    specks = replace(sample, boxes=sample.boxes / 4)
    assert paper.fit_anchors(card, [specks], ()) == fit_anchors(card, [specks])


@pytest.mark.slow
def test_minutes_bound_training_and_qat(scenes, tmp_path, monkeypatch):
    """On a made-up clock, which moves only when a batch is drawn."""
    ticks, now, draw = itertools.count(2, 2), [0], CropSampler.batch

    def slow(sampler, *arguments):
        now[0] = next(ticks)
        return draw(sampler, *arguments)

    monkeypatch.setattr(CropSampler, "batch", slow)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: now[0]))
    trained = api.train("el-yolov5n", scenes, tmp_path, minutes=0.25, size=64)
    quantised = api.quantize(trained["checkpoint"], scenes, tmp_path, minutes=1, score=False)
    assert 11 <= trained["seconds"] <= 15
    assert 56 <= quantised["seconds"] <= 60
    assert quantised["steps"] > 0
    assert now[0] == trained["seconds"] + quantised["seconds"]


def test_the_network_learns(float_checkpoint, scenes):
    assert api.evaluate(float_checkpoint, scenes)["ap50"] > 0.5


def test_the_paper_recipe_has_the_papers_settings(scenes, tmp_path):
    result = api.train("el-yolov5p", scenes, tmp_path, recipe="paper", epochs=1, size=64)
    checkpoint = load_checkpoint(result["checkpoint"])
    assert result["steps"] == math.ceil(120 / 64)
    assert checkpoint.graph["l0_conv"].activation == "silu"
    start = plan_start("el-yolov5p", "ab")
    run, samples = Run(budget.Budget(epochs=200), tmp_path), open_dataset(scenes).split("train")
    method = paper.method(new_network(start.graph, start.card), start, samples, run)
    assert method.sampler.batch(0, 0.0).frames.shape == (8, 640, 640, 3)
    rates = [method.rate_factor(Position(epochs=n, passed=n / 200)) for n in (1.5, 100, 200)]
    assert rates == pytest.approx([0.5, 0.6, 0.2], abs=1e-3)
    groups = method.optimisers[0].param_groups
    settings = [(x["lr"], x["momentum"], x["weight_decay"], x["nesterov"]) for x in groups]
    assert settings == [(0.01, 0.937, 0.0005, True), (0.01, 0.937, 0, True)]


@pytest.mark.parametrize("kind", ["float", "int8", "onnx"])
def test_weights_are_prepared_without_changing_what_they_compute(kind, deployed, scenes):
    source = load_trainable(deployed[kind])
    start = plan_start(source, source.card.classes)
    frames = wide_batches(open_dataset(scenes).split("train"), source.card, 0, 2)
    if kind != "float":
        start = with_measured_norms(start, frames)
    tensors = with_standard_magnitudes(start).tensors
    network = new_network(start.graph, start.card, tensors).train(kind != "float")
    images = to_input(np.concatenate(frames), CPU)
    with torch.no_grad():
        torch.testing.assert_close(
            network(images), folded_network(source)(images), atol=0.1, rtol=0
        )


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_fine_tuning_for_other_classes_beats_training_from_scratch(
    kind, deployed, scenes, tmp_path
):
    dataset, size = open_dataset(scenes), load_checkpoint(deployed["float"]).card.size
    dataset.classes = tuple(f"new {name}" for name in dataset.classes)
    tuned = api.train(deployed[kind], dataset, tmp_path / "tuned", epochs=1)
    assert load_checkpoint(tuned["checkpoint"]).card.classes == dataset.classes
    assert (tuned["layers_taken"], tuned["layers"]) == (79, 83)
    scratch = api.train("el-yolov5n", dataset, tmp_path / "scratch", epochs=1, size=size)
    assert tuned["scores"]["float"]["ap50"] > scratch["scores"]["float"]["ap50"] + 0.1


@pytest.mark.slow
def test_an_image_with_3000_boxes_trains_in_ordinary_memory(tmp_path):
    rng = np.random.default_rng(0)
    for split, seed in (("train", 1), ("val", 2)):
        for folder in ("images", "labels"):
            (tmp_path / "data" / split / folder).mkdir(parents=True)
        image = rng.integers(0, 255, (640, 640, 3), np.uint8)
        (tmp_path / f"data/{split}/images/{seed}.jpg").write_bytes(encode_jpeg(image))
        rows = np.column_stack(
            [[0] * 3000, rng.uniform(0.1, 0.9, (3000, 2)), rng.uniform(0.01, 0.1, (3000, 2))]
        )
        np.savetxt(tmp_path / f"data/{split}/labels/{seed}.txt", rows, "%g")
    script = """
import pathlib, re, sys
from aeroyolo import api
for recipe in ("default", "paper"):
    api.train("el-yolov5p", *sys.argv[1:], epochs=3, recipe=recipe)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    command = [sys.executable, "-c", script, tmp_path / "data", tmp_path / "out"]
    kilobytes = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert kilobytes < 3_000_000
