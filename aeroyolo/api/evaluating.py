"""`eval`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from aeroyolo import defaults
from aeroyolo.data.coco_json import RESULTS, read_json
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, checked, scan_dataset
from aeroyolo.data.splits import find_split, has_marks
from aeroyolo.errors import UserError
from aeroyolo.extras import EXTRAS
from aeroyolo.files import PathLike, require_replaceable, write_atomically, write_json
from aeroyolo.ir.card import SizeLike
from aeroyolo.metrics import result_files
from aeroyolo.metrics.coco import score
from aeroyolo.metrics.protocols import find_protocol
from aeroyolo.progress import say, track
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.tiles import choose_tiling

SCORING_CONF = 0.001
SCORING_IOU = 0.6
RESULTS_STARTS, SCORES_START = (b'[{"image_id"', b"[]"), b'{\n "ap'


def evaluate(
    model: PathLike | None,
    data: DataLike,
    *,
    predictions: PathLike | None = None,
    split: str | None = None,
    protocol: str | None = None,
    max_detections: int | None = None,
    conf: float = defaults.CONF,
    size: SizeLike | None = None,
    backend: str | None = None,
    tiles: bool = False,
    zoom: float | None = None,
    out: PathLike | None = None,
) -> dict[str, Any]:
    """Score a model, or with `model=None` a COCO results file.

    `conf` is the threshold for precision, recall, F1 and the confusion matrix; AP needs none.
    `backend="reference"` runs an INT8 model as the FPGA would, and `"board"` insists on the
    FPGA itself. `out` is a folder for the scores, their plots and the detections, or a `.json`
    file for the detections alone. `tiles` and `zoom` are as in `predict`.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either a model or --predictions.")
    if not SCORING_CONF <= conf <= 1:
        raise UserError(f"conf is a fraction from {SCORING_CONF} to 1, not {conf}.")
    tiling = choose_tiling(tiles, zoom)
    if tiling and model is None:
        raise UserError("--tiles runs a model, so it does not go with --predictions.")
    if out is not None:
        _prepare_output(Path(out), predictions)
    dataset = scan_dataset(data)
    rules = find_protocol(protocol or dataset.protocol, max_detections)

    def choose(was_held_out: bool) -> tuple[Dataset, str]:
        if dataset is data:  # deploy has made and checked its splits
            return dataset, split or "val"
        chosen, name = _choose_split(dataset, split, was_held_out)
        return checked(chosen, [name]), name

    if model is None:
        path = Path(predictions or "")
        results = read_json(path, RESULTS)
        dataset, split = choose(any(result.get("held_out") for result in results))
        dataset.split(split)
        detections = result_files.to_detections(results, dataset.splits[split], path)
        source: dict[str, Any] = {"backend": path.name}
    else:
        detector = Detector(
            model,
            conf=SCORING_CONF,
            iou=SCORING_IOU,
            max_detections=rules.max_detections,
            limit_per_class=rules.per_class,
            multi_label=True,
            size=size,
            backend=backend,
            tiles=tiling,
        )
        with detector:
            card = detector.card
            dataset, split = choose(has_marks(dataset, card.held_out))
            dataset = dataset.with_classes(card.classes)
            detections = _detect(detector, [sample.path for sample in dataset.split(split)])
        source = {"backend": detector.runner.backend, "size": list(card.size)}
        source |= {"tile_zoom": tiling.zoom} if tiling else {}
    result = score(dataset.split(split), detections, dataset.classes, rules, conf)
    result |= {"split": split, "images": len(detections), **source}
    if out is not None:
        result["files"] = _write(Path(out), result, dataset, detections, model is not None)
    return result


def _detect(detector: Detector, paths: Sequence[Path]) -> list[Detections]:
    with closing(detector.predict(paths)) as results:
        tracked = zip(track(paths, "Scoring"), results, strict=True)
        return [result_files.rounded(result.detections) for _, result in tracked]


def _choose_split(dataset: Dataset, name: str | None, was_held_out: bool) -> tuple[Dataset, str]:
    """Without a validation split: the images that the model's training held out, else all."""
    if name is not None or was_held_out:
        return find_split(dataset, name or "val", as_trained=was_held_out)
    name = min(
        dataset.splits, key=lambda own: (own != "val", not _is_test(dataset, own)), default="val"
    )
    if name != "val":
        say(f"{dataset.root} has no validation split: scoring all of {name}.")
    return dataset, name


def _is_test(dataset: Dataset, name: str) -> bool:
    return name.startswith("test") and any(len(s.labels) for s in dataset.splits[name].samples)


def _prepare_output(out: Path, predictions: PathLike | None) -> None:
    if out.suffix.lower() == ".json":
        if predictions and out.resolve() == Path(predictions).resolve():
            raise UserError(f"This would replace its own input, {out}. Choose another -o.")
        return require_replaceable(out, "results", *RESULTS_STARTS)
    require_replaceable(out / "scores.json", "scores", SCORES_START)
    if predictions is None:
        require_replaceable(out / "predictions.json", "results", *RESULTS_STARTS)


def _write(
    out: Path,
    result: dict[str, Any],
    dataset: Dataset,
    detections: Sequence[Detections],
    are_new: bool,
) -> list[str]:
    split = dataset.splits[result["split"]]
    contents = split, detections, bool(dataset.held_out) and result["split"] in ("train", "val")
    if out.suffix.lower() == ".json":
        return [str(result_files.write_coco_results(out, *contents))]
    paths = [write_json(out / "scores.json", result)]
    if are_new:
        paths.append(result_files.write_coco_results(out / "predictions.json", *contents))
    if dataset.format == "visdrone":
        paths.append(result_files.write_visdrone_submission(out / "submission", split, detections))
    if EXTRAS["plot"].missing:
        say(f"The plots' numbers are in scores.json. {EXTRAS['plot'].advice}")
    else:
        from aeroyolo.report.score_plots import PLOTS, png

        paths += [
            write_atomically(out / f"{k}.png", png(plot(result))) for k, plot in PLOTS.items()
        ]
    return list(map(str, paths))
