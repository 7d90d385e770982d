"""Co-simulation: frames through the RTL in Verilator, against the integer reference."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
from typing_extensions import TypedDict

from aeroyolo.data.scenes import make_scene
from aeroyolo.defaults import DRAM_LATENCY
from aeroyolo.errors import UserError
from aeroyolo.export.load import FOLDER_MODEL, load_integer_graph
from aeroyolo.export.reference import IntegerReference
from aeroyolo.files import PathLike
from aeroyolo.fpga.driver import Accelerator
from aeroyolo.fpga.folder import Folder
from aeroyolo.fpga.kernel import MOST_SLOTS
from aeroyolo.fpga.sim.device import SimulatedDevice
from aeroyolo.fpga.sim.verilator import DIGEST_MULTIPLIER
from aeroyolo.ir.card import ModelCard
from aeroyolo.ir.integer_graph import IntegerGraph
from aeroyolo.progress import progress, say
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.letterbox import letterbox
from aeroyolo.runtime.sources import source_files

SPARE_SLOTS = 4  # so that the host never keeps the pipeline waiting
RANGES = {
    "frames": (2, 1000),
    "stalls": (0, 0.9),
    "dram_latency": (1, 100_000),
    "seed": (0, 2**31 - 2),
}


class Cycles(TypedDict):
    cycles_per_frame: int
    latency_cycles: int


class FifoUse(TypedDict):
    edge: str
    style: str
    depth: int
    peak: int


class Seconds(TypedDict):
    compiling: float
    running: float


class Simulation(Cycles):
    basis: str
    passed: bool
    values: int  # of the heads, in all frames
    mismatches: int
    layers: int
    differing_layers: list[str]
    pipeline_filled: bool
    fps: float
    clock_mhz: float
    planned: Cycles
    fifos: list[FifoUse]
    simulated_cycles: int
    seconds: Seconds
    frames: int
    stalls: float
    dram_latency: int
    seed: int


def simulate_folder(
    folder: Folder,
    source: PathLike | None,
    frames: int | None,
    stalls: float,
    dram_latency: int,
    seed: int,
) -> Simulation:
    frames = folder.frames_in_pipeline + 1 if frames is None else frames
    given = {"frames": frames, "stalls": stalls, "dram_latency": dram_latency, "seed": seed}
    for name, (least, most) in RANGES.items():
        if not least <= given[name] <= most:
            raise UserError(f"{name} is from {least:,} to {most:,}, not {given[name]}.")
    ints = load_integer_graph(folder.checked(FOLDER_MODEL))
    images = itertools.islice(_images(source, ints.card, seed), frames)
    inputs = [letterbox(image, ints.card.size)[0] for image in images]
    return cosimulate(folder, ints, inputs, stalls, dram_latency, seed)


def cosimulate(
    folder: Folder,
    ints: IntegerGraph,
    frames: Sequence[np.ndarray],
    stalls: float = 0.0,
    dram_latency: int = DRAM_LATENCY,
    seed: int = 0,
) -> Simulation:
    expected, digests = _expect(folder, ints, frames)
    design, started = folder.design, time.monotonic()
    with closing(SimulatedDevice(folder, dram_latency, round(100 * stalls), seed)) as device:
        compiled = time.monotonic()
        mismatches = _count_mismatches(device, folder, frames, expected)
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
        "planned": {
            "cycles_per_frame": design["cycles_per_frame"],
            "latency_cycles": design["latency_cycles"],
        },
        "fifos": [
            {"edge": x.fifo.edge, "style": x.fifo.style, "depth": x.fifo.depth, "peak": x.peak}
            for x in fifos
        ],
        "simulated_cycles": ends[-1],
        "seconds": {"compiling": compiled - started, "running": time.monotonic() - compiled},
        "frames": len(frames),
        "stalls": stalls,
        "dram_latency": dram_latency,
        "seed": seed,
    }


def _images(source: PathLike | None, card: ModelCard, seed: int) -> Iterator[np.ndarray]:
    """Without end: a few files are used again."""
    if source is None:
        rng = np.random.default_rng(seed)
        return (make_scene(rng)[0] for _ in itertools.count())
    return (read_image(path, card.bands) for path in itertools.cycle(source_files(source)))


def _count_mismatches(
    device: SimulatedDevice,
    folder: Folder,
    frames: Sequence[np.ndarray],
    expected: Sequence[Sequence[np.ndarray]],
) -> int:
    if folder.kernel.weight_words:
        say(f"Loading {folder.kernel.weight_words:,} words of weights")
    slots = min(len(frames), folder.frames_in_pipeline + SPARE_SLOTS, MOST_SLOTS)
    accelerator = Accelerator(device, folder, [head.shape for head in expected[0]], slots)
    design = folder.design
    cycles = design["latency_cycles"] + (len(frames) - 1) * design["cycles_per_frame"]
    with progress("Simulating") as update:
        device.on_poll = lambda: update(min(device.cycles / cycles, 0.99), "")
        return sum(
            int(np.count_nonzero(head != wanted))
            for heads, own in zip(accelerator.run(frames), expected, strict=True)
            for head, wanted in zip(heads, own, strict=True)
        )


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
            digests[index] = _extend_digest(digests[index], output, tap.bits)
            if (output != firsts.setdefault(tap.layer, output[0, 0].copy())).any():
                varying.add(tap.layer)
    if constant := [tap.layer for tap in taps if tap.layer not in varying]:
        raise UserError(
            f"On these frames every pixel is the same in {', '.join(constant)}, so a match would "
            "prove nothing there. Give other images, or a model that was trained for longer."
        )
    return heads, digests


def _extend_digest(digest: int, values: np.ndarray, bits: int) -> int:
    """As the test bench does: digest = digest * multiplier + value for each value, in 32 bits."""
    powers = np.full(values.size, DIGEST_MULTIPLIER, np.uint32)
    powers[0] = 1
    np.cumprod(powers, out=powers)
    unsigned = values.reshape(-1).astype(np.uint32) & np.uint32(2**bits - 1)
    own = int((unsigned * powers[::-1]).sum(dtype=np.uint32))
    return (digest * pow(DIGEST_MULTIPLIER, values.size, 2**32) + own) % 2**32
