"""FPS from JPEG files to boxes beside the peers, like for like, with each route's accuracy.

    python benchmarks/cpu_routes.py PEERS WORK --same-file visdrone-n visdrone \\
        --same-weights yolov5n.pt coco128 --images IMAGES

The routes get the same cores, and take turns. PEERS is the venv that `peers.py` describes, with
aeroyolo's base install added. WORK keeps the peers' exports for the next run.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from peers import timed

from aeroyolo import api
from aeroyolo.cli.shell import table
from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.data.formats import scan_dataset
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.protocols import find_protocol
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.starters import locate

HERE = Path(__file__).resolve().parent
HEADINGS = ("FPS", "first / this", "network ms", "this / first", "AP", "AP50")


class Route(NamedTuple):
    name: str
    kind: str  # a key of `peer_routes.ROUTES`
    model: Path


class Peers(NamedTuple):
    venv: Path
    work: Path

    def run(self, task: str, **arguments: object) -> Any:
        (self.work / "task.json").write_text(json.dumps([task, arguments], default=str))
        # So that the route called aeroyolo is this checkout's.
        python = ["env", f"PYTHONPATH={HERE.parent}", self.venv / "bin/python"]
        timed([*python, HERE / "peer_routes.py"], self.work)
        return json.loads((self.work / "result.json").read_text())


def scored_samples(dataset: Dataset) -> list[Sample]:
    return dataset.split("val" if "val" in dataset.splits else "train")


def same_file(model: str) -> list[Route]:
    """Only the runtime differs: decoding, letterbox and NMS are aeroyolo's in each."""
    path = Path(locate(model)).resolve()
    return [
        Route("aeroyolo's runner", "aeroyolo", path),
        Route("OpenVINO", "aeroyolo in OpenVINO", path),
        Route("plain ONNX Runtime", "aeroyolo in ONNX Runtime", path),
    ]


def same_weights(weights: Path, data: Path, peers: Peers, scratch: Path) -> list[Route]:
    """Each tool's own export, calibration on `data`, preprocessing and NMS. Nothing is trained."""
    stock, nncf = (peers.work / f"{weights.stem}{end}" for end in (".onnx", "-nncf.xml"))
    if not nncf.exists():
        paths = [sample.path for sample in scored_samples(scan_dataset(data))]
        peers.run("export", weights=weights, paths=paths, onnx=stock, int8=nncf)
    int8 = api.quantize(weights, data, scratch, minutes=0, score=False)["checkpoint"]
    api.export(int8, "onnx", scratch / "int8.onnx")
    api.export(weights, "onnx", scratch / "float.onnx")
    return [
        Route("aeroyolo, INT8", "aeroyolo", scratch / "int8.onnx"),
        Route("OpenVINO with NNCF, INT8", "YOLOv5 in OpenVINO", nncf),
        Route("OpenVINO, its default float", "YOLOv5 in OpenVINO", stock),
        Route("stock: ONNX Runtime, FP32", "YOLOv5 in ONNX Runtime", stock),
        Route("aeroyolo, FP32", "aeroyolo", scratch / "float.onnx"),
    ]


def detections(route: Route, dataset: Dataset, peers: Peers, threads: int) -> list[Detections]:
    paths = [sample.path for sample in scored_samples(dataset)]
    found = peers.run("detect", kind=route.kind, model=route.model, threads=threads, paths=paths)
    rows = (np.reshape(boxes, (-1, 6)) for boxes in found)
    return [Detections(x[:, :4], x[:, 4], x[:, 5].astype(int)) for x in rows]


def accuracy(route: Route, dataset: Dataset, peers: Peers, threads: int) -> tuple[float, float]:
    found, protocol = (
        detections(route, dataset, peers, threads),
        find_protocol(dataset.protocol, None),
    )
    scores = score(scored_samples(dataset), found, dataset.classes, protocol)
    return scores["ap"], scores["ap50"]


def compare(
    title: str, routes: list[Route], data: Path, peers: Peers, options: argparse.Namespace
) -> None:
    paths = sorted(options.images.resolve().glob("*.jpg"))
    setting = {"threads": options.threads, "paths": paths}
    rounds = [
        [peers.run("speed", kind=route.kind, model=route.model, **setting) for route in routes]
        for _ in range(options.rounds)
    ]
    fps, ms = (
        [statistics.median(turn[n][key] for turn in rounds) for n in range(len(routes))]
        for key in ("fps", "network_ms")
    )
    dataset = scan_dataset(data).with_classes(api.info(routes[0].model)["classes"])
    rows = [(title, *HEADINGS)]
    for route, own_fps, own_ms in zip(routes, fps, ms, strict=True):
        speed = (
            f"{own_fps:.1f}",
            f"{fps[0] / own_fps:.2f}",
            f"{own_ms:.1f}",
            f"{own_ms / ms[0]:.2f}",
        )
        rows.append((route.name, *speed, *accuracy(route, dataset, peers, options.threads)))
    print("\n".join(table(rows)), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--same-file", nargs=2, metavar=("INT8_ONNX", "DATA"))
    parser.add_argument("--same-weights", type=Path, nargs=2, metavar=("YOLOV5_PT", "DATA"))
    parser.add_argument("--images", type=Path, required=True, help="the JPEGs that are timed")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # Nobody decodes on a core that the others lack.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    options.work.mkdir(parents=True, exist_ok=True)
    peers = Peers(options.peers.resolve(), options.work.resolve())
    if options.same_file:
        model, data = options.same_file
        compare("The same file", same_file(model), Path(data).resolve(), peers, options)
    if options.same_weights:
        weights, data = (path.resolve() for path in options.same_weights)
        with tempfile.TemporaryDirectory() as scratch:
            routes = same_weights(weights, data, peers, Path(scratch))
            compare("The same weights", routes, data, peers, options)


if __name__ == "__main__":
    main()
