"""The whole accelerator: every stage's HDL, the memories' contents, and the top level."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.kernel import BURST_BYTES, CONTROL_PORT, TOP, Kernel, Port, Register
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.rtl.signals import kernel_signals
from aeroyolo.fpga.rtl.sources import generate_sources
from aeroyolo.fpga.rtl.tables import Table, stage_table
from aeroyolo.fpga.rtl.templates import HDL_FOLDER, render
from aeroyolo.fpga.stage import Stage

TABLE_PORTS = {kinds.MATRIX: "in1_V", kinds.DEPTHWISE: "in1_V", kinds.REQUANT: "s_params_V"}
PAD_SETTINGS = {"AWVALID": 1, "AWADDR": 5, "WVALID": 1, "WDATA": 32, "WSTRB": 4, "BREADY": 1}
PAD_SETTINGS |= {"ARVALID": 1, "ARADDR": 5, "RREADY": 1}
TIES = {
    kinds.MATRIX: {"ap_clk2x": "ap_clk"},
    kinds.PAD: {f"s_axilite_{name}": f"{bits}'d0" for name, bits in PAD_SETTINGS.items()},
}


@dataclass(frozen=True)
class Rtl:
    kernel: Kernel
    files: dict[str, bytes]
    weights: bytes  # that the host loads
    streams: list[str]  # the top level has wires NAME_data, NAME_valid and NAME_ready for each


def generate_rtl(dataflow: Dataflow, plan: Plan) -> Rtl:
    stages = dataflow.stages
    sources = generate_sources(dataflow, plan.limits.clock_mhz)
    tables = {
        _table_stream(stage): stage_table(
            dataflow,
            stage,
            plan.memory(
                stage.layer.name, "constants" if stage.kind == kinds.REQUANT else "weights"
            ),
        )
        for stage in stages
        if stage.kind in TABLE_PORTS
    }
    # A bitstream cannot fill a URAM on these boards, so the host has to.
    loaded = [name for name, table in tables.items() if table.memory.style == "ultra"]
    weights = b"".join(tables[name].host_words() for name in loaded)
    memories = {f"{name}.mem": x.hex_lines() for name, x in tables.items() if name not in loaded}
    image, *others = transfers = _transfers(dataflow, plan)
    ports = [transfer["port"] for transfer in transfers]
    streams = _stream_bits(stages, tables)

    def top(signature: int) -> str:
        return render(
            HDL_FOLDER / "kernel.v.jinja",
            top=TOP,
            control=CONTROL_PORT,
            signals=kernel_signals(ports),
            registers=list(Register),
            signature=signature,
            ports=ports,
            streams=streams,
            image=image,
            heads=[x for x in others if x["port"].role == "results"],
            skips=[x for x in others if x["port"].role == "skip"],
            loaded=len(loaded),
            tables=[_table_instance(name, table, loaded) for name, table in tables.items()],
            instances=[_instance(stage) for stage in stages if stage.kind != kinds.DRAM_FIFO],
        )

    files = {name: text.encode() for name, text in sources.items()} | memories
    digest = hashlib.sha256(b"".join([top(0).encode(), weights, *files.values()])).digest()
    signature = int.from_bytes(digest[:4], "little")
    files[f"{TOP}.v"] = top(signature).encode()
    kernel = Kernel(
        signature=signature,
        ports=tuple(ports),
        sources=(*sources, f"{TOP}.v"),
        memories=tuple(memories),
        weight_words=len(weights) // 4,
    )
    return Rtl(kernel, files, weights, list(streams))


def _transfers(dataflow: Dataflow, plan: Plan) -> list[dict[str, Any]]:
    """What goes through each AXI master: the frames, each head, and each skip in DRAM."""
    graph, transfers = dataflow.ints.graph, []

    def add(name: str, role: Any, cells: int, /, **values: Any) -> None:
        offset = Register.ADDRESSES + 8 * len(transfers)
        port = Port(name=f"m_axi_{name}", role=role, offset=offset, bytes=cells * BURST_BYTES)
        transfers.append({"port": port, "cells": cells, **values})

    ends = [("frames", "frames", graph.input)]
    ends += [(f"results{index}", "results", head) for index, head in enumerate(graph.heads)]
    for name, role, layer in ends:
        tensor, lanes = plan.shapes[layer.name].output, plan.foldings[layer.name].out_lanes
        values, value_bytes = tensor.pixels * tensor.channels, math.ceil(tensor.bits / 8)
        cells = math.ceil(values * value_bytes / BURST_BYTES)
        stream, bits = dataflow.tensors[layer.name], 8 * value_bytes * lanes
        add(name, role, cells, stream=stream, words=values // lanes, bits=bits)
    fifos = [stage for stage in dataflow.stages if stage.kind == kinds.DRAM_FIFO]
    for index, fifo in enumerate(fifos):
        sizes = {"bits": fifo.op.get_instream_width_padded()}
        sizes["words"] = math.prod(fifo.op.get_folded_input_shape()[:-1])
        streams = {"stream": fifo.inputs[0], "output": fifo.outputs[0]}
        add(f"skip{index}", "skip", fifo["cells"], **sizes, **streams, name=fifo.name)
    return transfers


def _table_stream(stage: Stage) -> str:
    return f"{stage.name}_table"


def _stream_bits(stages: Sequence[Stage], tables: dict[str, Table]) -> dict[str, int]:
    streams = {stages[0].inputs[0]: stages[0].op.get_instream_width_padded()}
    for stage in stages:
        for port, name in enumerate(stage.outputs):
            streams[name] = stage.op.get_outstream_width_padded(port)
    return streams | {name: 8 * table.words.shape[1] for name, table in tables.items()}


def _table_instance(name: str, table: Table, loaded: list[str]) -> dict[str, Any]:
    memory = table.memory
    source = {"file": "", "link": loaded.index(name)} if name in loaded else {"file": f"{name}.mem"}
    return {
        "stream": name,
        "bits": memory.bits,
        "words": memory.words,
        "style": memory.style,
    } | source


def _instance(stage: Stage) -> dict[str, Any]:
    streams = {f"in{port}_V": name for port, name in enumerate(stage.inputs)}
    if stage.kind in TABLE_PORTS:
        streams[TABLE_PORTS[stage.kind]] = _table_stream(stage)
    streams |= {f"out{port}_V": name for port, name in enumerate(stage.outputs)}
    return {"name": stage.name, "streams": streams, "ties": TIES.get(stage.kind, {})}
