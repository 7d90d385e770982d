"""What surrounds the network, against its targets: one core, medians.

python benchmarks/overheads.py MODEL.onnx IMAGE
"""

import argparse
import statistics
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from aeroyolo import api, defaults
from aeroyolo.cli.shell import table
from aeroyolo.ir.card import ModelCard
from aeroyolo.model.networks import build_network
from aeroyolo.runtime.decode import Detections, decode
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.letterbox import Letterbox
from aeroyolo.runtime.nms import suppress

CLASSES = [str(label) for label in range(10)]
GRID = (20, 15)  # of objects
FULL_HD = (1920, 1080)


def logit(fraction: np.ndarray) -> np.ndarray:
    return np.log(fraction / (1 - fraction))


def crowded_heads(card: ModelCard, labels: int) -> list[np.ndarray]:
    """Each object is seen by three anchors in three cells, as training assigns them."""
    rng, layout = np.random.default_rng(0), card.layout
    shapes = [(*shape, layout.fields) for shape in card.head_shapes]
    heads = [rng.normal(-7, 1, shape).astype(np.float32) for shape in shapes]
    anchors = np.array(card.anchors[0])
    for place in np.ndindex(GRID):
        centre = (np.add(place, 0.5) * card.size / GRID).astype(int) // card.strides[0]
        label = rng.integers(labels)
        for step in ((0, 0), (1, 0), (0, 1)):
            column, row = centre + step
            cell = heads[0][row, column]
            cell[:, layout.CENTRE] = logit((1.25 - np.array(step)) / 2)
            cell[:, layout.SIZE] = logit(np.sqrt(anchors[1] / anchors / 4))
            cell[:, [layout.OBJECTNESS, layout.CLASSES.start + label]] = rng.uniform(1, 3, (3, 2))
    return [head.reshape(*head.shape[:2], -1) for head in heads]


def postprocess(heads: list[np.ndarray], card: ModelCard) -> Detections:
    found = suppress(decode(heads, card, defaults.CONF, multi_label=False), defaults.IOU)
    return Detections(
        Letterbox(FULL_HD, card.size).to_source(found.boxes), found.scores, found.labels
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    detector, card = (
        api.Detector(arguments.model, threads=1),
        build_network("el-yolov5s", CLASSES, 640)[1],
    )
    image = cv2.resize(read_image(arguments.image), FULL_HD)
    program = Path(sys.executable).with_name("aeroyolo")
    command = partial(subprocess.run, check=True, capture_output=True)
    jobs = [("preprocessing, 1080p", partial(detector.preprocess, image), 200, 1.5)]
    for labels in (len(CLASSES), 1):
        job = partial(postprocess, crowded_heads(card, labels), card)
        jobs.append((f"post-processing, {len(job())} objects of {labels} classes", job, 200, 1))
    jobs += [
        ("aeroyolo --help", partial(command, [program, "--help"]), 9, 200),
        (
            "aeroyolo predict",
            partial(command, [program, "predict", arguments.model, arguments.image]),
            9,
            1000,
        ),
    ]
    rows = [
        (
            name,
            f"{1000 * statistics.median(timeit.repeat(job, number=1, repeat=runs)):.2f}",
            f"{target:g}",
        )
        for name, job, runs, target in jobs
    ]
    print("\n".join(table([("", "ms", "target"), *rows])))


if __name__ == "__main__":
    main()
