"""Training speed against its targets. Run it on an idle machine.

    python benchmarks/training_speed.py VISDRONE learning
    python benchmarks/training_speed.py VISDRONE frames --peers PEERS
    python benchmarks/training_speed.py VISDRONE qat
    python benchmarks/training_speed.py VISDRONE loader
    python benchmarks/training_speed.py VISDRONE gpu

`frames` trains YOLOv5n on whole 640-pixel frames here and in the stock trainer. Each runs twice,
and the difference between a short and a longer run leaves out start-up and validation.
`gpu` needs nvidia-ml-py.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import peers
import torch

from aeroyolo import api, defaults
from aeroyolo.cli.shell import table
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import open_dataset
from aeroyolo.export.lift import load_trainable
from aeroyolo.model.network import folded_network, has_bfloat16, new_network, to_input
from aeroyolo.model.networks import build_network
from aeroyolo.quant.network import QuantNetwork
from aeroyolo.quant.recipe import calibrated
from aeroyolo.quant.weights import layer_bits
from aeroyolo.runtime.starters import locate
from aeroyolo.train import loop, quick
from aeroyolo.train.allocator import keep_freed_memory
from aeroyolo.train.assign import Assigner
from aeroyolo.train.batches import Arrays
from aeroyolo.train.crops import BATCH_PIXELS, CropSampler
from aeroyolo.train.loader import load_batches
from aeroyolo.train.mosaics import MosaicSampler

LEAST_AP50 = 0.17
LEAST_GPU_RATE = 1000
SHORT, LONG = 64, 256  # images
ROUNDS = 12
LOADER_SECONDS = 4
WARMING_BATCHES, TIMED_BATCHES = 48, 160


def learning(dataset: Dataset, venv: Path) -> bool:
    """The target is for two cores and a quarter of VisDrone."""
    minutes = 10 if has_bfloat16(torch.device("cpu")) else 30
    with tempfile.TemporaryDirectory() as out:
        result = api.train("el-yolov5n", dataset, out, minutes=minutes, size=defaults.SIZE)
    scores = result["scores"]["float"]
    row = (minutes, result["steps"], result["epochs"], scores["ap"], scores["ap50"], LEAST_AP50)
    print("\n".join(table([("minutes", "steps", "epochs", "AP", "AP50", "target"), row])))
    return scores["ap50"] >= LEAST_AP50


def frames(dataset: Dataset, venv: Path) -> bool:
    runs = {"stock YOLOv5n": [], "aeroyolo": []}
    for count in (SHORT, LONG):
        with tempfile.TemporaryDirectory() as scratch:
            folder, samples = Path(scratch), dataset.split("train")
            splits = {"train": samples[:count], "val": samples[-2:]}
            data = peers.write_yolo_dataset(folder / "data", dataset.classes, **splits)
            command = [sys.executable, "-m", "aeroyolo", "train", "yolov5n", "--recipe", "paper"]
            command += ["--data", data, "--epochs", 1, "-o", folder / "out"]
            runs["aeroyolo"].append(peers.timed(command, folder))
            runs["stock YOLOv5n"].append(peers.train_yolov5n(venv.resolve(), data, 1, folder))
    rows = [(name, (LONG - SHORT) / (b[0] - a[0]), b[1]) for name, (a, b) in runs.items()]
    speed, memory = (rows[1][n] / rows[0][n] for n in (1, 2))
    heading = (f"{torch.get_num_threads()} threads", "images/s", "peak GB")
    print("\n".join(table([heading, *rows, ("ratio", speed, memory), ("target", 2.0, 0.5)])))
    return speed >= 2 and memory <= 0.5


def qat(dataset: Dataset, venv: Path) -> bool:
    """Forward, backward and Adam on one batch, in turns. Distillation is left out."""
    keep_freed_memory()
    source = load_trainable(locate("visdrone-n"))
    int8 = calibrated(source, dataset, layer_bits(source.graph, None), 0)
    networks = {
        "float32": new_network(source.graph, source.card, source.tensors),
        "float32, batch norm folded": folded_network(source).requires_grad_(),
        "QAT": QuantNetwork(int8),
        "QAT in Brevitas's own code": QuantNetwork(int8).eval(),
    }
    sampler = CropSampler(dataset.split("train"), source.card, 0, wide=True, pixels=BATCH_PIXELS)
    images = to_input(sampler.batch(0, 1.0).frames, torch.device("cpu"))
    steps = {k: torch.optim.Adam(x.parameters(), 1e-6, fused=True) for k, x in networks.items()}
    times = {name: [] for name in networks}
    for _, name in itertools.product(range(ROUNDS), networks):
        started = time.perf_counter()
        steps[name].zero_grad()
        sum(head.square().mean() for head in networks[name](images)).backward()
        steps[name].step()
        times[name].append(1000 * (time.perf_counter() - started))
    medians = {name: float(np.median(ms)) for name, ms in times.items()}
    rows = [(name, f"{ms:.0f}", f"{ms / medians['float32']:.2f}") for name, ms in medians.items()]
    print("\n".join(table([("step", "median ms", "ratio; at most 1.3"), *rows])))
    return medians["QAT"] <= 1.3 * medians["float32"]


def loader(dataset: Dataset, venv: Path) -> bool:
    """With a GPU's batches, once the cache is warm."""
    samples, card = dataset.split("train"), build_network(defaults.MODEL, dataset.classes)[1]
    samplers = {
        "default": CropSampler(samples, card, 0, pixels=8 * defaults.SIZE**2),
        "paper": MosaicSampler(samples, card.size, 8, 0),
    }
    rows, assigner = [], Assigner(card, quick.MAX_RATIO, quick.RESCUE)
    for (name, sampler), workers in itertools.product(samplers.items(), (0, 1, 2)):
        batches = load_batches(sampler, assigner, ((n, 0.0) for n in itertools.count()), workers)
        for _ in range(2):  # the first round warms it
            started, pixels = time.monotonic(), 0
            while (seconds := time.monotonic() - started) < LOADER_SECONDS:
                pixels += next(batches)["frames"].size // 3
        batches.close()
        rows.append((name, workers, round(pixels / seconds / defaults.SIZE**2)))
    print("\n".join(table([("recipe", "workers", "640x640 frames' pixels a second"), *rows])))
    return True


