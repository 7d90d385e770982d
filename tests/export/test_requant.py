from dataclasses import replace
from fractions import Fraction
from math import floor

import numpy as np
import pytest

from aeroyolo.cpu.runner import Int8OnnxRunner
from aeroyolo.errors import UserError
from aeroyolo.export.limits import within_dsp_limits
from aeroyolo.export.lower import lower, with_integer_biases
from aeroyolo.export.reference import IntegerReference
from aeroyolo.export.requant import requantiser, requantisers, sum_range
from aeroyolo.ir.integer_graph import IntegerConv, IntegerGraph
from aeroyolo.model.load import load_checkpoint
from tests.support import STORED
from tests.support.synthetic import random_frame, random_integer_graph, tiny_graph

FRAME = random_frame((64, 64), seed=1)
RELU, SIGNED, HEAD = "l3_conv", "l8_d1", "head8"


@pytest.fixture(scope="module")
def ints():
    return random_integer_graph("el-yolov5p")


def with_channel(ints, name, *, ratio, bias, weight=None):
    """Channel 0 of a layer, with its ratio and bias in output steps (a head's: in logits)."""
    conv, unit = ints.convs[name], float(ints.scales.get(name, 1.0))
    weights, weight_scale, biases = conv.weight.copy(), conv.weight_scale.copy(), conv.bias.copy()
    weight_scale[0] = ratio * unit / ints.scales[ints.graph[name].inputs[0]]
    biases[0] = bias * unit
    if weight is not None:
        weights[0] = weight
    return replace(ints, convs=ints.convs | {name: IntegerConv(weights, weight_scale, biases)})


def real_output(ints: IntegerGraph, name, sums):
    """Channel 0, not rounded, by the definition of the integer graph."""
    layer = ints.graph[name]
    real = sums * ints.accumulator_scale(layer)[0] + ints.convs[name].bias[0]
    if layer.is_head:
        return real
    return np.clip(real / ints.scales[name], *ints.limits(layer))


def test_the_integers_are_exactly_the_floats(ints):
    rng = np.random.default_rng(0)
    for name, constants in requantisers(ints).items():
        low, high = sum_range(ints, ints.graph[name])
        assert -(2 ** (constants.sum_bits - 1)) <= low.min()
        assert high.max() < 2 ** (constants.sum_bits - 1) <= 2**26
        for channel in rng.integers(len(low), size=4):
            total = int(rng.integers(low[channel], high[channel]))
            scale, bias = (Fraction(float(x[channel])) for x in (constants.scale, constants.bias))
            product = total * int(constants.multiplier[channel]) + int(constants.offset[channel])
            expected = floor(total * scale + bias + Fraction(1, 2))
            assert product >> int(constants.shift[channel]) == expected


def test_the_floats_follow_the_graph(ints):
    for name, constants in requantisers(ints).items():
        layer = ints.graph[name]
        step = constants.scale * constants.output_scale
        np.testing.assert_allclose(step, ints.accumulator_scale(layer), rtol=2e-5)
        bias = ints.convs[name].bias if name in ints.convs else 0
        np.testing.assert_allclose(constants.bias * constants.output_scale, bias, rtol=2e-5)


def test_heads_reach_the_logit_limit_in_fine_steps(ints):
    constants = requantiser(ints, ints.graph[HEAD])
    low, high = sum_range(ints, ints.graph[HEAD])
    step, bias = ints.accumulator_scale(ints.graph[HEAD]), ints.convs[HEAD].bias
    reach = np.maximum(np.abs(low * step + bias), np.abs(high * step + bias))
    assert constants.limits == (-32768, 32767)
    assert (constants.output_scale * 32767 >= np.minimum(reach, 32) * 0.9999).all()
    assert constants.output_scale.max() < 0.005


def test_settling_leaves_live_channels_alone(ints):
    settled = within_dsp_limits(ints)
    for name, conv in ints.convs.items():
        for field in ("weight", "weight_scale", "bias"):
            assert np.array_equal(getattr(settled.convs[name], field), getattr(conv, field))


@pytest.mark.parametrize("name", [RELU, SIGNED, HEAD])
@pytest.mark.parametrize(
    ("ratio", "bias", "weight"),
    [
        (1e-12, 7.3, None),  # batch-norm gain near zero
        (1e-30, -3.2, None),
        (0.0, 5.0, 0),  # all-zero weights
        (0.0, 0.0, 0),
        (1e-7, 20.49, None),  # nearly dead, but it crosses from 20 to 21
        (3e-6, 25.0, None),  # weak
    ],
)
def test_faint_channels_keep_their_output(ints, name, ratio, bias, weight):
    broken = with_channel(ints, name, ratio=ratio, bias=bias, weight=weight)
    settled = within_dsp_limits(broken)
    reference = IntegerReference(settled)
    output = reference.trace(FRAME).outputs[name][..., 0].astype(np.float64)
    sums = IntegerReference(ints).trace(FRAME).sums[name][..., 0] * (weight is None)
    if name == HEAD:
        output *= reference.requantisers[name].output_scale[0]
    tolerance = 0.01 if name == HEAD else 0.51
    np.testing.assert_allclose(output, real_output(broken, name, sums), atol=tolerance)

    layer = ints.graph[name]
    steps = settled.convs[name].bias / settled.accumulator_scale(layer)
    assert np.abs(steps).max() < 2**31
    np.testing.assert_allclose(steps, settled.accumulator_bias(layer), rtol=1e-7)
    assert np.array_equal(settled.convs[name].weight[1:], ints.convs[name].weight[1:])
    assert np.array_equal(within_dsp_limits(settled).convs[name].bias, settled.convs[name].bias)


