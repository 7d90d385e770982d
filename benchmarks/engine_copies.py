"""How often an engine would have to fetch its full output. It needs no GPU.

python benchmarks/engine_copies.py MODEL DATASET
"""

import sys

import numpy as np

from aeroyolo import api, defaults
from aeroyolo.data.formats import open_dataset
from aeroyolo.jetson import tensors
from aeroyolo.progress import track

CONFS = (defaults.CONF, 0.1, 0.001)


def main(model: str, data: str) -> None:
    counts = []
    with api.Detector(model, conf=min(CONFS)) as detector:
        for sample in track(open_dataset(data).split("val"), "Counting"):
            outputs = detector.runner(detector.preprocess(sample.read())[0])
            scores = detector.runner.candidates(outputs, min(CONFS), False).scores
            counts.append([(scores >= conf).sum() for conf in CONFS])
    kept = tensors.count_kept(detector.card)
    sizes = {
        name: np.prod(shape) * np.dtype(dtype).itemsize
        for name, (dtype, shape) in tensors.engine_tensors(detector.card, 1, kept).items()
    }
    always = sizes[tensors.COUNT] + sizes[tensors.PLACES] + sizes[tensors.BEST]
    print(f"{kept} kept: {always:,} bytes a frame; the full output: {sizes[tensors.CANDIDATES]:,}")
    for conf, passed in zip(CONFS, np.transpose(counts), strict=True):
        print(
            f"conf {conf}: a median of {np.median(passed):.0f} pass, at most {passed.max()}; "
            f"{(passed > kept).sum()} of {len(passed)} frames need the full output"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