def gpu(dataset: Dataset, venv: Path) -> bool:
    """Whole steps of long runs, loader included."""
    jobs = {
        "el-yolov5n": partial(api.train, "el-yolov5n", size=defaults.SIZE),
        "el-yolov5s": partial(api.train, "el-yolov5s", size=defaults.SIZE),
        "el-yolov5s, paper": partial(api.train, "el-yolov5s", recipe="paper"),
        "QAT of visdrone-n": partial(api.quantize, "visdrone-n"),
    }
    rows = [(name, *_pace(job, dataset)) for name, job in jobs.items()]
    heading = (torch.cuda.get_device_name(), "640x640 frames a second", "GPU busy, %")
    print("\n".join(table([heading, *rows, ("target for el-yolov5s", LEAST_GPU_RATE, "")])))
    return rows[1][1] >= LEAST_GPU_RATE


def _pace(job: Callable, dataset: Dataset) -> tuple[int, int]:
    """640x640 frames' pixels a second, and the share of the time in which a kernel ran."""
    found = []

    def timed(*arguments) -> Iterator[Arrays]:
        with closing(load_batches(*arguments)) as batches:
            yield from itertools.islice(batches, WARMING_BATCHES)
            started, pixels = time.monotonic(), 0
            for batch in itertools.islice(batches, TIMED_BATCHES):
                yield batch
                pixels += batch["frames"].size // 3
            rate = pixels / (time.monotonic() - started) / defaults.SIZE**2
            found.extend([round(rate), torch.cuda.utilization()])
        raise InterruptedError

    patched = mock.patch.object(loop, "load_batches", timed)
    with patched, tempfile.TemporaryDirectory() as out, suppress(InterruptedError):
        job(dataset, out, epochs=1000)
    return tuple(found)


def main() -> int:
    parts = {part.__name__: part for part in (learning, frames, qat, loader, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--peers", type=Path, default=Path("peers"), help="their venv")
    arguments = parser.parse_args()
    return not parts[arguments.part](open_dataset(arguments.data), arguments.peers)


if __name__ == "__main__":
    sys.exit(main())
