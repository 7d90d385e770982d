"""`--lr`, `--batch`, `--freeze` and `--augment`, and the batch that a GPU gets without them."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.errors import UserError
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import new_network
from aeroyolo.model.start import plan_start, row_of
from aeroyolo.train import crops, paper, quick
from aeroyolo.train.budget import Budget
from aeroyolo.train.run import Run, Tuning
from tests.support import STORED
from tests.support.synthetic import sample_of


def method_of(recipe, samples, **tuning):
    start = plan_start("yolov5p", "abc", size=320)
    run = Run(Budget(epochs=1), STORED, tuning=Tuning(**tuning))
    return recipe.method(new_network(start.graph, start.card), start, samples, run)


@pytest.mark.parametrize("recipe", [quick, paper])
def test_the_rate_and_the_batch_are_the_users(recipe, scenes):
    samples = open_dataset(scenes).split("train")
    usual, tuned = method_of(recipe, samples), method_of(recipe, samples, lr=0.5, batch=6)
    rates = [[g["lr"] for x in own.optimisers for g in x.param_groups] for own in (usual, tuned)]
    assert rates[1][0] == pytest.approx(0.5)
    assert np.divide(*rates) == pytest.approx(recipe.RATE / 0.5)
    assert tuned.sampler.batch(0, 0.0).frames.shape == (6, 320, 320, 3)


@pytest.mark.parametrize("recipe", [quick, paper])
def test_augmentation_has_a_strength(recipe, scenes):
    """One square object, so that a whole box's size tells its zoom."""
    first = open_dataset(scenes).split("train")[0]
    samples = [sample_of(first.path, first.size, [150, 110, 170, 130], [0])]

    def spread_of_zooms(augment):
        sampler = method_of(recipe, samples, augment=augment).sampler
        boxes = np.vstack([sampler.batch(1000 + n, 0.0).objects[:, 2:] for n in range(4)])
        width, height = (boxes[:, 2:] - boxes[:, :2]).T
        return width[np.isclose(width, height, atol=1e-2)].std()

    none, usual, strong = map(spread_of_zooms, (0, 1, 2))
    assert none < 0.01 < usual < strong / 1.3


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_frozen_blocks_compute_what_they_did_and_the_others_learn(recipe, scenes, tmp_path):
    first = api.train("yolov5p", scenes, tmp_path / "first", epochs=0.01, size=64)["checkpoint"]
    tuned = api.train(first, scenes, tmp_path, epochs=0.2, freeze=10, recipe=recipe, lr=0.5)
    before, after = load_checkpoint(first), load_checkpoint(tuned["checkpoint"])
    for layer in (layer for layer in before.graph if layer.is_hidden_conv):
        pairs = zip(before.folded(layer), after.folded(layer), strict=True)
        is_same = all(np.allclose(*pair, rtol=1e-4, atol=1e-6) for pair in pairs)
        assert is_same == (row_of(layer.name) < 10), layer.name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"freeze": 3}, "l0_conv has no trained weights to freeze"),
        ({"freeze": 99}, "fewer blocks than the 99"),
        ({"augment": 3}, "augment is from 0 to 2"),
        ({"lr": math.nan}, "lr must be above 0"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, cause, scenes, tmp_path):
    with pytest.raises(UserError, match=cause):
        api.train("yolov5p", scenes, tmp_path, epochs=1, size=64, **options)


@pytest.mark.parametrize(
    ("multiprocessors", "gigabytes", "budget", "frames"),
    [
        (132, 80, {"minutes": 5}, 33),
        (20, 8, {"minutes": 5}, 5),
        (132, 4.096, {"minutes": 5}, 4),
        (132, 80, {"epochs": 20}, 10),
        (132, 80, {"epochs": 1}, 1),
    ],
)
def test_a_gpus_batch_suits_its_size_and_leaves_enough_steps(
    multiprocessors, gigabytes, budget, frames, monkeypatch
):
    gpu = SimpleNamespace(multi_processor_count=multiprocessors, total_memory=gigabytes * 1e9)
    monkeypatch.setattr(crops, "best_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)
    samples, card = [sample_of(STORED, (640, 640), [], [])] * 1000, plan_start("yolov5p", "a").card
    assert crops.batch_pixels(samples, card, Run(Budget(**budget), STORED)) == frames * 640**2
