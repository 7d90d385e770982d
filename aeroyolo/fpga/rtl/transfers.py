"""What goes through the AXI master: the frames, each head, and each skip in DRAM."""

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
class Transfer:
    port: Port
    part: Part
    written: str = ""  # the stream that goes to memory
    read: str = ""  # the stream that comes from there


def list_transfers(dataflow: Dataflow, plan: Plan, video: bool) -> list[Transfer]:
    graph = dataflow.ints.graph
    transfers: list[Transfer] = []

    def add(name: str, role: PortRole, part: Part, written: str = "", read: str = "") -> None:
        offset = Register.ADDRESSES + 8 * len(transfers)
        size = int(part.parameters["CELLS"]) * BURST_BYTES
        port = Port(name=name, role=role, offset=offset, bytes=size)
        transfers.append(Transfer(port, part, written, read))

    if not video:
        reader = _dma("frames", "ay_reader", graph.input, plan)
        add(reader.name, "frames", reader, read=dataflow.tensors[graph.input.name])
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
                "WIDTH": fifo.op.get_instream_width(),
                "WORDS": math.prod(fifo.op.get_folded_input_shape()[:-1]),
                "CELLS": fifo["cells"],
            },
        )
        add(f"skip{index}", "skip", part, fifo.inputs[0], fifo.outputs[0])
    return transfers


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