@pytest.mark.parametrize(("bias", "expected"), [(1e12, 127), (-1e12, -128), (5e4, 127)])
def test_saturated_channels_become_constants(ints, bias, expected):
    settled = within_dsp_limits(with_channel(ints, SIGNED, ratio=1e-3, bias=bias))
    assert not settled.convs[SIGNED].weight[0].any()
    assert (IntegerReference(settled).trace(FRAME).outputs[SIGNED][..., 0] == expected).all()


def test_a_steep_channel_keeps_its_threshold(ints):
    sums = IntegerReference(ints).trace(FRAME).sums[RELU][..., 0]
    threshold = int(np.median(sums))
    steep = with_channel(ints, RELU, ratio=1e6, bias=-1e6 * threshold)
    output = IntegerReference(within_dsp_limits(steep)).trace(FRAME).outputs[RELU][..., 0]
    assert np.array_equal(output > 0, sums > threshold)


def test_a_sum_wider_than_the_dsp_is_narrowed(ints):
    layer = ints.graph[RELU]
    weight = np.full((layer.channels, 1280, 3, 3), 127, np.int8)
    conv = IntegerConv(weight, ints.convs[RELU].weight_scale, ints.convs[RELU].bias)
    wide = replace(ints, convs=ints.convs | {RELU: conv})
    with pytest.raises(UserError, match=RELU):
        requantiser(wide, layer)
    settled = within_dsp_limits(wide)
    assert requantiser(settled, layer).sum_bits == 27
    real = settled.convs[RELU].weight[:, 0, 0, 0] * settled.convs[RELU].weight_scale
    np.testing.assert_allclose(real, 127 * conv.weight_scale, rtol=0.02)


@pytest.mark.parametrize(
    ("ratio", "bias"), [(1e-12, 7.3), (1e-30, 3.2), (0.0, 0.0), (1e-3, 1e12), (1e6, -1e9)]
)
def test_the_cpu_agrees_with_the_fpga_on_a_dead_channel(ratio, bias):
    """Each after only the rewrites that it needs."""
    ints, frame = with_channel(tiny_graph(), "down1", ratio=ratio, bias=bias), FRAME[:32]
    heads = Int8OnnxRunner(with_integer_biases(ints), 1)(frame)
    for head, expected in zip(heads, IntegerReference(ints).heads(frame), strict=True):
        assert np.abs(head - expected).mean() < 0.005  # a few values round the other way


@pytest.fixture(scope="module")
def silu():
    return random_integer_graph("yolov5p", activation="silu")


@pytest.mark.parametrize(
    ("ratio", "bias"),
    [(1e-12, 7.3), (1e-30, -30), (0.0, 0.0), (1e-7, 200.4), (1e-3, 1e12), (1e-3, -1e12)],
)
def test_a_dead_channel_before_a_table_keeps_its_output(silu, ratio, bias):
    layer, scale = silu.graph[RELU], silu.scales[RELU]
    trace = IntegerReference(with_channel(silu, RELU, ratio=ratio, bias=bias)).trace(FRAME)
    expected = layer.activation_rule.function(bias * scale, 0) / scale + silu.zero_point(layer)
    np.testing.assert_allclose(trace.outputs[RELU][..., 0], min(expected, 255), atol=1.1)


def test_a_steep_channel_before_a_table_keeps_its_threshold(silu):
    layer = silu.graph[RELU]
    sums = IntegerReference(silu).trace(FRAME).sums[RELU][..., 0]
    sums = sums + (silu.raw_sum_bias(layer) - silu.accumulator_bias(layer))[0]
    threshold = int(np.median(sums))
    steep = with_channel(silu, RELU, ratio=1e6, bias=-1e6 * threshold)
    output = IntegerReference(steep).trace(FRAME).outputs[RELU][..., 0]
    assert np.array_equal(output > silu.zero_point(layer), sums > threshold)


def test_zero_points_leave_the_heads_their_fine_steps(silu):
    assert requantiser(silu, silu.graph[HEAD]).output_scale.max() < 0.005


def test_lowering_keeps_the_weights_that_only_the_dsp_cannot_take():
    checkpoint = load_checkpoint(STORED / "int8.safetensors")
    weight = lower(checkpoint).convs["down2"].weight
    checkpoint.tensors["down2.bias"][0] = -1000  # below its ReLU for every input
    ints = lower(checkpoint)
    assert np.array_equal(ints.convs["down2"].weight, weight)
    assert weight[0].any()
    assert not IntegerReference(ints).ints.convs["down2"].weight[0].any()


def test_unsettled_and_diverged_layers_are_named(ints):
    with pytest.raises(UserError, match=RELU):
        requantisers(with_channel(ints, RELU, ratio=1e-12, bias=1))
    with pytest.raises(UserError, match=f"{RELU}.*not finite"):
        within_dsp_limits(with_channel(ints, RELU, ratio=1e-3, bias=np.nan))
