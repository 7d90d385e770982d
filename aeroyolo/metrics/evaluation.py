"""Scoring a model, or a file of its detections, on a dataset."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import NotRequired, TypedDict, Unpack

from aeroyolo import defaults
from aeroyolo.data.coco_json import RESULTS, read_json
from aeroyolo.data.dataset import Dataset, Sample
from aeroyolo.data.formats import checked
from aeroyolo.data.splits import find_split, has_marks
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike
from aeroyolo.ir.card import SizeLike
from aeroyolo.metrics import result_files
from aeroyolo.metrics.coco import Metrics, score
from aeroyolo.metrics.protocols import Protocol, find_protocol
from aeroyolo.progress import say, track
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.tiles import Tiling

SCORING_CONF = 0.001
SCORING_IOU = 0.6


class Rules(TypedDict, total=False):
    """As `eval` takes them; None is the dataset's or the model's own."""

    split: str | None
    protocol: str | None
    max_detections: int | None
    conf: float | None


class Scores(Metrics):
    split: str
    images: int
    backend: str  # or the name of the file of detections
    size: NotRequired[list[int]]
    tile_zoom: NotRequired[float]
    files: NotRequired[list[str]]
    sample: NotRequired["Scores"]  # in `deploy`: on the images that the float model was scored on


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    dataset: Dataset  # with the model's classes and bands, and the splits as they were scored
    detections: list[Detections]  # for each image of the split


def evaluate_model(
    model: PathLike,
    dataset: Dataset,
    *,
    size: SizeLike | None = None,
    backend: str | None = None,
    tiling: Tiling | None = None,
    at_best_conf: bool = False,
    **rules: Unpack[Rules],
) -> Evaluation:
    protocol, conf = _checked_rules(dataset, rules)
    with Detector(
        model,
        conf=SCORING_CONF,
        iou=SCORING_IOU,
        max_detections=protocol.max_detections,
        limit_per_class=protocol.per_class,
        multi_label=True,
        size=size,
        backend=backend,
        tiles=tiling,
        bands=dataset.bands,
    ) as detector:
        card = detector.card
        was_held_out = has_marks(dataset, card.held_out)
        dataset, split = _choose_split(dataset, rules.get("split"), was_held_out)
        dataset = dataset.for_model(card)
        detections = detect_all(detector, dataset.split(split))
    conf = None if at_best_conf else conf or card.default_conf
    scores = _score(dataset, split, detections, protocol, conf, detector.runner.backend)
    scores["size"] = list(card.size)
    if tiling:
        scores["tile_zoom"] = tiling.zoom
    return Evaluation(scores, dataset, detections)


def score_part(done: Evaluation, part: slice) -> Scores:
    """On some of its images, by the dataset's own protocol. The model is not run again."""
    scores, dataset = done.scores, done.dataset
    samples, protocol = dataset.split(scores["split"])[part], find_protocol(dataset.protocol)
    metrics = score(samples, done.detections[part], dataset.classes, protocol, scores["conf"])
    return {**scores, **metrics, "images": len(samples)}


def evaluate_file(predictions: Path, dataset: Dataset, **rules: Unpack[Rules]) -> Evaluation:
    """`predictions` is a COCO results file."""
    protocol, conf = _checked_rules(dataset, rules)
    results = read_json(predictions, RESULTS)
    was_held_out = any(result.get("held_out") for result in results)
    dataset, split = _choose_split(dataset, rules.get("split"), was_held_out)
    detections = result_files.to_detections(results, dataset.splits[split], predictions)
    scores = _score(dataset, split, detections, protocol, conf or defaults.CONF, predictions.name)
    return Evaluation(scores, dataset, detections)


def _checked_rules(dataset: Dataset, rules: Rules) -> tuple[Protocol, float | None]:
    if (conf := rules.get("conf")) is not None and not SCORING_CONF <= conf <= 1:
        raise UserError(f"conf is a fraction from {SCORING_CONF} to 1, not {conf}.")
    name = rules.get("protocol") or dataset.protocol
    return find_protocol(name, rules.get("max_detections")), conf


def _choose_split(dataset: Dataset, name: str | None, was_held_out: bool) -> tuple[Dataset, str]:
    """Without a validation split: the images that the model's training held out, else all."""
    if dataset.is_checked:
        name = name or "val"
    else:
        if name is None and not was_held_out:
            name = _default_split(dataset)
        else:
            dataset, name = find_split(dataset, name or "val", as_trained=was_held_out)
        dataset = checked(dataset, [name])
    dataset.split(name)  # refuses one that is missing or empty
    return dataset, name


def _default_split(dataset: Dataset) -> str:
    def is_labelled_test(name: str) -> bool:
        return name.startswith("test") and any(len(s.labels) for s in dataset.splits[name].samples)

    if "val" in dataset.splits or not dataset.splits:
        return "val"
    name = next(filter(is_labelled_test, dataset.splits), next(iter(dataset.splits)))
    say(f"{dataset.root} has no validation split: scoring all of {name}.")
    return name


def detect_all(detector: Detector, samples: Sequence[Sample]) -> list[Detections]:
    paths = [sample.path for sample in samples]
    with closing(detector.predict(paths)) as results:
        tracked = zip(track(paths, "Scoring"), results, strict=True)
        return [result_files.rounded(result.detections) for _, result in tracked]


def _score(
    dataset: Dataset,
    split: str,
    detections: Sequence[Detections],
    protocol: Protocol,
    conf: float | None,
    backend: str,
) -> Scores:
    metrics = score(dataset.split(split), detections, dataset.classes, protocol, conf)
    return {**metrics, "split": split, "images": len(detections), "backend": backend}
