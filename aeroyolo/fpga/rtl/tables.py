"""The contents of the memories that stream weights and the requantisers' constants."""

import math
from dataclasses import dataclass

import numpy as np

from aeroyolo.export.reference import weight_matrix
from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.stage import Stage


@dataclass(frozen=True)
class Table:
    memory: Memory
    words: np.ndarray  # uint8 (words, bytes), the lowest byte first

    def hex_lines(self) -> bytes:
        """For $readmemh."""
        text = np.frombuffer(self.words[:, ::-1].tobytes().hex().encode(), np.uint8)
        digits = text.reshape(len(self.words), -1)[:, -math.ceil(self.memory.bits / 4) :]
        return np.pad(digits, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()

    def host_words(self) -> bytes:
        """Each word as a whole number of 32-bit ones."""
        return np.pad(self.words, ((0, 0), (0, -self.words.shape[1] % 4))).tobytes()


def stage_table(dataflow: Dataflow, stage: Stage, memory: Memory) -> Table:
    if stage.kind == kinds.REQUANT:
        # FINN's own integers and layout. An add's are the same in every channel.
        info = stage.op._derive_decoupled_widths(dataflow.model, dataflow.board.part)
        size = math.ceil(memory.bits / 8)
        packed = [word.to_bytes(size, "little") for word in stage.op._pack_param_words(info)]
        words = np.frombuffer(b"".join(packed[: memory.words]), np.uint8)
        return Table(memory, words.reshape(memory.words, size))
    matrix = weight_matrix(dataflow.ints, stage.layer).astype(np.int8)
    if stage.kind == kinds.DEPTHWISE:  # for each group of channels, each tap
        values = matrix.reshape(len(matrix), -1, stage["PE"]).swapaxes(0, 1)
    else:  # for each group of outputs, each group of inputs
        tiles = matrix.reshape(-1, stage["SIMD"], stage["MH"] // stage["PE"], stage["PE"])
        values = tiles.transpose(2, 0, 3, 1)
    bits = dataflow.ints.convs[stage.layer.name].bits
    return Table(memory, pack_lanes(values.reshape(memory.words, -1), bits))


def pack_lanes(values: np.ndarray, bits: int) -> np.ndarray:
    """int8 (words, lanes) as the bytes of words with `bits` a lane, the first lane lowest."""
    columns = np.unpackbits(values.view(np.uint8)[..., None], axis=2, count=bits, bitorder="little")
    return np.packbits(columns.reshape(len(values), -1), axis=1, bitorder="little")
