"""Which FIFO a deadlock is owed to."""

from collections.abc import Sequence
from typing import NamedTuple

from aeroyolo.fpga.probes import Fifo


class FifoState(NamedTuple):
    fifo: Fifo
    peak: int
    refuses: bool  # a word that it is offered
    starves: bool  # a reader that wants a word


def explain_deadlock(states: Sequence[FifoState]) -> str:
    """Each layer waits for a reader that takes nothing, or else for a source that gives nothing.

    Those waits end in a ring. Where it turns from full FIFOs to empty ones stands a join, whose
    full input needed more room.
    """
    edges = [state for state in states if state.fifo.source != state.fifo.reader]
    waits = {x.fifo.reader: (x, x.fifo.source) for x in edges if x.starves}
    waits |= {x.fifo.source: (x, x.fifo.reader) for x in edges if x.refuses}
    for layer in waits:
        path: list[FifoState] = []
        while layer in waits and waits[layer][0] not in path:
            state, layer = waits[layer]
            path.append(state)
        if layer not in waits:
            continue
        ring = path[path.index(waits[layer][0]) :]
        for full, empty in zip(ring, ring[1:] + ring[:1], strict=True):
            if full.refuses and not empty.refuses:
                return (
                    f"The FIFO on the edge {full.fifo.edge} ({full.fifo.name}) is full at "
                    f"{full.peak:,} words, while {empty.fifo.reader} waits for {empty.fifo.source}."
                )
    stuck = [x.fifo.edge for x in edges if x.refuses]
    return f"The last edge that is full is {stuck[-1]}." if stuck else "No FIFO is full."
