"""NMS against ONNX Runtime's operator, on a model's real candidates: CPU time on one core.

python benchmarks/nms.py MODEL DATASET
"""

import sys
import time
import timeit
from functools import cache, partial

import numpy as np
from onnxruntime import InferenceSession
from overheads import CLASSES, crowded_heads

from aeroyolo import api, defaults
from aeroyolo.cli.shell import table
from aeroyolo.cpu.session import operator_session
from aeroyolo.data.formats import open_dataset
from aeroyolo.model.networks import build_network
from aeroyolo.runtime.decode import Detections, decode
from aeroyolo.runtime.nms import suppress, suppress_each_class

IMAGES = 20
EVAL_CONF, EVAL_IOU, EVAL_LIMIT, CLASS_LIMIT = 0.001, 0.6, 500, 100


@cache
def operator() -> InferenceSession:
    inputs = {"boxes": np.float32, "ranks": np.float32, "most": np.int64, "iou": np.float32}
    return operator_session("NonMaxSuppression", inputs, np.int64)


def in_onnxruntime(candidates: Detections, iou: float, limit: int | None) -> Detections:
    """With a limit it too looks at the best few first."""
    order = np.argsort(-candidates.scores, kind="stable")
    considered = len(order) if limit is None else 4 * limit
    while True:
        ranked = candidates[order[:considered]]
        ranks = np.arange(len(ranked), 0, -1, dtype=np.float32)
        settings = {"most": np.array([len(ranked)]), "iou": np.array([iou], np.float32)}
        parts = [np.empty(0, np.int64)]
        for label in np.flatnonzero(np.bincount(ranked.labels)):
            own = np.flatnonzero(ranked.labels == label)
            feeds = {"boxes": ranked.boxes.take(own, 0)[None], "ranks": ranks[own][None, None]}
            parts.append(own[operator().run(None, feeds | settings)[0][:, 2]])
        kept = np.sort(np.concatenate(parts))
        if limit is None or len(kept) >= limit or considered >= len(order):
            return ranked[kept[:limit]]
        considered *= 2


def each_class_in_onnxruntime(candidates: Detections, iou: float, limit: int | None) -> Detections:
    by_class = (candidates[candidates.labels == label] for label in np.unique(candidates.labels))
    found = [candidates[:0], *(in_onnxruntime(own, iou, limit) for own in by_class)]
    joined = Detections(*map(np.concatenate, zip(*(vars(x).values() for x in found), strict=True)))
    return joined[np.argsort(-joined.scores, kind="stable")]


def race(
    frames: list[Detections], iou: float, limit: int | None, per_class: bool = False
) -> list[object]:
    times, boxes = [], []
    rivals = (
        (suppress_each_class, each_class_in_onnxruntime)
        if per_class
        else (suppress, in_onnxruntime)
    )
    for nms in rivals:
        jobs = [partial(nms, frame, iou, limit) for frame in frames]
        boxes.append([job().boxes for job in jobs])
        best = [min(timeit.repeat(job, timer=time.process_time, number=1)) for job in jobs]
        times.append(f"{1000 * np.mean(best):.3f}")
    same = sum(map(np.array_equal, *boxes))
    return [round(np.mean([len(x) for x in frames])), *times, f"{same} of {len(frames)}"]


def main(model: str, data: str) -> None:
    with api.Detector(model, conf=EVAL_CONF, threads=1) as detector:
        samples, runner = open_dataset(data).split("val"), detector.runner
        samples = samples[:: max(len(samples) // IMAGES, 1)][:IMAGES]
        outputs = [runner(detector.preprocess(sample.read())[0]) for sample in samples]
        shown = [runner.candidates(heads, defaults.CONF, False) for heads in outputs]
        scored = [runner.candidates(heads, EVAL_CONF, True) for heads in outputs]
    rows = [
        ["a few boxes", *race([frame[:10] for frame in shown], defaults.IOU, None)],
        ["predict", *race(shown, defaults.IOU, None)],
        [f"eval, the best {EVAL_LIMIT}", *race(scored, EVAL_IOU, EVAL_LIMIT)],
        [f"eval, {CLASS_LIMIT} of each class", *race(scored, EVAL_IOU, CLASS_LIMIT, True)],
        ["eval, no limit", *race(scored, EVAL_IOU, None)],
    ]
    card = build_network("el-yolov5s", CLASSES, 640)[1]
    for labels in (len(CLASSES), 1):
        crowd = decode(crowded_heads(card, labels), card, defaults.CONF, multi_label=False)
        rows.append(
            [f"300 made-up objects of {labels} classes", *race([crowd], defaults.IOU, None)]
        )
    print("\n".join(table([("", "candidates", "ms", "ONNX Runtime ms", "same boxes"), *rows])))


if __name__ == "__main__":
    main(*sys.argv[1:])
