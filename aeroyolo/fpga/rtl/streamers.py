"""The memories that stream weights and the requantisers' constants, and their contents."""

import math
from dataclasses import dataclass

import numpy as np

from aeroyolo.export.reference import weight_matrix
from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.constants import CONSTANT_LATENCY, HALF_URAM_ROWS, URAM_BITS, WEIGHT_LATENCY
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.plan.memory import Memory, Role
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.probes import STREAMER, Part
from aeroyolo.fpga.stage import Stage


@dataclass(frozen=True)
class Streamer:
    part: Part
    streams: dict[str, int]  # by name, the bits of each that it makes
    rows: np.ndarray  # uint8 (rows, bytes), the lowest byte first
    file: str = ""  # none in URAM, which a bitstream cannot fill on these boards

    def hex_lines(self) -> bytes:
        """For $readmemh."""
        (bits,) = self.streams.values()
        text = np.frombuffer(self.rows[:, ::-1].tobytes().hex().encode(), np.uint8)
        digits = text.reshape(len(self.rows), -1)[:, -math.ceil(bits / 4) :]
        return np.pad(digits, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()

    def host_words(self) -> bytes:
        """Each row as a whole number of 32-bit words."""
        return np.pad(self.rows, ((0, 0), (0, -self.rows.shape[1] % 4))).tobytes()


def table_stream(stage: Stage) -> str:
    return f"{stage.name}_table"


def list_streamers(dataflow: Dataflow, plan: Plan) -> list[Streamer]:
    """Die by die, which is the order in which the host loads them."""
    own, sharing = list[Streamer](), list[Streamer]()
    for stage in sorted(dataflow.stages, key=lambda stage: stage.die):
        if stage.kind in kinds.ASKS_FOR_CONSTANTS:
            role: Role = "constants" if stage.kind == kinds.REQUANT else "weights"
            memory = plan.memory(stage.layer.name, role)
            streamer = _streamer(stage, memory, _rows(dataflow, stage, memory))
            (sharing if memory.style == "shared" else own).append(streamer)
    pairs = [_pair(a, b) for a, b in zip(sharing[::2], sharing[1::2], strict=True)]
    return sorted(own + pairs, key=lambda streamer: streamer.part.die)


def _streamer(stage: Stage, memory: Memory, rows: np.ndarray) -> Streamer:
    name = table_stream(stage)
    file = "" if memory.style == "ultra" else f"{name}.mem"
    latency = WEIGHT_LATENCY if memory.role == "weights" else CONSTANT_LATENCY
    shape = {"WIDTH": memory.bits, "ROWS": len(rows), "PACK": memory.pack}
    parameters = {**shape, "LATENCY": latency, "STYLE": memory.style, "FILE": file}
    part = Part(
        name=name,
        kind=STREAMER,
        layer=memory.layer,
        die=stage.die,
        module="ay_weights",
        parameters=parameters,
    )
    return Streamer(part, {name: memory.bits}, rows, file)


def _pair(a: Streamer, b: Streamer) -> Streamer:
    rows = np.zeros((HALF_URAM_ROWS + len(b.rows), URAM_BITS // 8), np.uint8)
    rows[: len(a.rows), : a.rows.shape[1]] = a.rows
    rows[HALF_URAM_ROWS:, : b.rows.shape[1]] = b.rows
    part = Part(
        name=a.part.name,
        kind="WeightPair",
        layer=a.part.layer,
        other_layer=b.part.layer,
        die=a.part.die,
        module="ay_weight_pair",
        parameters={
            f"{side}_{key}": streamer.part.parameters[key]
            for side, streamer in (("A", a), ("B", b))
            for key in ("WIDTH", "ROWS", "PACK")
        },
    )
    return Streamer(part, a.streams | b.streams, rows)


def _rows(dataflow: Dataflow, stage: Stage, memory: Memory) -> np.ndarray:
    if stage.kind == kinds.REQUANT:
        # FINN's own integers and layout. An add's are the same in every channel.
        info = stage.op._derive_decoupled_widths(dataflow.model, dataflow.board.part)
        size = math.ceil(memory.bits / 8)
        packed = [word.to_bytes(size, "little") for word in stage.op._pack_param_words(info)]
        return np.frombuffer(b"".join(packed[: memory.words]), np.uint8).reshape(-1, size)
    matrix = weight_matrix(dataflow.ints, stage.layer).astype(np.int8)
    values: np.ndarray
    if stage.kind == kinds.VVAU:  # for each group of channels, each tap
        values = matrix.reshape(len(matrix), -1, stage["PE"]).swapaxes(0, 1)
    else:  # for each group of outputs, each group of inputs
        tiles = matrix.reshape(-1, stage["SIMD"], stage["MH"] // stage["PE"], stage["PE"])
        values = tiles.transpose(2, 0, 1, 3)
    lanes = values.reshape(memory.words // memory.pack, -1, 1).view(np.uint8)
    bits = dataflow.ints.convs[stage.layer.name].bits
    columns = np.unpackbits(lanes, axis=2, count=bits, bitorder="little")
    return np.packbits(columns.reshape(len(lanes), -1), axis=1, bitorder="little")
