"""`eval`."""

from collections.abc import Sequence
from pathlib import Path

from aeroyolo import defaults
from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.dataset import Dataset
from aeroyolo.data.formats import DataLike, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.extras import EXTRAS
from aeroyolo.files import PathLike, require_replaceable, write_atomically, write_json
from aeroyolo.ir.card import SizeLike
from aeroyolo.metrics import result_files
from aeroyolo.metrics.evaluation import Rules, Scores, evaluate_file, evaluate_model
from aeroyolo.progress import say
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.runtime.decode import Detections
from aeroyolo.runtime.tiles import choose_tiling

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
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    out: PathLike | None = None,
) -> Scores:
    """Score a model, or with `model=None` a COCO results file.

    `conf` is the threshold for precision, recall, F1 and the confusion matrix; AP needs none.
    `backend="reference"` runs an INT8 model as the FPGA would, and `"board"` insists on the
    FPGA itself. `out` is a folder for the scores, their plots and the detections, or a `.json`
    file for the detections alone. `tiles` and `zoom` are as in `predict`.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either a model or --predictions.")
    tiling = choose_tiling(tiles, zoom)
    if tiling and model is None:
        raise UserError("--tiles runs a model, so it does not go with --predictions.")
    if out is not None:
        _prepare_output(Path(out), predictions)
    dataset = scan_dataset(data, bands=bands, map_classes=map_classes)
    rules = Rules(split=split, protocol=protocol, max_detections=max_detections, conf=conf)
    if model is None:
        done = evaluate_file(Path(predictions or ""), dataset, **rules)
    else:
        done = evaluate_model(model, dataset, size=size, backend=backend, tiling=tiling, **rules)
    if out is None:
        return done.scores
    files = _write(Path(out), done.scores, done.dataset, done.detections, model is not None)
    return {**done.scores, "files": files}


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
    result: Scores,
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
