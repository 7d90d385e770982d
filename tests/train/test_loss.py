import math

import numpy as np
import pytest
import torch

from aeroyolo.model.networks import build_network
from aeroyolo.runtime.decode import decode
from aeroyolo.train import paper, quick
from aeroyolo.train.assign import Assigner
from aeroyolo.train.batches import Batch
from aeroyolo.train.iou import alpha_ciou
from aeroyolo.train.matching import match
from aeroyolo.train.muon import orthogonalise

CARD = build_network("el-yolov5n", ["a", "b"], 64)[1]


def batch_of(objects, ignored=(), images=1):
    rows = (
        np.array(objects, np.float32).reshape(-1, 6),
        np.array(ignored, np.float32).reshape(-1, 5),
    )
    return Batch(np.zeros((images, 64, 64, 3), np.uint8), *rows)


def free_heads():
    return [torch.zeros(1, 21, 64 // s, 64 // s, requires_grad=True) for s in CARD.strides]


def loss_of(recipe, heads, batch, alpha=1.0, passed=1.0, capacities=()):
    """The loss of these logits, through heads that pass them on unchanged."""
    identity = torch.nn.Conv2d(21, 21, 1).requires_grad_(False)
    identity.weight.copy_(torch.eye(21)[..., None, None])
    identity.bias.zero_()
    arrays = Assigner(CARD, recipe.MAX_RATIO, recipe.RESCUE, capacities)(batch)
    targets = {name: torch.from_numpy(array) for name, array in arrays.items()}
    matching = match(heads, [identity] * 4, targets, CARD)
    return recipe.loss(matching, CARD, alpha, torch.tensor(passed))


@pytest.mark.parametrize("capacities", [(), (2000,) * 4, (3,) * 4])
@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        (quick, [0.468686, 5.53556, 0.0968036, 0.0421536]),
        (paper, [1.18077, 0.253949, 0.252098, 0.0106815]),
    ],
)
def test_padding_changes_neither_loss_nor_gradient(recipe, expected, capacities):
    """The values are release 0.1.0's, which had no padding. Three rows a head are far too few."""
    rng = np.random.default_rng(0)
    corners, sizes = rng.uniform(0, 24, (60, 2)), rng.uniform(2, 40, (60, 2))
    images, labels = rng.integers(8, size=(60, 1)), rng.integers(2, size=(60, 1))
    batch = batch_of(np.hstack([images, labels, corners, corners + sizes]), [(1, 8, 8, 40, 30)], 8)
    logits = (rng.normal(size=(8, 21, 64 // s, 64 // s)) for s in CARD.strides)
    heads = [torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in logits]
    terms = list(loss_of(recipe, heads, batch, 3.0, 0.7, capacities).values())
    gradient = torch.cat([x.flatten() for x in torch.autograd.grad(sum(terms), heads)])
    assert [x.item() for x in (*terms, gradient.norm())] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("alpha", "expected"), [(1, 0.622017), (3, 0.921344)])
def test_alpha_ciou(alpha, expected):
    loss, iou = alpha_ciou(torch.tensor([[2.0, 1, 4, 2]]), torch.tensor([[2.5, 2, 3, 4]]), alpha)
    assert (loss.item(), iou.item()) == pytest.approx((expected, 0.428571), abs=1e-5)


@pytest.mark.parametrize(
    ("centre", "cells"),
    [
        ((18, 30), {(3, 2), (3, 1), (4, 2)}),
        ((2, 62), {(7, 0)}),
        ((20, 28), {(3, 2)}),
    ],
)
def test_a_box_is_assigned_to_its_cell_and_the_nearer_neighbours(centre, cells):
    x, y = centre
    batch, shape = batch_of([(0, 1, x - 5, y - 5, x + 5, y + 5)]), (1, 8, 8, 2)
    card = CARD.model_copy(update={"strides": (8,), "anchors": (((41, 10), (12, 12)),)})
    [positives] = Assigner(card, 4.0, rescue=False).positives(batch)
    _, rows, columns, anchors = np.unravel_index(positives.index, shape)
    assert sorted(zip(rows, columns, strict=True)) == sorted(cells)
    assert set(anchors) == {1}


def test_an_object_that_suits_no_anchor_takes_the_nearest():
    batch = batch_of([(0, 1, 17.5, 21, 18.5, 23)])
    for rescue, counts in ((False, [0, 0, 0, 0]), (True, [1, 0, 0, 0])):
        assert [len(x.index) for x in Assigner(CARD, 2.0, rescue).positives(batch)] == counts


@pytest.mark.parametrize("recipe", [quick, paper])
def test_minimising_the_loss_makes_the_decoder_find_the_object(recipe):
    heads, batch = free_heads(), batch_of([(0, 1, 21, 34, 33, 51)])
    optimiser = torch.optim.Adam(heads, 0.05)
    for _ in range(150):
        optimiser.zero_grad()
        sum(loss_of(recipe, heads, batch, 2.0).values()).backward()
        optimiser.step()
    found = decode([head[0].permute(1, 2, 0).detach().numpy() for head in heads], CARD, 0.5, True)
    assert set(found.labels) == {1}
    assert np.abs(np.median(found.boxes, axis=0) - (21, 34, 33, 51)).max() < 0.5


def test_the_papers_gains():
    """At logits of 0 each cross-entropy is ln 2. The box is an anchor of the finest head alone."""
    terms = loss_of(paper, free_heads(), batch_of([(0, 1, 17, 21, 19, 23)]))
    gain = 3 / 4
    assert terms["class"].item() == pytest.approx(gain * 0.5 * 2 / 80 * math.log(2))
    assert terms["objectness"].item() == pytest.approx(gain * 0.1**2 * 5.31 * math.log(2), rel=1e-4)
    assert terms["box"].item() == pytest.approx(gain * 0.05 * (1 - 4 / 30), rel=1e-3)


@pytest.mark.parametrize("recipe", [quick, paper])
def test_an_ignored_region_is_not_taught_as_background(recipe):
    heads = free_heads()
    sum(loss_of(recipe, heads, batch_of([], [(0, 0, 0, 32, 64)])).values()).backward()
    objectness = heads[0].grad[0, 4::7]
    assert (objectness[..., :8] == 0).all()
    assert (objectness[..., 8:] > 0).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 32, 288), (1, 64, 16)])
def test_muon_evens_out_singular_values(shape, dtype):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * torch.logspace(0, -1, shape[1])[:, None] * 1e-4
    values = torch.linalg.svdvals(orthogonalise(matrices, dtype).float())
    assert 0.6 < values.min() <= values.max() < 1.25
    assert not orthogonalise(torch.zeros(shape), dtype).any()
