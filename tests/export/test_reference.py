from dataclasses import replace

import numpy as np
import pytest

from aeroyolo.errors import UserError
from aeroyolo.export.reference import IntegerReference
from aeroyolo.export.requant import requantisers
from aeroyolo.ir.graph import Graph
from aeroyolo.ir.integer_graph import IMAGE_SCALE, IntegerConv, IntegerGraph
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from tests.support.synthetic import random_frame, random_integer_graph, with_random_weights


def taps(x, layer, border):
    """For each place in the kernel, the input values under it."""
    padded = np.pad(x, [(layer.padding,) * 2] * 2 + [(0, 0)], constant_values=border)
    rows, columns = (np.arange(0, side, layer.stride) for side in x.shape[:2])
    for i, j in np.ndindex(layer.kernel, layer.kernel):
        yield i, j, padded[rows + i * layer.dilation][:, columns + j * layer.dilation]


def plain_trace(ints, frame):
    """The same network in int64 throughout, with the RTL's multiply, add and shift."""
    outputs, sums, constants = {}, {}, requantisers(ints)
    for layer in ints.graph:
        inputs = [outputs[name] for name in layer.inputs]
        if layer.op == "input":
            y = (frame.astype(np.int64) * 254 + 255) // 510
        elif layer.op == "concat":
            y = np.dstack(inputs)
        elif layer.op == "upsample":
            y = np.kron(inputs[0], np.ones((2, 2, 1), np.int64))
        elif layer.op == "pool":
            y = np.max([x for _, _, x in taps(inputs[0], layer, -999)], axis=0)
        else:
            if layer.op == "add":
                y = inputs[0] + inputs[1]
            else:
                weight = ints.convs[layer.name].weight.astype(np.int64)
                zero = ints.zero_points.get(layer.inputs[0], 0)
                if layer.depthwise:
                    weight = weight * np.eye(layer.channels, dtype=np.int64)[..., None, None]
                y = sum(x @ weight[:, :, i, j].T for i, j, x in taps(inputs[0], layer, zero))
            sums[layer.name], own = y, constants[layer.name]
            limits = (-32768, 32767) if layer.op == "head" else ints.limits(layer)
            y = (y * own.multiplier + own.offset) >> own.shift
            y = y.clip(*limits) if own.table is None else own.table.take(y, mode="clip")
            y = y.astype(np.int64)
        outputs[layer.name] = y
    return outputs, sums


def assert_equals_plain(ints, frame):
    trace, (outputs, sums) = IntegerReference(ints).trace(frame), plain_trace(ints, frame)
    assert (trace.outputs.keys(), trace.sums.keys()) == (outputs.keys(), sums.keys())
    for name in sums:
        np.testing.assert_array_equal(trace.sums[name], sums[name], name)
    for name in outputs:
        np.testing.assert_array_equal(trace.outputs[name], outputs[name], name)
    return trace


@pytest.mark.parametrize(
    ("name", "activation"),
    [("el-yolov5n", "relu"), ("yolov5n", "relu"), ("lai-yolov5p", "relu"), ("el-yolov5p", "silu")],
)
def test_every_layer_equals_plain_integer_arithmetic(name, activation):
    ints = random_integer_graph(name, activation=activation)
    trace = assert_equals_plain(ints, random_frame((160, 96), seed=1))
    assert all(len(np.unique(output)) > 10 for output in trace.outputs.values())


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("activation", ["silu", "leaky_relu", "hardswish"])
def test_every_layer_is_near_its_real_arithmetic(activation, symmetric):
    """From real values alone, which no zero point, padding or table may disturb."""
    ints = with_random_weights(
        *build_network("yolov5p", "abc", 64, activation), symmetric=symmetric
    )
    assert bool(ints.zero_points) != symmetric
    trace = IntegerReference(ints).trace(random_frame((64, 64), seed=1))

    def real(name):
        return (trace.outputs[name] - float(ints.zero_points.get(name, 0))) * ints.scales[name]

    for layer in (x for x in ints.graph if x.op in ("conv", "add", "pool")):
        x = real(layer.inputs[0])
        if layer.op == "conv":
            conv = ints.convs[layer.name]
            y = sum(x @ conv.weight[:, :, i, j].T for i, j, x in taps(x, layer, 0))
            y = layer.activation_rule.function(y * conv.weight_scale + conv.bias, layer.slope)
        elif layer.op == "pool":
            y = np.max([x for _, _, x in taps(x, layer, -np.inf)], axis=0)
        else:
            y = x + real(layer.inputs[1])
        steps = y / ints.scales[layer.name] + ints.zero_point(layer)
        errors = trace.outputs[layer.name] - steps.clip(*ints.limits(layer))
        assert np.abs(errors).max() < 1.6, layer.name
        assert errors.std() < 0.5, layer.name  # rounding alone gives 0.29


def test_sums_beyond_float32_are_exact():
    scope, rng = Scope(), np.random.default_rng(0)
    image = scope.image()
    scope.emit("head", "head", [scope.conv("wide", image, 8, 31)], channels=8)
    graph = Graph(tuple(scope.layers))
    convs = {
        layer.name: IntegerConv(
            rng.integers(100, 128, graph.weight_shape(layer), np.int8),
            np.full(8, 1e-5, np.float32),
            np.zeros(8, np.float32),
        )
        for layer in graph.convolutions
    }
    scales = {"image": IMAGE_SCALE, "wide": np.float32(0.05)}
    ints = IntegerGraph(build_network("yolov5n", ["car"])[1], graph, convs, scales)
    trace = assert_equals_plain(ints, rng.integers(200, 256, (32, 32, 3), np.uint8))
    assert trace.sums["wide"].max() > 2**25


def test_heads_are_the_real_logits():
    ints, frame = random_integer_graph(), random_frame((96, 64), seed=1)
    reference = IntegerReference(ints)
    sums = reference.trace(frame).sums
    for head, logits in zip(ints.graph.heads, reference.heads(frame), strict=True):
        assert (logits.dtype, logits.shape) == (np.float32, head.shape((96, 64)))
        real = sums[head.name] * ints.accumulator_scale(head) + ints.convs[head.name].bias
        np.testing.assert_allclose(logits, real, atol=0.003)


def test_an_add_rounds_ties_upwards():
    ints, name = random_integer_graph(), "l2_b0_add"
    halving = {name: 2 * ints.scales[ints.graph[name].inputs[0]]}
    trace = IntegerReference(replace(ints, scales=ints.scales | halving)).trace(
        random_frame((64, 64))
    )
    assert (trace.sums[name] % 4 == 1).any()
    np.testing.assert_array_equal(trace.outputs[name], (trace.sums[name] + 1) // 2)


@pytest.mark.parametrize(
    "frame", [np.zeros((64, 64, 3)), np.zeros((64, 64), np.uint8), np.zeros((64, 50, 3), np.uint8)]
)
def test_a_wrong_frame_is_refused(frame):
    with pytest.raises(UserError, match="multiples of 32"):
        IntegerReference(random_integer_graph("yolov5n")).heads(frame)
