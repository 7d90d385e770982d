"""The whole accelerator: every stage's HDL, the memories' contents, and the top level."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.boards import Board
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.kernel import CONTROL_PORT, TOP, Kernel, Port, Register
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.probes import Part
from aeroyolo.fpga.rtl.masters import list_masters
from aeroyolo.fpga.rtl.signals import kernel_signals
from aeroyolo.fpga.rtl.sources import generate_sources
from aeroyolo.fpga.rtl.streamers import TABLE_PORTS, Streamer, list_streamers, table_stream
from aeroyolo.fpga.rtl.templates import HDL_FOLDER, render
from aeroyolo.fpga.stage import Stage

PAD_SETTINGS = {"AWVALID": 1, "AWADDR": 5, "WVALID": 1, "WDATA": 32, "WSTRB": 4, "BREADY": 1}
PAD_SETTINGS |= {"ARVALID": 1, "ARADDR": 5, "RREADY": 1}
TIES = {
    kinds.MVAU: {"ap_clk2x": "ap_clk"},
    kinds.PAD: {f"s_axilite_{name}": f"{bits}'d0" for name, bits in PAD_SETTINGS.items()},
}


@dataclass(frozen=True)
class Unit:
    """A stage as the top level instantiates it."""

    part: Part
    streams: dict[str, str]  # by its port
    ties: dict[str, str]  # its other inputs, and what drives them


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
    streamers = list_streamers(dataflow, plan)
    loaded = [streamer for streamer in streamers if not streamer.file]
    weights = b"".join(streamer.host_words() for streamer in loaded)
    memories = {streamer.file: streamer.hex_lines() for streamer in streamers if streamer.file}
    image, *others = masters = list_masters(dataflow, plan)
    ports = [master.port for master in masters]
    streams, control = _stream_bits(stages, streamers), _control(dataflow, ports)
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
            loaded=[streamer.part.name for streamer in loaded],
            streamers=streamers,
            units=units,
        )

    files = {name: text.encode() for name, text in sources.items()} | memories
    signature = _signature([top(0).encode(), weights, *files.values()], plan.limits.board)
    files[f"{TOP}.v"] = top(signature).encode()
    kernel = Kernel(
        signature=signature,
        ports=tuple(ports),
        sources=(*sources, f"{TOP}.v"),
        memories=tuple(memories),
        weight_words=len(weights) // 4,
    )
    parts = [
        control,
        *(x.part for x in masters),
        *(x.part for x in streamers),
        *(x.part for x in units),
    ]
    return Rtl(kernel, files, weights, parts, list(streams))


def _signature(contents: Sequence[bytes], board: Board) -> int:
    """A bitstream is matched to its design by this, the clock, and the board's name."""
    digest = hashlib.sha256(b"".join(contents))
    if not board.is_built_in:  # its file may be edited under the same name
        digest.update(repr((board.part, board.shell)).encode())
    return int.from_bytes(digest.digest()[:4], "little")


def _stream_bits(stages: Sequence[Stage], streamers: Sequence[Streamer]) -> dict[str, int]:
    streams = {stages[0].inputs[0]: stages[0].op.get_instream_width_padded()}
    for stage in stages:
        for port, name in enumerate(stage.outputs):
            streams[name] = stage.op.get_outstream_width_padded(port)
    return streams | {
        name: 8 * math.ceil(bits / 8) for x in streamers for name, bits in x.streams.items()
    }


def _control(dataflow: Dataflow, ports: Sequence[Port]) -> Part:
    graph = dataflow.ints.graph
    parameters: dict[str, int | str] = {register.name: register.value for register in Register}
    parameters |= {"PORTS": len(ports), "HEADS": len(graph.heads)}
    return Part(
        name="control",
        kind="Control",
        layer=graph.input.name,
        module="ay_control",
        parameters=parameters,
    )


def _unit(stage: Stage) -> Unit:
    streams = {f"in{port}_V": name for port, name in enumerate(stage.inputs)}
    if stage.kind in TABLE_PORTS:
        streams[TABLE_PORTS[stage.kind]] = table_stream(stage)
    streams |= {f"out{port}_V": name for port, name in enumerate(stage.outputs)}
    part = Part(
        name=f"{stage.name}_unit", kind=stage.kind, layer=stage.layer.name, module=stage.name
    )
    return Unit(part, streams, TIES.get(stage.kind, {}))
