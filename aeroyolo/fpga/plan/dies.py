"""Which die of an Alveo card each layer lies on. The bus and the registers are on the first."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from aeroyolo.fpga.plan.limits import Limits
from aeroyolo.fpga.plan.memory import with_whole_urams
from aeroyolo.fpga.plan.plan import Plan

# Kept free on each die for the register slices of its crossings, and on the first also for the
# DMA of layers that lie elsewhere.
SPARE_LUTS = 8000


def first_die(limits: Limits) -> Limits:
    """The limits of a card that had no other."""
    return _alone(limits, 0)


def on_dies(plan: Plan) -> Plan | None:
    """Each layer joins the one before it, or else goes to the nearest die that has room.

    None if some layer finds none within the margins.
    """
    count = len(plan.limits.board.shell.dies)
    if not count:
        return plan
    room = np.array([_alone(plan.limits, die).at(plan.cycles) for die in range(count)])
    dies, die = {}, 0
    for layer in plan.shapes:
        cost = np.array(plan.layer_cost(layer))
        roomy = np.flatnonzero((cost <= room).all(axis=1))
        if not len(roomy):
            return None
        die = dies[layer] = int(roomy[np.abs(roomy - die).argmin()])
        room[die] -= cost
    by_die = defaultdict(list)
    for memory in plan.memories:
        by_die[dies[memory.layer]].append(memory)
    memories = tuple(x for die in sorted(by_die) for x in with_whole_urams(by_die[die]))
    placed = replace(plan, dies=dies, memories=memories)
    return None if placed.excess else placed


def _alone(limits: Limits, number: int) -> Limits:
    whole, die = limits.board, limits.board.shell.dies[number]
    spare = math.ceil(SPARE_LUTS * 100 / limits.utilisation.lut)
    board = replace(whole, bram18=die.bram18, uram=die.uram, dsp=die.dsp, lut=die.lut - spare)
    # A --dsp above the margin raises each die's share too.
    dsp = max(limits.utilisation.of("dsp", die.dsp), die.dsp * limits.dsp // whole.dsp)
    return replace(limits, board=board, dsp=min(dsp, limits.dsp))
