"""One formula, in each kind of array that decodes a head."""

import math

import numpy as np
import onnxruntime
import pytest
import torch

from aeroyolo.ir.heads import AnchorLayout
from aeroyolo.ir.onnx_builder import GraphBuilder, Value, port
from aeroyolo.runtime.decode import sigmoid

LAYOUT = AnchorLayout(classes=2)
THREE_QUARTERS = math.log(3)  # as a logit
LOGITS = np.float32([THREE_QUARTERS, 0, 0, THREE_QUARTERS, 0, THREE_QUARTERS, -THREE_QUARTERS])
CELL, ANCHOR = np.float32([5, 2]), np.float32([16, 40])


def in_numpy():
    return LAYOUT.decode(LOGITS, sigmoid, CELL, 8, ANCHOR)


def in_torch():
    logits, cell, anchor = map(torch.tensor, (LOGITS, CELL, ANCHOR))
    return [x.numpy() for x in LAYOUT.decode(logits, torch.sigmoid, cell, 8, anchor)]


def in_onnx():
    builder = GraphBuilder()
    results = LAYOUT.decode(Value(builder, "logits", axis=0), Value.sigmoid, CELL, 8, ANCHOR)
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
