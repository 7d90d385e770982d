"""Imported and exported models beside the programs whose files they are, run as black boxes.

python benchmarks/imported_models.py PEERS YOLOV5.pt YOLOV8.pt IMAGE [outputs|start]

`outputs` has the peers export each model, and compares every box and score with theirs. It then
has them load our decoded exports. `start` times one image from a cold start. peers.py makes PEERS.
"""

import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from peers import timed

from aeroyolo import api
from aeroyolo.cli.shell import table
from aeroyolo.runtime.runner import RunOptions, open_runner

SIZE = 640
MOST_PIXELS, MOST_SCORE = 0.01, 1e-4  # of a difference in FP32
STARTS = 3
# Each has `load(path)`, which gives a function from a batch to the decoded output, and `export`.
PEERS = {
    "yolov5": """
import functools, numpy, torch
numpy.trapz = numpy.trapezoid
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
import yolov5, yolov5.export
load = lambda path: yolov5.load(path, autoshape=False)
export = lambda path, **options: yolov5.export.run(weights=path, include=["onnx"], **options)
""",
    "yolov8": """
import numpy, torch, ultralytics
def load(path):
    model = ultralytics.YOLO(path)
    model.predict(numpy.zeros((640, 640, 3), "uint8"), verbose=False)
    return model.predictor.model
export = lambda path, **options: ultralytics.YOLO(path).export(format="onnx", **options)
""",
}
COMPARE = """
import os
export(os.path.abspath("model.pt"), dynamic=True)
os.rename("model.onnx", "dynamic.onnx")
export(os.path.abspath("model.pt"))
images = torch.tensor(numpy.load("frame.npy")).permute(2, 0, 1)[None].contiguous() / 255
for name in ("model.pt", "ours.onnx"):
    with torch.no_grad():
        output = load(os.path.abspath(name))(images)
    output = output[0] if isinstance(output, (list, tuple)) else output
    numpy.save(name, output[0].numpy())
"""
PREDICT = {
    "yolov5": "import sys, yolov5; yolov5.load(sys.argv[1])(sys.argv[2])",
    "yolov8": "import sys, ultralytics; ultralytics.YOLO(sys.argv[1])(sys.argv[2])",
}
OUR_PREDICT = "import sys; from aeroyolo import api; api.predict(*sys.argv[1:])"


def our_rows(model: Path, frame: np.ndarray) -> np.ndarray:
    """Each box's centre, size and scores, in the order of the peers' output."""
    runner = open_runner(model, RunOptions(SIZE))
    found, classes = runner.candidates(runner(frame), 0, True), len(runner.card.classes)
    low, high = np.split(found.boxes[::classes], 2, axis=1)
    rows = np.hstack([(low + high) / 2, high - low, found.scores.reshape(-1, classes)])
    shapes = runner.card.head_shapes
    heads = np.split(rows, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    cells = (x.reshape(*shape, -1) for x, shape in zip(heads, shapes, strict=True))
    return np.concatenate([x.transpose(2, 0, 1, 3).reshape(-1, 4 + classes) for x in cells])


def peer_rows(peer: str, path: Path) -> np.ndarray:
    output = np.load(f"{path}.npy")
    if peer == "yolov8":
        return output.T
    return np.hstack([output[:, :4], output[:, 5:] * output[:, 4:5]])


def differences(peer: str, folder: Path, frame: np.ndarray) -> Iterator[tuple[str, float, float]]:
    expected = peer_rows(peer, folder / "model.pt")
    names = ("model.pt", "model.onnx", "dynamic.onnx")
    found = {f"their {name} in aeroyolo": our_rows(folder / name, frame) for name in names}
    found[f"our --layout {peer} in their loader"] = peer_rows(peer, folder / "ours.onnx")
    for name, rows in found.items():
        errors = np.abs(rows - expected)
        yield f"{peer}: {name}", errors[:, :4].max(), errors[:, 4:].max()


def start_seconds(command: list[object], folder: Path) -> str:
    """The best wall-clock and CPU time."""
    runs = []
    for _ in range(STARTS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall, _ = timed(command, folder)
        runs.append((wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    return "{:.2f} s ({:.2f} CPU)".format(*np.min(runs, axis=0))


def main(venv: str, yolov5: str, yolov8: str, image: str, only: str = "") -> int:
    python = Path(venv, "bin/python").absolute()
    frame = cv2.resize(cv2.imread(image), (SIZE, SIZE))[..., ::-1].copy()
    errors, starts = [], []
    for peer, model in zip(PEERS, (yolov5, yolov8), strict=True):
        folder = Path(tempfile.mkdtemp())  # it stays, with its log, if a peer fails
        shutil.copyfile(model, folder / "model.pt")  # the peers write beside it
        np.save(folder / "frame.npy", frame)
        cv2.imwrite(picture := str(folder / "square.jpg"), frame[..., ::-1])  # as exports need
        api.export(model, "onnx", folder / "ours.onnx", size=SIZE, layout=peer)
        timed([python, "-c", PEERS[peer] + COMPARE], folder)
        if only != "start":
            errors += differences(peer, folder, frame)
        for file in ("model.pt", "model.onnx") if only != "outputs" else ():
            commands = (
                [sys.executable, "-m", "aeroyolo", "predict"],
                [sys.executable, "-c", OUR_PREDICT],
                [python, "-c", PREDICT[peer]],
            )
            times = (start_seconds([*x, folder / file, picture], folder) for x in commands)
            starts.append((f"{peer}: {file}", *times))
        shutil.rmtree(folder)
    rows = [(name, f"{box:.1e}", f"{score:.1e}") for name, box, score in errors]
    print("\n".join(table([("largest difference from the peer's .pt", "pixels", "score"), *rows])))
    print("\n".join(table([("cold start", "command", "Python", "the peer"), *starts])))
    return any(box > MOST_PIXELS or score > MOST_SCORE for _, box, score in errors)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
