"""Frames through the simulated accelerator, against the integer reference."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.export.reference import IntegerReference
from aeroyolo.fpga.driver import Accelerator
from aeroyolo.fpga.folder import Folder
from aeroyolo.fpga.kernel import MOST_SLOTS
from aeroyolo.fpga.sim.device import SimulatedDevice
from aeroyolo.fpga.sim.digest import extend_digest
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.progress import progress, say

SPARE_SLOTS = 4  # so that the host never keeps the pipeline waiting


def cosimulate(
    folder: Folder, ints: IntegerGraph, frames: Sequence[np.ndarray], **conditions: int
) -> dict[str, Any]:
    """`conditions` are the simulated device's."""
    expected, digests = _expect(folder, ints, frames)
    design, started = folder.design, time.monotonic()
    cycles = design["latency_cycles"] + (len(frames) - 1) * design["cycles_per_frame"]
    with closing(SimulatedDevice(folder, **conditions)) as device:
        compiled = time.monotonic()
        if folder.kernel.weight_words:
            say(f"Loading {folder.kernel.weight_words:,} words of weights")
        shapes = [head.shape for head in expected[0]]
        slots = min(len(frames), folder.frames_in_pipeline + SPARE_SLOTS, MOST_SLOTS)
        accelerator = Accelerator(device, folder, shapes, slots)
        with progress("Simulating") as update:
            device.on_poll = lambda: update(min(device.cycles / cycles, 0.99), "")
            mismatches = sum(
                int(np.count_nonzero(head != wanted))
                for heads, own in zip(accelerator.run(frames), expected, strict=True)
                for head, wanted in zip(heads, own, strict=True)
            )
        fifos, found = device.report()
    ((start,),) = device.events["started"]
    ends = [end for (end,) in device.events["finished"]]
    period = ends[-1] - ends[-2]
    taps = zip(folder.probes.taps, digests, found, strict=True)
    differing = [tap.layer for tap, wanted, digest in taps if digest != wanted]
    return {
        "basis": "simulated",
        "passed": not mismatches and not differing,
        "values": len(frames) * sum(head.size for head in expected[0]),
        "mismatches": mismatches,
        "layers": len(digests),
        "differing_layers": differing,
        "pipeline_filled": len(frames) > folder.frames_in_pipeline,
        "cycles_per_frame": period,
        "latency_cycles": ends[0] - start,
        "fps": design["clock_mhz"] * 1e6 / period,
        "clock_mhz": design["clock_mhz"],
        "planned": {key: design[key] for key in ("cycles_per_frame", "latency_cycles")},
        "fifos": [
            {"edge": x.fifo.edge, "style": x.fifo.style, "depth": x.fifo.depth, "peak": x.peak}
            for x in fifos
        ],
        "simulated_cycles": ends[-1],
        "seconds": {"compiling": compiled - started, "running": time.monotonic() - compiled},
    }


def _expect(
    folder: Folder, ints: IntegerGraph, frames: Sequence[np.ndarray]
) -> tuple[list[list[np.ndarray]], list[int]]:
    """Each frame's heads, and each layer's digest over all frames."""
    reference, taps = IntegerReference(ints), folder.probes.taps
    heads, digests, varying = [], [0] * len(taps), set()
    firsts: dict[str, np.ndarray] = {}
    for frame in frames:
        outputs = reference.trace(frame).outputs
        heads.append([outputs[head.name] for head in ints.graph.heads])
        for index, tap in enumerate(taps):
            output = outputs[tap.layer]
            digests[index] = extend_digest(digests[index], output, tap.bits)
            if (output != firsts.setdefault(tap.layer, output[0, 0].copy())).any():
                varying.add(tap.layer)
    if constant := [tap.layer for tap in taps if tap.layer not in varying]:
        raise UserError(
            f"On these frames every pixel is the same in {', '.join(constant)}, so a match would "
            "prove nothing there. Give other images, or a model that was trained for longer."
        )
    return heads, digests
