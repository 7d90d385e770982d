"""What goes through each AXI master: the frames, each head, and each skip in DRAM."""

import math
from dataclasses import dataclass

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.constants import BURST_BYTES
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.kernel import Port, PortRole, Register
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.probes import Part
from aeroyolo.ir.graph import Layer


@dataclass(frozen=True)
class Master:
    port: Port
    part: Part
    stream: str  # that the frames' reader makes, or that any other master takes
    output: str = ""  # of a skip


def list_masters(dataflow: Dataflow, plan: Plan) -> list[Master]:
    graph = dataflow.ints.graph
    masters: list[Master] = []

    def add(name: str, role: PortRole, part: Part, *streams: str) -> None:
        offset = Register.ADDRESSES + 8 * len(masters)
        size = int(part.parameters["CELLS"]) * BURST_BYTES
        port = Port(name=f"m_axi_{name}", role=role, offset=offset, bytes=size)
        masters.append(Master(port, part, *streams))

    reader = _dma("frames", "ay_reader", graph.input, plan)
    add(reader.name, "frames", reader, dataflow.tensors[graph.input.name])
    for index, head in enumerate(graph.heads):
        writer = _dma(f"results{index}", "ay_writer", head, plan)
        add(writer.name, "results", writer, dataflow.tensors[head.name])
    for index, fifo in enumerate(x for x in dataflow.stages if x.kind == kinds.DRAM_FIFO):
        part = Part(
            name=fifo.name,
            kind=fifo.kind,
            layer=fifo.layer.name,
            module="ay_dram_fifo",
            parameters={
                "WIDTH": fifo.op.get_instream_width_padded(),
                "WORDS": math.prod(fifo.op.get_folded_input_shape()[:-1]),
                "CELLS": fifo["cells"],
            },
        )
        add(f"skip{index}", "skip", part, fifo.inputs[0], fifo.outputs[0])
    return masters


def _dma(name: str, module: str, layer: Layer, plan: Plan) -> Part:
    tensor, lanes = plan.shapes[layer.name].output, plan.foldings[layer.name].out_lanes
    return Part(
        name=name,
        kind="FrameReader" if layer.is_input else "ResultWriter",
        layer=layer.name,
        module=module,
        parameters={
            "WORD_BYTES": lanes * tensor.value_bytes,
            "WORDS": tensor.pixels * tensor.channels // lanes,
            "CELLS": math.ceil(tensor.frame_bytes / BURST_BYTES),
        },
    )
