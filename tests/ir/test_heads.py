"""One formula, in each kind of array that decodes a head."""

import math

import numpy as np
import onnxruntime
import pytest
import torch

from aeroyolo.ir.heads import AnchorFreeLayout, AnchorLayout, Maths
from aeroyolo.ir.onnx_builder import GraphBuilder, Value, port
from aeroyolo.runtime.decode import NUMPY

LAYOUT = AnchorLayout(classes=2)
THREE_QUARTERS = math.log(3)  # as a logit
LOGITS = np.float32([THREE_QUARTERS, 0, 0, THREE_QUARTERS, 0, THREE_QUARTERS, -THREE_QUARTERS])
CELL, ANCHOR = np.float32([5, 2]), np.float32([16, 40])


def in_numpy():
    return LAYOUT.decode(LOGITS, NUMPY, CELL, 8, ANCHOR)


def in_torch():
    logits, cell, anchor = map(torch.tensor, (LOGITS, CELL, ANCHOR))
    return [x.numpy() for x in LAYOUT.decode(logits, Maths(torch.sigmoid, None), cell, 8, anchor)]


def in_onnx():
    builder = GraphBuilder()
    results = LAYOUT.decode(
        Value(builder, "logits", axis=0), Maths(Value.sigmoid, None), CELL, 8, ANCHOR
    )
    outputs = [port(x.name, np.float32) for x in results]
    model = builder.model("decode", [port("logits", np.float32, LOGITS.shape)], outputs)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"logits": LOGITS})


@pytest.mark.parametrize("decode", [in_numpy, in_torch, in_onnx])
def test_a_box_worked_out_by_hand(decode):
    """Its centre is (48, 20), and its size (16, 90)."""
    expected = [[40, -25], [56, 65], [0.375, 0.125]]
    np.testing.assert_allclose(decode(), expected, rtol=1e-5)


def test_the_channels_of_a_head():
    channels = np.arange(LAYOUT.channels(anchors=2))
    assert channels[LAYOUT.objectness_channels].tolist() == [4, 11]
    assert LAYOUT.channels_for([1], anchors=2) == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 13]


def test_an_anchor_free_box_worked_out_by_hand():
    """The cell's middle is (44, 20), and the sides lie 2, 1, 0.75 and 0 cells from it."""
    never = -50
    sides = [[never, never, 0], [0, 0, 0], [0, THREE_QUARTERS, never], [500, 0, 0]]
    logits, layout = np.float32([*np.ravel(sides), 0, THREE_QUARTERS]), AnchorFreeLayout(2, bins=3)
    expected = [[28, 12], [50, 20], [0.5, 0.75]]
    np.testing.assert_allclose(layout.decode(logits, NUMPY, CELL, 8), expected, rtol=1e-5)
    assert layout.gate(logits) == np.float32(THREE_QUARTERS)
    assert layout.channels_for([1]) == [*range(12), 13]
