from dataclasses import replace

import pytest
import torch

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import new_network
from aeroyolo.model.networks import build_network
from aeroyolo.train.crops import wide_batches
from aeroyolo.train.liveness import constant_shares, keeping_alive


def frames_of(scenes, card):
    return wide_batches(open_dataset(scenes).split("train"), card, 0, 8)


@torch.no_grad()
def test_a_norm_is_held_open_but_given_weights_are_not_moved():
    network = new_network(*build_network("yolov5p", "ab", 64))
    norm = network.convs["l0_conv"].norm
    given = torch.tensor([1, 1, -1, 0.1]), torch.tensor([0, 0, 0, -0.4])
    norm.weight[:4], norm.bias[:4] = given
    constrain = keeping_alive(network)
    constrain()
    torch.testing.assert_close((norm.weight[:4], norm.bias[:4]), given)
    norm.weight[:4], norm.bias[:4] = torch.tensor([-0.5, 2, 0.5, 0]), -9
    constrain()
    assert norm.weight[:4].tolist() == pytest.approx([0.25, 2, -0.25, 0.1])
    assert norm.bias[:4].tolist() == pytest.approx([-0.375, -3, -0.375, -0.4])


def test_closed_channels_are_counted(float_checkpoint, scenes):
    checkpoint = load_checkpoint(float_checkpoint)
    shifts = checkpoint.tensors["l10_conv.norm.bias"].copy()
    shifts[::2] = -1e3
    closed = replace(checkpoint, tensors=checkpoint.tensors | {"l10_conv.norm.bias": shifts})
    shares = constant_shares(closed, frames_of(scenes, checkpoint.card))
    assert shares["l10_conv"] == pytest.approx(0.5, abs=0.05)
    assert shares["l4_out"] == 0


@pytest.mark.slow
def test_even_a_violent_run_kills_no_layer(scenes, tmp_path):
    """The high rate does in a few steps what a long run does at the usual one."""
    result = api.train("el-yolov5p", scenes, tmp_path, epochs=4, size=128, lr=0.3)
    checkpoint = load_checkpoint(result["checkpoint"])
    assert max(constant_shares(checkpoint, frames_of(scenes, checkpoint.card)).values()) <= 0.25
