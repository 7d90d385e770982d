"""The table of docs/accuracy.md: each network after equal training, in float and in INT8.

    python benchmarks/accuracy.py VISDRONE -o runs --peers PEERS

Run it again to continue. `peers.py` says how to make the peers' venv.
"""

import argparse
import json
import math
import sys
from pathlib import Path

import peers

from aeroyolo import api, defaults
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import open_dataset
from aeroyolo.files import write_json
from aeroyolo.runtime.letterbox import fitted_size

NETWORKS = ("el-yolov5n", "el-yolov5s", "lai-yolov5s", "yolov5s")
STAGES = {
    "float": "Float",
    "longer": "Float, with QAT's steps",
    "calibrated": "Calibrated",
    "int8": "After QAT",
}
MOST_LOST, MOST_LOST_SHARE = 0.003, 0.02


def ours(network: str, dataset: Dataset, epochs: float, qat_epochs: float, out: Path) -> dict:
    trained = api.train(network, dataset, out, epochs=epochs, size=defaults.SIZE)
    longer = api.train(trained["checkpoint"], dataset, out / "longer", epochs=qat_epochs)
    int8 = api.quantize(trained["checkpoint"], dataset, out, epochs=qat_epochs, score=False)
    files = {"float": trained["checkpoint"], "longer": longer["checkpoint"]}
    for stage, key in (("calibrated", "calibrated"), ("int8", "checkpoint")):
        files[stage] = api.export(int8[key], "onnx", out / f"{stage}.onnx")["path"]
    return {stage: _scores(api.evaluate(path, dataset)) for stage, path in files.items()}


def peer(name: str, venv: Path, dataset: Dataset, epochs: float, out: Path) -> dict:
    """Given as many pixels, to the nearest of its epochs of whole frames."""
    train, validation = dataset.split("train"), dataset.split("val")
    pixels = sum(math.prod(fitted_size(s.size, (defaults.SIZE,) * 2)) for s in train)
    own_epochs = max(1, round(epochs * pixels / (len(train) * defaults.SIZE**2)))
    data = peers.write_yolo_dataset(out / "data", dataset.classes, train=train, val=validation[:4])
    if name == "yolov5n":
        peers.train_yolov5n(venv, data, own_epochs, out)
        return {"float": _scores(api.evaluate(out / "exp/weights/last.pt", dataset))}
    images = write_json(out / "images.json", [(s.id, str(s.path.resolve())) for s in validation])
    peers.train_yolov8n(venv, data, own_epochs, images, out)
    return {"float": _scores(api.evaluate(None, dataset, predictions=out / "predictions.json"))}


def _scores(result: dict) -> list[float]:
    return [result["ap50"], result["ap"]]


def keeps_accuracy(row: dict) -> bool:
    """Against the better of the two float models, in AP50 and in AP."""
    pairs = zip(map(max, row["float"], row["longer"]), row["int8"], strict=True)
    return all(best - int8 <= min(MOST_LOST, MOST_LOST_SHARE * best) for best, int8 in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--networks", nargs="*", default=NETWORKS)
    parser.add_argument("--epochs", type=float, default=1.0)
    parser.add_argument("--qat-epochs", type=float, default=0.1)
    parser.add_argument("--peers", type=Path, help="their venv")
    arguments = parser.parse_args()
    dataset, amounts = open_dataset(arguments.data), (arguments.epochs, arguments.qat_epochs)
    folder = arguments.out.resolve() / "{:g}+{:g}".format(*amounts)
    stock = [f"stock {name}" for name in ("yolov5n", "yolov8n") if arguments.peers]
    rows = {}
    for name in (*arguments.networks, *stock):
        out = folder / name.replace(" ", "-")
        if not (out / "row.json").exists():
            if name in stock:
                row = peer(name.split()[1], arguments.peers.resolve(), dataset, amounts[0], out)
            else:
                row = ours(name, dataset, *amounts, out)
            write_json(out / "row.json", row)
        rows[name] = json.loads((out / "row.json").read_text())
    verdicts = {name: keeps_accuracy(row) for name, row in rows.items() if "int8" in row}
    print("| AP50, AP |", " | ".join(STAGES.values()), "| INT8 target |")
    print("|---|" + "--:|" * len(STAGES) + "---|")
    for name, row in rows.items():
        cells = [", ".join(f"{score:.4f}" for score in row.get(stage, ())) for stage in STAGES]
        verdict = {True: "met", False: "missed", None: ""}[verdicts.get(name)]
        print("|", " | ".join([name, *cells, verdict]), "|")
    return not all(verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
