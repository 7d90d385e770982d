"""The whole accelerator: every stage's HDL, the memories' contents, and the top level."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.kernel import CONTROL_PORT, TOP, Kernel, Port, Register
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.probes import STREAMER, Part
from aeroyolo.fpga.rtl.masters import list_masters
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
    parts: list[Part]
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
    image, *others = masters = list_masters(dataflow, plan)
    ports = [master.port for master in masters]
    streams, control = _stream_bits(stages, tables), _control(dataflow, ports)
    streamers = [_streamer(name, table.memory) for name, table in tables.items()]
    units = [_unit(stage) for stage in stages if stage.kind != kinds.DRAM_FIFO]

    def top(signature: int) -> str:
        return render(
            HDL_FOLDER / "kernel.v.jinja",
            top=TOP,
            control=CONTROL_PORT,
            control_part=control,
            signals=kernel_signals(ports),
            signature=signature,
            ports=ports,
            streams=streams,
            image=image,
            heads=[x for x in others if x.port.role == "results"],
            skips=[x for x in others if x.port.role == "skip"],
            loaded=loaded,
            tables=streamers,
            units=units,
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
    parts = [control, *(x.part for x in masters), *streamers, *(x["part"] for x in units)]
    return Rtl(kernel, files, weights, parts, list(streams))


def _table_stream(stage: Stage) -> str:
    return f"{stage.name}_table"


def _stream_bits(stages: Sequence[Stage], tables: dict[str, Table]) -> dict[str, int]:
    streams = {stages[0].inputs[0]: stages[0].op.get_instream_width_padded()}
    for stage in stages:
        for port, name in enumerate(stage.outputs):
            streams[name] = stage.op.get_outstream_width_padded(port)
    return streams | {name: 8 * table.words.shape[1] for name, table in tables.items()}


def _streamer(name: str, memory: Memory) -> Part:
    file = "" if memory.style == "ultra" else f"{name}.mem"
    return Part(
        name=name,
        kind=STREAMER,
        layer=memory.layer,
        module="ay_weights",
        parameters={"WIDTH": memory.bits, "DEPTH": memory.words, "STYLE": memory.style, "FILE": file},
    )


def _control(dataflow: Dataflow, ports: Sequence[Port]) -> Part:
    graph = dataflow.ints.graph
    parameters: dict[str, int | str] = {register.name: register.value for register in Register}
    parameters |= {"PORTS": len(ports), "HEADS": len(graph.heads)}
    return Part(
        name="control", kind="Control", layer=graph.input.name, module="ay_control", parameters=parameters
    )


def _unit(stage: Stage) -> dict[str, Any]:
    streams = {f"in{port}_V": name for port, name in enumerate(stage.inputs)}
    if stage.kind in TABLE_PORTS:
        streams[TABLE_PORTS[stage.kind]] = _table_stream(stage)
    streams |= {f"out{port}_V": name for port, name in enumerate(stage.outputs)}
    part = Part(name=f"{stage.name}_unit", kind=stage.kind, layer=stage.layer.name, module=stage.name)
    return {"part": part, "streams": streams, "ties": TIES.get(stage.kind, {})}
