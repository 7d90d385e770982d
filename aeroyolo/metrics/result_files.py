"""Detections in the files that other evaluators and the benchmarks' servers take."""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from aeroyolo.data.coco_json import Result
from aeroyolo.data.dataset import Id, Sample, Split, listed
from aeroyolo.errors import UserError
from aeroyolo.files import write_atomically
from aeroyolo.metrics.coco import rectangles
from aeroyolo.runtime.decode import Detections

MARK = "Written by aeroyolo eval"
# Other programs parse a results file as a bare list, so its mark is white space.
RESULTS_MARK = "[\t \t\n"


def rounded(found: Detections) -> Detections:
    """Short enough to write, so that a results file scores exactly as its model did."""
    boxes, scores = found.boxes.astype(np.float64), found.scores.astype(np.float64)
    return Detections(boxes.round(3), scores.round(7), found.labels)


def _rows(found: Detections, split: Split) -> Iterator[tuple[list[float], float, Id]]:
    """A model's class that the dataset has no id for is no object there, and is not written."""
    category_of = {label: key for key, label in reversed(split.categories.items())}
    columns = rectangles(found.boxes).tolist(), found.scores.tolist(), found.labels.tolist()
    for box, score, label in zip(*columns, strict=True):
        if label in category_of:
            yield box, score, category_of[label]


def write_coco_results(
    path: Path, split: Split, detections: Sequence[Detections], held_out: bool
) -> Path:
    flag = {"held_out": True} if held_out else {}
    results = [
        {"image_id": sample.id, "category_id": category, "bbox": box, "score": score, **flag}
        for sample, found in zip(split.samples, detections, strict=True)
        for box, score, category in _rows(found, split)
    ]
    return write_atomically(path, RESULTS_MARK + json.dumps(results)[1:])


def write_submission(folder: Path, split: Split, detections: Sequence[Detections]) -> Path:
    """For VisDrone: a zip file for the server, then the same text files for the toolkit."""
    texts = {
        f"{sample.path.stem}.txt": "".join(
            ",".join(map(str, [*box, score, category, -1, -1])) + "\n"
            for box, score, category in _rows(found, split)
        )
        for sample, found in zip(split.samples, detections, strict=True)
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = MARK.encode()
        for name, text in texts.items():
            archive.writestr(name, text)
    write_atomically(folder.with_suffix(".zip"), content.getvalue())
    for name, text in texts.items():
        write_atomically(folder / name, text)
    return folder


def _positions_by_id(samples: Sequence[Sample]) -> dict[str, int]:
    """Tools name an image by its id, its stem or its file name. An id comes first."""
    positions: dict[str, int | None] = {}
    for key in (lambda s: s.path.name, lambda s: s.path.stem, lambda s: str(s.id)):
        own: dict[str, int | None] = {}
        for position, sample in enumerate(samples):
            own[key(sample)] = None if key(sample) in own else position  # None: it names two
        positions |= own
    return {name: position for name, position in positions.items() if position is not None}


def to_detections(results: list[Result], split: Split, source: Path) -> list[Detections]:
    """The entries of a COCO results file, for each of the split's images."""
    position_of = _positions_by_id(split.samples)
    label_of = {str(key): label for key, label in split.categories.items()}
    rows = defaultdict(list)
    for index, result in enumerate(results):
        image, category = str(result["image_id"]), str(result["category_id"])
        if image not in position_of:
            raise UserError(
                f"{source}, entry {index}: the split has no image with the id {image}. "
                f"Its ids are like {split.samples[0].id}; --split chooses another."
            )
        if category not in label_of:
            raise UserError(
                f"{source}, entry {index}: the dataset has no category with the id {category}. "
                f"Its ids are {listed(list(label_of))}."
            )
        if (label := label_of[category]) >= 0:  # or its class is dropped, or an ignored region
            rows[position_of[image]].append((*result["bbox"], result["score"], label))
    detections = []
    for position in range(len(split.samples)):
        table = np.array(rows[position], np.float64).reshape(-1, 6)
        table[:, 2:4] += table[:, :2]
        detections.append(Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64)))
    return detections
