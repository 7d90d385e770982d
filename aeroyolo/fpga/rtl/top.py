"""The whole accelerator: every stage's HDL, the memories' contents, and the top level."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.boards import Board
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.kernel import TOP, Kernel
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.probes import Part
from aeroyolo.fpga.rtl.signals import kernel_signals
from aeroyolo.fpga.rtl.sources import generate_sources
from aeroyolo.fpga.rtl.streamers import Streamer, list_streamers
from aeroyolo.fpga.rtl.templates import HDL_FOLDER, render
from aeroyolo.fpga.rtl.transfers import Transfer, list_transfers
from aeroyolo.fpga.rtl.wiring import Wiring


@dataclass(frozen=True)
class Rtl:
    kernel: Kernel
    files: dict[str, bytes]
    weights: bytes  # that the host loads
    parts: list[Part]
    tables: list[str]  # the top level has a wire NAME_next for each


def generate_rtl(dataflow: Dataflow, plan: Plan, video: bool = False) -> Rtl:
    sources = generate_sources(dataflow, plan.limits.clock_mhz)
    streamers, transfers = list_streamers(dataflow, plan), list_transfers(dataflow, plan, video)
    weights = b"".join(streamer.host_words() for streamer in streamers if not streamer.file)
    memories = {streamer.file: streamer.hex_lines() for streamer in streamers if streamer.file}
    files = {name: text.encode() for name, text in sources.items()} | memories
    unsigned, _ = _top_level(dataflow, streamers, transfers, video, signature=0)
    signature = _signature([unsigned, weights, *files.values()], plan.limits.board)
    files[f"{TOP}.v"], parts = _top_level(dataflow, streamers, transfers, video, signature)
    kernel = Kernel(
        signature=signature,
        ports=tuple(transfer.port for transfer in transfers),
        sources=(*sources, f"{TOP}.v"),
        memories=tuple(memories),
        weight_words=len(weights) // 4,
        video=video,
    )
    return Rtl(kernel, files, weights, parts, [name for x in streamers for name in x.streams])


def _top_level(
    dataflow: Dataflow,
    streamers: Sequence[Streamer],
    transfers: Sequence[Transfer],
    video: bool,
    signature: int,
) -> tuple[bytes, list[Part]]:
    image_layer = dataflow.ints.graph.input.name
    wiring, image = Wiring(image_layer, dataflow.stages), dataflow.tensors[image_layer]
    if video:
        wiring.add_video(image, dataflow.ints.card.size)
    for stage in dataflow.stages:
        if stage.kind != kinds.DRAM_FIFO:
            wiring.add_unit(stage)
    for streamer in streamers:
        wiring.add_streamer(streamer)
    wiring.add_transfers(transfers)
    wiring.add_control(transfers, signature)
    text = render(
        HDL_FOLDER / "kernel.v.jinja",
        top=TOP,
        signals=kernel_signals(video),
        wires=wiring.wires,
        image=image,
        instances=wiring.instances,
    )
    return text.encode(), [part for part, _ in wiring.instances]


def _signature(contents: Sequence[bytes], board: Board) -> int:
    """A bitstream is matched to its design by this, the clock, and the board's name."""
    digest = hashlib.sha256(b"".join(contents))
    if not board.is_built_in:  # its file may be edited under the same name
        digest.update(repr((board.part, board.shell)).encode())
    return int.from_bytes(digest.digest()[:4], "little")
