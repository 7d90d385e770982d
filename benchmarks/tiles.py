"""Measure what tiles gain on a dataset's validation images, alone and laid out as large scenes.

    python benchmarks/tiles.py visdrone-n DATASET [--zoom 1 --overlap 0.2]

A scene is a grid of the images that have the commonest size. Its boxes go back to the image that
holds their centre, so every row is scored against the dataset's own labels.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from aeroyolo import api
from aeroyolo.data.formats import scan_dataset
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.evaluation import SCORING_IOU
from aeroyolo.metrics.protocols import find_protocol
from aeroyolo.runtime.images import read_image
from aeroyolo.runtime.tiles import Tiling

SCENE_SIDES = {"4K": (4096, 2304), "huge": (10_000, 10_000)}
CONF = 0.01  # above eval's, as no limit on detections suits both an image and a scene of ninety
SCORES = ("ap", "ap50", "ap_small", "ap_medium", "ap_large")


def detect_in_scene(detector, samples, columns, limit):
    width, height = samples[0].size
    images = np.stack([read_image(sample.path) for sample in samples])
    grid = images.reshape(-1, columns, height, width, 3).swapaxes(1, 2)
    found = detector(grid.reshape(-1, columns * width, 3))
    cells = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2 // (width, height)
    for row, column in np.ndindex(len(grid), columns):
        own = found[(cells == (column, row)).all(axis=1)][:limit]
        yield replace(own, boxes=own.boxes - np.tile((column * width, row * height), 2))


def layouts(samples):
    """Each layout's name, the size that the detector sees, its columns and its scenes."""
    size = Counter(sample.size for sample in samples).most_common(1)[0][0]
    alike = [sample for sample in samples if sample.size == size]
    yield "images", size, 1, [[sample] for sample in samples]
    for name, sides in SCENE_SIDES.items():
        columns, rows = sides[0] // size[0], sides[1] // size[1]
        count = columns * rows
        scenes = [alike[end - count : end] for end in range(count, len(alike) + 1, count or 1)]
        if count and scenes:
            yield name, (columns * size[0], rows * size[1]), columns, scenes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--zoom", type=float, default=Tiling.zoom)
    parser.add_argument("--overlap", type=float, default=Tiling.overlap)
    arguments = parser.parse_args()
    tiling = Tiling(arguments.zoom, arguments.overlap)
    settings = {"conf": CONF, "iou": SCORING_IOU, "multi_label": True}
    with api.Detector(arguments.model) as detector:
        card = detector.card
    dataset = scan_dataset(arguments.data).with_classes(card.classes)
    protocol = find_protocol(dataset.protocol)

    print("| Input | Size | Images | Passes | AP | AP50 | small | medium | large | CPU s, each |")
    print("|---" * 10 + "|")
    for name, size, columns, scenes in layouts(dataset.split("val")):
        for tiles in (None, tiling):
            detector = api.Detector(arguments.model, tiles=tiles, **settings)
            started, found = time.process_time(), []
            for scene in scenes:
                found += detect_in_scene(detector, scene, columns, protocol.max_detections)
            seconds = (time.process_time() - started) / len(scenes)
            samples = [sample for scene in scenes for sample in scene]
            result = score(samples, found, dataset.classes, protocol, 0.25)
            passes = 1 + len(tiling.tiles(size, card.size) if tiles else ())
            cells = [name, "{}x{}".format(*size), len(samples), passes]
            cells += [f"{result[key] or 0:.3f}" for key in SCORES] + [f"{seconds:.2f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
