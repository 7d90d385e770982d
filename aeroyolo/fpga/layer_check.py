"""Execute each of FINN's hardware layers on the integer reference's inputs, and compare.

FINN's Python model requantises in float32, so it may be one step from the RTL now and then.
Feeding every layer from the reference keeps such a step from growing through the network.
"""

import numpy as np
from onnx import GraphProto, numpy_helper
from typing_extensions import TypedDict

from aeroyolo.export.reference import IntegerReference, Trace, pad, windows
from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.boards import find_board
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.stage import Stage
from aeroyolo.ir.integer_graph import IntegerGraph

MAX_STEP = 1
MAX_FRACTION = 0.001
PASS_THROUGH = (kinds.FORK, kinds.FIFO, kinds.DRAM_FIFO, kinds.LONG_FIFO, kinds.WIDTH_CONVERTER)
CHECK_BOARD = "U250"  # the board changes no value


class LayerCheck(TypedDict):
    size: list[int]
    layers: int
    pass_through_layers: int  # that only pass values on
    values: int
    differing: int
    max_step: int
    worst_fraction: float
    worst_layer: str | None
    constant_layers: list[str]
    passed: bool


def check_layers(ints: IntegerGraph, frame: np.ndarray) -> LayerCheck:
    """Convert the network at the size of `frame`, RGB uint8 (rows, columns, 3), and check it."""
    trace = IntegerReference(ints).trace(frame)
    ints = ints.resized((frame.shape[1], frame.shape[0]))
    return compare_layers(Dataflow(ints, find_board(CHECK_BOARD)), trace)


def compare_layers(dataflow: Dataflow, trace: Trace) -> LayerCheck:
    graph, image = dataflow.model.graph, dataflow.ints.graph.input
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    known[graph.input[0].name] = trace.outputs[image.name][np.newaxis]
    steps, differing, cases, values = [], [], [], []
    for stage in dataflow.stages:
        node = stage.op.onnx_node
        expected = _expected(stage, dataflow.ints, trace, known[node.input[0]])
        errors = np.abs(_execute(stage, known, expected.shape, graph) - expected)
        steps.append(int(errors.max()))
        differing.append(int(np.count_nonzero(errors)))
        cases.append(_count_cases(stage, errors, known[node.input[0]]))
        values.append(errors.size)
        known.update(dict.fromkeys(node.output, expected))

    fractions = np.divide(differing, values)
    worst = dataflow.stages[int(fractions.argmax())]
    return {
        "size": list(dataflow.ints.card.size),
        "layers": len(dataflow.stages),
        "pass_through_layers": sum(stage.kind in PASS_THROUGH for stage in dataflow.stages),
        "values": sum(values),
        "differing": sum(differing),
        "max_step": max(steps),
        "worst_fraction": float(fractions.max()),
        "worst_layer": f"{worst.layer.name} ({worst.name})" if any(differing) else None,
        "constant_layers": [name for name, x in trace.outputs.items() if x.min() == x.max()],
        "passed": bool(max(steps) <= MAX_STEP and np.divide(cases, values).max() < MAX_FRACTION),
    }


def _count_cases(stage: Stage, errors: np.ndarray, sums: np.ndarray) -> int:
    """Flat ground repeats a sum all over a channel, and its rounding is still one case."""
    if stage.kind != kinds.REQUANT:
        return int(np.count_nonzero(errors))
    places = np.nonzero(errors[0])
    return len(set(zip(places[-1].tolist(), sums[places].tolist(), strict=True)))


def _expected(stage: Stage, ints: IntegerGraph, trace: Trace, own_input: np.ndarray) -> np.ndarray:
    """What the reference holds at the stage's output, as a batch of one."""
    layer = stage.layer
    if stage.kind in PASS_THROUGH:
        return own_input
    if stage.kind in (kinds.MVAU, kinds.VVAU, kinds.ADD):
        return trace.sums[layer.name][np.newaxis]
    if stage.kind == kinds.REQUANT and layer.name in trace.indices:
        return trace.indices[layer.name][np.newaxis]
    if stage.kind in (kinds.PAD, kinds.WINDOW):
        padded = pad(trace.outputs[layer.inputs[0]], layer, ints.border(layer))
        if stage.kind == kinds.PAD:
            return padded[np.newaxis]
        view = windows(padded, layer)
        return view.reshape(1, *view.shape[:2], -1)
    return trace.outputs[layer.name][np.newaxis]


def _execute(
    stage: Stage, known: dict[str, np.ndarray], shape: tuple[int, ...], graph: GraphProto
) -> np.ndarray:
    """The stage's outputs, stacked."""
    node = stage.op.onnx_node
    context = {name: known[name].astype(np.float32) for name in node.input}
    context |= {name: np.zeros(shape, np.float32) for name in node.output}
    if stage.kind == kinds.VVAU:  # its model reads the hardware's order; the window's does not
        vectors = context[node.input[0]]
        by_lane = vectors.reshape(-1, stage.layer.kernel**2, shape[-1] // stage["PE"], stage["PE"])
        context[node.input[0]] = by_lane.swapaxes(1, 2).reshape(vectors.shape)
    stage.op.execute_node(context, graph)
    return np.stack([context[name].reshape(shape) for name in node.output])
