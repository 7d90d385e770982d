"""Time the way from a JPEG file to the network's frame, on one thread.

    python benchmarks/preprocessing.py visdrone-n DATASET [--size 320x192]

It also scores the model with JPEGs decoded at full and at reduced size.
"""

import argparse
import statistics
import time

import cv2

from aeroyolo import api
from aeroyolo.data.formats import scan_dataset
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.evaluation import SCORING_CONF, SCORING_IOU
from aeroyolo.metrics.protocols import find_protocol
from aeroyolo.runtime.images import read_image, read_pixels
from aeroyolo.runtime.letterbox import letterbox
from aeroyolo.runtime.picture import Picture
from aeroyolo.runtime.views import make_views

ROUNDS = 3


def cpu_ms(function, items):
    """Of the median round, for each item."""
    rounds = []
    for _ in range(ROUNDS):
        started = time.process_time()
        for item in items:
            function(item)
        rounds.append((time.process_time() - started) * 1000 / len(items))
    return statistics.median(rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--size")
    arguments = parser.parse_args()
    dataset = scan_dataset(arguments.data)
    protocol = find_protocol(dataset.protocol)
    settings = {"conf": SCORING_CONF, "iou": SCORING_IOU, "max_detections": protocol.max_detections}
    detector = api.Detector(
        arguments.model, size=arguments.size, threads=1, multi_label=True, **settings
    )
    size, dataset = detector.card.size, dataset.with_classes(detector.card.classes)
    samples = dataset.split("val")
    paths = [sample.path for sample in samples]

    def prepare(content):
        return make_views(Picture("", content), size, None)

    def with_opencv(path):
        return letterbox(cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB), size)

    print("Into {}x{}, in CPU ms:".format(*size))
    reduced = sum(read_pixels(path, size).reduction > 1 for path in paths)
    print(f"{len(paths)} files, of which {reduced} can be decoded at a reduced size:")
    print(f"OpenCV        {cpu_ms(with_opencv, paths):.2f}")
    routes = {
        "full size": (lambda path: prepare(read_image(path)), map(read_image, paths)),
        "reduced size": (prepare, paths),
    }
    for name, (route, source) in routes.items():
        found = [result.detections for result in detector.predict(source)]
        scores = score(samples, found, dataset.classes, protocol, 0.25)
        print(f"{name:14}{cpu_ms(route, paths):.2f}  AP {scores['ap']:.4f}", end="")
        print(f"  AP50 {scores['ap50']:.4f}")


if __name__ == "__main__":
    main()
