"""What INT8 costs imported models that are calibrated on a third of coco128, without its labels.

    python benchmarks/imported_int8.py WORK coco128 yolov5n.pt yolov5s.pt --peers PEERS

Each is scored on the other images and on all. With PEERS, the venv that `peers.py` describes,
OpenVINO's NNCF quantises on the same images, and is compared with its own float model.
"""

import argparse
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from cpu_routes import Peers, Route, detections

from aeroyolo import api
from aeroyolo.cli.shell import table
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import scan_dataset
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.evaluation import evaluate_model
from aeroyolo.metrics.protocols import find_protocol
from aeroyolo.runtime.decode import Detections

CALIBRATED_EVERY = 3
MOST_AP_LOST = {"CPU runner": 0.007, "integer reference": 0.007, "TensorRT's form": 0.010}

Row = tuple[str, float, float, float, float]
Found = Iterator[tuple[str, list[Detections]]]  # by route, the float one first


def ours(
    model: Path, photos: Path, dataset: Dataset, work: Path, epochs: float | None, seed: int
) -> Found:
    amount = {"epochs": epochs} if epochs else {"minutes": 0}
    int8 = api.quantize(model, photos, work, score=False, seed=seed, **amount)["checkpoint"]
    symmetric = api.export(int8, "onnx", work / "symmetric.onnx", for_tensorrt=True)["path"]
    for name, path, backend in (
        ("float", model, "onnxruntime"),
        ("CPU runner", int8, "onnxruntime"),
        ("integer reference", int8, "reference"),
        ("TensorRT's form", symmetric, "onnxruntime"),  # the same integers, in the CPU runner
    ):
        yield name, evaluate_model(path, dataset, backend=backend).detections


def theirs(model: Path, photos: Path, dataset: Dataset, peers: Peers) -> Found:
    stock, nncf = peers.work / "stock.onnx", peers.work / "nncf.xml"
    if not nncf.exists():
        peers.run("export", weights=model, paths=sorted(photos.iterdir()), onnx=stock, int8=nncf)
    for route in (
        Route("stock float", "YOLOv5 in ONNX Runtime", stock),
        Route("OpenVINO with NNCF", "YOLOv5 in OpenVINO", nncf),
    ):
        yield route.name, detections(route, dataset, peers, threads=1)


def show(title: str, rows: Iterable[Row]) -> bool:
    """Also says whether a target is missed."""
    rows = list(rows)
    headings = f"{title}, measured", "AP on the rest", "lost", "AP on all", "lost"
    print("\n".join(table([headings, *rows])), end="\n\n", flush=True)
    return any(max(row[2::2]) > MOST_AP_LOST.get(row[0], 1) for row in rows)


def scored(routes: Found, dataset: Dataset) -> Iterator[Row]:
    """The AP and what it has lost, on the rest and on all."""
    samples, protocol = dataset.split("train"), find_protocol(dataset.protocol, None)
    everything = range(len(samples))
    parts, first = ([n for n in everything if n % CALIBRATED_EVERY], everything), None
    for name, found in routes:
        pairs = (([samples[n] for n in part], [found[n] for n in part]) for part in parts)
        rest, whole = (score(*pair, dataset.classes, protocol)["ap"] for pair in pairs)
        first = first or (rest, whole)
        yield name, rest, first[0] - rest, whole, first[1] - whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="keeps the quantised models, and the peers' log")
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--epochs", type=float, help="of QAT; none by default")
    parser.add_argument("--seed", type=int, default=0)
    options, missed = parser.parse_args(), False
    for model in (path.resolve() for path in options.models):
        dataset = scan_dataset(options.data.resolve()).with_classes(api.info(model)["classes"])
        work = options.work.resolve() / model.stem
        (photos := work / "photos").mkdir(parents=True, exist_ok=True)
        for sample in dataset.split("train")[::CALIBRATED_EVERY]:
            shutil.copyfile(sample.path, photos / sample.path.name)
        if options.peers:
            peers = Peers(options.peers.resolve(), work)
            show(model.name, scored(theirs(model, photos, dataset, peers), dataset))
        found = ours(model, photos, dataset, work / "out", options.epochs, options.seed)
        missed |= show(model.name, scored(found, dataset))
    return missed


if __name__ == "__main__":
    sys.exit(main())
