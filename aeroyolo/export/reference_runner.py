"""The integer reference behind the Runner contract: the accuracy that an FPGA would have."""

import numpy as np

from aeroyolo.export.reference import IntegerReference
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.runtime.runner import Runner


class ReferenceRunner(Runner):
    backend = "integer reference (cpu)"
    speed_caveat = "The integer reference ran on the CPU: this is not an FPGA's speed."

    def __init__(self, ints: IntegerGraph) -> None:
        self.card, self.reference = ints.card, IntegerReference(ints)

    def infer(self, frame: np.ndarray) -> list[np.ndarray]:
        return self.reference.heads(frame)
